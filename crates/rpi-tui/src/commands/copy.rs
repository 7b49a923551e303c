//! Getting text back: an answer to the clipboard, and an earlier prompt to the editor.

use std::collections::HashSet;

use rpi_protocol::{Command, Message, Reply};

use crate::app::{App, Effect, Modal};
use crate::dialog::{Dialog, Row};
use crate::text::units;
use crate::{clipboard, markdown};

/// How far back the last answer is looked for.
const ENTRIES: usize = 200;

pub fn copy(app: &mut App, _: &str) {
    app.ask(Command::GetEntries { before: None, limit: ENTRIES }, |app, reply| {
        let Reply::Entries(page) = reply else { return };
        let messages = page.entries.iter().rev().filter_map(|entry| entry.message());
        let mut answers = messages.filter(|message| matches!(***message, Message::Assistant(_))).map(|it| it.text());
        let Some(answer) = answers.find(|text| !text.trim().is_empty()) else {
            return app.flash = Some("There is no answer to copy yet".to_owned());
        };
        let lines = |text: &str| units::count(text.lines().count(), "line");
        let blocks = markdown::code_blocks(&answer).into_iter().map(|(language, code)| {
            let row = Row::new(units::excerpt(&code), format!("{} {language}", lines(&code)));
            (Row { preview: code.lines().take(3).collect::<Vec<_>>().join("\n"), ..row }, code)
        });
        let whole = (Row::new("The whole answer", format!("{} markdown", lines(&answer))), answer.clone());
        match [whole].into_iter().chain(blocks).unzip::<_, _, Vec<_>, _>() {
            (rows, _) if rows.len() == 1 => put(app, answer),
            (rows, texts) => app.open(Modal::choose(Dialog::list("Copy", rows), texts, put)),
        }
    });
}

/// Where the system's clipboard is missing or is not the user's, the terminal is asked to copy.
fn put(app: &mut App, text: String) {
    let lines = units::count(text.lines().count(), "line");
    if !app.options.terminal.over_ssh && app.clipboard.write(&text).is_ok() {
        app.flash = Some(format!("Copied {lines}"));
    } else {
        app.effects.push(Effect::Write(clipboard::copy_sequence(&text)));
        app.flash = Some(format!("Sent {lines} to the terminal's clipboard"));
    }
}

pub fn search_history(app: &mut App) {
    let mut seen = HashSet::new();
    let prompts = app.history.prompts().iter().rev().filter(|draft| seen.insert(draft.text()));
    let (rows, drafts): (Vec<_>, _) = prompts.map(|it| (Row::new(it.excerpt(), ""), it.clone())).unzip();
    if rows.is_empty() {
        return app.flash = Some("There are no earlier prompts".to_owned());
    }
    app.open(Modal::choose(Dialog::list("Earlier prompts", rows), drafts, |app, draft| app.editor.set(draft)));
}
