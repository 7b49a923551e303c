//! The opening lines, and the commands that explain something.

use rpi_protocol::CommandSource;

use super::COMMANDS;
use crate::app::App;
use crate::keys::{BINDINGS, Edit, Keymap, Main};
use crate::markdown;
use crate::text::{self, Line, Style, columns};
use crate::theme::Token;

pub fn banner(version: &str, keys: &Keymap, width: usize) -> Vec<Line> {
    let hint = |key: String, what: &str| Line::of(key, Token::Muted).with(format!(" {what}"), Token::Dim);
    let hints = [
        hint("/".to_owned(), "commands"),
        hint("@".to_owned(), "files"),
        hint("!".to_owned(), "shell"),
        hint(keys.name(Edit::Newline), "new line"),
        hint(keys.name(Main::Transcript), "transcript"),
        hint(keys.name(Main::Exit), "quit"),
    ];
    let title = Line::of("rpi", Token::Accent.bold()).with(format!(" {version}"), Token::Dim);
    vec![title, text::fields(Line::default(), hints, width)]
}

pub fn help(app: &mut App, _: &str) {
    let own = COMMANDS.iter().map(|command| (command.usage(), command.help));
    section(app, "Commands", own.collect());
    let others = app.state.commands.clone();
    for (title, of_extensions) in [("Templates and skills", false), ("From extensions", true)] {
        let listed = others.iter().filter(|it| (it.source == CommandSource::Extension) == of_extensions);
        section(app, title, listed.map(|it| (format!("/{}", it.name), &*it.description)).collect());
    }
    let typing = [
        ("@file", "Attach a file, found by any part of its path"),
        ("!command", "Run a command, and share its output with the model"),
        ("!!command", "Run a command, and keep its output to yourself"),
    ];
    section(app, "In a message", typing.map(|(form, help)| (form.to_owned(), help)).into());
}

pub fn hotkeys(app: &mut App, _: &str) {
    for place in BINDINGS.chunk_by(|a, b| a.action.place() == b.action.place()) {
        let keys = |action| app.keys.keys(action).map(|key| key.to_string()).take(2).collect::<Vec<_>>().join(", ");
        let rows = place.iter().map(|binding| (keys(binding.action), binding.help)).collect();
        section(app, place[0].action.place(), rows);
    }
}

pub fn changelog(app: &mut App, which: &str) {
    let all = app.options.changelog;
    let second_release = all.match_indices("\n## ").nth(1).filter(|_| which != "all");
    app.feed.print(markdown::render(second_release.map_or(all, |(at, _)| &all[..at]), app.width()));
}

pub fn share(app: &mut App, _: &str) {
    app.say(
        "rpi uploads nothing. /export saves the conversation as one page, which you can read through and then send, \
         for example with: gh gist create FILE",
    );
}

pub fn images(app: &mut App, _: &str) {
    let blind = app.state.model.as_ref().filter(|model| !model.images);
    app.say(format!(
        "{} attaches the clipboard's image, and so does dropping a file on the window. Images are shown as labels.{}",
        app.keys.name(Main::PasteImage),
        blind.map(|model| format!(" {} cannot see them.", model.id)).unwrap_or_default()
    ));
}

fn section(app: &mut App, title: &str, rows: Vec<(String, &str)>) {
    let row = |(label, help)| (Line::margin().with(label, Token::Accent), Line::of(help, Token::Muted));
    let lines = columns(&rows.into_iter().map(row).collect::<Vec<_>>(), app.width());
    if !lines.is_empty() {
        app.feed.print([vec![Line::of(title, Style::BOLD)], lines].concat());
    }
}
