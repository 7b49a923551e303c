//! Spells a session's events as the JSON lines of `--mode json`.

use std::collections::HashMap;
use std::sync::Arc;

use rpi_protocol::{AssistantMessage, Block, Delta, Entry, Event, Message, RunKind, ToolCall, ToolOutput};
use serde::Serialize;
use serde_json::{Value, json};

use crate::args::Updates;

pub(crate) struct EventLines {
    updates: Updates,
    out: Vec<u8>,
    /// The answer in progress, and its id.
    partial: Option<(String, AssistantMessage)>,
    calls: HashMap<String, Arc<ToolCall>>,
    /// The messages since `agent_start`, if there has been one.
    agent: Option<Vec<Arc<Message>>>,
    /// The same since `turn_start`: the answer, and then its results.
    turn: Option<Vec<Arc<Message>>>,
}

impl EventLines {
    pub fn new(updates: Updates) -> Self {
        Self { updates, out: Vec::new(), partial: None, calls: HashMap::new(), agent: None, turn: None }
    }

    /// The lines since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.out)
    }

    pub fn line(&mut self, line: &impl Serialize) {
        serde_json::to_writer(&mut self.out, line).expect("an event's keys are strings");
        self.out.push(b'\n');
    }

    pub fn push(&mut self, event: &Event) {
        match event {
            Event::RunStart(run) if run.kind == RunKind::Prompt => {
                self.line(&json!({ "type": "run_start", "lane": "main", "runId": run.id }));
            }
            Event::RunEnd(end) => {
                self.end_agent();
                let outcome = end.outcome.name();
                self.line(&json!({ "type": "run_end", "lane": "main", "runId": end.id, "outcome": outcome, "leafId": end.leaf_id }));
            }
            Event::TurnEnd => self.end_turn(),
            Event::AnswerStart { id, message } => {
                self.start_turn();
                self.message_line("message_start", id, &Message::Assistant((**message).clone()));
                self.partial = Some((id.clone(), (**message).clone()));
            }
            Event::Delta(delta) => self.delta(delta),
            Event::AnswerDiscarded { id, message } => {
                self.end_message(id, &Arc::new(Message::Assistant((**message).clone())))
            }
            Event::Retry(retry) => {
                self.end_agent();
                self.line(&json!({
                    "type": "retry_scheduled", "attempt": retry.attempt, "maxRetries": retry.max_retries,
                    "delayMs": retry.delay_ms, "error": retry.error.message,
                }));
            }
            Event::Entry(entry) => self.entry(entry),
            Event::ToolStart(call) => {
                self.line(&json!({ "type": "tool_execution_start", "toolCallId": call.id, "toolName": call.name, "args": call.arguments }));
                self.calls.insert(call.id.clone(), call.clone());
            }
            Event::ToolProgress { call_id, output } => {
                let Some(call) = self.calls.get(call_id).cloned() else { return };
                self.line(&json!({
                    "type": "tool_execution_update", "toolCallId": call_id, "toolName": call.name,
                    "args": call.arguments, "partialResult": tool_output(output),
                }));
            }
            Event::ToolEnd { call_id, output, .. } => {
                let name = self.calls.remove(call_id).map(|call| call.name.clone()).unwrap_or_default();
                self.line(&json!({
                    "type": "tool_execution_end", "toolCallId": call_id, "toolName": name,
                    "isError": output.is_error, "result": tool_output(output),
                }));
            }
            Event::CompactionStart { manual } | Event::CompactionEnd { manual } => {
                let active = matches!(event, Event::CompactionStart { .. });
                self.line(
                    &json!({ "type": "compaction_progress", "lane": "main", "manual": manual, "active": active }),
                );
            }
            _ => {}
        }
    }

    fn entry(&mut self, entry: &Entry) {
        let Some(message) = entry.message() else { return };
        if self.partial.as_ref().is_none_or(|(id, _)| *id != entry.id) {
            self.message_line("message_start", &entry.id, message);
        }
        self.end_message(&entry.id, message);
    }

    fn end_message(&mut self, id: &str, message: &Arc<Message>) {
        self.partial.take_if(|(streaming, _)| streaming == id);
        self.message_line("message_end", id, message);
        [&mut self.agent, &mut self.turn].into_iter().flatten().for_each(|messages| messages.push(message.clone()));
    }

    fn message_line(&mut self, kind: &str, id: &str, message: &Message) {
        self.line(&json!({ "type": kind, "messageId": id, "message": message }));
    }

    fn delta(&mut self, delta: &Delta) {
        let Some((id, partial)) = &mut self.partial else { return };
        partial.apply(delta);
        let Some(block) = partial.content.get(delta.index()) else { return };
        let noun = match block {
            Block::Text { .. } | Block::Image(_) => "text",
            Block::Thinking { .. } => "thinking",
            Block::ToolCall(_) => "toolcall",
        };
        let (step, detail) = match (delta, block) {
            (Delta::Start { .. }, _) => ("start", None),
            (Delta::Append { text, .. }, _) => ("delta", Some(("delta", json!(text)))),
            (Delta::End { .. }, Block::Text { text, .. } | Block::Thinking { text, .. }) => {
                ("end", Some(("content", json!(text))))
            }
            (Delta::End { .. }, _) => ("end", Some(("toolCall", json!(block)))),
        };
        let kind = format!("{noun}_{step}");
        let mut line = json!({ "type": "message_update", "messageId": id, "eventType": kind });
        let mut inner = json!({ "type": kind, "contentIndex": delta.index() });
        if let Some((key, value)) = detail {
            inner[key] = value;
        }
        if let Delta::Append { index, text } = delta {
            (line["contentIndex"], line["delta"]) = (json!(index), json!(text));
        }
        if step != "delta" || self.updates == Updates::Snapshot {
            (inner["partial"], line["message"]) = (json!(partial), json!(partial));
            line["message"]["kind"] = "assistant".into();
        } else if let Block::ToolCall(call) = block {
            (inner["id"], inner["toolName"]) = (json!(call.id), json!(call.name));
        }
        line["assistantMessageEvent"] = inner;
        self.line(&line);
    }

    fn start_turn(&mut self) {
        self.end_turn();
        if self.agent.is_none() {
            self.agent = Some(Vec::new());
            self.line(&json!({ "type": "agent_start" }));
        }
        self.turn = Some(Vec::new());
        self.line(&json!({ "type": "turn_start" }));
    }

    fn end_turn(&mut self) {
        let Some(messages) = self.turn.take() else { return };
        let results = messages
            .iter()
            .filter_map(|message| if let Message::ToolResult(result) = &**message { Some(result) } else { None });
        let results: Vec<_> = results.collect();
        self.line(&json!({ "type": "turn_end", "message": messages.first(), "toolResultCount": results.len(), "toolResults": results }));
    }

    fn end_agent(&mut self) {
        #[derive(Serialize)]
        #[serde(tag = "type", rename = "agent_end", rename_all = "camelCase")]
        struct AgentEnd {
            message_count: usize,
            messages: Vec<Arc<Message>>,
        }
        self.end_turn();
        if let Some(messages) = self.agent.take() {
            self.line(&AgentEnd { message_count: messages.len(), messages });
        }
    }
}

fn tool_output(output: &ToolOutput) -> Value {
    let ToolOutput { content, details, usage, terminate, .. } = output;
    json!({ "content": content, "details": details, "usage": usage, "addedToolNames": [], "terminate": terminate })
}
