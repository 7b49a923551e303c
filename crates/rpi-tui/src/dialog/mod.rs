//! Lists to choose from, fields to fill in and questions to answer. One is shown at a time, in the editor's place.

mod draw;
mod filter;

use std::collections::HashSet;

pub use draw::list_rows;

use crate::editor::{Editor, Part};
use crate::keys::{Key, Keymap, List};
use crate::text::Line;

pub struct Dialog {
    title: String,
    /// Shown under the title.
    note: String,
    /// What a question is about. It is shown whole: here if it fits, and else in the scrollback.
    body: Vec<Line>,
    kind: Kind,
    rows: Vec<Row>,
    /// Made when the filter is first used.
    index: Option<filter::Index>,
    /// The rows that pass the filter, in the order shown.
    shown: Vec<usize>,
    /// An index into `shown`.
    selected: Option<usize>,
    field: Editor,
    /// The field opened with text in it.
    suggested: bool,
    /// Rows can be ticked.
    multiple: bool,
    /// What the toggle key switches to, in a list that has another form.
    switch: Option<&'static str>,
    /// Text that matches no row may be accepted.
    open_ended: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Typing filters the rows.
    List,
    /// Typing goes on in the draft, so that it cannot answer, unless the selected row takes text.
    Question,
    Text,
    Secret,
}

#[derive(Clone, Default)]
pub struct Row {
    /// Drawn before the label, and never matched.
    pub lead: String,
    pub label: String,
    pub detail: String,
    /// Shown below the list while the row is selected.
    pub preview: String,
    /// In a list of one choice, this marks the one in force.
    pub ticked: bool,
    /// It matters less than the others.
    pub muted: bool,
    /// In a question, the hint of a field that opens on this row.
    pub field: Option<&'static str>,
}

impl Row {
    pub fn new(label: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { label: label.into(), detail: detail.into(), ..Self::default() }
    }

    pub fn ticked(self, ticked: bool) -> Self {
        Self { ticked, ..self }
    }
}

/// What was accepted.
pub struct Picked {
    /// The selected row, or the ticked ones.
    pub rows: Vec<usize>,
    pub text: String,
}

/// What a key did.
pub enum Response {
    Nothing,
    Changed(Change),
    /// The key belongs to the draft.
    Passed,
    Closed(Option<Picked>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Selection,
    Text,
    Switch,
}

const PAGE: usize = 10;

impl Dialog {
    /// Opens on the ticked row.
    pub fn list(title: impl Into<String>, rows: Vec<Row>) -> Self {
        Self {
            title: title.into(),
            note: String::new(),
            body: Vec::new(),
            kind: Kind::List,
            shown: (0..rows.len()).collect(),
            selected: Some(rows.iter().position(|row| row.ticked).unwrap_or(0)),
            rows,
            index: None,
            field: Editor::default(),
            suggested: false,
            multiple: false,
            switch: None,
            open_ended: false,
        }
    }

    pub fn question(title: impl Into<String>, rows: Vec<Row>) -> Self {
        Self { kind: Kind::Question, ..Self::list(title, rows) }
    }

    pub fn text(title: impl Into<String>) -> Self {
        Self { kind: Kind::Text, open_ended: true, ..Self::list(title, Vec::new()) }
    }

    pub fn secret(title: impl Into<String>) -> Self {
        Self { kind: Kind::Secret, ..Self::text(title) }
    }

    pub fn multiple(self, multiple: bool) -> Self {
        Self { multiple, selected: Some(0), ..self }
    }

    pub fn open_ended(self) -> Self {
        Self { open_ended: true, ..self }
    }

    pub fn with_note(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }

    pub fn with_body(self, body: Vec<Line>) -> Self {
        Self { body, ..self }
    }

    pub fn with_switch(self, other_form: &'static str) -> Self {
        Self { switch: Some(other_form), ..self }
    }

    pub fn with_text(mut self, text: &str) -> Self {
        if !text.is_empty() {
            self.field.insert(Part::Text(text.to_owned()));
            self.suggested = true;
            self.refilter();
        }
        self
    }

    pub fn at(self, row: usize) -> Self {
        Self { selected: self.shown.iter().position(|shown| *shown == row).or(self.selected), ..self }
    }

    pub fn is_question(&self) -> bool {
        self.kind == Kind::Question
    }

    /// Leaves a question without a selected row, so that Enter cannot answer it until the user has chosen one.
    pub fn disarm(&mut self) {
        self.selected = self.selected.filter(|_| !self.is_question());
    }

    pub fn text_typed(&self) -> String {
        self.field.draft().text()
    }

    pub fn selected_row(&self) -> Option<usize> {
        self.shown.get(self.selected?).copied()
    }

    /// Adds rows that the filter alone would hide.
    pub fn reveal(&mut self, rows: impl IntoIterator<Item = usize>) {
        let shown: HashSet<_> = self.shown.iter().copied().collect();
        self.shown.extend(rows.into_iter().filter(|row| !shown.contains(row)));
    }

    pub fn paste(&mut self, text: &str) -> Response {
        if !self.takes_text() {
            self.disarm();
            return Response::Passed;
        }
        // A field that has had one change holds only its suggestion, such as an address, which the paste replaces.
        if std::mem::take(&mut self.suggested) && self.field.revision() == 1 {
            self.field.take();
        }
        self.field.insert(Part::Text(text.trim().replace('\n', " ")));
        self.refilter();
        Response::Changed(Change::Text)
    }

    pub fn key(&mut self, key: Key, keys: &Keymap) -> Response {
        let last = self.shown.len().saturating_sub(1);
        let ticks = self.multiple && self.selected.is_some() && !(self.is_question() && self.takes_text());
        let selected = match (keys.action(key), self.selected) {
            (Some(List::Up | List::Down | List::PageUp | List::PageDown), None) => 0,
            (Some(List::Up), Some(at)) => at.checked_sub(1).unwrap_or(last),
            (Some(List::Down), Some(at)) => (at + 1) % (last + 1),
            (Some(List::PageUp), Some(at)) => at.saturating_sub(PAGE),
            (Some(List::PageDown), Some(at)) => (at + PAGE).min(last),
            (Some(List::Toggle), _) if ticks => {
                self.selected_row().into_iter().for_each(|row| self.rows[row].ticked ^= true);
                return Response::Nothing;
            }
            (Some(List::Toggle), _) if self.switch.is_some() && key.char().is_none() => {
                return Response::Changed(Change::Switch);
            }
            (Some(List::Accept), _) => return self.picked().map_or(Response::Nothing, |it| Response::Closed(Some(it))),
            (Some(List::Cancel), _) => return Response::Closed(None),
            (Some(List::Toggle) | None, _) => return self.type_key(key, keys),
        };
        self.selected = Some(selected);
        Response::Changed(Change::Selection)
    }

    fn type_key(&mut self, key: Key, keys: &Keymap) -> Response {
        if !self.takes_text() {
            self.selected = self.selected.filter(|_| key.char().is_none());
            return Response::Passed;
        }
        let revision = self.field.revision();
        self.field.field_key(key, keys);
        if self.field.revision() == revision {
            return Response::Nothing;
        }
        self.refilter();
        Response::Changed(Change::Text)
    }

    fn takes_text(&self) -> bool {
        !self.is_question() || self.selected_row().is_some_and(|row| self.rows[row].field.is_some())
    }

    fn refilter(&mut self) {
        if self.kind == Kind::List {
            let query = self.text_typed();
            let index = self.index.get_or_insert_with(|| filter::Index::new(&self.rows));
            (self.shown, self.selected) = (index.matching(&query), Some(0));
        }
    }

    fn picked(&self) -> Option<Picked> {
        self.selected?;
        let rows: Vec<_> = match self.multiple {
            true => (0..self.rows.len()).filter(|row| self.rows[*row].ticked).collect(),
            false => self.selected_row().into_iter().collect(),
        };
        let text = if self.takes_text() || self.multiple { self.text_typed().trim().to_owned() } else { String::new() };
        (self.multiple || !rows.is_empty() || self.open_ended && !text.is_empty()).then_some(Picked { rows, text })
    }
}
