//! The conversation as it happens: lines that are finished and wait to be written, and what is still changing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rpi_protocol::{AssistantMessage, Block, Delta, Entry, Message, ToolOutput};

use super::item::{as_thought, thought_width};
use super::{Call, INTERRUPTED, Item, Ledger, Look, Progress, Tone, ledger};
use crate::markdown;
use crate::text::{Line, units};
use crate::theme::Token;

const WAITING_CALLS: usize = 2;
/// Unfinished prose may always take this many rows.
const PROSE_ROWS: usize = 14;

#[derive(Default)]
pub struct Feed {
    pub look: Look,
    finished: Vec<Line>,
    spacing: Spacing,
    ledger: Ledger,
    answer: Option<Answer>,
    /// Why the last answer or call ended badly, if it did. A run that ends for the same reason need not say so again.
    last_ending: Option<String>,
}

/// Puts a blank line before each item, except between calls that take one line.
#[derive(Clone, Copy, Default)]
struct Spacing {
    after_brief_call: bool,
}

impl Spacing {
    fn add(&mut self, out: &mut Vec<Line>, lines: Vec<Line>, is_call: bool) {
        if !lines.is_empty() {
            let brief = is_call && lines.len() == 1;
            out.extend((!(brief && self.after_brief_call)).then(Line::default));
            out.extend(lines);
            self.after_brief_call = brief;
        }
    }
}

/// The answer in progress.
struct Answer {
    message: AssistantMessage,
    /// For each block, the bytes of it that have gone to a stream.
    taken: Vec<usize>,
    open: Option<OpenBlock>,
}

struct OpenBlock {
    index: usize,
    thinking: bool,
    stream: markdown::Stream,
    started: bool,
}

impl OpenBlock {
    /// Turns what the stream draws into lines of the feed.
    fn lines(&mut self, look: &Look, draw: impl FnOnce(&mut markdown::Stream, usize) -> Vec<Line>) -> Vec<Line> {
        let mut lines = match self.thinking {
            true => as_thought(draw(&mut self.stream, thought_width(look.width))),
            false => draw(&mut self.stream, look.width),
        };
        if !lines.is_empty() && !std::mem::replace(&mut self.started, true) {
            lines.insert(0, Line::default());
        }
        lines
    }
}

impl Feed {
    pub fn take_finished(&mut self) -> Vec<Line> {
        std::mem::take(&mut self.finished)
    }

    /// Prints lines that are no part of the conversation, after a blank one.
    pub fn print(&mut self, lines: Vec<Line>) {
        self.spacing.add(&mut self.finished, lines, false);
    }

    pub fn notice(&mut self, tone: Tone, text: impl Into<String>) {
        let text = text.into();
        // The session also warns of an answer that fell short, for the clients that do not look at its entry.
        if tone != Tone::Warning || self.last_ending.as_ref() != Some(&text) {
            self.show([Item::Notice(tone, text)]);
        }
    }

    /// Ends a run, with a notice unless that has just been said.
    pub fn end_run(&mut self, notice: Option<(Tone, String)>) {
        self.close_block();
        self.answer = None;
        let calls = self.ledger.close_with([]);
        self.show(calls);
        let notice = notice.filter(|(_, text)| self.last_ending.as_ref() != Some(text));
        self.show(notice.map(|(tone, text)| Item::Notice(tone, text)));
        self.last_ending = None;
    }

    /// Stops following a run that goes on, so that its calls are not marked as interrupted.
    pub fn leave_run(&mut self) {
        self.close_block();
        let calls = std::mem::take(&mut self.ledger.open);
        self.show(calls.into_iter().map(Item::Call));
        self.end_run(Some((Tone::Info, "The run goes on at the server.".to_owned())));
    }

    pub fn entry(&mut self, entry: &Entry) {
        let items = match (entry.message().map(|message| &**message), &mut self.answer) {
            (Some(Message::Assistant(stored)), Some(answer)) => {
                answer.message.clone_from(stored);
                self.stream_all();
                self.close_block();
                self.answer = None;
                self.ledger.expect_results(stored);
                ledger::ending(stored).into_iter().collect()
            }
            (Some(Message::Custom(custom)), _) if custom.as_shell().is_some() => {
                self.ledger.open.clear();
                self.ledger.items(entry)
            }
            _ => self.ledger.items(entry),
        };
        // An entry's only notice is the one that says how an answer ended.
        let ending = if let Some(Item::Notice(_, text)) = items.last() { Some(text.clone()) } else { None };
        self.show(items);
        self.last_ending = ending.or(self.last_ending.take());
    }

    /// Starts an answer, which may already have content.
    pub fn start_answer(&mut self, message: AssistantMessage) {
        let calls = self.ledger.close_with([]);
        self.show(calls);
        self.answer = Some(Answer { message, taken: Vec::new(), open: None });
        self.stream_all();
    }

    pub fn delta(&mut self, delta: &Delta) {
        let Some(answer) = &mut self.answer else { return };
        answer.message.apply(delta);
        let ends_open =
            matches!(delta, Delta::End { .. }) && answer.open.iter().all(|open| open.index == delta.index());
        self.stream(delta.index());
        if ends_open {
            self.close_block();
        }
    }

    /// Drops a failed attempt. What it has put on screen cannot be taken back, so that is marked.
    pub fn discard_answer(&mut self) {
        let seen = self.answer.as_ref().is_some_and(|answer| answer.taken.iter().any(|bytes| *bytes > 0));
        self.close_block();
        self.answer = None;
        if seen {
            self.notice(Tone::Warning, "The answer above broke off and was dropped. The model will not see it.");
        }
    }

    pub fn calls(&self) -> &[Call] {
        &self.ledger.open
    }

    /// Marks the call as running, and adds it if no answer announced it.
    pub fn start_call(&mut self, call: Call) {
        let progress = Progress::Running(Arc::default(), Instant::now());
        match self.ledger.call(&call.call.id) {
            Some(open) => open.progress = progress,
            None => self.ledger.open.push(Call { progress, ..call }),
        }
    }

    /// With a duration, the call has ended.
    pub fn update_call(&mut self, id: &str, output: Arc<ToolOutput>, duration: Option<Duration>) {
        match (self.ledger.call(id).map(|call| &mut call.progress), duration) {
            (Some(progress), Some(_)) => *progress = Progress::Done(output, duration),
            (Some(Progress::Running(shown, _)), None) => *shown = output,
            _ => {}
        }
    }

    /// The lines that may still change, of which only the last `height` can be seen.
    pub fn unfinished(&mut self, spinner: &str, height: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        if let Some(open) = self.answer.as_mut().and_then(|answer| answer.open.as_mut()) {
            let started = open.started;
            lines = open.lines(&self.look, |stream, width| stream.preview(width));
            open.started = started;
            // Rows that a narrower window pushes over its top cannot be erased, so room is left for them to double.
            let limit = (height / 2).max(PROSE_ROWS.min(height.saturating_sub(8))).max(2);
            lines = lines.iter().flat_map(|line| line.split(self.look.width)).collect();
            if let Some(hidden @ 1..) = lines.len().checked_sub(limit) {
                let mark = format!("… {} to follow", units::count(hidden + 1, "earlier row"));
                lines.splice(..=hidden, [Line::of(mark, Token::Dim).clip(self.look.width)]);
            }
        }
        let mut spacing = self.spacing;
        // Calls that wait must not push the one that runs out of sight.
        let started = self.ledger.open.iter().rposition(|call| !matches!(call.progress, Progress::Waiting));
        let (shown, rest) =
            self.ledger.open.split_at(self.ledger.open.len().min(started.unwrap_or(0) + 1 + WAITING_CALLS));
        for call in &shown[shown.len().saturating_sub(height)..] {
            spacing.add(&mut lines, call.lines(&self.look, spinner), true);
        }
        lines.extend((!rest.is_empty()).then(|| Line::of(format!("  … and {} more", rest.len()), Token::Dim)));
        let seen = &lines[lines.len().saturating_sub(height)..];
        seen.iter().flat_map(|line| line.split(self.look.width)).collect()
    }

    /// The bytes of prose in the answer in progress.
    pub fn unfinished_bytes(&self) -> usize {
        let blocks = self.answer.iter().flat_map(|answer| &answer.message.content);
        blocks
            .map(
                |block| {
                    if let Block::Text { text, .. } | Block::Thinking { text, .. } = block { text.len() } else { 0 }
                },
            )
            .sum()
    }

    /// What no entry holds yet, for the full-screen transcript.
    pub fn unfinished_items(&self) -> Vec<Item> {
        let prose = self.answer.iter().flat_map(|answer| ledger::prose(&answer.message));
        prose.chain(self.ledger.open.iter().cloned().map(Item::Call)).collect()
    }

    fn show(&mut self, items: impl IntoIterator<Item = Item>) {
        for item in items {
            self.spacing.add(&mut self.finished, item.lines(&self.look), matches!(item, Item::Call(_)));
            self.last_ending = match item {
                Item::Notice(Tone::Error | Tone::Interrupted, text) => Some(text),
                Item::Call(call) if call.is_interrupted() => Some(INTERRUPTED.to_owned()),
                Item::Notice(..) | Item::Changes(_) | Item::Note(_) => self.last_ending.take(),
                _ => None,
            };
        }
    }

    fn stream_all(&mut self) {
        let blocks = self.answer.as_ref().map_or(0, |answer| answer.message.content.len());
        (0..blocks).for_each(|index| self.stream(index));
    }

    /// Draws what is new in one block of the answer.
    fn stream(&mut self, index: usize) {
        let Some(answer) = &mut self.answer else { return };
        let (text, thinking) = match answer.message.content.get(index) {
            Some(Block::Text { text, .. }) => (text, false),
            Some(Block::Thinking { text, .. }) if !self.look.hide_thinking => (text, true),
            _ => return,
        };
        answer.taken.resize(answer.taken.len().max(index + 1), 0);
        let Some(new) = text.get(answer.taken[index]..).filter(|new| !new.is_empty()) else { return };
        answer.taken[index] = text.len();
        let mut lines =
            answer.open.take_if(|open| open.index != index).map_or_else(Vec::new, |open| finish(open, &self.look));
        let fresh = || OpenBlock { index, thinking, stream: markdown::Stream::default(), started: false };
        lines.extend(answer.open.get_or_insert_with(fresh).lines(&self.look, |stream, width| stream.push(new, width)));
        self.add_prose(lines);
    }

    fn close_block(&mut self) {
        if let Some(open) = self.answer.as_mut().and_then(|answer| answer.open.take()) {
            self.add_prose(finish(open, &self.look));
        }
    }

    fn add_prose(&mut self, lines: Vec<Line>) {
        if !lines.is_empty() {
            (self.spacing, self.last_ending) = (Spacing::default(), None);
            self.finished.extend(lines);
        }
    }
}

fn finish(mut open: OpenBlock, look: &Look) -> Vec<Line> {
    open.lines(look, |stream, width| std::mem::take(stream).finish(width))
}
