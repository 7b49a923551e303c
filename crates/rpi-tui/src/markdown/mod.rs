//! Markdown, drawn as it arrives.
//!
//! The source is cut into *units*: top-level blocks, the items of top-level lists, and the lines of top-level code.
//! Each is drawn by itself, and is finished once a blank line or a whole line of the next ends it. One that grows tall
//! is finished in parts. So only a few rows are ever parsed again. The source is examined at places that depend on it
//! alone, so the result cannot depend on how the stream was split.

mod blocks;
mod cut;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod table;

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use self::blocks::Carry;
use self::cut::Cut;
use crate::highlight::Lexer;
use crate::text::{self, Line, Style};

/// The source is examined at the end of each line, and inside one after this many bytes.
const STEP: usize = 256;
/// An open unit that is longer, and could not be cut, is previewed as plain text.
const LONGEST_PREVIEW: usize = 16_000;

#[derive(Clone, Default)]
pub struct Stream {
    /// The text that is not finished yet.
    source: String,
    /// The bytes since the end of the last line or step.
    stepped: usize,
    /// A tall unit that could not be cut is not parsed again until the source has this length.
    retry_at: usize,
    /// Set when the open unit has been cut, and the source starts with its context.
    carry: Option<Carry>,
    fence: Option<Fence>,
    /// Whether the next unit gets a blank line above it. `None` before the first.
    gap: Option<bool>,
}

/// An open top-level code block.
#[derive(Clone)]
struct Fence {
    /// The backticks or tildes that opened it.
    marks: String,
    indent: usize,
    lexer: Lexer,
}

/// Draws a whole text.
pub fn render(text: &str, width: usize) -> Vec<Line> {
    let mut stream = Stream::default();
    let mut lines = stream.push(text, width);
    lines.extend(stream.finish(width));
    lines
}

/// The info string and source of each code block.
pub fn code_blocks(text: &str) -> Vec<(String, String)> {
    let (mut blocks, mut open) = (Vec::new(), None);
    for event in parser(text) {
        match (event, &mut open) {
            (Event::Start(Tag::CodeBlock(kind)), _) => open = Some((blocks::info(&kind).to_owned(), String::new())),
            (Event::Text(text), Some((_, code))) => code.push_str(&text),
            (Event::End(TagEnd::CodeBlock), _) => blocks.extend(open.take()),
            _ => {}
        }
    }
    blocks
}

impl Stream {
    /// Takes more text, and returns the lines that it finishes.
    pub fn push(&mut self, mut text: &str, width: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        while !text.is_empty() {
            let step = &text[..text.ceil_char_boundary(STEP - self.stepped)];
            let piece = step.find('\n').map_or(step, |end| &step[..=end]);
            self.source.push_str(piece);
            (text, self.stepped) = (&text[piece.len()..], self.stepped + piece.len());
            if piece.ends_with('\n') || self.stepped >= STEP {
                self.stepped = 0;
                self.examine(width, &mut lines);
            }
        }
        lines
    }

    /// How the unfinished text looks so far.
    pub fn preview(&self, width: usize) -> Vec<Line> {
        let end = &self.source[self.source.ceil_char_boundary(self.source.len().saturating_sub(LONGEST_PREVIEW))..];
        match &self.fence {
            Some(_) if end.is_empty() => Vec::new(),
            Some(fence) => vec![fence.clone().code(end)],
            None if end.len() < self.source.len() => text::paragraphs(&Line::default(), end, Style::PLAIN, width),
            None => {
                // Marks alone do not say yet what they start: a bullet's dash would make a heading of the line above.
                let mut known = self.clone();
                let open = line_start(&self.source, self.source.len());
                if self.source[open..].chars().all(|char| "-=*_#`~| ".contains(char)) {
                    known.source.truncate(open);
                }
                known.flush(width)
            }
        }
    }

    pub fn finish(mut self, width: usize) -> Vec<Line> {
        let mut lines = self.flush(width);
        lines.extend(self.fence.map(|_| blocks::fence("")));
        lines
    }

    fn flush(&mut self, width: usize) -> Vec<Line> {
        let (mut source, mut lines) = (std::mem::take(&mut self.source), Vec::new());
        if !source.is_empty() && !source.ends_with('\n') {
            source.push('\n');
        }
        let rest = self.settle(&source, width, &mut lines);
        self.unit(rest, None, width, &mut lines);
        lines
    }

    /// Draws what can be finished now.
    fn examine(&mut self, width: usize, lines: &mut Vec<Line>) {
        let is_tall =
            |stream: &Self, source: &str| stream.fence.is_none() && cut::is_tall(&source[stream.drawn()..], width);
        if self.source.len() < self.retry_at || !self.source.ends_with('\n') && !is_tall(self, &self.source) {
            return;
        }
        let source = std::mem::take(&mut self.source);
        let rest = self.settle(&source, width, lines);
        self.retry_at = 0;
        match is_tall(self, rest).then(|| cut::find(rest, self.drawn(), width)) {
            Some(Some(cut)) => {
                self.unit(rest, Some(&cut), width, lines);
                self.source = cut.context + &rest[cut.at..];
            }
            Some(None) => (self.source, self.retry_at) = (rest.to_owned(), rest.len() + rest.len() / 8),
            None => self.source = rest.to_owned(),
        }
    }

    /// The bytes of context that the source starts with.
    fn drawn(&self) -> usize {
        self.carry.as_ref().map_or(0, |carry| carry.context)
    }

    /// Draws the finished units of `source`, and returns the rest.
    fn settle<'a>(&mut self, source: &'a str, width: usize, lines: &mut Vec<Line>) -> &'a str {
        let source = self.code(source, lines);
        let mut done = 0;
        for (start, info) in unit_starts(source) {
            let Some(unit) = source.get(done..start).filter(|unit| unit.len() >= self.drawn()) else { continue };
            self.unit(unit, None, width, lines);
            done = start;
            if let (Some(info), Some((opener, rest))) = (info, source[start..].split_once('\n')) {
                lines.extend(self.gap.map(|_| Line::default()));
                lines.push(blocks::fence(&info));
                self.fence = Some(Fence::new(opener, &info));
                done = source.len() - self.code(rest, lines).len();
            }
        }
        &source[done..]
    }

    /// Draws the lines that belong to the open code block, and returns the rest.
    fn code<'a>(&mut self, mut source: &'a str, lines: &mut Vec<Line>) -> &'a str {
        while let (Some(fence), Some((line, rest))) = (&mut self.fence, source.split_once('\n')) {
            source = rest;
            if fence.is_closed_by(line) {
                lines.push(blocks::fence(""));
                (self.fence, self.gap) = (None, Some(true));
            } else {
                lines.push(fence.code(line));
            }
        }
        source
    }

    /// Draws a unit, or the part of it before `cut`.
    fn unit(&mut self, source: &str, cut: Option<&Cut>, width: usize, lines: &mut Vec<Line>) {
        if source.is_empty() {
            return;
        }
        let part = blocks::draw(source, self.carry.take(), cut, width);
        if !part.lines.is_empty() {
            lines.extend(self.gap.filter(|gap| !part.goes_on && (*gap || part.apart)).map(|_| Line::default()));
            lines.extend(part.lines);
            self.gap = Some(part.apart || source.lines().next_back().is_some_and(|line| line.trim().is_empty()));
        }
        self.carry = part.carry;
    }
}

impl Fence {
    fn new(opener: &str, info: &str) -> Self {
        let trimmed = opener.trim_start();
        let marks = trimmed.chars().take_while(|char| trimmed.starts_with(*char)).collect();
        Self { marks, indent: opener.len() - trimmed.len(), lexer: Lexer::for_name(info) }
    }

    fn is_closed_by(&self, line: &str) -> bool {
        let marks = line.trim_start_matches(' ');
        let only_marks = marks.trim_end().chars().all(|char| self.marks.starts_with(char));
        line.len() - marks.len() < 4 && marks.starts_with(&self.marks) && only_marks
    }

    fn code(&mut self, line: &str) -> Line {
        let indent = line.bytes().take(self.indent).take_while(|byte| *byte == b' ').count();
        self.lexer.color(Line::verbatim(), line[indent..].trim_end_matches('\r'))
    }
}

fn parser(source: &str) -> Parser<'_> {
    Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS)
}

/// The start of the line on which each unit begins, with the info string of those that are fenced code.
fn unit_starts(source: &str) -> Vec<(usize, Option<String>)> {
    let (mut starts, mut depth) = (Vec::new(), 0);
    for (event, range) in parser(source).into_offset_iter() {
        let start = || line_start(source, start_of(source, range.clone()));
        match &event {
            Event::Start(Tag::List(_)) | Event::End(TagEnd::List(_)) => continue,
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) if depth == 0 => {
                starts.push((start(), Some(info.to_string())));
            }
            // Text right under a link definition continues it, and might be something else by itself.
            Event::Start(Tag::Paragraph | Tag::Heading { .. } | Tag::Table(_))
                if depth == 0 && source[..start()].lines().next_back().is_some_and(|above| above.contains("]:")) => {}
            Event::Start(_) | Event::Rule if depth == 0 => starts.push((start(), None)),
            // Nothing continues these after a blank line, so they need not wait for what comes next.
            Event::End(TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::Table) if depth == 1 => {
                let blank = source[range.end..].split_once('\n').filter(|(line, _)| line.trim_ascii().is_empty());
                starts.extend(blank.map(|(_, rest)| (source.len() - rest.len(), None)));
            }
            _ => {}
        }
        depth += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
    }
    starts
}

fn line_start(source: &str, offset: usize) -> usize {
    source[..offset].rfind(['\n', '\r']).map_or(0, |end| end + 1)
}

/// A block's range may begin with the blanks before it.
fn start_of(source: &str, range: Range<usize>) -> usize {
    range.end - source[range].trim_start().len()
}

/// The line above the one that starts at `line`, if it holds no text.
fn blank_above(source: &str, line: usize) -> Option<&str> {
    let above = source[..line].split_inclusive('\n').next_back();
    above.filter(|above| above.trim_matches([' ', '\t', '>', '\r', '\n']).is_empty())
}

#[cfg(test)]
mod tests;
