//! The editor's rows. Only the lines near the caret are ever laid out.

use std::iter::successors;
use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::{Editor, Last, line_in};
use crate::screen::Live;
use crate::text::{self, Line, Style, row_ranges};
use crate::theme::Token;

/// Text that is two of these many bytes from the caret is not laid out, even in the same line.
const REACH: usize = 8_192;

impl Editor {
    /// At most `height` rows around the caret, in `width` cells beside a gutter. The gutter shows `prompt` on the
    /// text's first row, and arrows where more is out of sight.
    pub fn draw(&self, prompt: Line, width: usize, height: usize) -> Live {
        let (rows, current) = self.rows_around_caret(width, height);
        let end = (current + height.div_ceil(2)).max(height).min(rows.len());
        let start = end.saturating_sub(height);
        let draw = |index: usize| {
            let gutter = match &rows[index] {
                row if row.start == 0 => prompt.clone(),
                _ if index == start => Line::of("↑", Token::Dim).pad(prompt.width()),
                row if index + 1 == end && row.end < self.text.len() => Line::of("↓", Token::Dim).pad(prompt.width()),
                _ => prompt.blank(),
            };
            self.styled(gutter, &self.text[rows[index].clone()])
        };
        let column = prompt.width() + self.cells(&self.text[rows[current].start..self.caret]);
        Live { rows: (start..end).map(draw).collect(), caret: Some((current - start, column)) }
    }

    pub(super) fn climb(&mut self, up: bool, last: Last, width: usize) -> bool {
        let (rows, current) = self.rows_around_caret(width, 1);
        let target = if up { current.checked_sub(1) } else { Some(current + 1) };
        let Some(row) = target.and_then(|index| rows.get(index)) else { return false };
        let column = match last {
            Last::Climbed(column) => column,
            _ => self.cells(&self.text[rows[current].start..self.caret]),
        };
        // The end of a row that wraps is the start of the next, so only the end of a line is a place to stop.
        let line_end = (line_in(&self.text, row.start).end == row.end).then_some(row.end);
        let stops = self.text[row.clone()].grapheme_indices(true).map(|(at, _)| row.start + at).chain(line_end);
        let reached = stops.take_while(|stop| self.cells(&self.text[row.start..*stop]) <= column).last();
        (self.caret, self.last) = (reached.unwrap_or(row.start), Last::Climbed(column));
        true
    }

    /// The rows of the caret's line and of `reach` lines either side of it, and which of them has the caret.
    fn rows_around_caret(&self, width: usize, reach: usize) -> (Vec<Range<usize>>, usize) {
        // The start moves in steps, since the rows of a line that it cuts are counted from it.
        let start = self.text.ceil_char_boundary((self.caret / REACH).saturating_sub(1) * REACH);
        let end = self.text.ceil_char_boundary(self.caret + REACH);
        let line_at = |offset: usize| {
            let line = line_in(&self.text[start..end], offset - start);
            start + line.start..start + line.end
        };
        let above = |line: &Range<usize>| (line.start > start).then(|| line_at(line.start - 1));
        let below = |line: &Range<usize>| (line.end < end).then(|| line_at(line.end + 1));
        let first = successors(Some(line_at(self.caret)), above).take(reach + 1).last();
        // Cells are kept for a hanging space and for the caret after it.
        let limit = width.saturating_sub(2).max(1);
        let mut rows = Vec::new();
        for line in successors(first, below).take(2 * reach + 1) {
            let ranges = row_ranges(&self.text[line.clone()], limit, |grapheme| self.cells(grapheme));
            rows.extend(ranges.into_iter().map(|row| line.start + row.start..line.start + row.end));
        }
        let current = rows.partition_point(|row| row.start <= self.caret) - 1;
        (rows, current)
    }

    fn cells(&self, text: &str) -> usize {
        if text.is_ascii() { text::width(text) } else { self.styled(Line::default(), text).width() }
    }

    fn styled(&self, mut line: Line, text: &str) -> Line {
        for char in text.chars() {
            match self.chip(char) {
                Some((_, label)) => line.push(label, Token::Accent),
                None => line.push(char.encode_utf8(&mut [0; 4]), Style::PLAIN),
            }
        }
        line
    }
}
