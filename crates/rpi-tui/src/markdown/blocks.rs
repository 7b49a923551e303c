//! Draws one unit of markdown.

use std::ops::Range;
use std::rc::Rc;

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Tag, TagEnd, TextMergeWithOffset};

use super::cut::Cut;
use super::table::Table;
use super::{blank_above, line_start, parser, start_of};
use crate::highlight::Lexer;
use crate::text::{Line, Style};
use crate::theme::Token;

/// A unit, or its part between two cuts.
pub struct Part {
    pub lines: Vec<Line>,
    /// It is of a kind that always stands apart from its neighbours.
    pub apart: bool,
    /// Lines of the same unit came before.
    pub goes_on: bool,
    pub carry: Option<Carry>,
}

/// What was under way at a cut.
#[derive(Clone)]
pub struct Carry {
    /// The length of the cut's context.
    pub context: usize,
    has_lines: bool,
    line: Line,
    margins: Vec<(Line, Line)>,
    code: Option<Lexer>,
    columns: Option<Vec<usize>>,
}

pub fn draw(source: &str, mut carry: Option<Carry>, cut: Option<&Cut>, width: usize) -> Part {
    let parser = parser(source);
    // The links that use a definition are in other units, so it is shown for the reader to look up.
    let mut definitions: Vec<_> = parser.reference_definitions().iter().map(|(_, link)| link.span.clone()).collect();
    definitions.sort_by_key(|span| span.start);
    let goes_on = carry.as_ref().is_some_and(|carry| carry.has_lines);
    let (mut writer, mut context_lines) = (Writer { source, width, ..Writer::default() }, 0);
    let events = before(cut.map_or(usize::MAX, |cut| cut.at), source, parser.into_offset_iter());
    for (event, range) in TextMergeWithOffset::new(events) {
        let is_new = |carry: &mut Carry| match event {
            Event::Start(_) => start_of(source, range.clone()) >= carry.context,
            Event::End(_) => false,
            _ => range.end > carry.context,
        };
        if let Some(carry) = carry.take_if(is_new) {
            context_lines = writer.resume(carry);
        }
        writer.event(event, range.start);
    }
    for span in definitions {
        writer.start_block(span.start);
        writer.text(&source[span], Token::MdLinkUrl.into());
    }
    let carry = cut.map(|cut| writer.pause(cut));
    writer.end_line();
    let lines = writer.lines.split_off(context_lines);
    let carry = carry.map(|carry| Carry { has_lines: goes_on || !lines.is_empty(), ..carry });
    Part { lines, apart: writer.apart, goes_on, carry }
}

/// The events before byte `end`. Blocks that go on past it are left open.
fn before<'a>(
    end: usize,
    source: &'a str,
    events: impl Iterator<Item = (Event<'a>, Range<usize>)>,
) -> impl Iterator<Item = (Event<'a>, Range<usize>)> {
    events.scan(false, move |ended, (event, range)| match event {
        _ if *ended => None,
        Event::End(_) => Some((event, range)),
        Event::Start(_) if start_of(source, range.clone()) >= end => None,
        _ if range.start >= end => None,
        Event::Text(_) if range.end > end => {
            *ended = true;
            Some((Event::Text(source[range.start..end].into()), range.start..end))
        }
        _ => Some((event, range)),
    })
}

/// The line above or below code.
pub fn fence(info: &str) -> Line {
    Line::of(format!("```{info}"), Token::MdCodeBlockBorder)
}

pub fn info<'a>(kind: &'a CodeBlockKind<'_>) -> &'a str {
    if let CodeBlockKind::Fenced(info) = kind { info } else { "" }
}

#[derive(Default)]
struct Writer<'a> {
    source: &'a str,
    width: usize,
    lines: Vec<Line>,
    apart: bool,
    /// The text of the paragraph or cell under way.
    line: Line,
    /// For each open quote or item, what starts the next row and what starts those after it.
    margins: Vec<(Line, Line)>,
    /// One for each open tag.
    styles: Vec<Style>,
    /// The open link's target, and where its text starts.
    link: Option<(Rc<str>, usize)>,
    code: Option<Lexer>,
    table: Option<Table>,
    /// The widths of the open table's columns in the part before.
    columns: Option<Vec<usize>>,
    /// The source line on which the last block started.
    block_line: usize,
}

impl Writer<'_> {
    /// Writes all but the row that the text after `cut` goes on in.
    fn pause(&mut self, cut: &Cut) -> Carry {
        let mut line = Line::default();
        if cut.in_line {
            let rows;
            (rows, line) = std::mem::take(&mut self.line).wrap_unfinished(self.room());
            self.write(rows);
        }
        self.end_line();
        let (context, columns) = (cut.context.len(), self.end_table());
        Carry { context, has_lines: false, line, margins: self.margins.clone(), code: self.code, columns }
    }

    /// Returns how many lines the context has drawn.
    fn resume(&mut self, carry: Carry) -> usize {
        (self.line, self.columns) = (carry.line, carry.columns.filter(|_| self.table.is_some()));
        self.code = self.code.map(|fresh| carry.code.unwrap_or(fresh));
        self.margins.iter_mut().zip(carry.margins).for_each(|(margin, carried)| *margin = carried);
        // A block after a blank line gets one only below other lines.
        self.lines.push(Line::default());
        self.lines.len()
    }

    /// Writes the open table, and returns the widths of its columns.
    fn end_table(&mut self) -> Option<Vec<usize>> {
        let (rows, columns) = self.table.take()?.draw(self.room(), self.columns.take());
        self.write(rows);
        Some(columns)
    }

    fn event(&mut self, event: Event<'_>, offset: usize) {
        let style = self.styles.last().copied().unwrap_or_default();
        match event {
            Event::Start(tag) => {
                let style = self.start(tag, style, offset);
                self.styles.push(style);
            }
            Event::End(tag) => {
                self.styles.pop();
                self.end(tag);
            }
            Event::Text(text) => match &mut self.code {
                Some(lexer) => self.lines.extend(text.lines().map(|code| lexer.color(Line::verbatim(), code))),
                None => self.text(&text, style),
            },
            Event::Code(code) => self.text(&code, style.colored(Token::MdCode)),
            Event::InlineHtml(html) if self.table.is_some() && html.starts_with("<br") => self.text(" ", style),
            // What parses as HTML is more often a type, such as `Vec<u8>`.
            Event::InlineHtml(html) => self.text(&html, style),
            Event::Html(html) => {
                for line in html.lines() {
                    self.text(line, style);
                    self.end_line();
                }
            }
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.start_block(offset);
                self.line = Line::of("─".repeat(self.room().min(40)), Token::MdHr);
                self.end_line();
            }
            Event::TaskListMarker(done) => self.line.push(if done { "[x] " } else { "[ ] " }, Token::MdListBullet),
            Event::FootnoteReference(_) | Event::InlineMath(_) | Event::DisplayMath(_) => {}
        }
    }

    /// Returns the style of what is inside the tag.
    fn start(&mut self, tag: Tag<'_>, style: Style, offset: usize) -> Style {
        self.apart |= self.margins.is_empty() && matches!(tag, Tag::Heading { .. } | Tag::CodeBlock(_) | Tag::Table(_));
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.start_block(offset),
            Tag::Heading { level, .. } => {
                self.start_block(offset);
                let color = if level <= HeadingLevel::H2 { Some(Token::MdHeading) } else { style.color };
                return Style { color, bold: true, underline: level == HeadingLevel::H1, ..style };
            }
            Tag::BlockQuote(_) => {
                self.start_block(offset);
                let bar = Line::of("│ ", Token::MdQuoteBorder);
                self.margins.push((bar.clone(), bar));
                return style.colored(Token::MdQuote);
            }
            Tag::Item => {
                self.start_block(offset);
                let number: String =
                    self.source[offset..].trim_start().chars().take_while(char::is_ascii_digit).collect();
                let marker =
                    Line::of(if number.is_empty() { "• ".to_owned() } else { number + ". " }, Token::MdListBullet);
                self.margins.push((marker.clone(), marker.blank()));
            }
            Tag::CodeBlock(kind) => {
                self.start_block(offset);
                self.write(vec![fence(info(&kind))]);
                self.code = Some(Lexer::for_name(info(&kind)));
            }
            Tag::Table(alignments) => {
                self.start_block(offset);
                self.table = Some(Table::new(alignments));
            }
            Tag::TableHead | Tag::Strong => return Style { bold: true, ..style },
            Tag::Emphasis => return Style { italic: true, ..style },
            Tag::Strikethrough => return Style { strike: true, ..style },
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.link = Some((Rc::from(&*dest_url), self.line.text().len()));
                return link_style(style);
            }
            _ => {}
        }
        style
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) => self.end_line(),
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_line();
                // An empty item still shows its marker.
                if self.margins.last().is_some_and(|(next, later)| next != later) {
                    self.write(vec![Line::default()]);
                }
                self.margins.pop();
            }
            TagEnd::CodeBlock => {
                self.code = None;
                self.write(vec![fence("")]);
            }
            TagEnd::TableCell => self.table.iter_mut().for_each(|table| table.push(std::mem::take(&mut self.line))),
            TagEnd::Table => drop(self.end_table()),
            // The target is always in sight, so that a link's text cannot mislead.
            TagEnd::Link | TagEnd::Image => {
                if let Some((url, _)) = self.link.take().filter(|(url, at)| self.line.text().get(*at..) != Some(url)) {
                    self.line.push_link(&format!(" ({url})"), Token::MdLinkUrl.into(), web(&url));
                }
            }
            _ => {}
        }
    }

    /// Adds text. A bare address becomes a link, so that it still opens after being wrapped.
    fn text(&mut self, text: &str, style: Style) {
        if self.link.is_some() || !text.contains("://") {
            return self.line.push_link(text, style, self.link.as_ref().and_then(|(url, _)| web(url)));
        }
        for word in text.split_inclusive([' ', '(']) {
            let url = Rc::from(word.trim_end_matches([' ', '.', ',', ';', ':', '!', '?', ')']));
            self.line.push_link(&url, web(&url).map_or(style, |_| link_style(style)), web(&url));
            self.line.push(&word[url.len()..], style);
        }
    }

    /// Ends the line under way, and leaves a blank one where the source has one.
    fn start_block(&mut self, offset: usize) {
        self.end_line();
        let start = line_start(self.source, offset);
        let blank_above = blank_above(self.source, start).is_some();
        if std::mem::replace(&mut self.block_line, start) != start && blank_above && !self.lines.is_empty() {
            self.lines.push(self.margin(|(_, later)| later));
        }
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            let rows = std::mem::take(&mut self.line).wrap(self.room());
            self.write(rows);
        }
    }

    fn write(&mut self, rows: Vec<Line>) {
        if rows.is_empty() {
            return;
        }
        self.lines.extend(Line::indent(rows, &self.margin(|(next, _)| next), &self.margin(|(_, later)| later)));
        self.margins.iter_mut().for_each(|(next, later)| next.clone_from(later));
    }

    /// However deep the nesting, the margin takes about half of the width at most.
    fn margin(&self, side: impl Fn(&(Line, Line)) -> &Line) -> Line {
        let innermost = &self.margins[self.margins.len().saturating_sub(self.width / 5)..];
        innermost.iter().map(side).fold(Line::default(), Line::then)
    }

    fn room(&self) -> usize {
        self.width.saturating_sub(self.margin(|(next, _)| next).width()).max(1)
    }
}

fn link_style(style: Style) -> Style {
    Style { underline: true, ..style.colored(Token::MdLink) }
}

/// Only web addresses are made clickable.
fn web(url: &Rc<str>) -> Option<&Rc<str>> {
    (url.starts_with("https://") || url.starts_with("http://")).then_some(url)
}
