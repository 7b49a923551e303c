//! The commands that page through the branch and the journal, and move about the tree.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use rpi_protocol::{Block, Command, Entry, EntryBody, Error, ErrorCode, Message, Outcome, Reply, RunEnd, ask};
use serde::Deserialize;
use serde_json::{Value, json};

use super::line::Caller;
use super::request::{SummariesRequest, WindowRequest};
use super::{Accepted, Handled, Rpc, data, invalid};

/// The messages and compactions of a branch, oldest first.
struct Rows {
    entries: Vec<Arc<Entry>>,
    leaf_id: Option<String>,
}

impl Rows {
    fn position(&self, key: &str, id: &str) -> Result<usize, Error> {
        let found = self.entries.iter().rposition(|entry| entry.id == id);
        found.ok_or_else(|| Error::new(ErrorCode::NotFound, format!("{key} not found: {id}")))
    }

    /// The last `limit` before `id`, or before the end.
    fn before(&self, id: Option<&str>, limit: usize) -> Result<Range<usize>, Error> {
        let end = id.map_or(Ok(self.entries.len()), |id| self.position("beforeId", id))?;
        Ok(end.saturating_sub(limit)..end)
    }

    /// The rows in `range`, with the keys that every page has.
    fn page(&self, range: Range<usize>, row: fn(&Entry) -> Value) -> Value {
        let entries = &self.entries[range];
        let [first, last] = [entries.first(), entries.last()].map(|entry| entry.map(|entry| &entry.id));
        let mut page = json!({ "firstId": first, "lastId": last, "leafId": self.leaf_id });
        page["messages"] = entries.iter().map(|entry| row(entry)).collect();
        page
    }
}

impl Rpc {
    pub(super) async fn branch(&mut self) -> Result<Vec<Arc<Entry>>, Error> {
        Ok(
            ask!(self.client, Command::GetEntries { before: None, limit: usize::MAX }, Reply::Entries(page) => page.entries),
        )
    }

    /// The entries of every branch, oldest first.
    pub(super) async fn log(&mut self) -> Result<Vec<Arc<Entry>>, Error> {
        Ok(ask!(self.client, Command::GetLog, Reply::Entries(page) => page.entries))
    }

    /// With `pinned`, the branch as it was when that entry was its leaf.
    async fn rows(&mut self, pinned: Option<String>) -> Result<Rows, Error> {
        let mut entries = self.branch().await?;
        if let Some(id) = pinned {
            let gone = || Error::new(ErrorCode::NotFound, format!("branch_changed: {id} is not on the current branch"));
            entries.truncate(entries.iter().rposition(|entry| entry.id == id).ok_or_else(gone)? + 1);
        }
        let leaf_id = entries.last().map(|entry| entry.id.clone());
        entries.retain(|entry| matches!(entry.body, EntryBody::Message { .. } | EntryBody::Compaction(_)));
        Ok(Rows { entries, leaf_id })
    }

    pub(super) async fn messages(&mut self, limit: Option<usize>, before_id: Option<String>) -> Handled {
        let (rows, limit, unanswered) =
            (self.rows(None).await?, limit.unwrap_or(400).max(1), self.client.snapshot().await?.unanswered);
        let range = rows.before(before_id.as_deref(), limit)?;
        let more = range.start > 0;
        let extra = json!({
            "total": rows.entries.len(), "truncated": more, "hasMore": more, "limit": limit, "beforeId": before_id,
            "pendingResume": unanswered,
        });
        data(joined(rows.page(range, row), extra))
    }

    pub(super) async fn summaries(&mut self, query: SummariesRequest) -> Handled {
        if query.role.is_some_and(|role| role != "user") {
            return Err(invalid("get_message_summaries: `role` must be user"));
        }
        let (mut rows, limit) = (self.rows(query.leaf_id).await?, page_size(query.limit, 10)?);
        let end = rows.before(query.before_id.as_deref(), 0)?.end;
        rows.entries.truncate(end);
        rows.entries.retain(|entry| entry.message().is_some_and(|message| matches!(**message, Message::User(_))));
        let range = rows.before(None, limit)?;
        let next = (range.start > 0).then(|| &rows.entries[range.start].id);
        data(joined(
            rows.page(range, summary),
            json!({ "filtered": true, "role": "user", "nextBeforeId": next, "hasMore": next.is_some() }),
        ))
    }

    pub(super) async fn window(&mut self, query: WindowRequest) -> Handled {
        let (rows, limit) = (self.rows(query.leaf_id).await?, page_size(query.limit, 48)?);
        let from = |start: usize| start..rows.entries.len().min(start + limit);
        let range = match (query.anchor_id, query.before_id, query.after_id) {
            (Some(id), None, None) => from(rows.position("anchorId", &id)?.saturating_sub(limit / 3)),
            (None, Some(id), None) => rows.before(Some(&id), limit)?,
            (None, None, Some(id)) => from(rows.position("afterId", &id)? + 1),
            _ => return Err(invalid("get_message_window: give exactly one of anchorId, beforeId and afterId")),
        };
        let (before, after) = (range.start > 0, range.end < rows.entries.len());
        let page = rows.page(range, row);
        let extra = json!({
            "nextBeforeId": before.then(|| &page["firstId"]), "nextAfterId": after.then(|| &page["lastId"]),
            "hasMoreBefore": before, "hasMoreAfter": after,
        });
        data(joined(page, extra))
    }

    async fn journal(&mut self) -> Result<Vec<Value>, Error> {
        Ok(ask!(self.client, Command::GetJournal, Reply::Journal(records) => records))
    }

    pub(super) async fn history(&mut self, limit: Option<usize>, after: Option<u64>, before: Option<u64>) -> Handled {
        let (mut records, limit) = (self.journal().await?, limit.unwrap_or(100).clamp(1, 500));
        let entries = self.log().await?;
        let mut open = Vec::new();
        for record in &mut records {
            record.as_object_mut().into_iter().for_each(|fields| _ = fields.shift_remove("kind"));
            match record["type"].as_str() {
                Some("operation_started") => {
                    restore_prompt(record, &entries);
                    open.push(record.clone());
                }
                Some("operation_finished") => open.retain(|started| started["id"] != record["runId"]),
                _ => {}
            }
        }
        open.truncate(50);
        records.retain(|record| {
            record["seq"].as_u64() > after && before.is_none_or(|before| record["seq"].as_u64() < Some(before))
        });
        let total = records.len();
        let start = if after.is_some() && before.is_none() { 0 } else { total.saturating_sub(limit) };
        let records = &records[start..total.min(start + limit)];
        data(json!({
            "records": records, "total": total, "limit": limit, "afterSeq": after, "beforeSeq": before,
            "firstSeq": records.first().map(|it| &it["seq"]), "lastSeq": records.last().map(|it| &it["seq"]),
            "hasMore": total > records.len(), "leafId": self.leaf_id().await?, "openOperations": open,
        }))
    }

    pub(super) async fn queue_items(&mut self, include_completed: bool) -> Handled {
        let waiting = self.client.snapshot().await?.queue;
        let mut items = Vec::new();
        if include_completed || !waiting.is_empty() {
            let records = self.journal().await?;
            let entries = self.log().await?;
            let consumed = entries.iter().map(|entry| (entry.id.as_str(), ("consumed", Some(entry.seq))));
            let cancelled = records.iter().filter(|record| record["type"] == "queue_cancelled");
            let cancelled = cancelled
                .filter_map(|record| Some((record["entryId"].as_str()?, ("cancelled", record["seq"].as_u64()))));
            let ended: HashMap<_, _> = consumed.chain(cancelled).collect();
            for record in records.iter().filter(|record| record["type"] == "queue_enqueued") {
                let (id, message) = (&record["target"]["id"], &record["target"]["message"]);
                let (status, completed) = id.as_str().and_then(|id| ended.get(id)).copied().unwrap_or(("queued", None));
                items.extend((include_completed || status == "queued").then(|| {
                    json!({
                        "entryId": id, "queue": record["queue"], "status": status, "message": message,
                        "text": Message::deserialize(message).map(|message| message.text()).ok(),
                        "runId": record["runId"], "seq": record["seq"], "completedSeq": completed,
                    })
                }));
            }
        }
        data(json!({ "count": items.len(), "items": items, "includeCompleted": include_completed }))
    }

    pub(super) async fn cancel_queued(&mut self, id: String) -> Handled {
        let was_cleared = |record: &Value| record["type"] == "queue_cancelled" && record["entryId"] == *id;
        let outcome = match ask!(self.client, Command::Dequeue { id: Some(id.clone()) }, Reply::Dequeued(removed) => removed.is_empty())
        {
            false => "cancelled",
            true if self.journal().await?.iter().any(was_cleared) => "alreadycleared",
            true => "alreadyconsumed",
        };
        data(json!({ "entryId": id, "outcome": outcome }))
    }

    pub(super) async fn navigate(
        &mut self,
        caller: &Caller,
        target: Option<String>,
        summarize: bool,
        instructions: Option<String>,
    ) -> Handled {
        let outcome = match self
            .start(Command::Navigate { target, summarize, instructions }, Accepted::Navigation(caller.clone()))
            .await
        {
            Ok(Reply::Started { .. }) => return Ok(None),
            Ok(_) => Outcome::Completed,
            Err(error) if error.code == ErrorCode::NotFound => Outcome::Failed(error),
            Err(error) => return Err(error),
        };
        data(navigated(&RunEnd { id: rpi_agent::new_id(), outcome, leaf_id: self.leaf_id().await? }))
    }

    pub(super) async fn leaf_id(&mut self) -> Result<Option<String>, Error> {
        Ok(self.client.snapshot().await?.recent.entries.last().map(|entry| entry.id.clone()))
    }
}

pub(super) fn navigated(end: &RunEnd) -> Value {
    let error = if let Outcome::Failed(error) = &end.outcome { Some(&error.message) } else { None };
    json!({ "runId": end.id, "outcome": end.outcome.name(), "leafId": end.leaf_id, "error": error })
}

/// The log stores a prompt once, as an entry, so its run's record gets it from there.
fn restore_prompt(record: &mut Value, entries: &[Arc<Entry>]) {
    let later = &entries[entries.partition_point(|entry| Some(entry.seq) < record["seq"].as_u64())..];
    let prompt =
        later.iter().find_map(|entry| entry.message()).filter(|message| matches!(***message, Message::User(_)));
    if record["intent"]["originalPrompt"] == json!([]) {
        record["intent"]["originalPrompt"] = json!(prompt.as_slice());
    }
}

fn page_size(limit: Option<usize>, usual: usize) -> Result<usize, Error> {
    Some(limit.unwrap_or(usual))
        .filter(|limit| (1..=100).contains(limit))
        .ok_or_else(|| invalid("`limit` must be from 1 to 100"))
}

fn row(entry: &Entry) -> Value {
    let row = match &entry.body {
        EntryBody::Compaction(compaction) => json!({
            "role": "compaction", "tokensBefore": compaction.tokens_before,
            "retainedMessages": compaction.retained_tail.len(), "timestamp": entry.timestamp,
        }),
        _ => json!(entry.message()),
    };
    joined(row, json!({ "entryId": entry.id }))
}

fn summary(entry: &Entry) -> Value {
    let text = entry.message().map(|message| message.text()).unwrap_or_default();
    let preview: String =
        text.split_whitespace().flat_map(|word| [" ", word]).skip(1).flat_map(str::chars).take(140).collect();
    let has_images =
        entry.message().is_some_and(|message| message.blocks().iter().any(|block| matches!(block, Block::Image(_))));
    json!({ "entryId": entry.id, "role": "user", "preview": preview, "timestamp": entry.timestamp, "hasImages": has_images })
}

fn joined(mut object: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut object, more) {
        fields.extend(more);
    }
    object
}
