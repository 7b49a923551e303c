//! Fitting lines to a width.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::{Line, Style, width};
use crate::theme::Token;

/// What a row should not start with.
const CLOSING: [char; 14] = ['.', ',', ':', ';', '!', '?', ')', '。', '、', '，', '：', '！', '？', '）'];

/// Cuts `text` into rows of `limit` cells, after spaces and around wide characters where it can. The ranges cover all
/// of the text, so one space may hang past a row's end.
pub fn row_ranges(text: &str, limit: usize, measure: impl Fn(&str) -> usize) -> Vec<Range<usize>> {
    let mut rows = Vec::new();
    let (mut start, mut used) = (0, 0);
    // The last place where the row may break, and the cells before it.
    let mut chance = (0, 0);
    let (mut after_space, mut after_wide) = (false, false);
    for (at, grapheme) in text.grapheme_indices(true) {
        let (cells, space) = (measure(grapheme), grapheme == " ");
        if after_space || (after_wide || cells > 1) && !grapheme.starts_with(CLOSING) {
            chance = (at, used);
        }
        if used + cells > limit + usize::from(space) && at > start {
            let (end, before) = if chance.0 > start { chance } else { (at, used) };
            rows.push(start..end);
            (start, used) = (end, used - before);
        }
        used += cells;
        (after_space, after_wide) = (space, cells > 1);
    }
    rows.push(start..text.len());
    rows
}

impl Line {
    /// Rows that break at words.
    pub fn wrap(&self, limit: usize) -> Vec<Self> {
        if self.fits(limit) {
            return vec![self.clone()];
        }
        row_ranges(&self.text, limit.max(1), width).into_iter().map(|row| self.row(row)).collect()
    }

    /// The rows of a line that goes on: those that are full, and the start of the next.
    pub fn wrap_unfinished(&self, limit: usize) -> (Vec<Self>, Self) {
        let mut rows = row_ranges(&self.text, limit.max(1), width);
        let open = self.slice(rows.pop().unwrap_or_default());
        (rows.into_iter().map(|row| self.row(row)).collect(), open)
    }

    fn row(&self, range: Range<usize>) -> Self {
        self.slice(range.start..range.start + self.text[range].trim_end_matches(' ').len())
    }

    /// Rows that break at words, the first after `marker` and the others indented as far.
    pub fn hang(&self, marker: &Self, limit: usize) -> Vec<Self> {
        Self::indent(self.wrap(limit.saturating_sub(marker.width())), marker, &marker.blank())
    }

    /// Puts `first` before the first row and `rest` before the others.
    pub fn indent(rows: Vec<Self>, first: &Self, rest: &Self) -> Vec<Self> {
        rows.iter().enumerate().map(|(at, row)| if at == 0 { first } else { rest }.clone().then(row)).collect()
    }

    /// Rows that break at the last cell, as a terminal would break them, with tabs filled to its stops.
    pub fn split(&self, limit: usize) -> Vec<Self> {
        if self.fits(limit) {
            return vec![self.clone()];
        }
        let empty = self.slice(0..0);
        let (mut rows, mut row, mut used) = (Vec::new(), empty.clone(), 0);
        for span in self.spans(0..self.text.len()) {
            for grapheme in span.text.graphemes(true) {
                let piece = if grapheme == "\t" { &"        "[used % 8..] } else { grapheme };
                let cells = width(piece);
                if used + cells > limit && used > 0 {
                    rows.push(std::mem::replace(&mut row, empty.clone()));
                    used = 0;
                }
                row.push_link(piece, span.style, span.link);
                used += cells;
            }
        }
        rows.push(row);
        rows
    }

    /// Rows for a window that wraps nothing itself.
    pub fn rows(&self, limit: usize) -> Vec<Self> {
        if self.verbatim { self.split(limit) } else { self.wrap(limit) }
    }

    /// Whether the line is one row whose cells are known.
    pub fn fits(&self, limit: usize) -> bool {
        !self.text.contains('\t') && (self.text.len() <= limit || self.width() <= limit)
    }

    /// The line, or its start and an ellipsis.
    pub fn clip(self, limit: usize) -> Self {
        if self.fits(limit) {
            return self;
        }
        let mut used = 0;
        let mut ends = self.text.grapheme_indices(true).map(|(at, grapheme)| {
            used += width(grapheme);
            (at, used)
        });
        let end = ends.find(|(_, used)| *used >= limit).map_or(self.text.len(), |(at, _)| at);
        self.slice(0..end).with(if limit == 0 { "" } else { "…" }, Token::Dim)
    }

    /// The line with spaces added up to `cells`.
    pub fn pad(self, cells: usize) -> Self {
        let missing = cells.saturating_sub(self.width());
        self.with(" ".repeat(missing), Style::PLAIN)
    }

    /// Spaces as wide as the line.
    pub fn blank(&self) -> Self {
        self.slice(0..0).pad(self.width())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str, limit: usize, expected: &[&str]) {
        let rows = Line::of(text, Style::PLAIN).wrap(limit);
        assert_eq!(rows.iter().map(Line::text).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn rows_break_at_words_and_wide_characters_and_never_inside_a_grapheme() {
        check("one two three", 7, &["one two", "three"]);
        check("a verylongword", 5, &["a", "veryl", "ongwo", "rd"]);
        check("ab缓存缓存", 5, &["ab缓", "存缓", "存"]);
        check("👩‍👩‍👧e\u{301}", 1, &["👩‍👩‍👧", "e\u{301}"]);
        check("缓存。", 4, &["缓", "存。"]);
        check("ab", 0, &["a", "b"]);
    }

    #[test]
    fn clipping_counts_cells() {
        let clip = |limit| Line::of("a缓存b", Style::PLAIN).clip(limit).text().to_owned();
        assert_eq!([0, 1, 3, 4, 6].map(clip), ["", "…", "a…", "a缓…", "a缓存b"]);
    }
}
