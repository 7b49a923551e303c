//! The manual's tables are those of the program.

use crate::commands::COMMANDS;
use crate::keys::BINDINGS;
use crate::theme::TOKENS;

const TUI: &str = include_str!("../../../../docs/tui.md");
const THEMES: &str = include_str!("../../../../docs/themes.md");

#[track_caller]
fn check_table(head: &str, rows: impl Iterator<Item = String>) {
    let table = format!("{head}\n|---|---|---|\n{}\n", rows.map(|row| row + "\n").collect::<String>());
    assert!(TUI.replace('\r', "").contains(&table), "docs/tui.md should have this table:\n\n{table}");
}

fn quoted(words: impl Iterator<Item = String>) -> String {
    words.map(|word| format!("`{}`", word.replace('|', "\\|"))).collect::<Vec<_>>().join(" ")
}

#[test]
fn it_lists_every_command() {
    let rows = COMMANDS.iter().map(|command| {
        let others = quoted(command.names[1..].iter().map(|name| format!("/{name}")));
        format!("| {} | {} | {others} |", quoted([command.usage()].into_iter()), command.help)
    });
    check_table("| Command | Effect | Also |", rows);
}

#[test]
fn it_lists_every_key() {
    for place in BINDINGS.chunk_by(|a, b| a.action.place() == b.action.place()) {
        let rows = place.iter().map(|binding| {
            format!("| {} | {} | `{}` |", quoted(binding.keys.split(' ').map(Into::into)), binding.help, binding.id)
        });
        check_table(&format!("### {}\n\n| Keys | Effect | Id |", place[0].action.place()), rows);
    }
}

#[test]
fn it_lists_every_colour_token() {
    let missing: Vec<_> =
        TOKENS.iter().map(|(name, ..)| *name).filter(|it| !THEMES.contains(&format!("`{it}`"))).collect();
    assert_eq!(missing, [""; 0]);
}
