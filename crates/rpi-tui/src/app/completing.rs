//! Drives the completion list under the editor.

use rpi_protocol::{Command, Reply};

use super::App;
use crate::commands;
use crate::completion::{Kind, Query};
use crate::dialog::Row;
use crate::keys::{Key, List, Main};

const MENTIONS: usize = 50;

impl App {
    /// Follows a change of the text.
    pub(super) fn update_completion(&mut self) {
        let paths = self.completion.query.as_ref().is_some_and(|query| query.kind == Kind::Path);
        let query = Query::at_caret(&self.editor, paths && !self.completion.rows.is_empty());
        self.look_up(query.filter(|query| query.kind != Kind::Path || !query.text.is_empty()));
    }

    /// The completion key, with no list open.
    pub(super) fn complete_path(&mut self) {
        if self.completion.query.as_ref().is_none_or(|_| self.completion.answered) {
            self.look_up(Query::at_caret(&self.editor, true));
        }
        self.completion.awaited = true;
    }

    /// Returns whether the list took the key.
    pub(super) fn completion_key(&mut self, key: Key) -> bool {
        let count = self.completion.rows.len();
        if count == 0 || !self.modals.is_empty() {
            return false;
        }
        let selected = self.completion.selected;
        match (self.keys.action(key), self.keys.action(key)) {
            (Some(Main::Complete), _) => self.accept_completion(),
            (Some(Main::Clear), _) => return false,
            (_, Some(List::Up)) => self.completion.selected = (selected + count - 1) % count,
            (_, Some(List::Down)) => self.completion.selected = (selected + 1) % count,
            (_, Some(List::Cancel)) => self.completion.ask(None),
            (_, Some(List::Accept)) => {
                // A command is run at once, and a path that is already typed out has nothing to complete.
                let choice = self.completion.choice();
                let sends = choice.is_some_and(|(query, label)| query.kind == Kind::Command || query.text == label);
                self.accept_completion();
                return !sends;
            }
            _ => return false,
        }
        true
    }

    fn accept_completion(&mut self) {
        let Some((query, candidate)) = self.completion.choice() else {
            self.completion.awaited = !self.completion.answered;
            return;
        };
        if query.fill_in(&mut self.editor, &candidate) {
            self.completion.ask(None);
        } else {
            self.look_up(Query::at_caret(&self.editor, query.kind == Kind::Path));
        }
    }

    fn look_up(&mut self, query: Option<Query>) {
        self.completion.ask(query.clone());
        let Some(query) = query else { return };
        let command = match query.kind {
            Kind::Command => return self.offer(&query, commands::candidates(&self.state.commands, &query.text)),
            Kind::Mention if !["/", "~/", "./", "../"].iter().any(|start| query.text.starts_with(start)) => {
                Command::FindFiles { query: query.text.clone(), limit: MENTIONS }
            }
            Kind::Mention | Kind::Path => Command::CompletePath { prefix: query.text.clone() },
        };
        self.attempt(command, move |app, reply| {
            // A folder that cannot be listed has nothing to offer, which is no reason to interrupt typing.
            let paths = if let Ok(Reply::Paths(paths)) = reply { paths } else { Vec::new() };
            app.offer(&query, paths.into_iter().map(|path| Row::new(path, "")).collect());
        });
    }

    fn offer(&mut self, query: &Query, rows: Vec<Row>) {
        let still_asked = Query::at_caret(&self.editor, query.kind == Kind::Path).as_ref() == Some(query);
        if !still_asked || self.completion.query.as_ref() != Some(query) {
            return;
        }
        (self.completion.rows, self.completion.selected, self.completion.answered) = (rows, 0, true);
        if !std::mem::take(&mut self.completion.awaited) {
            return;
        }
        if query.kind != Kind::Path || self.completion.rows.len() == 1 {
            self.accept_completion();
        } else if let Some(more) = self.completion.common_start().strip_prefix(&query.text) {
            self.editor.replace_before_caret(0, more.to_owned());
            self.completion.query = Query::at_caret(&self.editor, true);
        }
    }
}
