//! Searching a document, whatever the case and wherever its rows wrap.

use super::document::{Document, Place};
use crate::editor::{Editor, Part};
use crate::keys::{Key, Keymap, List};
use crate::text::{Line, Style};
use crate::theme::Token;

#[derive(Default)]
pub struct Search {
    field: Editor,
    /// The field's text, folded.
    query: String,
    pub typing: bool,
    /// The row on which the current match starts.
    pub current: Option<Place>,
}

impl Search {
    pub fn typing() -> Self {
        Self { typing: true, ..Self::default() }
    }

    /// Returns whether the text changed.
    pub fn key(&mut self, key: Key, keys: &Keymap) -> bool {
        let revision = self.field.revision();
        match keys.action(key) {
            Some(List::Accept) => self.typing = false,
            Some(List::Cancel) => {
                *self = Self::default();
                return false;
            }
            _ => self.field.field_key(key, keys),
        }
        revision != self.field.revision()
    }

    pub fn paste(&mut self, text: &str) {
        self.field.insert(Part::Text(text.replace('\n', " ")));
    }

    /// Drops the current match, whose place no longer holds.
    pub fn forget(&mut self) {
        (self.query, self.current) = (String::new(), None);
    }

    /// Whether there is a match, if there is a query.
    pub fn outcome(&self) -> Option<bool> {
        (!self.query.is_empty()).then_some(self.current.is_some())
    }

    /// Looks for the field's text from `top` down, and failing that, upwards.
    pub fn nearest(&mut self, document: &mut Document, top: Place) {
        let query = fold(self.field.draft().text().trim());
        // Adding to a text that was not found cannot find it, so the whole document is searched in vain only once.
        let hopeless = self.outcome() == Some(false) && query.contains(&self.query);
        self.query = query;
        if !hopeless {
            self.current = self.below(document, top).or_else(|| self.above(document, top));
        }
    }

    /// Goes to the next or the previous match, around the ends.
    pub fn step(&mut self, document: &mut Document, top: Place, forward: bool) {
        let (from, end) = (self.current.unwrap_or(top), Place { item: document.len(), row: 0 });
        self.current = if forward {
            self.below(document, Place { row: from.row + 1, ..from }).or_else(|| self.below(document, Place::default()))
        } else {
            self.above(document, from).or_else(|| self.above(document, end))
        };
    }

    fn below(&self, document: &mut Document, from: Place) -> Option<Place> {
        (from.item..document.len()).flat_map(|item| self.matches(document, item)).find(|place| *place >= from)
    }

    fn above(&self, document: &mut Document, from: Place) -> Option<Place> {
        let items = 0..document.len().min(from.item + 1);
        items.flat_map(|item| self.matches(document, item)).rfind(|place| *place < from)
    }

    fn matches(&self, document: &mut Document, item: usize) -> Vec<Place> {
        if self.query.is_empty() {
            return Vec::new();
        }
        let (mut text, mut ends) = (String::new(), Vec::new());
        for row in document.item_rows(item).iter() {
            text.extend([fold(row.text().trim_matches([' ', '│', '┊'])).as_str(), " "]);
            ends.push(text.len());
        }
        let place = |(at, _)| Place { item, row: ends.partition_point(|end| *end <= at) };
        text.match_indices(&self.query).map(place).collect()
    }

    /// Marks the matches in a row. Those of the current row are also underlined.
    pub fn mark(&self, place: Place, row: &mut Line) {
        let (text, current) = (fold(row.text()), self.current == Some(place));
        let style = Style { mark: Some(Token::SearchMatchBg), underline: current, bold: current, ..Style::PLAIN };
        let mut found: Vec<_> = self.outcome().map_or_else(Vec::new, |_| text.match_indices(&self.query).collect());
        if found.is_empty() && current {
            // The match goes on in the next row, so only its first word is certain to be here.
            found.extend(self.query.split(' ').next().and_then(|word| text.rmatch_indices(word).next()));
        }
        for (at, matched) in found {
            row.restyle(at..at + matched.len(), |_| style.colored(Token::SearchMatchText));
        }
    }

    /// While the user types, the field and the caret's column.
    pub fn field(&self, width: usize) -> Option<(Line, usize)> {
        let mut live =
            self.typing.then(|| self.field.draw(Line::of("/ ", Token::Accent), width.saturating_sub(2), 1))?;
        let verdict = if self.outcome() == Some(false) { "  no match" } else { "" };
        Some((live.rows.pop()?.with(verdict, Token::Warning), live.caret?.1))
    }
}

/// Lower case, with every character at its old offset.
fn fold(text: &str) -> String {
    let lower = |char: char| char.to_lowercase().next().filter(|lower| lower.len_utf8() == char.len_utf8());
    text.chars()
        .map(|char| if char.is_ascii() { char.to_ascii_lowercase() } else { lower(char).unwrap_or(char) })
        .collect()
}
