//! Resuming, branching and going back.

use serde_json::json;

use super::*;

#[test]
fn the_picker_finds_a_session_by_its_text_and_the_footer_is_right_at_once() {
    let (scratch, _server) =
        scripted([Reply::text("about walruses").usage(50_000, 0, 10), Reply::text("about otters")]);
    scratch.run(&["-p", "first"]).ok();
    scratch.run(&["-p", "second"]).ok();
    let mut terminal = open(&scratch, &["-r"]);
    terminal.wait_for("→ second");
    terminal.send("walrus");
    terminal.wait_for("→ first");
    terminal.send("\r");
    terminal.wait_for("› first\n\nabout walruses");
    terminal.wait_for("25% of 200k");
}

#[test]
fn choosing_a_prompt_in_the_tree_starts_a_branch() {
    let (scratch, server) = scripted(["one", "two", "three"].map(|word| Reply::text(&format!("answer {word}"))));
    let mut terminal = open(&scratch, &["first", "second"]);
    finish(&mut terminal, "answer two");
    terminal.send("\x1b\x1b");
    terminal.wait_for("you are here");
    terminal.send("\x1b[A\r");
    terminal.wait_for("→ Conversation only");
    terminal.send("\r");
    terminal.wait_until("the prompt in the editor", |terminal| terminal.before_cursor() == "› second");
    terminal.enter(" again");
    assert_eq!(server.request(2).transcript(), ["U first", "A answer one", "U second again"]);
}

#[test]
fn a_turn_ends_with_its_files_and_they_can_be_seen_undone_and_redone() {
    let edit = Reply::tool("edit", json!({ "path": "a.txt", "edits": [{ "oldText": "old", "newText": "new" }] }));
    let (scratch, _server) = scripted([edit, Reply::bash("echo made > b.txt"), Reply::text("done")]);
    scratch.write("a.txt", "old\n");
    let mut terminal = open(&scratch, &["go"]);
    finish(&mut terminal, "2 files changed · /diff shows, /undo takes back\n  a.txt +1 -1\n  b.txt (new) +1");
    terminal.enter("/diff");
    terminal.wait_for("b.txt (new) +1\n  1 + made");
    terminal.send("q");

    terminal.enter("/undo");
    terminal.wait_for("→ Undo");
    assert_eq!(scratch.read("a.txt"), "new\n");
    terminal.send("\r");
    terminal.wait_for("Restored 2 files. /redo");
    assert_eq!((scratch.read("a.txt"), scratch.project.join("b.txt").exists()), ("old\n".into(), false));

    scratch.write("a.txt", "mine\n");
    terminal.enter("/redo");
    terminal.wait_for("a.txt: you changed it too");
    terminal.send("\r");
    terminal.wait_for("Restored 1 file, and left 1 file");
    assert_eq!((scratch.read("a.txt"), scratch.read("b.txt")), ("mine\n".into(), "made\n".into()));
}

#[test]
fn the_tree_restores_conversation_and_files_together() {
    let script = [Reply::bash("echo 1 > n"), Reply::text("set one"), Reply::bash("echo 2 > n"), Reply::text("set two")];
    let (scratch, _server) = scripted(script);
    let mut terminal = open(&scratch, &["first", "second"]);
    finish(&mut terminal, "n +1 -1");
    terminal.enter("/tree");
    terminal.wait_for("you are here");
    terminal.send("\x1b[A\r");
    terminal.wait_for("→ Conversation and files");
    terminal.send("\r");
    terminal.wait_until("the prompt in the editor", |terminal| terminal.before_cursor() == "› second");
    assert_eq!(scratch.read("n"), "1\n");
}

#[test]
fn the_reports_have_the_sessions_facts() {
    let (scratch, _server) = scripted([Reply::text("an answer").usage(1_200, 0, 34)]);
    scratch.write("AGENTS.md", "Be brief.");
    let mut terminal = open(&scratch, &["go"]);
    finish(&mut terminal, "an answer");
    let reports = [
        ("/context", "AGENTS.md"),
        ("/usage", "1.2k in, 34 out"),
        ("/name my work", "now named my work"),
        ("/session", "1 prompt, 1 answer"),
        ("/export out.md", "Exported to"),
    ];
    for (command, fact) in reports {
        terminal.enter(command);
        terminal.wait_for(fact);
    }
    assert!(scratch.read("out.md").contains("an answer"));
}
