//! The commands that come from pi's RPC mode.

use std::collections::HashMap;
use std::fmt::Write;

use rpi_protocol::{Command, Error, ErrorCode, ExportFormat, HostCommand, Message, Reply, ask};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::line::Caller;
use super::request::Request;
use super::{Accepted, Handled, Rpc, data};

impl Rpc {
    pub(super) async fn handle_pi(&mut self, caller: &Caller, request: Request) -> Handled {
        let switched = json!({ "cancelled": false });
        match request {
            Request::NewSession => self.done(Command::NewSession, switched).await,
            Request::SwitchSession { session_path } => {
                self.done(Command::OpenSession { reference: session_path }, switched).await
            }
            Request::Clone => self.done(Command::Fork { reference: None, entry_id: None }, switched).await,
            Request::Fork { entry_id } => self.fork_before(&entry_id).await,
            Request::GetForkMessages => {
                let prompts = self.branch().await?.into_iter().filter_map(|entry| match &**entry.message()? {
                    prompt @ Message::User(_) => Some(json!({ "entryId": entry.id, "text": prompt.text() })),
                    _ => None,
                });
                data(json!({ "messages": prompts.collect::<Value>() }))
            }
            Request::GetEntries { since } => {
                let entries = self.log().await?;
                let after = |id: String| {
                    entries.iter().rposition(|entry| entry.id == id).map(|at| at + 1).ok_or_else(|| no_entry(&id))
                };
                data(json!({ "entries": entries[since.map_or(Ok(0), after)?..], "leafId": self.leaf_id().await? }))
            }
            Request::GetTree => self.tree().await,
            Request::GetLastAssistantText => {
                let branch = self.branch().await?;
                let answer = branch
                    .iter()
                    .filter_map(|entry| entry.message())
                    .rfind(|message| matches!(***message, Message::Assistant(_)));
                data(json!({ "text": answer.map(|answer| answer.text()) }))
            }
            Request::SetSessionName { name } => self.done(Command::SetName { name: Some(name) }, json!({})).await,
            Request::GetSessionStats => self.session_stats().await,
            Request::ExportHtml { output_path: path } => data(
                json!({ "path": ask!(self.client, Command::Export { format: ExportFormat::Html, path }, Reply::Path(path) => path) }),
            ),
            Request::Bash { command, exclude_from_context } => {
                let shell = Command::Shell { command, share: exclude_from_context != Some(true) };
                self.start(shell, Accepted::Shell(caller.clone(), None)).await.map(|_| None)
            }
            Request::AbortBash => self.abort_if(matches!(self.run, Some(Accepted::Shell(..)))),
            Request::AbortRetry => self.abort_if(self.retrying),
            Request::CycleModel => self.cycle_model().await,
            Request::CycleThinkingLevel => {
                let state = self.client.snapshot().await?.state;
                let Some(level) =
                    next(state.model.unwrap_or_default().thinking_levels, |level| *level == state.thinking)
                else {
                    return data(Value::Null);
                };
                self.done(Command::SetThinking { level }, json!({ "level": level })).await
            }
            Request::SetSteeringMode { mode } => self.set("steeringMode", mode.into()).await,
            Request::SetFollowUpMode { mode } => self.set("followUpMode", mode.into()).await,
            Request::SetAutoCompaction { enabled } => self.set("compaction.enabled", enabled.into()).await,
            Request::SetAutoRetry { enabled } => self.set("retry.enabled", enabled.into()).await,
            _ => unreachable!("rpi's own commands are handled first"),
        }
    }

    fn abort_if(&self, applies: bool) -> Handled {
        if applies {
            self.client.commands.send(Command::Abort);
        }
        data(json!({ "aborted": applies }))
    }

    async fn set(&mut self, key: &str, value: Value) -> Handled {
        self.done(Command::Host(HostCommand::SetSetting { key: key.to_owned(), value }), json!({})).await
    }

    /// Starts a session that ends just before a prompt, and gives that prompt's text.
    async fn fork_before(&mut self, id: &str) -> Handled {
        let entries = self.log().await?;
        let entry = entries.iter().find(|entry| entry.id == id).ok_or_else(|| no_entry(id))?;
        let command = entry
            .parent_id
            .clone()
            .map_or(Command::NewSession, |parent| Command::Fork { reference: None, entry_id: Some(parent) });
        self.done(command, json!({ "text": entry.message().map(|message| message.text()), "cancelled": false })).await
    }

    async fn cycle_model(&mut self) -> Handled {
        let (state, mut models) = (self.client.snapshot().await?.state, self.models().await?);
        let (scope, current) = (state.preferences.scoped_models, state.model.unwrap_or_default());
        models.retain(|model| scope.is_empty() || scope.contains(&model.id) || scope.contains(&model.full_id()));
        let Some(model) = next(models, |model| model.provider == current.provider && model.id == current.id) else {
            return data(Value::Null);
        };
        self.client.call(Command::SetModel { pattern: model.full_id() }).await?;
        data(
            json!({ "model": super::state::model(&model), "thinkingLevel": self.client.snapshot().await?.state.thinking, "isScoped": !scope.is_empty() }),
        )
    }

    async fn session_stats(&mut self) -> Handled {
        let (snapshot, stats) =
            (self.client.snapshot().await?, ask!(self.client, Command::GetStats, Reply::Stats(stats) => stats));
        let (usage, meter) = (stats.usage, snapshot.meter);
        data(json!({
            "sessionFile": snapshot.state.session_path, "sessionId": snapshot.state.session_id, "userMessages": stats.prompts,
            "assistantMessages": stats.answers, "toolCalls": stats.tool_calls, "totalMessages": stats.messages, "cost": usage.cost.total,
            "tokens": {
                "input": usage.input, "output": usage.output, "cacheRead": usage.cache_read, "cacheWrite": usage.cache_write,
                "total": usage.total_tokens,
            },
            "contextUsage": {
                "tokens": meter.context_tokens, "contextWindow": meter.window,
                "percent": super::state::percent_used(&meter),
            },
        }))
    }

    /// Written by hand, because a tree is as deep as its conversation is long, and recursion would overflow the stack.
    async fn tree(&mut self) -> Handled {
        let entries = self.log().await?;
        let (nodes, leaf_id) = ask!(self.client, Command::GetTree, Reply::Tree { nodes, leaf_id } => (nodes, leaf_id));
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        entries.iter().zip(&nodes).for_each(|node| children.entry(node.0.parent_id.as_deref()).or_default().push(node));
        let mut below = |id| children.remove(&id).unwrap_or_default().into_iter();
        let (mut text, mut path) = (format!(r#"{{"leafId":{},"tree":["#, json!(leaf_id)), vec![below(None)]);
        while let Some(siblings) = path.last_mut() {
            let Some((entry, node)) = siblings.next() else {
                path.pop();
                text.push_str("]}");
                continue;
            };
            let comma = if text.ends_with('[') { "" } else { "," };
            _ = write!(text, r#"{comma}{{"entry":{},"label":{},"children":["#, json!(entry), json!(node.label));
            path.push(below(Some(&entry.id)));
        }
        Ok(Some(RawValue::from_string(text).expect("every bracket is closed")))
    }
}

/// The item after the current one, going round. `None` if there is no other.
fn next<T>(mut items: Vec<T>, is_current: impl Fn(&T) -> bool) -> Option<T> {
    let position = items.iter().position(&is_current).map_or(0, |at| (at + 1) % items.len());
    (position < items.len()).then(|| items.swap_remove(position)).filter(|item| !is_current(item))
}

fn no_entry(id: &str) -> Error {
    Error::new(ErrorCode::NotFound, format!("this session has no entry `{id}`"))
}
