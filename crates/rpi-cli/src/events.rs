//! Turns a session's events into the agent events that JSON and RPC mode share.

mod line;

use std::collections::HashMap;
use std::sync::Arc;

use rpi_protocol::{Block, Delta, Event, Message, Retry, ToolCall};

use self::line::Update;
pub(crate) use self::line::{EventLine, JsonModeLine};
use crate::args::Updates;
use crate::stdio::Output;

pub(crate) const LANE: &str = "main";

pub(crate) struct AgentEvents {
    updates: Updates,
    /// The answer in progress, and its id.
    partial: Option<(String, Message)>,
    calls: HashMap<String, Arc<ToolCall>>,
    /// The messages since `agent_start`, if there has been one.
    agent: Option<Vec<Arc<Message>>>,
    /// The same since `turn_start`: the answer, and then its results.
    turn: Option<Vec<Arc<Message>>>,
}

impl AgentEvents {
    pub fn new(updates: Updates) -> Self {
        Self { updates, partial: None, calls: HashMap::new(), agent: None, turn: None }
    }

    pub fn push(&mut self, event: &Event, out: &mut Output) {
        match event {
            Event::RunEnd(_) => self.end_agent(out),
            Event::TurnEnd => self.end_turn(out),
            Event::AnswerStart { id, message } => {
                self.start_turn(out);
                let (message_id, message) = self.partial.insert((id.clone(), Message::Assistant((**message).clone())));
                out.line(&EventLine::MessageStart { message_id, message });
            }
            Event::Delta(delta) => self.delta(delta, out),
            Event::AnswerDiscarded { id, message } => {
                self.end_message(id, &Arc::new(Message::Assistant((**message).clone())), out)
            }
            Event::Retry(Retry { attempt, max_retries, delay_ms, error }) => {
                self.end_agent(out);
                let (attempt, max_retries, delay_ms) = (*attempt, *max_retries, *delay_ms);
                out.line(&EventLine::RetryScheduled { attempt, max_retries, delay_ms, error: &error.message });
            }
            Event::Entry(entry) => {
                entry.message().into_iter().for_each(|message| self.end_message(&entry.id, message, out))
            }
            Event::ToolStart(call) => {
                out.line(&EventLine::ToolExecutionStart {
                    tool_call_id: &call.id,
                    tool_name: &call.name,
                    args: &call.arguments,
                });
                self.calls.insert(call.id.clone(), call.clone());
            }
            Event::ToolProgress { call_id, output } => {
                let Some(call) = self.calls.get(call_id) else { return };
                let (tool_name, args, partial_result) = (&call.name, &call.arguments, (&**output).into());
                out.line(&EventLine::ToolExecutionUpdate { tool_call_id: call_id, tool_name, args, partial_result });
            }
            Event::ToolEnd { call_id, output, .. } => {
                let tool_name = &self.calls.remove(call_id).unwrap_or_default().name;
                let (is_error, result) = (output.is_error, (&**output).into());
                out.line(&EventLine::ToolExecutionEnd { tool_call_id: call_id, tool_name, is_error, result });
            }
            _ => {}
        }
    }

    /// A message that did not stream gets its start here too.
    fn end_message(&mut self, message_id: &str, message: &Arc<Message>, out: &mut Output) {
        if self.partial.take_if(|(streaming, _)| streaming == message_id).is_none() {
            out.line(&EventLine::MessageStart { message_id, message });
        }
        out.line(&EventLine::MessageEnd { message_id, message });
        [&mut self.agent, &mut self.turn].into_iter().flatten().for_each(|messages| messages.push(message.clone()));
    }

    fn delta(&mut self, delta: &Delta, out: &mut Output) {
        if let Some((_, Message::Assistant(partial))) = &mut self.partial {
            partial.apply(delta);
        }
        let Some((message_id, message @ Message::Assistant(partial))) = &self.partial else { return };
        let Some(block) = partial.content.get(delta.index()) else { return };
        let (noun, text, call) = match block {
            Block::Text { text, .. } => ("text", Some(text.as_str()), None),
            Block::Thinking { text, .. } => ("thinking", Some(text.as_str()), None),
            Block::ToolCall(call) => ("toolcall", None, Some(call)),
            Block::Image(_) => return,
        };
        let (step, mut update) = match delta {
            Delta::Start { .. } => ("start", Update::default()),
            Delta::Append { text, .. } => ("delta", Update { delta: Some(text), ..Update::default() }),
            Delta::End { .. } => {
                ("end", Update { content: text, tool_call: call.and(Some(block)), ..Update::default() })
            }
        };
        let event_type = &format!("{noun}_{step}");
        (update.kind, update.content_index) = (event_type, delta.index());
        if update.delta.is_none() || self.updates == Updates::Snapshot {
            update.partial = Some(partial);
        } else if let Some(call) = call {
            (update.id, update.tool_name) = (Some(&*call.id), Some(&*call.name));
        }
        out.line(&EventLine::MessageUpdate {
            message_id,
            event_type,
            message: update.partial.and(Some(message)),
            content_index: update.delta.and(Some(delta.index())),
            delta: update.delta,
            assistant_message_event: update,
        });
    }

    fn start_turn(&mut self, out: &mut Output) {
        self.end_turn(out);
        if self.agent.is_none() {
            self.agent = Some(Vec::new());
            out.line(&EventLine::AgentStart);
        }
        self.turn = Some(Vec::new());
        out.line(&EventLine::TurnStart);
    }

    fn end_turn(&mut self, out: &mut Output) {
        let Some(messages) = self.turn.take() else { return };
        let results = messages
            .iter()
            .filter_map(|message| if let Message::ToolResult(result) = &**message { Some(result) } else { None });
        let tool_results: Vec<_> = results.collect();
        out.line(&EventLine::TurnEnd {
            message: messages.first(),
            tool_result_count: tool_results.len(),
            tool_results,
        });
    }

    fn end_agent(&mut self, out: &mut Output) {
        self.end_turn(out);
        if let Some(messages) = &self.agent.take() {
            out.line(&EventLine::AgentEnd { message_count: messages.len(), messages });
        }
    }
}
