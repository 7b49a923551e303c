//! Rows that are redrawn, and the caret among them.

use crate::text::Line;
use crate::theme::Token;

#[derive(Default)]
pub struct Live {
    pub rows: Vec<Line>,
    /// Row and column. Without one the cursor is hidden.
    pub caret: Option<(usize, usize)>,
}

impl Live {
    /// Adds rows below. Their caret counts if there is none yet.
    pub fn append(&mut self, below: Self) {
        self.caret = self.caret.or(below.caret.map(|(row, column)| (self.rows.len() + row, column)));
        self.rows.extend(below.rows);
    }

    /// The last `height` rows, or earlier ones where the caret would otherwise be lost.
    pub fn tail(mut self, height: usize) -> Self {
        let start = self.rows.len().saturating_sub(height).min(self.caret.map_or(usize::MAX, |(row, _)| row));
        self.rows.drain(..start);
        self.rows.truncate(height);
        Self { caret: self.caret.map(|(row, column)| (row - start, column)), ..self }
    }

    pub fn filled(self, fill: Token) -> Self {
        Self { rows: self.rows.into_iter().map(|row| row.filled(fill)).collect(), ..self }
    }
}
