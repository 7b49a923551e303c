//! The scrollback of full-screen mode, where the terminal keeps none.

use crate::text::Line;

#[derive(Default)]
pub struct Pane {
    lines: Vec<Line>,
    /// The row after each line, at `width`.
    ends: Vec<usize>,
    width: usize,
    /// How many lines the terminal's own scrollback has.
    printed: usize,
    /// The first row in view. `None` follows the end.
    top: Option<usize>,
    /// The rows that were last in view.
    height: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scroll {
    Rows(isize),
    Pages(isize),
    Top,
    End,
}

impl Pane {
    pub fn add(&mut self, lines: Vec<Line>, width: usize) {
        self.lines.extend(lines);
        let mut top_line = None;
        if std::mem::replace(&mut self.width, width) != width {
            top_line = self.top.map(|top| self.line_at(top));
            self.ends.clear();
        }
        for line in &self.lines[self.ends.len()..] {
            self.ends.push(self.len() + if line.fits(width) { 1 } else { line.rows(width).len() });
        }
        self.top = top_line.map(|line| self.start_of(line)).or(self.top);
    }

    /// The lines that the terminal has to be given, when it is left with the conversation.
    pub fn take_unprinted(&mut self) -> Vec<Line> {
        self.lines[std::mem::replace(&mut self.printed, self.lines.len())..].to_vec()
    }

    pub fn is_following(&self) -> bool {
        self.top.is_none()
    }

    pub fn scroll(&mut self, scroll: Scroll) {
        let last_page = self.len().saturating_sub(self.height);
        let from = self.top.unwrap_or(last_page);
        let top = match scroll {
            Scroll::Rows(rows) => from.saturating_add_signed(rows),
            Scroll::Pages(pages) => from.saturating_add_signed(pages * (self.height as isize - 2).max(1)),
            Scroll::Top => 0,
            Scroll::End => last_page,
        };
        self.top = (top < last_page).then_some(top);
    }

    /// Up to `height` rows.
    pub fn view(&mut self, height: usize) -> Vec<Line> {
        self.height = height;
        let top = self.top.unwrap_or(self.len().saturating_sub(height));
        let first = self.line_at(top);
        let rows = self.lines[first..].iter().flat_map(|line| line.rows(self.width));
        rows.skip(top - self.start_of(first)).take(height).collect()
    }

    fn len(&self) -> usize {
        self.start_of(self.ends.len())
    }

    fn line_at(&self, row: usize) -> usize {
        self.ends.partition_point(|end| *end <= row)
    }

    fn start_of(&self, line: usize) -> usize {
        self.ends[..line].last().copied().unwrap_or(0)
    }
}
