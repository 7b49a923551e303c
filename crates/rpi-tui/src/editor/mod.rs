//! The text editor, for the draft and for every field.
//!
//! A folded paste or an image is one character of the text, a *chip*, whose code point is an index into a list. So it
//! is moved over, cut, yanked and undone like any other character, and can never be half deleted.

mod draft;
mod layout;

use std::ops::Range;

pub use draft::{Draft, Part, image_label};
use unicode_segmentation::UnicodeSegmentation;

use crate::keys::{Edit, Key, Keymap};

/// The start of the last private-use plane. Real text that has such a character is itself kept in a chip.
const FIRST_CHIP: u32 = 0x10_0000;

#[derive(Default)]
pub struct Editor {
    text: String,
    caret: usize,
    /// What each chip holds, and its label.
    chips: Vec<(Part, String)>,
    undo: Vec<Change>,
    redo: Vec<Change>,
    kills: Vec<String>,
    last: Last,
    revision: u64,
}

/// Replaces `range` with `text`, and leaves the caret at `caret`.
struct Change {
    range: Range<usize>,
    text: String,
    caret: usize,
}

/// The previous action, where the next one of its kind carries on from it.
#[derive(Clone, Copy, Default, PartialEq)]
enum Last {
    #[default]
    Other,
    Typed,
    Killed,
    /// From this byte to the caret.
    Yanked(usize),
    /// Up or down, aiming at this column.
    Climbed(usize),
}

impl Editor {
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Changes whenever the text does.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The text on either side of the caret, with chips as opaque characters.
    pub fn around_caret(&self) -> (&str, &str) {
        self.text.split_at(self.caret)
    }

    pub fn draft(&self) -> Draft {
        let mut parts = Vec::new();
        for char in self.text.chars() {
            match (self.chip(char), parts.last_mut()) {
                (Some((part, _)), _) => parts.push(part.clone()),
                (None, Some(Part::Text(text))) => text.push(char),
                (None, _) => parts.push(Part::Text(char.into())),
            }
        }
        Draft(parts)
    }

    /// Empties the editor for the next message.
    pub fn take(&mut self) -> Draft {
        let draft = self.draft();
        self.kills.retain(|text| text.chars().all(|char| u32::from(char) < FIRST_CHIP));
        *self = Self { kills: std::mem::take(&mut self.kills), revision: self.revision + 1, ..Self::default() };
        draft
    }

    /// Replaces everything, in one step that can be undone.
    pub fn set(&mut self, draft: Draft) {
        self.splice(0..self.text.len(), draft);
    }

    /// Puts `draft` before what is there, with a blank line between.
    pub fn prepend(&mut self, mut draft: Draft) {
        let after_caret = self.text.len() - self.caret;
        draft.0.extend((!self.is_empty()).then(|| Part::Text("\n\n".to_owned())));
        self.splice(0..0, draft);
        self.caret = self.text.len() - after_caret;
    }

    pub fn insert(&mut self, part: Part) {
        self.splice(self.caret..self.caret, Draft(vec![part]));
    }

    /// Replaces the last `length` bytes before the caret.
    pub fn replace_before_caret(&mut self, length: usize, text: String) {
        self.splice(self.caret - length..self.caret, text.into());
    }

    pub fn type_char(&mut self, char: char) {
        let same_word = self.last == Last::Typed && !char.is_whitespace();
        self.insert(Part::Text(char.into()));
        if let (true, [.., word, letter]) = (same_word, &mut self.undo[..]) {
            word.range.end = letter.range.end;
            self.undo.pop();
        }
        self.last = Last::Typed;
    }

    /// Takes a key as a field of one line does.
    pub fn field_key(&mut self, key: Key, keys: &Keymap) {
        match (keys.action(key), key.char()) {
            (Some(Edit::Newline), _) | (None, None) => {}
            (Some(edit), _) => drop(self.apply(edit, usize::MAX)),
            (None, Some(char)) => self.type_char(char),
        }
    }

    /// Returns false if there was no row to move up or down to. `width` is that of the last [`Self::draw`].
    pub fn apply(&mut self, edit: Edit, width: usize) -> bool {
        let last = std::mem::take(&mut self.last);
        let (caret, line) = (self.caret, line_in(&self.text, self.caret));
        match edit {
            Edit::Newline => self.replace(caret..caret, "\n".to_owned()),
            Edit::Left => self.caret = self.left(),
            Edit::Right => self.caret = self.right(),
            Edit::Up | Edit::Down => return self.climb(edit == Edit::Up, last, width),
            Edit::WordLeft => self.caret = self.word_left(),
            Edit::WordRight => self.caret = self.word_right(),
            Edit::LineStart => self.caret = line.start,
            Edit::LineEnd => self.caret = line.end,
            Edit::Start => self.caret = 0,
            Edit::End => self.caret = self.text.len(),
            Edit::Backspace => self.replace(self.left()..caret, String::new()),
            Edit::Delete => self.replace(caret..self.right(), String::new()),
            Edit::KillWordLeft => self.kill(self.word_left()..caret, last),
            Edit::KillWordRight => self.kill(caret..self.word_right(), last),
            Edit::KillLineStart => self.kill(line.start.min(self.left())..caret, last),
            Edit::KillLineEnd => self.kill(caret..line.end.max(self.right()), last),
            Edit::Yank => self.yank(caret),
            Edit::YankOlder => {
                if let Last::Yanked(start) = last {
                    self.kills.rotate_right(1);
                    self.yank(start);
                }
            }
            Edit::Undo => {
                let inverse = self.undo.pop().map(|change| self.change(change));
                self.redo.extend(inverse);
            }
            Edit::Redo => {
                let inverse = self.redo.pop().map(|change| self.change(change));
                self.undo.extend(inverse);
            }
            Edit::Unfold => self.unfold(),
        }
        true
    }

    fn splice(&mut self, range: Range<usize>, draft: Draft) {
        let mut text = String::new();
        for part in draft.0 {
            match part {
                Part::Text(plain) if plain.chars().all(|char| u32::from(char) < FIRST_CHIP) => text.push_str(&plain),
                Part::Text(plain) => text.extend(self.add_chip(Part::Paste(plain))),
                folded => text.extend(self.add_chip(folded)),
            }
        }
        self.replace(range, text);
    }

    fn add_chip(&mut self, part: Part) -> Option<char> {
        let (label, index) = (part.label(), self.chips.len());
        self.chips.push((part, label));
        char::from_u32(FIRST_CHIP + index as u32)
    }

    fn chip(&self, char: char) -> Option<&(Part, String)> {
        self.chips.get(u32::from(char).checked_sub(FIRST_CHIP)? as usize)
    }

    fn unfold(&mut self) {
        let folded = self.text.char_indices().filter_map(|(at, char)| match &self.chip(char)?.0 {
            Part::Paste(text) | Part::Image { path: Some(text), .. } => Some((at..at + char.len_utf8(), text)),
            Part::Text(_) | Part::Image { path: None, .. } => None,
        });
        if let Some((range, text)) = folded.min_by_key(|(range, _)| range.end.abs_diff(self.caret)) {
            self.splice(range, text.clone().into());
        }
    }

    fn replace(&mut self, range: Range<usize>, text: String) {
        self.last = Last::Other;
        if !range.is_empty() || !text.is_empty() {
            let inverse = self.change(Change { caret: range.start + text.len(), range, text });
            self.undo.push(inverse);
            self.redo.clear();
        }
    }

    /// Returns the change that takes this one back.
    fn change(&mut self, Change { range, text, caret }: Change) -> Change {
        let removed = self.text[range.clone()].to_owned();
        let inverse = Change { range: range.start..range.start + text.len(), text: removed, caret: self.caret };
        self.text.replace_range(range, &text);
        (self.caret, self.revision) = (caret, self.revision + 1);
        inverse
    }

    fn kill(&mut self, range: Range<usize>, last: Last) {
        let cut = &self.text[range.clone()];
        match self.kills.last_mut() {
            _ if cut.is_empty() && last != Last::Killed => return,
            Some(kill) if last == Last::Killed && range.start < self.caret => kill.insert_str(0, cut),
            Some(kill) if last == Last::Killed => kill.push_str(cut),
            _ => self.kills.push(cut.to_owned()),
        }
        self.replace(range, String::new());
        self.last = Last::Killed;
    }

    fn yank(&mut self, start: usize) {
        if let Some(text) = self.kills.last() {
            self.replace(start..self.caret, text.clone());
            self.last = Last::Yanked(start);
        }
    }

    fn left(&self) -> usize {
        self.caret - self.around_caret().0.graphemes(true).next_back().map_or(0, str::len)
    }

    fn right(&self) -> usize {
        self.caret + self.around_caret().1.graphemes(true).next().map_or(0, str::len)
    }

    fn word_left(&self) -> usize {
        self.caret - word_length(self.around_caret().0.graphemes(true).rev())
    }

    fn word_right(&self) -> usize {
        self.caret + word_length(self.around_caret().1.graphemes(true))
    }
}

/// The line that holds byte `offset`, without its end.
fn line_in(text: &str, offset: usize) -> Range<usize> {
    let start = text[..offset].rfind('\n').map_or(0, |end| end + 1);
    start..text[offset..].find('\n').map_or(text.len(), |end| offset + end)
}

/// The bytes up to the far end of the next word. A chip is a word.
fn word_length<'a>(graphemes: impl Iterator<Item = &'a str>) -> usize {
    let (mut length, mut in_word) = (0, false);
    for grapheme in graphemes {
        let letter = grapheme.starts_with(|char: char| char.is_alphanumeric() || char == '_');
        if in_word && !letter {
            break;
        }
        (length, in_word) = (length + grapheme.len(), letter);
        if grapheme.starts_with(|char| u32::from(char) >= FIRST_CHIP) {
            break;
        }
    }
    length
}

#[cfg(test)]
mod tests;
