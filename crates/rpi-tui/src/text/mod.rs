//! Styled text.
//!
//! Everything on screen passes through [`Line::push`], which turns control characters into visible ones. So no text,
//! wherever it came from, can move the cursor or change a mode.

pub mod output;
pub mod units;
mod wrap;

use std::ops::Range;
use std::rc::Rc;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;
pub use wrap::row_ranges;

use crate::theme::Token;

/// One line of styled text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    text: String,
    runs: Vec<Run>,
    /// A background that reaches the window's edge.
    pub fill: Option<Token>,
    /// The line keeps its tabs and the terminal wraps it, so that a selection gives back the source.
    verbatim: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct Run {
    end: usize,
    style: Style,
    link: Option<Rc<str>>,
}

/// A stretch of a line that has one look.
#[derive(PartialEq)]
pub struct Span<'a> {
    pub text: &'a str,
    pub style: Style,
    pub link: Option<&'a Rc<str>>,
}

impl Line {
    pub fn of(text: impl AsRef<str>, style: impl Into<Style>) -> Self {
        Self::default().with(text, style)
    }

    /// The indent of rows that have no marker.
    pub fn margin() -> Self {
        Self::of("  ", Style::PLAIN)
    }

    pub fn verbatim() -> Self {
        Self { verbatim: true, ..Self::default() }
    }

    pub fn with(mut self, text: impl AsRef<str>, style: impl Into<Style>) -> Self {
        self.push(text, style);
        self
    }

    pub fn filled(self, fill: Token) -> Self {
        Self { fill: Some(fill), ..self }
    }

    pub fn push(&mut self, text: impl AsRef<str>, style: impl Into<Style>) {
        self.push_link(text.as_ref(), style.into(), None);
    }

    pub fn push_link(&mut self, text: &str, style: Style, link: Option<&Rc<str>>) {
        let mut rest = text;
        while let Some((at, char)) = rest.char_indices().find(|(_, char)| visible(*char) != *char) {
            self.text.push_str(&rest[..at]);
            match char {
                '\t' if self.verbatim => self.text.push(char),
                '\t' => self.text.push_str(TAB),
                '\n' => self.text.push(' '),
                _ => self.text.push(visible(char)),
            }
            rest = &rest[at + char.len_utf8()..];
        }
        self.text.push_str(rest);
        let end = self.text.len();
        match self.runs.last_mut() {
            _ if text.is_empty() => {}
            Some(run) if run.style == style && run.link.as_ref() == link => run.end = end,
            _ => self.runs.push(Run { end, style, link: link.cloned() }),
        }
    }

    /// This line, then `other`, whose fill counts if this one has none.
    pub fn then(mut self, other: &Self) -> Self {
        for span in other.spans(0..other.text.len()) {
            self.push_link(span.text, span.style, span.link);
        }
        Self { fill: self.fill.or(other.fill), ..self }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn width(&self) -> usize {
        width(&self.text)
    }

    pub fn spans(&self, range: Range<usize>) -> impl Iterator<Item = Span<'_>> {
        let first = self.runs.partition_point(|run| run.end <= range.start);
        self.runs[first..].iter().scan(range.start, move |start, run| {
            let piece = *start..run.end.min(range.end);
            *start = piece.end;
            (!piece.is_empty()).then(|| Span { text: &self.text[piece], style: run.style, link: run.link.as_ref() })
        })
    }

    /// Changes the style of the bytes in `range`.
    pub fn restyle(&mut self, range: Range<usize>, change: impl Fn(Style) -> Style) {
        let mut line = Self { fill: self.fill, verbatim: self.verbatim, ..Self::default() };
        for (part, inside) in [(0..range.start, false), (range.clone(), true), (range.end..self.text.len(), false)] {
            for span in self.spans(part) {
                line.push_link(span.text, if inside { change(span.style) } else { span.style }, span.link);
            }
        }
        *self = line;
    }

    pub fn trim_start<const N: usize>(&self, chars: [char; N]) -> Self {
        self.slice(self.text.len() - self.text.trim_start_matches(chars).len()..self.text.len())
    }

    fn slice(&self, range: Range<usize>) -> Self {
        let mut line = Self { fill: self.fill, ..Self::default() };
        for span in self.spans(range) {
            line.push_link(span.text, span.style, span.link);
        }
        line
    }
}

/// What a tab looks like outside code blocks.
const TAB: &str = "    ";

/// A printable stand-in for characters that terminals obey, or that reorder the text around them.
fn visible(char: char) -> char {
    match char {
        '\0'..='\x1f' => char::from_u32(0x2400 + char as u32).unwrap_or(char::REPLACEMENT_CHARACTER),
        '\x7f'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ => char,
    }
}

/// The cells that `text` takes once it is in a line.
pub fn width(text: &str) -> usize {
    if text.is_ascii() && !text.contains('\t') {
        return text.len();
    }
    text.graphemes(true).map(|grapheme| if grapheme == "\t" { TAB.len() } else { grapheme.width() }).sum()
}

/// `text`, with every line end as LF.
pub fn with_line_feeds(text: String) -> String {
    if !text.contains('\r') {
        return text;
    }
    let mut pieces = text.split('\r');
    let mut plain = String::with_capacity(text.len());
    plain.extend(pieces.next());
    pieces.for_each(|piece| plain.extend([if piece.starts_with('\n') { "" } else { "\n" }, piece]));
    plain
}

/// The name that `typed` may be a slip for.
pub fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let scored = names.map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// Colours by their role, so that a line outlives a change of theme.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    pub color: Option<Token>,
    /// A background that marks the text. Without colours it shows as reverse video.
    pub mark: Option<Token>,
    pub bold: bool,
    pub italic: bool,
    pub underline: bool,
    pub strike: bool,
}

impl Style {
    pub const PLAIN: Self =
        Self { color: None, mark: None, bold: false, italic: false, underline: false, strike: false };
    pub const BOLD: Self = Self { bold: true, ..Self::PLAIN };

    pub fn colored(self, color: Token) -> Self {
        Self { color: Some(color), ..self }
    }
}

impl From<Token> for Style {
    fn from(color: Token) -> Self {
        Self::PLAIN.colored(color)
    }
}

impl Token {
    pub fn bold(self) -> Style {
        Style::BOLD.colored(self)
    }
}

/// Wraps each line of `text` at words. The first row starts with `marker`, and the others are indented as far.
pub fn paragraphs(marker: &Line, text: &str, style: impl Into<Style>, width: usize) -> Vec<Line> {
    let (style, indent) = (style.into(), marker.blank());
    let lines = text.lines().enumerate();
    lines.flat_map(|(at, line)| Line::of(line, style).hang(if at == 0 { marker } else { &indent }, width)).collect()
}

/// Labels and what they stand for, in two columns, or one above the other where that is too tight.
pub fn columns(rows: &[(Line, Line)], width: usize) -> Vec<Line> {
    let left = rows.iter().map(|(label, _)| label.width()).max().unwrap_or(0) + 2;
    let mut lines = Vec::new();
    for (label, text) in rows {
        if left * 2 > width {
            lines.extend(label.wrap(width));
            lines.extend(text.hang(&Line::of("    ", Style::PLAIN), width));
        } else {
            lines.extend(text.hang(&label.clone().pad(left), width));
        }
    }
    lines
}

/// `marker`, and then as many whole fields as fit, between dots.
pub fn fields(marker: Line, fields: impl IntoIterator<Item = Line>, width: usize) -> Line {
    fields.into_iter().fold(marker.clone(), |row, field| {
        let longer = row.clone().with(if row == marker { "" } else { " · " }, Token::Dim).then(&field);
        if longer.fits(width) { longer } else { row }
    })
}
