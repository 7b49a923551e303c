//! Markdown, drawn as it arrives.
//!
//! The source is cut into *units*: top-level blocks, the items of top-level lists, and the lines of top-level code.
//! Each is drawn by itself, and is finished once a blank line or a whole line of the next ends it. So only the open
//! unit is ever parsed again, and the result cannot depend on how the stream was split.

mod blocks;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod table;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::highlight::Lexer;
use crate::text::Line;

#[derive(Clone, Default)]
pub struct Stream {
    /// The text that is not finished yet.
    source: String,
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
    pub fn push(&mut self, text: &str, width: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        self.source.push_str(text);
        if let Some(last) = text.rfind('\n') {
            let mut source = std::mem::take(&mut self.source);
            let whole_lines = &source[..source.len() - text.len() + last + 1];
            let used = whole_lines.len() - self.settle(whole_lines, width, &mut lines).len();
            source.drain(..used);
            self.source = source;
        }
        lines
    }

    /// How the unfinished text looks so far.
    pub fn preview(&self, width: usize) -> Vec<Line> {
        match &self.fence {
            Some(_) if self.source.is_empty() => Vec::new(),
            Some(fence) => vec![fence.clone().code(&self.source)],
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
        let mut lines = if self.source.is_empty() { Vec::new() } else { self.push("\n", width) };
        let rest = std::mem::take(&mut self.source);
        self.unit(&rest, width, &mut lines);
        lines
    }

    /// Draws the finished units of `source`, and returns the rest.
    fn settle<'a>(&mut self, source: &'a str, width: usize, lines: &mut Vec<Line>) -> &'a str {
        let source = self.code(source, lines);
        let mut done = 0;
        for (start, info) in unit_starts(source) {
            let Some(unit) = source.get(done..start) else { continue };
            self.unit(unit, width, lines);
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

    fn unit(&mut self, source: &str, width: usize, lines: &mut Vec<Line>) {
        let (drawn, apart) = blocks::draw(source, width);
        if !drawn.is_empty() {
            lines.extend(self.gap.filter(|gap| *gap || apart).map(|_| Line::default()));
            lines.extend(drawn);
            self.gap = Some(apart || source.lines().next_back().is_some_and(|line| line.trim().is_empty()));
        }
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
        let start = || line_start(source, range.end - source[range.clone()].trim_start().len());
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

#[cfg(test)]
mod tests;
