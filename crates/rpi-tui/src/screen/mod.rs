//! Turns frames into the fewest bytes that draw them.
//!
//! The screen knows only the *live* rows at the end of the terminal's output. A frame puts finished lines above them,
//! which are written once and forgotten, and scroll away like any program's output. The cursor moves only relative to
//! itself, so nothing is ever asked of the terminal, and nothing above the live rows is ever touched.

mod live;
mod paint;

use std::fmt::Write;

pub use live::Live;
use paint::{paint, shared_start};

use crate::text::{self, Line};
use crate::theme::Theme;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

/// Where frames go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Surface {
    Scrollback,
    /// The alternate screen, where the wheel sends arrow keys.
    Reader,
    /// The alternate screen, with the mouse captured, since there arrow keys belong to the editor.
    Pane,
}

impl Surface {
    /// The sequences that enter and leave it.
    pub fn switches(self) -> [&'static str; 2] {
        match self {
            Self::Scrollback => ["", ""],
            Self::Reader => ["\x1b[?1049h\x1b[?1007h\x1b[H", "\x1b[?1007l\x1b[?1049l"],
            Self::Pane => ["\x1b[?1049h\x1b[?1000h\x1b[?1006h\x1b[H", "\x1b[?1006l\x1b[?1000l\x1b[?1049l"],
        }
    }
}

pub struct Screen {
    size: Size,
    reflows: bool,
    /// The live rows as the terminal has them. With none, the cursor is on an empty row where they will start.
    rows: Vec<Line>,
    /// The cursor's row among them.
    row: usize,
    caret: Option<(usize, usize)>,
    surface: Surface,
    out: String,
}

/// Erases the cursor's row and all below. From the top left corner some terminals would first copy the window into
/// their history, so the bulk is erased from the second column.
const ERASE_DOWN: &str = "\r\x1b[C\x1b[J\r\x1b[K";

impl Screen {
    pub fn new(size: Size, reflows: bool) -> Self {
        let out = ERASE_DOWN.to_owned();
        Self { size, reflows, rows: Vec::new(), row: 0, caret: None, surface: Surface::Scrollback, out }
    }

    pub fn size(&self) -> Size {
        self.size
    }

    /// One synchronised update, or nothing if the terminal already shows all this.
    pub fn draw(&mut self, finished: Vec<Line>, live: Live, theme: &Theme) -> String {
        let Size { width, height } = self.size;
        let done = finished.len();
        let mut lines = finished;
        lines.extend(live.rows.into_iter().take(height).map(|row| row.clip(width)));
        let caret = live.caret.map(|(row, column)| (row.min(height - 1), column.min(width - 1)));
        if self.out.is_empty() && done == 0 && lines == self.rows && caret == self.caret {
            return String::new();
        }
        self.make_room(&lines);
        for (index, line) in lines.iter().enumerate() {
            if index < done && !line.fits(width) {
                self.flow(index, line, theme);
            } else {
                self.update(index, line, theme);
            }
        }
        if self.rows.len() > lines.len() {
            self.move_to(lines.len());
            self.out.push_str(ERASE_DOWN);
            self.rows.truncate(lines.len().max(1));
        }
        let (row, column) = caret.unwrap_or((0, 0));
        self.move_to(done + row);
        self.move_to_column(column);
        (self.rows, self.row, self.caret) = (lines.split_off(done), row, caret);
        // Rows are drawn with wrapping off, so that a terminal that measures an emoji differently cannot drift.
        let cursor = if caret.is_some() { "\x1b[?25h" } else { "" };
        format!("\x1b[?2026h\x1b[?25l\x1b[?7l{}\x1b[?7h{cursor}\x1b[?2026l", std::mem::take(&mut self.out))
    }

    /// Has the next frame start by erasing the live rows.
    pub fn erase(&mut self) {
        self.move_to(0);
        self.out.push_str(ERASE_DOWN);
        self.rows.clear();
    }

    pub fn resize(&mut self, size: Size) {
        if self.surface != Surface::Scrollback {
            self.out.push_str("\x1b[H");
            self.row = 0;
        } else if self.reflows && !self.rows.is_empty() {
            // Rows that no longer fit have become several, which moved the cursor further from the first.
            let above: usize = self.rows[..self.row].iter().map(|row| row.split(size.width).len()).sum();
            let column = self.caret.map_or(0, |(_, column)| column);
            self.row = above + column.min(self.rows[self.row].width().saturating_sub(1)) / size.width;
        }
        self.size = size;
        self.erase();
    }

    pub fn switch_to(&mut self, surface: Surface) {
        if surface != self.surface {
            self.erase();
            self.out.extend([self.surface.switches()[1], surface.switches()[0]]);
            self.surface = surface;
        }
    }

    /// Where the frame grows above rows that stay the same, such as the editor, has the terminal push those down.
    fn make_room(&mut self, lines: &[Line]) {
        let added = lines.len().saturating_sub(self.rows.len());
        let kept = self.rows.iter().rev().zip(lines.iter().rev()).take_while(|(old, new)| old == new).count();
        if added > 0 && kept > 0 && lines.len() <= self.size.height {
            let at = self.rows.len() - kept;
            self.move_to(lines.len() - 1);
            self.move_to(at);
            let _ = write!(self.out, "\x1b[{added}L");
            self.rows[at..].rotate_right(added);
        }
    }

    /// Writes the part of `line` that its row does not show yet.
    fn update(&mut self, index: usize, line: &Line, theme: &Theme) {
        if self.rows.get(index) == Some(line) {
            return;
        }
        self.move_to(index);
        let old = &self.rows[index];
        // A row that shrinks is erased whole, or some terminals would still reflow it at its old length.
        let same = if old.fill == line.fill && old.width() <= line.width() { shared_start(old, line) } else { 0 };
        let erase = same < old.text().len() || old.fill != line.fill;
        self.move_to_column(text::width(&line.text()[..same]));
        paint(&mut self.out, line, same, erase, theme);
    }

    /// Writes a finished line that the terminal has to lay out. However many rows it takes, it counts as one, since
    /// the cursor never goes back above it.
    fn flow(&mut self, index: usize, line: &Line, theme: &Theme) {
        self.move_to(index);
        self.rows.truncate(index + 1);
        self.out.push_str(ERASE_DOWN);
        self.out.push_str("\x1b[?7h");
        paint(&mut self.out, line, 0, line.fill.is_some(), theme);
        self.out.push_str("\x1b[?7l");
    }

    /// Rows past the last are made with line feeds, the one way of scrolling that every terminal's history keeps.
    fn move_to(&mut self, row: usize) {
        match row.checked_sub(self.row) {
            Some(0) => {}
            Some(down) => self.out.push_str(&format!("\r{}", "\n".repeat(down))),
            None => self.out.push_str(&format!("\x1b[{}A", self.row - row)),
        }
        self.row = row;
        self.rows.resize(self.rows.len().max(row + 1), Line::default());
    }

    fn move_to_column(&mut self, column: usize) {
        let _ = if column == 0 { write!(self.out, "\r") } else { write!(self.out, "\x1b[{}G", column + 1) };
    }
}
