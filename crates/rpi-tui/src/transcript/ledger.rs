//! Which items each session entry makes.

use std::sync::Arc;
use std::time::Duration;

use rpi_protocol::{
    AssistantMessage, Block, Checkpoint, CustomMessage, Entry, EntryBody, Message, StopReason, ToolCall, ToolOutput,
    ToolResultMessage,
};

use super::{Call, Item, Progress, Tone};
use crate::editor::{Draft, Part};
use crate::text::units;

pub const INTERRUPTED: &str = "Interrupted";

/// Takes a branch's entries in order, and holds each tool call until its result comes.
#[derive(Default)]
pub struct Ledger {
    pub open: Vec<Call>,
}

impl Ledger {
    pub fn items(&mut self, entry: &Entry) -> Vec<Item> {
        match &entry.body {
            EntryBody::Message { message } => match &**message {
                Message::User(user) => {
                    let expanded = user.typed.as_ref().map(|_| user.content.text());
                    self.close_with([Item::Prompt { typed: shown(&Draft::of(message)), expanded }])
                }
                Message::Assistant(answer) => {
                    let items = self.close_with(prose(answer).chain(ending(answer)));
                    self.expect_results(answer);
                    items
                }
                Message::ToolResult(result) => vec![self.result(result)],
                Message::Custom(custom) => note(custom).into_iter().collect(),
            },
            EntryBody::Compaction(compaction) => {
                let after = compaction.tokens_after.map(|after| format!(" to about {}", units::tokens(after)));
                let before = units::tokens(compaction.tokens_before);
                let title = format!("Compacted from {before} tokens{}", after.unwrap_or_default());
                vec![Item::Summary { title, text: compaction.summary.clone() }]
            }
            EntryBody::BranchSummary { summary, .. } => {
                vec![Item::Summary { title: "Summarised the branch left behind".to_owned(), text: summary.clone() }]
            }
            EntryBody::Custom { .. } => {
                let checkpoint = entry.custom(Checkpoint::CUSTOM_TYPE);
                checkpoint.map_or_else(Vec::new, |checkpoint| self.close_with([Item::Changes(checkpoint)]))
            }
            // The footer shows these.
            EntryBody::ModelChange { .. }
            | EntryBody::ThinkingLevelChange { .. }
            | EntryBody::ActiveToolsChange { .. } => Vec::new(),
        }
    }

    /// Opens the calls of a stored answer.
    pub fn expect_results(&mut self, answer: &AssistantMessage) {
        self.open.extend(answer.tool_calls().map(|call| Call::waiting(call.clone())));
    }

    /// The calls that will get no result now, marked as interrupted, and then `next`.
    pub fn close_with(&mut self, next: impl IntoIterator<Item = Item>) -> Vec<Item> {
        let interrupted = |call| Item::Call(Call { progress: Progress::Interrupted, ..call });
        self.open.drain(..).map(interrupted).chain(next).collect()
    }

    pub fn call(&mut self, id: &str) -> Option<&mut Call> {
        self.open.iter_mut().find(|open| open.call.id == id)
    }

    fn result(&mut self, result: &ToolResultMessage) -> Item {
        let call = match self.open.iter().position(|open| open.call.id == result.tool_call_id) {
            Some(index) => self.open.remove(index),
            None => Call::waiting(ToolCall { name: result.tool_name.clone(), ..ToolCall::default() }),
        };
        let ToolResultMessage { content, details, is_error, .. } = result.clone();
        let output = Arc::new(ToolOutput { content, details, is_error, ..ToolOutput::default() });
        Item::Call(Call { progress: Progress::Done(output, result.duration_ms.map(Duration::from_millis)), ..call })
    }
}

/// The draft's text, with a label for each image.
fn shown(draft: &Draft) -> String {
    let piece = |part: &Part| part.text().map_or_else(|| part.label(), str::to_owned);
    draft.0.iter().map(piece).collect()
}

/// An answer's thinking and text.
pub fn prose(answer: &AssistantMessage) -> impl Iterator<Item = Item> {
    answer.content.iter().filter_map(|block| match block {
        Block::Text { text, .. } => Some(Item::Answer(text.clone())),
        Block::Thinking { text, .. } => Some(Item::Thinking(text.clone())),
        Block::ToolCall(_) | Block::Image(_) => None,
    })
}

/// Says so if an answer did not end well, since silence would look like success.
pub fn ending(answer: &AssistantMessage) -> Option<Item> {
    let (tone, text) = match answer.stop_reason {
        StopReason::Aborted | StopReason::Pending => (Tone::Interrupted, INTERRUPTED),
        StopReason::Error => (Tone::Error, answer.error_message.as_deref().unwrap_or("The request failed.")),
        StopReason::Length | StopReason::Stop => (Tone::Warning, answer.shortfall()?),
        StopReason::ToolUse | StopReason::Deferred => return None,
    };
    Some(Item::Notice(tone, text.to_owned()))
}

fn note(message: &CustomMessage) -> Option<Item> {
    match message.as_shell() {
        Some(run) => Some(Item::Call(Call::of_shell(run))),
        None => message.is_displayed().then(|| Item::Note(rpi_protocol::text_of(&message.content))),
    }
}
