//! Decides what a compaction keeps and how it is worded. The session does the asking and the writing.

mod summary;
mod trim;

use std::sync::Arc;

use rpi_ai::{SUMMARY_ROLE, message_tokens};
use rpi_protocol::Message;

pub(crate) use self::summary::{SUMMARISER, Summary, instruction, transcript};
pub(crate) use self::trim::{bytes_for, clip, drop_tool_output, fit};

#[derive(Clone, Copy, Debug)]
pub struct CompactionSettings {
    /// Whether to compact without being asked.
    pub enabled: bool,
    /// The room kept free for the answer.
    pub reserve_tokens: u64,
    /// About how much of the recent conversation stays word for word.
    pub keep_recent_tokens: u64,
}

impl Default for CompactionSettings {
    fn default() -> Self {
        Self { enabled: true, reserve_tokens: 16_384, keep_recent_tokens: 20_000 }
    }
}

/// The settings, scaled to one window. All sizes are in tokens.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    /// A larger request is compacted first.
    pub threshold: u64,
    /// The usual size of the tail.
    pub keep: u64,
    /// The most that the tail may take, when its last step alone is more than `keep`.
    pub tail: u64,
    /// The most that the summary may take.
    pub summary: u64,
}

impl Budget {
    pub fn new(settings: CompactionSettings, window: u64, preamble: u64) -> Self {
        let threshold = window - settings.reserve_tokens.min(window / 4);
        let room = threshold.saturating_sub(preamble).max(window / 8);
        let keep = settings.keep_recent_tokens.min(room / 3);
        Self { threshold, keep, tail: room / 2, summary: (room / 5).min(12_000) }
    }
}

/// A context, in the three parts that a compaction treats differently.
pub(crate) struct Split<'a> {
    /// The summary that the context starts with.
    pub earlier: Summary,
    pub old: &'a [Arc<Message>],
    pub tail: &'a [Arc<Message>],
}

impl<'a> Split<'a> {
    /// The tail is the longest run of whole steps that fits in `keep`, or else the last step.
    pub fn new(messages: &'a [Arc<Message>], keep: u64) -> Self {
        let (earlier, messages) = match messages.split_first().map(|(first, rest)| (&**first, rest)) {
            Some((Message::Custom(first), rest)) if first.role == SUMMARY_ROLE => {
                (Summary::parse(first.data["summary"].as_str().unwrap_or_default()), rest)
            }
            _ => (Summary::default(), messages),
        };
        let (mut cut, mut size, mut open_results) = (None, 0, false);
        for (index, message) in messages.iter().enumerate().rev() {
            size += message_tokens(message);
            if size > keep && cut.is_some() {
                break;
            }
            // Nothing may come between a call and its results.
            open_results = match **message {
                Message::ToolResult(_) => true,
                Message::Assistant(_) => false,
                Message::User(_) | Message::Custom(_) => open_results,
            };
            cut = if open_results { cut } else { Some(index) };
        }
        let (old, tail) = messages.split_at(cut.unwrap_or(0));
        Self { earlier, old, tail }
    }
}

pub(crate) fn tokens(messages: &[Arc<Message>]) -> u64 {
    messages.iter().map(|message| message_tokens(message)).sum()
}
