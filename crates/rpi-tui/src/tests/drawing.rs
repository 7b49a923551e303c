//! The live area, the scrollback and the bytes that draw them.

use super::*;
use crate::Colors;

const IDLE: &str = "\n\n› Ask anything\n  /p · m";

#[test]
fn output_taller_than_the_window_is_written_once_in_synchronised_frames() {
    let mut rig = Rig::new(30, 8);
    let code: String = (0..60).map(|line| format!("line{line}\n")).collect();
    rig.exchange("go", &format!("```\n{code}```\nend"));
    assert_eq!(rig.all(), format!("› go\n\n```\n{code}```\n\nend{IDLE}"));
    assert!(rig.written.split_inclusive("\x1b[?2026l").all(|frame| frame.rfind("\x1b[?2026h") == Some(0)));
    assert!(["\x1b[2J", "\x1b[3J", "\x1b[H"].iter().all(|jump| !rig.written.contains(jump)));
}

#[test]
fn a_paragraph_taller_than_the_window_arrives_whole() {
    let mut rig = Rig::new(16, 6);
    let words: Vec<_> = (0..20).map(|word| format!("longerword{word:02}")).collect();
    rig.exchange("go", &words.join(" "));
    assert_eq!(rig.all(), format!("› go\n\n{}{IDLE}", words.join("\n")));
}

#[test]
fn the_start_of_a_tall_block_is_in_the_scrollback_while_it_streams() {
    let mut rig = Rig::new(40, 24);
    rig.start_run("go");
    rig.stream(&(0..400).map(|word| format!("word{word} ")).collect::<String>());
    rig.sees_all(&["› go\n\nword0 word1 ", "word399"]);

    let mut rig = Rig::new(40, 24);
    rig.start_run("go");
    rig.stream(&format!("|a|b|\n|-|-|\n{}", "|1|2|\n".repeat(30)));
    rig.sees("› go\n… 20 earlier rows to follow\n1 │ 2");
}

#[test]
fn wide_characters_and_full_rows_cause_no_drift() {
    let mut rig = Rig::new(16, 10);
    let rows = "abcdefghijklmnop\n缓存缓存缓存缓存\n🙂🙂🙂🙂🙂🙂🙂🙂\ne\u{301}bcdefghijklmnop";
    rig.exchange("go", &format!("{rows}\n\n```\n{rows}\n```"));
    assert_eq!(rig.all(), format!("› go\n\n{rows}\n\n```\n{rows}\n```{IDLE}"));
    rig.write("缓a");
    assert_eq!(rig.terminal.screen().cursor_position(), (7, 5));
}

#[test]
fn long_code_is_wrapped_by_the_terminal_and_keeps_its_tabs() {
    let mut rig = Rig::new(20, 20);
    rig.exchange("go", "```\nlet name = one_long_call(argument);\n\tindented\n```");
    assert!(rig.terminal.screen().contents().contains("\nlet name = one_long_call(argument);\n"));
    assert!(rig.written.contains("\tindented"));
}

#[test]
fn an_idle_interface_writes_nothing_and_sets_no_timer() {
    let mut rig = Rig::new(40, 10);
    rig.exchange("go", "done");
    assert_eq!((rig.frame(), rig.app.deadline()), (String::new(), None));
}

#[test]
fn a_key_costs_the_same_few_bytes_after_ten_thousand_messages() {
    let echo = |messages| {
        let mut rig = Rig::new(40, 10);
        (0..messages).for_each(|_| rig.message(Message::user("hi")));
        rig.write("a");
        rig.app.key("b".parse().unwrap());
        rig.frame()
    };
    assert_eq!(echo(10_000), echo(0));
    assert!(echo(0).len() < 90);
}

#[test]
fn streaming_appends_to_the_open_row_and_leaves_the_editor_alone() {
    let mut rig = Rig::new(60, 20);
    rig.start_run("go");
    rig.write("my draft");
    rig.stream("First words");
    rig.written.clear();
    rig.event(Event::Delta(Delta::Append { index: 0, text: " more\n\nNext".into() }));
    assert!(!rig.written.contains("First") && !rig.written.contains("draft"), "{:?}", rig.written);
    rig.sees("First words more\n\nNext\n");
    rig.sees("› my draft");
}

#[test]
fn resizing_neither_doubles_nor_erases_history() {
    let mut rig = Rig::new(40, 16);
    rig.exchange("go", "one\n\ntwo");
    rig.write("a draft that has to wrap at times");
    for width in [20, 60, 12, 40] {
        rig.resize(width, 16);
    }
    assert_eq!(rig.all(), "› go\n\none\n\ntwo\n\n› a draft that has to wrap at times\n  /p · m");
}

#[test]
fn every_view_survives_every_tiny_size() {
    for (width, height) in [1, 2, 3, 5, 9].into_iter().flat_map(|width| [1, 2, 3, 7].map(|height| (width, height))) {
        // The emulator itself cannot be this small, so it only has the app believe so.
        let mut rig = Rig::new(80, 24);
        rig.app.resize(Size { width, height });
        rig.exchange("缓", "# 缓存\n> - 👩‍👩‍👧\n\n|a|缓|\n|-|-|\n|1|2|\n\n```rs\n\t缓\n```");
        rig.start_run("go");
        rig.tool(
            "edit",
            json!({ "path": "缓" }),
            ToolOutput::text("").with_details(json!({ "diff": "-1 a 缓\n+1 a b" })),
        );
        rig.tool("bash", json!({ "command": "缓" }), ToolOutput::error("缓\n".repeat(20)));
        rig.enter("/help");
        rig.write("缓 /");
        rig.press("up ctrl+c ctrl+o");
        rig.reply(Reply::Entries(rig.page()));
        rig.press("pageup [ ] / a enter n N g G q ctrl+r down esc");
        rig.event(Event::Question(questions::permission()));
        rig.press("down down x");
        assert!(!rig.app.close().is_empty());
    }
}

#[test]
fn escape_sequences_in_any_text_are_never_obeyed() {
    let evil = "a\x1b[2J\x1b]52;c;eA==\x07\u{9b}2J\u{202e}b";
    let mut rig = Rig::with(100, 40, State { name: Some(evil.into()), git_branch: Some(evil.into()), ..state() });
    rig.exchange(evil, &format!("{evil} &#27;[2J [x](http://a/\x1b[2J)\n```\n{evil}\n```"));
    rig.tool("bash", json!({ "command": evil }), ToolOutput::text(evil));
    rig.tool(evil, json!({ evil: evil }), ToolOutput::error(evil));
    rig.event(Event::Notice(Notice::Warning(evil.into())));
    rig.paste(evil);
    let effects = rig.app.effects.iter().map(|effect| format!("{effect:?}")).collect::<String>();
    assert!(["\x1b[2J", "\x1b]52", "\x07", "\u{9b}", "\u{202e}"].iter().all(|bad| !rig.written.contains(bad)));
    assert!(!effects.contains("\\u{1b}[2J"), "{effects}");
    rig.sees("› a␛[2J␛]52;c;eA==␇");
}

#[test]
fn panels_keep_their_width_and_side_and_share_rows() {
    let panel = |text: &str, side| Panel { text: text.into(), width: Some(12), side, ..Panel::default() };
    let highlights = vec![("ok".into(), "green".into())];
    let boxed =
        Panel { title: "Tests".into(), border: true, offset: -1, highlights, ..panel("all are ok", Side::Right) };
    let panels = vec![boxed, panel("\x1b[1mleft\x1b[0m", Side::Left), panel("under", Side::Center)];
    let mut rig = Rig::new(30, 17);
    rig.event(Event::Decor(Decor { panels, ..Decor::default() }));
    let expected = [
        "│ left           ╭ Tests ───╮",
        "                 │ all are  │",
        "                 │ ok       │",
        "                 ╰──────────╯",
        "         │ under",
    ];
    rig.sees(&expected.join("\n"));
    let green = rig.terminal.screen().cell(3, 19).unwrap().fgcolor();
    assert_eq!(rig.cells(|cell| cell.fgcolor() == green), "ok");
    (1..8).for_each(|width| {
        rig.app.resize(Size { width, height: 17 });
        rig.frame();
    });
}

#[test]
fn the_way_to_resume_is_one_harmless_word() {
    let mut rig =
        Rig::with(40, 10, State { session_id: "a;\x1b[2J".into(), session_path: Some("f".into()), ..state() });
    rig.exchange("go", "done");
    assert_eq!(rig.app.resumable().unwrap(), "'a;␛[2J'");
}

#[test]
fn the_footer_drops_whole_fields() {
    let mut rig = Rig::with(80, 10, State { git_branch: Some("main".into()), ..state() });
    let usage = Usage { cost: Cost { total: 1.5, ..Cost::default() }, ..Usage::default() };
    rig.event(Event::Meter(Meter { context_tokens: 50_000, window: 200_000, usage, ..Meter::default() }));
    rig.event(Event::Jobs(vec![Job { id: 1, command: "x".into(), log_path: "l".into(), started_at: 0, ended: None }]));
    rig.sees("  /p · main · m · 25% of 200k · $1.50 · 1 job");
    rig.resize(30, 10);
    assert_eq!(rig.screen(), "› Ask anything\n  /p · m · 25% of 200k · 1 job");
}

#[test]
fn without_colours_none_are_sent_and_changed_words_still_show() {
    let mut options = Options::default();
    options.terminal.colors = Colors::None;
    let mut rig = Rig::detached(60, 20, options);
    rig.attach(Snapshot { state: state(), ..Snapshot::default() });
    let diff = json!({ "diff": "-1 let a = old(1);\n+1 let a = new(1);" });
    rig.tool("edit", json!({ "path": "a.rs" }), ToolOutput::text("").with_details(diff));
    assert!(!rig.written.contains(";38;") && !rig.written.contains(";48;"));
    assert_eq!(rig.cells(vt100::Cell::inverse), "oldnew");
}

#[test]
fn a_light_background_and_a_theme_file_change_the_colours() {
    let mut rig = Rig::new(70, 10);
    let prompt_color = |rig: &Rig| rig.terminal.screen().cell(1, 0).unwrap().fgcolor();
    let at_first = prompt_color(&rig);
    rig.app.set_background(crate::Background::Light);
    rig.frame();
    assert_ne!(prompt_color(&rig), at_first);

    let load = |rig: &mut Rig, json| {
        let mut state = state();
        state.preferences.theme =
            Some(Theme { name: "t".into(), file: Some(ThemeFile { path: "t.json".into(), json }) });
        rig.event(Event::State(Box::new(state)));
    };
    load(
        &mut rig,
        json!({ "appearance": "Dark", "vars": { "a": "b", "b": 9 }, "colors": { "accent": "a", "thinkingMax": "" } }),
    );
    assert_eq!(prompt_color(&rig), vt100::Color::Idx(9));
    load(&mut rig, json!({ "name": "t", "colors": { "acent": 1 } }));
    rig.sees("The theme t.json cannot be used: `acent` is not a colour token,");
    load(&mut rig, json!({ "name": "t", "vars": { "a": "a" }, "colors": { "accent": "a" } }));
    rig.sees("\"a\", given for `accent`");
    assert_eq!(rig.cells(|cell| cell.fgcolor() == vt100::Color::Idx(9)), "› ");
}
