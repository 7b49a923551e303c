//! The first run, trust, models and themes.

use serde_json::json;

use super::*;
use crate::support::KEY;

#[test]
fn the_first_run_takes_a_local_server_and_then_sends_the_first_prompt() {
    let (scratch, server) = (Scratch::new(), Server::new([Reply::text("Heard you")]));
    let mut terminal = open(&scratch, &["first prompt"]);
    terminal.wait_for("Where should rpi get its model?");
    terminal.enter("local");
    terminal.wait_for("Address of the local server");
    terminal.send("\x15");
    terminal.enter(&server.url);
    terminal.wait_for("Heard you");
    assert_eq!(server.last().transcript(), ["U first prompt"]);
}

#[test]
fn the_first_run_saves_a_key_that_is_never_shown() {
    let scratch = Scratch::new();
    let mut terminal = open(&scratch, &[]);
    terminal.wait_for("Where should rpi get its model?");
    terminal.enter("anthropic");
    terminal.wait_for("Paste your anthropic API key");
    terminal.paste(KEY);
    terminal.send("\r");
    terminal.wait_for("Saved. /model");
    assert!(scratch.read(scratch.home.join(".rpi/auth.json")).contains(KEY) && !terminal.written().contains(KEY));
}

#[test]
fn a_project_applies_once_it_is_trusted() {
    let (scratch, server) = scripted([Reply::text("ok")]);
    scratch.write(".rpi/prompts/review.md", "Review $1 with care");
    let mut terminal = open(&scratch, &[]);
    terminal.wait_for("Trust this project?");
    terminal.wait_for("review");
    terminal.send("\r");
    terminal.wait_for("This project is trusted.");
    terminal.enter("/review a.rs");
    assert_eq!(server.request(0).transcript(), ["U Review a.rs with care"]);
    terminal.wait_for("› /review a.rs\n\nok");
}

#[test]
fn a_chosen_model_and_level_are_used_and_remembered() {
    let (scratch, server) = scripted([Reply::text("ok")]);
    let mut terminal = open(&scratch, &[]);
    terminal.send("\x0c");
    terminal.wait_for("Type to filter");
    terminal.enter("m2");
    terminal.wait_for("Model: local/m2");
    terminal.enter("/thinking low");
    terminal.wait_for("Thinking: low");
    terminal.enter("go");
    assert_eq!(server.request(0).json["model"], "m2");
    quit(terminal);
    open(&scratch, &[]).wait_for("m2 · thinking low");
}

#[test]
fn a_theme_file_is_reloaded_when_it_changes() {
    let (scratch, _server) = scripted([]);
    let theme = |accent| {
        scratch.global("themes/mine.json", json!({ "name": "mine", "colors": { "accent": accent } }).to_string())
    };
    theme(201);
    let mut terminal = open(&scratch, &["--theme", "mine"]);
    terminal.wait_until("the first colour", |terminal| terminal.written().contains("38;5;201"));
    theme(202);
    terminal.wait_until("the second colour", |terminal| terminal.written().contains("38;5;202"));
}

#[test]
fn no_color_is_obeyed() {
    let (scratch, _server) = scripted([Reply::text("# Title\n```rust\nfn main() {}\n```")]);
    let mut terminal = open_with(scratch.command(&["go"]).env("NO_COLOR", "1"));
    finish(&mut terminal, "fn main");
    assert!(!terminal.written().contains(";38;") && !terminal.written().contains(";48;"));
}
