//! The full-screen view of a transcript or a diff.
//!
//! The reader's place is a row of an item, not a distance from the end, so new output never moves it. Items are drawn
//! only when they come into view.

mod document;
mod search;

use document::{Document, Place};
use search::Search;

use crate::keys::{Key, Keymap, Read};
use crate::screen::{Live, Size};
use crate::text::{self, Line, Style};
use crate::theme::Token;
use crate::transcript::{Item, Look};

pub struct Reader {
    title: &'static str,
    /// What the jump keys go between.
    landmarks: &'static str,
    pub document: Document,
    top: Top,
    search: Search,
    /// The rows above the bar, as last drawn.
    height: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Top {
    At(Place),
    /// The last page, as it is when next drawn.
    End,
    /// The last page, whatever is added.
    Following,
}

impl Reader {
    pub fn transcript() -> Self {
        let (document, search) = (Document::default(), Search::default());
        Self { title: "Transcript", landmarks: "prompts", document, top: Top::End, search, height: 1 }
    }

    pub fn diff(items: Vec<Item>) -> Self {
        let mut reader =
            Self { title: "Diff", landmarks: "files", top: Top::At(Place::default()), ..Self::transcript() };
        reader.document.append(items);
        reader
    }

    /// Replaces the items with a list that ends as they do and starts earlier.
    pub fn reach_back(&mut self, items: Vec<Item>) {
        let was_empty = self.document.is_empty();
        let added = self.document.replace(items);
        match &mut self.top {
            Top::At(_) if was_empty => self.top = Top::End,
            Top::At(place) => place.item += added,
            Top::End | Top::Following => {}
        }
        self.search.forget();
    }

    pub fn start_search(&mut self) {
        self.search = Search::typing();
    }

    pub fn is_typing(&self) -> bool {
        self.search.typing
    }

    pub fn paste(&mut self, text: &str) {
        self.search.paste(text);
        self.find_nearest();
    }

    /// Returns whether the reader stays open.
    pub fn key(&mut self, key: Key, keys: &Keymap) -> bool {
        if self.search.typing {
            if self.search.key(key, keys) {
                self.find_nearest();
            }
            return true;
        }
        let Some(action) = keys.action(key) else { return true };
        let (top, page) = (self.top(), self.height.saturating_sub(1).max(1));
        let place = match action {
            Read::Up => Some(self.document.up(top, 1)),
            Read::Down => Some(self.document.down(top, 1)),
            Read::PageUp => Some(self.document.up(top, page)),
            Read::PageDown => Some(self.document.down(top, page)),
            Read::Top => Some(Place::default()),
            Read::Previous => Some(self.document.landmarks().rfind(|place| *place < top).unwrap_or_default()),
            Read::Next => self.document.landmarks().find(|place| *place > top),
            Read::Bottom => {
                self.top = Top::Following;
                None
            }
            Read::Search => {
                self.start_search();
                None
            }
            Read::NextMatch | Read::PreviousMatch => {
                self.search.step(&mut self.document, top, action == Read::NextMatch);
                self.match_in_view()
            }
            Read::Close => return false,
        };
        self.top = place.map_or(self.top, Top::At);
        true
    }

    /// `alert` goes in the bar, before the hints.
    pub fn draw(&mut self, size: Size, look: &Look, keys: &Keymap, alert: Option<&str>) -> Live {
        self.document.set_look(look.unfolded());
        self.height = size.height - 1;
        let top = self.top();
        let mut rows = Vec::new();
        for (place, mut row) in self.document.rows(top, self.height) {
            self.search.mark(place, &mut row);
            rows.push(row);
        }
        if self.document.is_empty() {
            rows.push(Line::of("Nothing here yet. Type to start.", Token::Dim));
        }
        rows.resize(self.height, Line::default());
        let (bar, column) = match self.search.field(size.width) {
            Some((field, column)) => (field, Some(column)),
            None => (self.bar(top, size.width, keys, alert), None),
        };
        rows.push(bar.filled(Token::EditorBg));
        Live { rows, caret: column.map(|column| (self.height, column)) }
    }

    fn bar(&mut self, top: Place, width: usize, keys: &Keymap, alert: Option<&str>) -> Line {
        let position = match self.top {
            Top::Following => "following".to_owned(),
            _ if top == self.document.last_page(self.height) => "end".to_owned(),
            _ => format!("{}%", self.document.percent(top)),
        };
        let title = Line::of(self.title, Style::BOLD).with(format!(" {position}"), Token::Muted);
        let pair = |back, forth, what| format!("{} {} {what}", keys.name(back), keys.name(forth));
        let search = match self.search.outcome() {
            Some(true) => pair(Read::NextMatch, Read::PreviousMatch, "matches"),
            Some(false) => "no match".to_owned(),
            None => keys.hint(Read::Search, "search"),
        };
        let jumps = [
            pair(Read::Previous, Read::Next, self.landmarks),
            keys.hint(Read::Top, "top"),
            keys.hint(Read::Bottom, "bottom"),
        ];
        let hints = [keys.hint(Read::Close, "close"), search].into_iter().chain(jumps);
        let alert = alert.map(|alert| Line::of(alert, Token::Warning));
        text::fields(
            Line::margin(),
            [title].into_iter().chain(alert).chain(hints.map(|hint| Line::of(hint, Token::Muted))),
            width,
        )
    }

    /// The first row in view, which is never past the last page.
    fn top(&mut self) -> Place {
        let top = match self.top {
            Top::At(place) if self.document.rows(place, self.height).len() == self.height => place,
            _ => self.document.last_page(self.height),
        };
        if self.top != Top::Following {
            self.top = Top::At(top);
        }
        top
    }

    fn find_nearest(&mut self) {
        let top = self.top();
        self.search.nearest(&mut self.document, top);
        self.top = self.match_in_view().map_or(self.top, Top::At);
    }

    /// A top row that has the current match in view.
    fn match_in_view(&mut self) -> Option<Place> {
        let (found, top) = (self.search.current?, self.top());
        let in_view = top <= found && found < self.document.down(top, self.height);
        Some(if in_view { top } else { self.document.up(found, self.height / 3) })
    }
}
