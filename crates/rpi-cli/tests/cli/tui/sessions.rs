//! Resuming, branching and going back.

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
