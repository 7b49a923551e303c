//! The pieces of a conversation, and how each looks.

use rpi_protocol::{ChangeKind, Checkpoint, FileChange, FileDiff};

use super::{Call, Look, diff};
use crate::markdown;
use crate::text::{Line, Style, output, paragraphs, units};
use crate::theme::Token;

#[derive(Clone)]
pub enum Item {
    /// `expanded` is what the model got, where that is not what was typed.
    Prompt {
        typed: String,
        expanded: Option<String>,
    },
    Answer(String),
    Thinking(String),
    Call(Call),
    /// Text that stands in for part of the conversation.
    Summary {
        title: String,
        text: String,
    },
    /// Something that the model was told by neither the user nor a tool.
    Note(String),
    Changes(Checkpoint),
    Diff(FileDiff),
    Notice(Tone, String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Info,
    Warning,
    Error,
    Interrupted,
}

const PROMPT_ROWS: usize = 16;
const NOTE_LINES: usize = 6;
const CHANGED_FILES: usize = 10;

impl Item {
    pub fn lines(&self, look: &Look) -> Vec<Line> {
        let width = look.width;
        match self {
            Self::Prompt { typed, expanded } => {
                let marker = Line::of("› ", Token::Accent.bold());
                let mut rows = prompt(&marker, typed, look);
                if let Some(sent) = expanded.as_ref().filter(|_| !look.is_folded()) {
                    rows.extend(paragraphs(&marker.blank(), &format!("\nSent as:\n{sent}"), Token::Muted, width));
                }
                rows.into_iter().map(|row| row.filled(Token::UserMessageBg)).collect()
            }
            Self::Answer(text) => markdown::render(text, width),
            Self::Thinking(_) if look.hide_thinking => Vec::new(),
            Self::Thinking(text) => as_thought(markdown::render(text, thought_width(width))),
            Self::Call(call) => call.lines(look, "○"),
            Self::Summary { title, text } => {
                let title = Line::of(title, Token::CustomMessageLabel);
                let marker = Line::of("◆ ", Token::CustomMessageLabel);
                match &look.unfold_key {
                    Some(key) => title.with(format!(" · {key} shows the summary"), Token::Dim).hang(&marker, width),
                    None => [title.hang(&marker, width), vec![Line::default()], markdown::render(text, width)].concat(),
                }
            }
            Self::Note(text) => note(text, look),
            Self::Changes(checkpoint) => changes(checkpoint, look),
            Self::Diff(file) => {
                let mut rows = change(&file.change, Style::BOLD).wrap(width);
                rows.extend(diff::lines(&file.diff, &file.change.path, usize::MAX, look));
                rows
            }
            Self::Notice(tone, text) => {
                let (marker, color) = match tone {
                    Tone::Info => ("• ", Token::Muted),
                    Tone::Warning => ("! ", Token::Warning),
                    Tone::Error => ("✗ ", Token::Error),
                    Tone::Interrupted => ("■ ", Token::Warning),
                };
                paragraphs(&Line::of(marker, color), text, color, width)
            }
        }
    }

    /// Whether the transcript's jump keys stop here.
    pub fn is_landmark(&self) -> bool {
        matches!(self, Self::Prompt { .. } | Self::Diff(_))
    }
}

/// The start of a prompt, and a count of the lines that are not shown whole.
fn prompt(marker: &Line, text: &str, look: &Look) -> Vec<Line> {
    let (mut shown, mut lines, limit) = (Vec::new(), text.lines(), look.limit(PROMPT_ROWS));
    let indent = marker.blank();
    // More bytes than the shown rows can hold.
    let enough = limit.saturating_add(1).saturating_mul(32 * look.width);
    while let Some(line) = lines.next().map(|line| &line[..line.ceil_char_boundary(enough)]) {
        shown.extend(
            Line::of(line, Token::UserMessageText).hang(if shown.is_empty() { marker } else { &indent }, look.width),
        );
        if shown.len() > limit {
            shown.truncate(limit);
            shown.extend(look.hidden(lines.count() + 1, "more").map(|row| indent.then(&row)));
            break;
        }
    }
    shown
}

/// A long note keeps its first line, which says what it is about, and its last ones, such as the end of a log.
fn note(text: &str, look: &Look) -> Vec<Line> {
    let mut lines: Vec<_> = text.lines().map(|line| Line::of(output::settle(line), Token::CustomMessageText)).collect();
    if lines.len() > look.limit(NOTE_LINES) {
        let hidden = 1..lines.len() + 2 - NOTE_LINES;
        lines.splice(hidden.clone(), look.hidden(hidden.len(), "more"));
    }
    let rows = lines.iter().flat_map(|line| line.wrap(look.width.saturating_sub(2))).collect();
    Line::indent(rows, &Line::of("◆ ", Token::CustomMessageLabel), &Line::margin())
}

pub fn thought_width(width: usize) -> usize {
    width.saturating_sub(2)
}

/// Thinking is dimmed, and has a bar beside it for where there are no colours.
pub fn as_thought(lines: Vec<Line>) -> Vec<Line> {
    let dim = |mut line: Line| {
        line.restyle(0..line.text().len(), |style| Style { italic: true, ..style.colored(Token::ThinkingText) });
        Line::of("┊ ", Token::Border).then(&line)
    };
    lines.into_iter().map(dim).collect()
}

fn changes(checkpoint: &Checkpoint, look: &Look) -> Vec<Line> {
    let total = checkpoint.total_files.max(checkpoint.files.len());
    let title = Line::of(format!("{} changed", units::count(total, "file")), Style::BOLD);
    let marker = Line::of("± ", Token::Accent);
    let mut rows = title.with(" · /diff shows, /undo takes back", Token::Dim).hang(&marker, look.width);
    rows.retain(|_| total > 0);
    let shown = &checkpoint.files[..checkpoint.files.len().min(look.limit(CHANGED_FILES))];
    rows.extend(shown.iter().flat_map(|file| change(file, Style::PLAIN).hang(&marker.blank(), look.width)));
    rows.extend((total > shown.len()).then(|| Line::of(format!("  … and {} more", total - shown.len()), Token::Dim)));
    rows.extend(checkpoint.warnings.iter().flat_map(|text| Item::Notice(Tone::Warning, text.clone()).lines(look)));
    rows
}

/// A changed file's name and line counts.
pub fn change(file: &FileChange, style: Style) -> Line {
    let line = match file.kind {
        ChangeKind::Added => Line::of(&file.path, style).with(" (new)", Token::Dim),
        ChangeKind::Modified => Line::of(&file.path, style),
        ChangeKind::Deleted => Line::of(&file.path, style).with(" (deleted)", Token::Dim),
    };
    file.lines.into_iter().fold(line, |line, (added, removed)| line.then(&diff::counts(added, removed)))
}
