//! What the model sees of the current branch, kept up to date one entry at a time.

use std::sync::Arc;

use rpi_ai::{Refused, SUMMARY_ROLE, message_tokens};
use rpi_protocol::{Block, Content, CustomMessage, Entry, EntryBody, Message, StopReason};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::log::Tree;

#[derive(Default)]
pub(crate) struct Context {
    messages: Vec<Arc<Message>>,
    /// The entry that each message comes from. A compaction's summary and tail share one.
    sources: Vec<String>,
    /// The estimated size of all the messages.
    estimate: u64,
    /// The size that the provider last reported, and `estimate` as it was then.
    counted: Option<(u64, u64)>,
    /// `estimate` as it was just after the last compaction.
    compacted: u64,
}

/// The data of the entry that keeps refused blocks out of later requests. The messages' own entries are unchanged.
#[derive(Serialize, Deserialize)]
pub(crate) struct SetAside {
    pub what: Refused,
    pub entries: Vec<String>,
}

impl SetAside {
    pub const CUSTOM_TYPE: &str = "rpi.set_aside";
}

impl Context {
    pub fn of(tree: &Tree) -> Self {
        let mut live = Vec::new();
        for entry in tree.branch() {
            live.push(entry);
            if matches!(entry.body, EntryBody::Compaction(_)) {
                break;
            }
        }
        let mut context = Self::default();
        live.into_iter().rev().for_each(|entry| context.push(entry));
        context
    }

    pub fn messages(&self) -> &[Arc<Message>] {
        &self.messages
    }

    pub fn push(&mut self, entry: &Entry) {
        match &entry.body {
            EntryBody::Message { message } => {
                self.add(entry, message.clone());
                if let Message::Assistant(answer) = &**message
                    && !matches!(answer.stop_reason, StopReason::Error | StopReason::Aborted)
                    && answer.usage.total_tokens > answer.usage.output
                {
                    self.counted = Some((answer.usage.total_tokens, self.estimate));
                }
            }
            EntryBody::Compaction(compaction) => {
                *self = Self::default();
                self.add(entry, summary_message(SUMMARY_ROLE, &compaction.summary));
                compaction.retained_tail.iter().for_each(|message| self.add(entry, message.clone()));
                self.compacted = self.estimate;
            }
            EntryBody::BranchSummary { summary, .. } if !summary.is_empty() => {
                self.add(entry, summary_message("branchSummary", summary));
            }
            _ => entry.custom(SetAside::CUSTOM_TYPE).iter().for_each(|set_aside| self.strip(set_aside)),
        }
    }

    /// The size of the next request, and the part of that which is only estimated.
    pub fn tokens(&self, preamble: u64) -> (u64, u64) {
        let estimated = preamble + self.estimate;
        let reported = self.counted.map(|(counted, then)| (counted, self.estimate.saturating_sub(then)));
        // Some servers cut a prompt down without a word, or count only what their cache lacked.
        let plausible = reported.filter(|(counted, since)| counted.saturating_add(*since) >= estimated / 3);
        plausible.map_or((estimated, estimated), |(counted, since)| (counted.saturating_add(since), since))
    }

    /// The estimated tokens added since the last compaction, or `None` if there has been none.
    pub fn grown(&self) -> Option<u64> {
        (self.compacted > 0).then(|| self.estimate.saturating_sub(self.compacted))
    }

    /// Whether the model has yet to answer the end of the conversation.
    pub fn is_unanswered(&self) -> bool {
        self.messages.iter().rev().find_map(|message| match &**message {
            Message::User(_) | Message::ToolResult(_) => Some(true),
            Message::Assistant(answer) => Some(!matches!(answer.stop_reason, StopReason::Stop | StopReason::Length)),
            Message::Custom(_) => None,
        }) == Some(true)
    }

    /// Which blocks to blame for a refusal that names the message `at`, or none. Narrow guesses come first: if one
    /// is wrong, the refusal comes again and gets a wider one.
    pub fn blame(&self, what: Refused, at: Option<usize>) -> Option<SetAside> {
        let last_accepted = self.messages.iter().rposition(|message| {
            matches!(&**message, Message::Assistant(answer) if !matches!(answer.stop_reason, StopReason::Error | StopReason::Aborted))
        });
        let (length, at) = (self.messages.len(), at.filter(|at| *at < self.messages.len()));
        let guesses = match what {
            // Later thinking was signed together with the refused block.
            Refused::Thinking => [None, at.map(|at| at..length)],
            Refused::Image => {
                // A reply's results are one message on the wire.
                let is_result = |index: &usize| matches!(*self.messages[*index], Message::ToolResult(_));
                let named = at.map(|at| at..(at + 1..length).find(|index| !is_result(index)).unwrap_or(length));
                [named, last_accepted.map(|index| index..length)]
            }
        };
        guesses.into_iter().flatten().chain(std::iter::once(0..length)).find_map(|range| {
            let holding = range.filter(|index| self.messages[*index].blocks().iter().any(|block| is(what, block)));
            let mut entries: Vec<_> = holding.map(|index| self.sources[index].clone()).collect();
            entries.dedup();
            (!entries.is_empty()).then_some(SetAside { what, entries })
        })
    }

    fn add(&mut self, source: &Entry, message: Arc<Message>) {
        self.estimate += message_tokens(&message);
        self.messages.push(message);
        self.sources.push(source.id.clone());
    }

    fn strip(&mut self, set_aside: &SetAside) {
        let entries: std::collections::HashSet<_> = set_aside.entries.iter().collect();
        for (message, _) in self.messages.iter_mut().zip(&self.sources).filter(|(_, source)| entries.contains(source)) {
            self.estimate -= message_tokens(message);
            *message = without(set_aside.what, message);
            self.estimate += message_tokens(message);
        }
    }
}

/// `message` without its thinking, or with a note in place of each image.
pub(crate) fn without(what: Refused, message: &Arc<Message>) -> Arc<Message> {
    let mut message = message.clone();
    if message.blocks().iter().any(|block| is(what, block))
        && let Some(blocks) = blocks_mut(Arc::make_mut(&mut message))
    {
        match what {
            Refused::Thinking => blocks.retain(|block| !is(what, block)),
            Refused::Image => (blocks.iter_mut().filter(|block| is(what, block)))
                .for_each(|image| *image = Block::text("[An image was left out here.]")),
        }
    }
    message
}

pub(crate) fn blocks_mut(message: &mut Message) -> Option<&mut Vec<Block>> {
    match message {
        Message::User(user) => match &mut user.content {
            Content::Text(_) => None,
            Content::Blocks(blocks) => Some(blocks),
        },
        Message::Assistant(answer) => Some(&mut answer.content),
        Message::ToolResult(result) => Some(&mut result.content),
        Message::Custom(custom) => Some(&mut custom.content),
    }
}

fn is(what: Refused, block: &Block) -> bool {
    matches!((what, block), (Refused::Image, Block::Image(_)) | (Refused::Thinking, Block::Thinking { .. }))
}

fn summary_message(role: &str, summary: &str) -> Arc<Message> {
    let data = json!({ "summary": summary });
    Arc::new(Message::Custom(CustomMessage { role: role.to_owned(), content: Vec::new(), data, timestamp: 0 }))
}
