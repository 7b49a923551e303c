//! Reads a session of pi's, version 3, as a version 4 tree.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use rpi_protocol::{Compaction, Entry, EntryBody, Error, ErrorCode, Message, without_lone_surrogates};
use serde::Deserialize;
use serde_json::{Value, json};

use super::listing::{first_line, lines};
use crate::log::Tree;

const VERSION: u64 = 3;

pub(super) fn is_pi_session(path: &Path) -> bool {
    first_line(path).and_then(|text| parse(&text)).is_some_and(|header| header["type"] == "session")
}

pub(super) fn read(path: &Path) -> Result<(Tree, Vec<String>), Error> {
    let file = File::open(path).map_err(|error| super::cannot_open(path, &error))?;
    let (mut nodes, mut warnings) = (Vec::new(), Vec::new());
    let damaged = |number: usize| format!("{}: line {number} is damaged, and was skipped", path.display());
    for (text, number) in lines(file).zip(1..).filter(|(text, _)| !text.trim_ascii().is_empty()) {
        match parse(&text) {
            Some(header) if header["type"] == "session" && header["version"] != VERSION => {
                let message = format!("{} is not a version {VERSION} pi session; open it in pi first", path.display());
                return Err(Error::new(ErrorCode::Storage, message));
            }
            Some(header) if header["type"] == "session" => {}
            Some(node) => nodes.push((number, node)),
            None => warnings.push(damaged(number)),
        }
    }
    let mut import = Import { edits: edits_on_last_branch(&nodes), ..Import::default() };
    for (number, node) in nodes {
        if import.take(node).is_none() {
            warnings.push(damaged(number));
        }
    }
    import.tree.move_lane("main", import.leaf.as_deref(), 0);
    Ok((import.tree, warnings))
}

#[derive(Default)]
struct Import {
    tree: Tree,
    /// Each of pi's nodes, and the entry that stands for it: itself, or for a dropped one its nearest kept ancestor.
    kept_as: HashMap<String, Option<String>>,
    edits: HashMap<String, Value>,
    leaf: Option<String>,
}

impl Import {
    /// `None` if the node is malformed, or repeats an id.
    fn take(&mut self, mut node: Value) -> Option<()> {
        let id = node["id"].as_str()?.to_owned();
        if self.kept_as.contains_key(&id) {
            return None;
        }
        let known = |parent: &str| self.kept_as.get(parent).cloned().unwrap_or_else(|| self.leaf.clone());
        let parent_id = node["parentId"].as_str().and_then(known);
        self.leaf.clone_from(&parent_id);
        self.kept_as.insert(id.clone(), parent_id.clone());
        let time = node["timestamp"].as_str().and_then(|time| time.parse::<jiff::Timestamp>().ok());
        let timestamp = time.map_or(0, |time| time.as_millisecond().max(0) as u64);
        let text = |value: &Value| value.as_str().map(str::to_owned);

        let body = match node["type"].as_str()? {
            "message" | "custom_message" => {
                let mut message = if node["type"] == "message" { node["message"].take() } else { node };
                match self.edits.get(&id) {
                    _ if message["role"] == "system" => return Some(()),
                    Some(Value::Null) => return Some(()),
                    Some(edit) => _ = message.as_object_mut()?.insert("content".to_owned(), content_of(edit)),
                    None => {}
                }
                EntryBody::Message { message: Arc::new(convert(message, timestamp)?) }
            }
            "compaction" => {
                let retained_tail = self.tail(parent_id.as_deref(), node["firstKeptEntryId"].as_str());
                EntryBody::Compaction(Compaction { retained_tail, ..Compaction::deserialize(&node).ok()? })
            }
            "model_change" | "thinking_level_change" | "custom" | "branch_summary" => {
                EntryBody::deserialize(&node).ok()?
            }
            "session_info" => {
                self.tree.set_name(text(&node["name"]));
                return Some(());
            }
            "label" => {
                self.tree.set_label(text(&node["targetId"])?, text(&node["label"]));
                return Some(());
            }
            _ => return Some(()),
        };
        self.leaf = Some(id.clone());
        self.kept_as.insert(id.clone(), self.leaf.clone());
        self.tree.add(None, Entry { id, seq: 0, parent_id, timestamp, body });
        Some(())
    }

    /// The messages from `first_kept` to `last`.
    fn tail(&self, last: Option<&str>, first_kept: Option<&str>) -> Vec<Arc<Message>> {
        let Some(first_kept) = first_kept else { return Vec::new() };
        let before = match (self.tree.get(first_kept), self.kept_as.get(first_kept)) {
            (Some(entry), _) => entry.parent_id.as_ref(),
            (None, Some(ancestor)) => ancestor.as_ref(),
            (None, None) => return Vec::new(),
        };
        let kept = self.tree.path_to(last).into_iter().flatten().take_while(|entry| Some(&entry.id) != before);
        let mut tail: Vec<_> = kept.filter_map(|entry| entry.message().cloned()).collect();
        tail.reverse();
        tail
    }
}

/// pi can hide or replace a message after the fact. Version 4 cannot, so the current branch's edits are applied.
fn edits_on_last_branch(nodes: &[(usize, Value)]) -> HashMap<String, Value> {
    let mut edits = HashMap::new();
    let mut wanted = nodes.last().map(|(_, leaf)| &leaf["id"]);
    for (_, node) in nodes.iter().rev() {
        if Some(&node["id"]) == wanted {
            wanted = Some(&node["parentId"]);
            if let Some(target) = node["targetId"].as_str().filter(|_| node["type"] == "context_edit") {
                edits.entry(target.to_owned()).or_insert_with(|| node["replacement"].clone());
            }
        }
    }
    edits
}

fn convert(mut message: Value, timestamp: u64) -> Option<Message> {
    let content = content_of(&message);
    let custom = |role: &str, data: &Value| json!({ "kind": "custom", "role": role, "content": content, "data": data, "timestamp": timestamp });
    let kind = match message["role"].as_str().unwrap_or("custom") {
        "user" => "user",
        "assistant" => "assistant",
        "toolResult" => "tool_result",
        "custom" => {
            let [custom_type, display, details] = ["customType", "display", "details"].map(|key| &message[key]);
            let data = json!({ "customType": custom_type, "display": display, "details": details });
            return Message::deserialize(custom("custom", &data)).ok();
        }
        role => return Message::deserialize(custom(role, &message)).ok(),
    };
    message["kind"] = kind.into();
    message["content"] = content;
    Message::deserialize(message).ok()
}

/// Content as blocks, from a string, a list, or an object that has either.
fn content_of(value: &Value) -> Value {
    match value {
        Value::String(text) => json!([{ "type": "text", "text": text }]),
        Value::Array(_) => value.clone(),
        Value::Object(fields) if fields.contains_key("content") => content_of(&fields["content"]),
        _ => json!([]),
    }
}

fn parse(text: &[u8]) -> Option<Value> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    serde_json::from_slice(without_lone_surrogates(text).as_deref().unwrap_or(text)).ok().filter(Value::is_object)
}
