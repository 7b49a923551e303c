//! Keys, pastes and the terminal's answers.

use super::*;

#[test]
fn keys_typed_before_the_first_frame_are_kept_on_a_terminal_that_never_answers() {
    let (scratch, server) = scripted([Reply::text("heard")]);
    let mut terminal = Terminal::spawn(&scratch.command(&[]), 80, 24).mute();
    terminal.send("early é\r");
    terminal.wait_for("heard");
    assert_eq!(server.last().transcript(), ["U early é"]);
}

#[test]
fn late_answers_and_cut_characters_do_not_leak_into_the_draft() {
    let (scratch, _server) = scripted([]);
    let mut terminal = Terminal::spawn(&scratch.command(&[]), 80, 24).mute();
    terminal.wait_for("/ commands");
    terminal.send(b"a\xe7\xbc");
    terminal.wait_for("› a");
    terminal.send(b"\x93\x1b]11;rgb:ffff/ff");
    terminal.wait_for("› a缓");
    terminal.send("ff/ffff\x07\x1b[?62;22cb");
    terminal.wait_for("› a缓b\n");
}

#[test]
fn a_paste_of_a_megabyte_reaches_the_model_as_it_was() {
    let (scratch, server) = scripted([Reply::text("ok")]);
    scratch.point_at(&server, Api::Messages, serde_json::json!({ "contextWindow": 2_000_000 }));
    let mut terminal = open(&scratch, &[]);
    terminal.paste(&"\tline \x04\x03é\r".repeat(100_000));
    terminal.wait_for("[paste: 100000 lines");
    terminal.send("end\r");
    assert!(server.request(0).transcript() == [format!("U {}end", "\tline \x04\x03é\n".repeat(100_000))]);
}

#[test]
fn a_paste_that_is_not_bracketed_sends_nothing() {
    let (scratch, server) = scripted([Reply::text("ok")]);
    let mut terminal = open(&scratch, &[]);
    terminal.send("/quit\r\tsecond");
    terminal.wait_for("› /quit\n      second");
    terminal.send("\x1b[1;5H \r");
    assert_eq!(server.request(0).transcript(), ["U  /quit\n\tsecond"]);
}

#[test]
fn a_mention_finds_a_file_that_is_not_ignored_and_attaches_it() {
    let (scratch, server) = scripted([Reply::text("read it")]);
    scratch.write("docs/my notes.md", "the content");
    scratch.write("build/my notes.o", "");
    scratch.write(".ignore", "build");
    let mut terminal = open(&scratch, &[]);
    terminal.send("see @mynot");
    terminal.wait_for("→ docs/my notes.md");
    assert!(!terminal.text().contains("notes.o"));
    terminal.send("\t");
    terminal.wait_for("› see @\"docs/my notes.md\"");
    terminal.send("\r");
    terminal.wait_for("read it");
    assert!(server.last().transcript().concat().contains("the content") && !terminal.text().contains("the content"));
}

#[test]
fn resizing_down_to_one_cell_is_survived() {
    let (scratch, _server) = scripted([Reply::text("An answer.")]);
    let mut terminal = open(&scratch, &["go"]);
    finish(&mut terminal, "An answer.");
    terminal.send("one two three four five six");
    terminal.wait_for("five six");
    terminal.resize(20, 30);
    terminal.wait_for("› one two three\n  four five six");
    assert_eq!(["An answer.", "one two"].map(|text| terminal.text().matches(text).count()), [1, 1]);
    terminal.resize(1, 1);
    terminal.wait_until("the editor in one cell", |terminal| terminal.screen().contents() == "…");
    terminal.resize(100, 30);
    terminal.wait_for("› one two three four five six");
}

#[test]
fn in_full_screen_mode_the_wheel_scrolls_above_the_editor() {
    let answer: String = (0..60).map(|line| format!("line {line}.\n")).collect();
    let (scratch, _server) = scripted([Reply::text(&answer)]);
    let mut terminal = open(&scratch, &["--tui-mode", "fullscreen"]);
    terminal.enter("go");
    finish(&mut terminal, "line 59.");
    terminal.send("\x1b[<64;5;5M".repeat(30));
    finish(&mut terminal, "line 0.");
    let terminal = quit(terminal);
    assert_eq!((terminal.modes_left_on(), terminal.text().contains(&answer)), (vec![], true));
}
