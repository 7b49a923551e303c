//! Every way out gives the terminal back.

use super::*;
use crate::support::eventually;

#[test]
fn quitting_leaves_the_conversation_and_says_how_to_resume() {
    let (scratch, _server) = scripted([Reply::text("An **answer**.")]);
    let mut terminal = open(&scratch, &["a prompt"]);
    finish(&mut terminal, "An answer.");
    let terminal = quit(terminal);
    let text = terminal.text();
    let (conversation, id) = text.split_once("\n\nResume with: rpi --session ").unwrap();
    assert!(conversation.ends_with("› a prompt\n\nAn answer."), "{text}");
    assert_eq!(terminal.modes_left_on(), [""; 0]);
    open(&scratch, &["--session", id]).wait_for("› a prompt\n\nAn answer.");
}

#[test]
fn a_session_that_is_kept_elsewhere_is_resumed_by_its_path() {
    let (scratch, _server) = scripted([Reply::text("An answer.")]);
    let mut terminal = Terminal::spawn(&scratch.command(&["--session-dir", "kept", "a prompt"]), 400, 30);
    finish(&mut terminal, "An answer.");
    let text = quit(terminal).text();
    open(&scratch, &["--session", text.split_once("--session ").unwrap().1]).wait_for("An answer.");
}

#[test]
fn without_a_session_neither_prompts_nor_the_draft_are_saved() {
    let (scratch, _server) = scripted([Reply::text("An answer.")]);
    let mut terminal = open(&scratch, &["--no-session"]);
    terminal.enter("private");
    finish(&mut terminal, "An answer.");
    quit(terminal);
    assert!(!scratch.home.join(".rpi/agent/tui").exists());
}

#[test]
fn a_signal_restores_the_terminal_ends_commands_and_keeps_the_draft() {
    for (name, code) in [("TERM", 143), ("HUP", 129)] {
        let (scratch, _server) = scripted([Reply::bash("echo $$ > pid; echo start$((1+1)); exec sleep 600")]);
        let mut terminal = open(&scratch, &["go"]);
        terminal.wait_for("start2");
        terminal.send("unsent\x0f");
        terminal.wait_for("Transcript");
        assert!(signal(name, terminal.pid()));
        assert_eq!((terminal.wait_for_exit().exit_code(), terminal.modes_left_on()), (code, vec![]));
        terminal.wait_for("interrupted");
        eventually("the command ends", || !signal("0", scratch.read("pid").trim()));
        open(&scratch, &[]).wait_for("› unsent");
    }
}

#[test]
fn the_draft_survives_a_kill() {
    let (scratch, _server) = scripted([]);
    let mut terminal = open(&scratch, &[]);
    terminal.send("half a thought");
    let drafts = || std::fs::read_dir(scratch.home.join(".rpi/agent/tui/drafts")).into_iter().flatten().flatten();
    eventually("the draft is saved", || drafts().any(|file| scratch.read(file.path()).contains("half a thought")));
    assert!(signal("KILL", terminal.pid()));
    terminal.wait_for_exit();
    open(&scratch, &[]).wait_for("› half a thought");
}

#[test]
fn suspending_gives_the_shell_its_terminal_and_returning_redraws() {
    let (scratch, _server) = scripted([]);
    let rpi = scratch.command(&[]);
    let mut shell = Command::new("bash");
    shell.args(["-mc", "\"$0\"; echo in the shell; read; fg"]).arg(rpi.get_program()).current_dir(&scratch.project);
    let mut terminal = open_with(shell.envs(rpi.get_envs().filter_map(|(name, value)| Some((name, value?)))));
    terminal.send("draft\x1a");
    terminal.wait_for("in the shell");
    assert_eq!((terminal.modes_left_on(), terminal.text().contains("draft")), (vec![], false));
    terminal.send("\n");
    terminal.wait_for("› draft");
    terminal.send("s");
    terminal.wait_for("› drafts");
}

#[test]
fn the_external_editor_has_the_terminal_and_its_text_comes_back() {
    let (scratch, server) = scripted([Reply::text("ok")]);
    let editor = "f() { echo editing; read word; echo \"$(cat \"$1\") $word\" > \"$1\"; [ $word != fail ]; }; f";
    let mut terminal = open_with(scratch.command(&[]).env("VISUAL", editor));
    terminal.send("one\x07");
    terminal.wait_for("editing");
    assert_eq!(terminal.modes_left_on(), [""; 0]);
    terminal.send("two\n");
    terminal.wait_for("› one two");
    terminal.send("\x07");
    terminal.wait_until("the editor", |terminal| terminal.text().matches("editing").count() == 2);
    terminal.send("fail\n");
    terminal.wait_for("The draft is unchanged");
    terminal.send("\r");
    assert_eq!(server.request(0).transcript(), ["U one two"]);
}

#[test]
fn a_signal_ends_the_external_editor_too_and_keeps_what_it_saved() {
    let (scratch, _server) = scripted([]);
    let editor = "f() { echo saved so far > \"$1\"; echo editing; exec sleep 600; }; f";
    let mut terminal = open_with(scratch.command(&[]).env("VISUAL", editor));
    terminal.send("\x07");
    terminal.wait_for("editing");
    assert!(signal("TERM", terminal.pid()));
    assert_eq!((terminal.wait_for_exit().exit_code(), terminal.modes_left_on()), (143, vec![]));
    open(&scratch, &[]).wait_for("› saved so far");
}

#[test]
fn without_a_terminal_no_control_sequence_is_written() {
    let (scratch, _server) = scripted([Reply::text("plain")]);
    assert_eq!(scratch.run(&["go"]).ok().stdout, "plain\n");
    let forced = scratch.run_with(&[("RPI_FORCE_TUI", "1")], &[]).fails(1, "needs a terminal");
    assert_eq!(forced.stdout, "");
}
