//! Where a tall unit can be cut, so that its start is finished before its end has come.
//!
//! What follows a cut is parsed behind a *context*: the lines that opened the blocks around it, which are not drawn
//! again. So nesting, numbering and table heads carry over without a second parser.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Tag};

use super::{blank_above, line_start, parser, start_of};

/// A unit is cut once it has about this many rows, and keeps the last few, which what comes next may still change.
const TALL: usize = 8;
const KEPT: usize = 3;
/// A table's columns are fitted to at least this many rows.
const TABLE_ROWS: usize = 40;
/// For this many bytes, a mark such as `**` is expected to be closed yet.
const PATIENCE: usize = 4_000;
const DEEPEST: usize = 32;

/// Ends the context of a cut in running text. It parses as an element of its own, so it joins no text after it.
const STAND_IN: &str = "`x`";

pub struct Cut {
    pub at: usize,
    pub in_line: bool,
    pub context: String,
}

pub fn is_tall(text: &str, width: usize) -> bool {
    text.lines().map(|line| line.len() / row_bytes(width) + 1).sum::<usize>() > TALL
}

fn row_bytes(width: usize) -> usize {
    width.clamp(40, 400)
}

/// The last place after `from` where the unit can be cut.
pub fn find(source: &str, from: usize, width: usize) -> Option<Cut> {
    let parser = parser(source);
    if parser.reference_definitions().iter().next().is_some() {
        return None;
    }
    let kept = source.split_inclusive('\n').rev().take(KEPT).map(str::len).sum::<usize>().min(KEPT * row_bytes(width));
    let mut scan = Scan { source, allowed: from + 1..source.len() - kept + 1, ..Scan::default() };
    for (event, range) in parser.into_offset_iter() {
        let past = !matches!(event, Event::End(_)) && range.start >= scan.allowed.end;
        if past || !scan.event(&event, range) {
            break;
        }
    }
    let cut = scan.best?.cut(source);
    // A context is parsed again with each line after it. In odd nesting it may also give those lines another meaning.
    let (short, resumed) = (cut.context.len() < 2 * PATIENCE, cut.context.clone() + &source[cut.at..]);
    let same = short && text_from(&resumed, cut.context.len(), false) == text_from(source, cut.at, true);
    same.then_some(cut)
}

/// The text that is drawn from byte `from` on. Text that begins earlier comes whole, unless it is to be `sliced`.
fn text_from(source: &str, from: usize, sliced: bool) -> String {
    let mut drawn = String::new();
    for (event, range) in parser(source).into_offset_iter().filter(|(_, range)| range.end > from) {
        match event {
            Event::Text(_) if sliced && range.start < from => drawn.push_str(&source[from..range.end]),
            Event::Text(text) | Event::Code(text) | Event::Html(text) => drawn.push_str(&text),
            _ => {}
        }
    }
    drawn
}

#[derive(Default)]
struct Scan<'a> {
    source: &'a str,
    allowed: Range<usize>,
    open: Vec<Open>,
    /// The depth inside something that is never cut, such as a link or a table's row.
    sealed: usize,
    /// Where the running text began.
    run: Option<usize>,
    /// The running text has a mark that is not closed.
    in_doubt: bool,
    after_break: bool,
    table_rows: usize,
    best: Option<Place>,
}

/// An open block, and the start of its first line.
#[derive(Clone, Copy)]
struct Open {
    line: usize,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Fenced code or HTML.
    Literal,
    Table,
    Other,
}

struct Place {
    at: usize,
    open: Vec<Open>,
    run: Option<usize>,
}

impl Scan<'_> {
    /// Returns whether a later cut is possible.
    fn event(&mut self, event: &Event<'_>, range: Range<usize>) -> bool {
        let in_literal = self.open.last().is_some_and(|open| open.kind == Kind::Literal);
        match event {
            Event::Start(_) if self.sealed > 0 => self.sealed += 1,
            Event::End(_) if self.sealed > 0 => self.sealed -= 1,
            _ if self.sealed > 0 => {}
            Event::Start(Tag::Emphasis | Tag::Strong | Tag::Strikethrough | Tag::Link { .. } | Tag::Image { .. }) => {
                self.inline(range.start);
                self.sealed = 1;
            }
            Event::Start(tag) => self.block(tag, line_start(self.source, start_of(self.source, range))),
            Event::End(_) => {
                (self.run, self.in_doubt) = (None, false);
                let line = self.open.pop().map(|open| open.line);
                // In a context, the line would open the literal again.
                return !(in_literal && line == self.open.last().map(|open| open.line));
            }
            _ if in_literal => self.offer_line(line_start(self.source, range.start)),
            Event::SoftBreak | Event::HardBreak => self.after_break = true,
            Event::Text(text) => self.text(text, range),
            Event::Rule | Event::TaskListMarker(_) => self.run = None,
            _ => self.inline(range.start),
        }
        self.open.len() < DEEPEST
    }

    fn block(&mut self, tag: &Tag<'_>, line: usize) {
        (self.run, self.in_doubt) = (None, false);
        self.table_rows = if matches!(tag, Tag::TableRow) { self.table_rows + 1 } else { 0 };
        if matches!(tag, Tag::Item) || self.table_rows > TABLE_ROWS || blank_above(self.source, line).is_some() {
            self.offer_line(line);
        }
        let kind = match tag {
            Tag::Heading { .. } | Tag::TableHead | Tag::TableRow | Tag::CodeBlock(CodeBlockKind::Indented) => {
                return self.sealed = 1;
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(_)) | Tag::HtmlBlock => Kind::Literal,
            Tag::Table(_) => Kind::Table,
            _ => Kind::Other,
        };
        self.open.push(Open { line, kind });
    }

    fn inline(&mut self, start: usize) {
        if std::mem::take(&mut self.after_break) && self.run.is_some() {
            self.offer_line(line_start(self.source, start));
        }
        self.run.get_or_insert(start);
    }

    /// Text is cut before a space, or where there may be none, before a character outside ASCII.
    fn text(&mut self, text: &str, range: Range<usize>) {
        self.inline(range.start);
        let opens = |(at, _)| self.source[range.start + at + 1..].starts_with(|next: char| !next.is_whitespace());
        let written = &self.source[range.clone()];
        self.in_doubt |= written.contains(['|', '`'])
            || written.match_indices('*').chain(written.starts_with(['_', '~']).then_some((0, ""))).any(opens);
        let mut chars = written.char_indices().rev().map(|(at, char)| (range.start + at, char));
        let last = chars.find(|(at, char)| *at < self.allowed.end && (*char == ' ' || !char.is_ascii()));
        if let Some((at, _)) = last.filter(|(at, _)| *at > range.start && written == text) {
            self.offer(at);
        }
    }

    fn offer_line(&mut self, line: usize) {
        if self.open.last().is_some_and(|open| open.line < line) && self.source[..line].ends_with('\n') {
            self.offer(line);
        }
    }

    fn offer(&mut self, at: usize) {
        if self.allowed.contains(&at) && (!self.in_doubt || self.allowed.len() > PATIENCE) {
            self.best = Some(Place { at, open: self.open.clone(), run: self.run });
        }
    }
}

impl Place {
    fn cut(mut self, source: &str) -> Cut {
        let in_line = !source[..self.at].ends_with('\n');
        let in_literal = self.open.last().is_some_and(|open| open.kind == Kind::Literal);
        let run = self.run.map(|start| line_start(source, start)..start);
        self.open.retain(|open| run.as_ref().is_none_or(|run| open.line < run.start));
        self.open.reverse();
        self.open.dedup_by_key(|open| open.line);
        let mut context = String::new();
        for open in self.open.iter().rev() {
            context.extend(blank_above(source, open.line));
            context.extend(source[open.line..].split_inclusive('\n').take(if open.kind == Kind::Table {
                2
            } else {
                1
            }));
        }
        if let Some(run) = run {
            context.extend(blank_above(source, run.start));
            context.extend([source[run].trim_end_matches('\\'), STAND_IN, if in_line { "" } else { "\n" }]);
        } else if !in_literal {
            context.extend(blank_above(source, self.at));
        }
        Cut { at: self.at, in_line, context }
    }
}
