//! The run journal: the records that say what was under way, and what is made of them after a crash.

use std::sync::Arc;

use rpi_agent::new_id;
use rpi_protocol::{
    AssistantMessage, Block, Delivery, EntryBody, Error, Message, Queued, StopReason, ToolDetails, ToolResultMessage,
    now,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Log;

/// A record to write.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(crate) enum Record<'a> {
    OperationStarted {
        /// The record's own id.
        #[serde(skip)]
        run_id: &'a str,
        source_leaf_id: Option<String>,
        intent: Value,
    },
    OperationFinished {
        run_id: &'a str,
        outcome: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<Value>,
    },
    /// A step of an answer in progress.
    AssistantFrame {
        run_id: &'a str,
        stream_index: u64,
        op: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        frame: Option<Value>,
    },
    QueueEnqueued {
        queue: Delivery,
        target: Value,
    },
    QueueCancelled {
        entry_id: &'a str,
    },
}

/// A record that was read, as far as it matters to recovery.
pub(crate) enum StoredRecord {
    Started { id: String, kind: String },
    Finished(String),
    Frame { op: String, frame: Option<Box<RawValue>> },
    Queued { queue: String, target: Box<RawValue> },
    Dequeued(String),
    Other,
}

/// What the records so far have left unfinished.
#[derive(Default)]
pub(super) struct Journal {
    pub open_runs: Vec<String>,
    frames: Vec<Box<RawValue>>,
    queued: Vec<Queued>,
}

#[derive(Deserialize)]
struct Target {
    id: String,
    message: Arc<Message>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Frame {
    #[serde(rename = "type")]
    kind: String,
    entry_id: Option<String>,
    partial: Option<AssistantMessage>,
    delta: String,
}

impl Journal {
    pub fn take(&mut self, record: StoredRecord) {
        match record {
            StoredRecord::Started { id, .. } => self.open_runs.push(id),
            StoredRecord::Finished(id) => {
                self.open_runs.retain(|open| *open != id);
                self.frames.clear();
            }
            StoredRecord::Frame { op, .. } if op.starts_with("clear") => self.frames.clear(),
            StoredRecord::Frame { frame, .. } => self.frames.extend(frame),
            StoredRecord::Queued { queue, target } => {
                let delivery = serde_json::from_value(queue.into()).unwrap_or(Delivery::NextRun);
                let target = serde_json::from_str::<Target>(target.get());
                self.queued.extend(target.map(|Target { id, message }| Queued { id, delivery, message }));
            }
            StoredRecord::Dequeued(id) => self.queued.retain(|queued| queued.id != id),
            StoredRecord::Other => {}
        }
    }

    /// Closes what a dead process left open, and returns what it still had queued. Nothing is run again.
    pub fn recover(mut self, log: &mut Log) -> Result<Vec<Queued>, Error> {
        if !self.open_runs.is_empty() {
            // A result must follow its call directly, so these come first.
            for result in missing_results(log) {
                log.append(new_id(), EntryBody::Message { message: Arc::new(Message::ToolResult(result)) })?;
            }
            if let Some((id, answer)) = salvage(&self.frames).filter(|(id, _)| log.tree().get(id).is_none()) {
                log.append(id, EntryBody::Message { message: Arc::new(Message::Assistant(answer)) })?;
            }
        }
        for run_id in &self.open_runs {
            let error = json!({ "code": "interrupted", "message": "the process ended during this run" });
            log.record(&Record::OperationFinished { run_id, outcome: "aborted", error: Some(error) });
        }
        log.flush()?;
        self.queued.retain(|queued| log.tree().get(&queued.id).is_none());
        Ok(self.queued)
    }
}

/// The text of the last answer in progress, and the id reserved for it.
fn salvage(frames: &[Box<RawValue>]) -> Option<(String, AssistantMessage)> {
    let (mut id, mut answer, mut text) = (None, None, String::new());
    for frame in frames.iter().filter_map(|frame| serde_json::from_str::<Frame>(frame.get()).ok()) {
        id = frame.entry_id.or(id);
        match frame.kind.as_str() {
            "start" => (answer, text) = (frame.partial, String::new()),
            "text_delta" => text.push_str(&frame.delta),
            _ => {}
        }
    }
    let answer = answer.filter(|_| !text.is_empty())?;
    Some((id?, AssistantMessage { content: vec![Block::text(text)], stop_reason: StopReason::Aborted, ..answer }))
}

/// An error for each call of the last answer that has no result.
fn missing_results(log: &Log) -> Vec<ToolResultMessage> {
    let mut answered = Vec::new();
    for message in log.tree().branch().filter_map(|entry| entry.message()) {
        match &**message {
            Message::ToolResult(result) => answered.push(&result.tool_call_id),
            Message::Assistant(answer) => {
                let unanswered = answer.tool_calls().filter(|call| !answered.contains(&&call.id));
                let results = unanswered.map(|call| ToolResultMessage {
                    tool_call_id: call.id.clone(),
                    tool_name: call.name.clone(),
                    content: vec![Block::text(rpi_ai::NO_RESULT)],
                    details: json!(ToolDetails { interrupted: true, ..ToolDetails::default() }),
                    is_error: true,
                    timestamp: now(),
                    ..ToolResultMessage::default()
                });
                return results.collect();
            }
            Message::User(_) | Message::Custom(_) => break,
        }
    }
    Vec::new()
}
