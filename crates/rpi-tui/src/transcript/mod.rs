//! The conversation, as things to draw.
//!
//! A [`Ledger`] turns session entries into [`Item`]s, and an item draws itself. The live view, a resumed session and
//! the full-screen transcript all go this way, so they cannot differ.

mod call;
pub mod diff;
mod feed;
mod item;
mod ledger;

pub use call::{Call, Progress};
pub use feed::Feed;
pub use item::{Item, Tone, change};
pub use ledger::{INTERRUPTED, Ledger};

use crate::text::{Line, units};
use crate::theme::Token;

/// All that an item's lines depend on, beside the item.
#[derive(Clone, Default, PartialEq)]
pub struct Look {
    pub width: usize,
    pub cwd: String,
    pub home: Option<String>,
    pub hide_thinking: bool,
    /// The key that shows what is folded away. `None` folds nothing.
    pub unfold_key: Option<String>,
}

impl Look {
    pub fn unfolded(&self) -> Self {
        Self { hide_thinking: false, unfold_key: None, ..self.clone() }
    }

    fn is_folded(&self) -> bool {
        self.unfold_key.is_some()
    }

    /// `rows` when folding, and else no limit.
    fn limit(&self, rows: usize) -> usize {
        if self.is_folded() { rows } else { usize::MAX }
    }

    /// The row that stands for hidden lines, if there are any.
    fn hidden(&self, lines: usize, which: &str) -> Option<Line> {
        let hint = self.unfold_key.as_ref().map(|key| format!(" ({key})")).unwrap_or_default();
        let text = format!("… {}{hint}", units::count(lines, &format!("{which} line")));
        (lines > 0).then(|| Line::of(text, Token::Dim))
    }

    fn path(&self, path: &str) -> String {
        units::inside(path, &self.cwd).map_or_else(|| units::tilde(path, self.home.as_deref()), str::to_owned)
    }
}
