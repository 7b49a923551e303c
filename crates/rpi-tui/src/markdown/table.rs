//! Tables that fit the window.

use pulldown_cmark::Alignment;

use crate::text::{Line, Style};
use crate::theme::Token;

/// A column narrower than this cannot be read once it wraps.
const NARROWEST: usize = 8;
const SEPARATOR: &str = " │ ";

pub struct Table {
    alignments: Vec<Alignment>,
    /// Row by row, from the head.
    cells: Vec<Line>,
}

impl Table {
    pub fn new(alignments: Vec<Alignment>) -> Self {
        Self { alignments, cells: Vec::new() }
    }

    pub fn push(&mut self, cell: Line) {
        self.cells.push(cell);
    }

    /// A grid and the widths of its columns, or where none fits, each row as a list of labelled values.
    ///
    /// `before` has the widths of an earlier part of the table. Where they still do, the head is not repeated.
    pub fn draw(&self, width: usize, before: Option<Vec<usize>>) -> (Vec<Line>, Vec<usize>) {
        let rows: Vec<_> = self.cells.chunks(self.alignments.len().max(1)).collect();
        let widths = self.column_widths(width, before.as_deref().unwrap_or_default());
        let goes_on = widths.is_some() && widths == before;
        let mut lines = Vec::from_iter((before.is_some() && !goes_on).then(Line::default));
        let Some(widths) = widths else { return ([lines, records(&rows, width)].concat(), Vec::new()) };
        let rule = widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join("─┼─");
        let drawn: Vec<_> = rows.iter().map(|row| self.row(row, &widths)).collect();
        let wraps = drawn.iter().any(|row| row.len() > 1);
        for (index, row) in drawn.into_iter().enumerate().skip(usize::from(goes_on)) {
            if index == 1 && !goes_on || index > 0 && wraps {
                lines.push(Line::of(&rule, Token::Border));
            }
            lines.extend(row);
        }
        (lines, widths)
    }

    /// Narrow columns keep their width, and the wide ones share what is left.
    fn column_widths(&self, width: usize, least: &[usize]) -> Option<Vec<usize>> {
        let count = self.alignments.len();
        let widest = |column: usize| {
            let cells = self.cells.iter().skip(column).step_by(count).map(Line::width);
            cells.chain(least.get(column).copied()).max().unwrap_or(0)
        };
        let natural: Vec<_> = (0..count).map(widest).collect();
        let room = width.checked_sub(count.saturating_sub(1) * crate::text::width(SEPARATOR))?;
        let capped = |cap: usize| natural.iter().map(move |width| cap.min(*width));
        (NARROWEST..=room).rev().find(|cap| capped(*cap).sum::<usize>() <= room).map(|cap| capped(cap).collect())
    }

    fn row(&self, cells: &[Line], widths: &[usize]) -> Vec<Line> {
        let wrapped: Vec<_> = cells.iter().zip(widths).map(|(cell, width)| cell.wrap(*width)).collect();
        let draw = |index: usize| {
            let (mut line, mut start) = (Line::default(), 0);
            for (column, cell) in wrapped.iter().enumerate() {
                if column > 0 {
                    line = line.pad(start + widths[column - 1]).with(SEPARATOR, Token::Border);
                    start = line.width();
                }
                let Some(text) = cell.get(index) else { continue };
                let spare = widths[column].saturating_sub(text.width());
                let before = match self.alignments[column] {
                    Alignment::None | Alignment::Left => 0,
                    Alignment::Center => spare / 2,
                    Alignment::Right => spare,
                };
                line = line.pad(start + before).then(text);
            }
            line
        };
        (0..wrapped.iter().map(Vec::len).max().unwrap_or(0)).map(draw).collect()
    }
}

fn records(rows: &[&[Line]], width: usize) -> Vec<Line> {
    let field = |(label, value): (&Line, &Line)| label.clone().with(": ", Style::PLAIN).then(value).wrap(width);
    match rows {
        [] => Vec::new(),
        [head] => head.iter().flat_map(|label| label.wrap(width)).collect(),
        [head, body @ ..] => {
            let records = body.iter().map(|row| head.iter().zip(*row).flat_map(field).collect::<Vec<_>>());
            records.collect::<Vec<_>>().join(&Line::default())
        }
    }
}
