//! Opening, naming, compacting and exporting sessions.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use rpi_protocol::{Command, ExportFormat, Reply, SessionInfo};

use super::first_word;
use crate::app::{App, Modal};
use crate::dialog::{Change, Dialog, Row};
use crate::text::units;

/// A shorter query is not worth reading every session's text for.
const SHORTEST_SEARCH: usize = 3;

pub fn resume(app: &mut App, reference: &str) {
    match reference {
        "" => list(app, false, String::new()),
        _ => app.send(Command::OpenSession { reference: reference.to_owned() }),
    }
}

fn list(app: &mut App, all: bool, typed: String) {
    app.ask(Command::ListSessions { all, search: None }, move |app, reply| {
        let Reply::Sessions(sessions) = reply else { return };
        if sessions.is_empty() {
            return if all { app.say("There are no earlier sessions.") } else { list(app, true, typed) };
        }
        let (title, other) =
            if all { ("All sessions", "this folder") } else { ("This folder's sessions", "all folders") };
        let rows = sessions.iter().map(|session| row(app, session, all)).collect();
        let first_other = sessions.iter().position(|session| session.id != app.state.session_id).unwrap_or(0);
        let dialog = Dialog::list(title, rows).with_switch(other).at(first_other).with_text(&typed);
        let rows = sessions.iter().map(|session| session.path.clone()).zip(0..).collect();
        let search = Rc::new(Search { all, rows, under_way: Cell::new(false) });
        let on_typing = search.clone();
        app.open(Modal::choose(dialog, sessions, open).on_change(move |app, change| match change {
            Change::Selection => {}
            Change::Text => on_typing.clone().run(app),
            Change::Switch => {
                let typed = app.dialog().map(|dialog| dialog.text_typed()).unwrap_or_default();
                app.dismiss();
                list(app, !all, typed);
            }
        }));
        search.run(app);
    });
}

/// Adds the sessions whose text holds what is typed. That reads every file, so one search runs at a time.
struct Search {
    all: bool,
    /// The dialog's row for each path.
    rows: HashMap<String, usize>,
    under_way: Cell<bool>,
}

impl Search {
    fn run(self: Rc<Self>, app: &mut App) {
        let typed = app.dialog().map(|dialog| dialog.text_typed()).unwrap_or_default();
        if typed.len() < SHORTEST_SEARCH || self.under_way.replace(true) {
            return;
        }
        app.ask(Command::ListSessions { all: self.all, search: Some(typed.clone()) }, move |app, reply| {
            self.under_way.set(false);
            // While the picker is open, it holds this search too.
            let dialog = app.dialog().filter(|_| Rc::strong_count(&self) > 1);
            let (Reply::Sessions(found), Some(dialog)) = (reply, dialog) else { return };
            if dialog.text_typed() != typed {
                return self.run(app);
            }
            dialog.reveal(found.iter().filter_map(|session| self.rows.get(&session.path).copied()));
        });
    }
}

fn row(app: &App, session: &SessionInfo, with_folder: bool) -> Row {
    let (current, folder) = (session.id == app.state.session_id, units::tilde(&session.cwd, app.state.home.as_deref()));
    let prompt = units::excerpt(&session.first_prompt);
    let facts = [
        Some(units::age(session.modified_at)),
        (session.open && !current).then(|| "open elsewhere".to_owned()),
        with_folder.then(|| folder.clone()),
    ];
    let title = session.name.as_deref().unwrap_or(if prompt.is_empty() { "(no prompt)" } else { &prompt });
    let row = Row::new(title, facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")).ticked(current);
    Row { preview: format!("{folder} · {}\n{prompt}", units::bytes(session.bytes as usize)), ..row }
}

fn open(app: &mut App, session: SessionInfo) {
    if session.id == app.state.session_id {
        app.flash = Some("That is this session".to_owned());
    } else if session.open {
        let rows = vec![Row::new("Fork it", "Work on a copy, and leave the other as it is")];
        let fork = Command::Fork { reference: Some(session.path), entry_id: None };
        app.open(Modal::choose(Dialog::question("Another rpi has that session open", rows), vec![fork], App::send));
    } else {
        app.send(Command::OpenSession { reference: session.path });
    }
}

pub fn import(app: &mut App, path: &str) {
    match unquoted(path) {
        Some(reference) => app.send(Command::OpenSession { reference }),
        None => app.editor.prepend("/import ".to_owned().into()),
    }
}

pub fn export(app: &mut App, arguments: &str) {
    let format = |name: &str| match name.to_lowercase().as_str() {
        "html" => Some(ExportFormat::Html),
        "md" | "markdown" => Some(ExportFormat::Markdown),
        "jsonl" => Some(ExportFormat::Jsonl),
        _ => None,
    };
    let (word, rest) = first_word(arguments);
    let path = unquoted(if format(word).is_some() { rest } else { arguments });
    let by_extension = path.as_ref().map_or(Some(ExportFormat::Html), |path| format(path.rsplit_once('.')?.1));
    let Some(format) = format(word).or(by_extension) else {
        return app.warn("Name a format, or a file that ends in one: html, md or jsonl.");
    };
    app.ask(Command::Export { format, path }, |app, reply| {
        if let Reply::Path(path) = reply {
            app.say(format!("Exported to {path}"));
        }
    });
}

/// A path as it was typed or dropped.
fn unquoted(path: &str) -> Option<String> {
    Some(path.trim_matches(['"', '\'']).replace("\\ ", " ")).filter(|path| !path.is_empty())
}

pub fn name(app: &mut App, name: &str) {
    let rename = |app: &mut App, name: String| {
        let done = format!("This session is now named {name}.");
        app.ask(Command::SetName { name: Some(name) }, |app, _| app.say(done));
    };
    if !name.is_empty() {
        return rename(app, name.to_owned());
    }
    let dialog = Dialog::text("Name this session").with_text(app.state.name.as_deref().unwrap_or_default());
    app.open(Modal::entered(dialog, rename));
}

pub fn compact(app: &mut App, focus: &str) {
    app.send(Command::Compact { instructions: (!focus.is_empty()).then(|| focus.to_owned()) });
}

pub fn carry_on(app: &mut App, _: &str) {
    app.ask(Command::Continue, |app, reply| {
        if reply == Reply::Done {
            app.say("There is nothing to continue.");
        }
    });
}
