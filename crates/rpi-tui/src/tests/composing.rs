//! From the first key to a sent message.

use super::*;
use crate::app::Effect;

fn paths(paths: &[&str]) -> Reply {
    Reply::Paths(paths.iter().map(|path| (*path).to_owned()).collect())
}

#[test]
fn enter_sends_and_three_keys_make_a_new_line() {
    let mut rig = Rig::new(40, 12);
    rig.press("a ctrl+j b shift+enter c \\ enter d enter e alt+enter enter");
    assert_eq!(rig.sent(), [prompt("a\nb\nc\nd", Delivery::Steer), prompt("e", Delivery::FollowUp)]);
}

#[test]
fn what_is_sent_before_the_session_opens_waits_for_it() {
    let mut rig = Rig::detached(40, 12, Options { prompts: vec!["first".into()], ..Options::default() });
    rig.enter("second");
    rig.write("third");
    assert_eq!(rig.sent(), []);
    rig.attach(Snapshot { state: state(), ..Snapshot::default() });
    assert_eq!(rig.reply(Reply::Started { run_id: "r".into() }), prompt("first", Delivery::FollowUp));
    rig.start_run("first");
    assert_eq!(rig.sent(), []);
    rig.end_run(Outcome::Completed);
    assert_eq!((rig.sent(), rig.draft()), (vec![prompt("second", Delivery::FollowUp)], "third".into()));
}

#[test]
fn a_refused_message_comes_back() {
    let mut rig = Rig::new(40, 12);
    rig.enter("!!ls");
    let refused = rig.respond(Err(Error::new(ErrorCode::Busy, "A run is under way.")));
    assert_eq!(refused, Command::Shell { command: "ls".into(), share: false });
    rig.sees("✗ A run is under way.\n\n› !!ls");
}

#[test]
fn a_paste_is_sent_exactly_and_history_recalls_it() {
    let mut rig = Rig::new(60, 12);
    rig.paste(&"!\tx \r\n".repeat(200_000));
    rig.sees("› [paste: 200000 lines, 1.0 MB]");
    rig.press("enter up alt+e backspace enter");
    let text = "!\tx \n".repeat(200_000);
    let shell = Command::Shell { command: text[1..].trim().into(), share: true };
    assert!(rig.sent() == [prompt(text, Delivery::Steer), shell]);
}

#[test]
fn a_dropped_image_is_an_attachment_that_can_be_removed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a b.png");
    std::fs::write(&path, b"\x89PNG\r\n\x1a\n").unwrap();
    let mut rig = Rig::new(60, 12);
    rig.write("see ");
    rig.paste(&format!("'{}' ", path.display()));
    rig.paste(&format!("file://{}", path.display()).replace(' ', "%20"));
    rig.sees("› see [image: png, 9 B][image: png, 9 B]");
    rig.press("backspace enter");
    let image = Image { data: "iVBORw0KGgo=".into(), mime_type: "image/png".into() };
    assert_eq!(rig.sent(), [prompt(vec![Block::text("see "), Block::Image(image)], Delivery::Steer)]);
}

#[test]
fn ctrl_c_clears_then_interrupts_then_quits() {
    let mut rig = Rig::new(60, 12);
    rig.start_run("go");
    rig.press("a ctrl+c ctrl+- ctrl+d");
    assert_eq!((rig.draft(), rig.sent()), ("a".into(), vec![]));
    rig.press("ctrl+c ctrl+c");
    assert!(rig.sent().contains(&Command::Abort));
    rig.end_run(Outcome::Aborted);
    rig.press("ctrl+c left ctrl+c");
    assert!(!rig.app.effects.contains(&Effect::Quit));
    rig.press("ctrl+c");
    assert!(rig.app.effects.contains(&Effect::Quit));
}

#[test]
fn a_stale_completion_replaces_nothing() {
    let mut rig = Rig::new(60, 12);
    rig.write("see @a");
    rig.reply(paths(&["all"]));
    rig.reply(paths(&["a.rs"]));
    rig.write("b");
    rig.press("tab");
    assert_eq!(rig.draft(), "see @ab");
    assert_eq!(rig.reply(paths(&["a b.rs"])), Command::FindFiles { query: "ab".into(), limit: 50 });
    assert_eq!(rig.draft(), "see @\"a b.rs\" ");

    rig.press("x tab ctrl+a");
    rig.reply(paths(&["xyz"]));
    assert_eq!(rig.draft(), "see @\"a b.rs\" x");
}

#[test]
fn tab_completes_a_path_as_far_as_it_is_certain() {
    let mut rig = Rig::new(60, 12);
    rig.press("s tab");
    rig.reply(paths(&["src/"]));
    assert_eq!(rig.reply(paths(&["src/lib.rs", "src/line.rs"])), Command::CompletePath { prefix: "src/".into() });
    rig.press("esc tab");
    rig.reply(paths(&["src/lib.rs", "src/line.rs"]));
    rig.sees("› src/li\n→ src/lib.rs\n  src/line.rs");
    rig.press("down enter");
    assert_eq!((rig.draft(), rig.sent()), ("src/line.rs ".into(), vec![]));
}

#[test]
fn an_unknown_command_is_not_sent_but_a_path_is() {
    let template =
        CommandInfo { name: "review".into(), description: "Review it".into(), source: CommandSource::Template };
    let mut rig = Rig::with(60, 12, State { commands: vec![template], ..state() });
    rig.enter("/modle");
    rig.reply(paths(&[]));
    rig.sees("› /modle\n  /p · m\n  There is no /modle. Did you mean /model?");
    rig.press("ctrl+c");
    rig.enter("/usr/bin is big");
    rig.enter("/rev");
    rig.enter("/tmp is full");
    assert_eq!(rig.reply(Reply::Done), prompt("/usr/bin is big", Delivery::Steer));
    assert_eq!(rig.reply(Reply::Done), prompt("/review ", Delivery::Steer));
    rig.reply(paths(&["/tmp/"]));
    assert_eq!(rig.sent(), [prompt("/tmp is full", Delivery::Steer)]);
}

#[test]
fn history_and_the_draft_outlive_the_process_and_hold_no_key() {
    let folder = tempfile::tempdir().unwrap();
    let start = || {
        let mut rig = Rig::detached(60, 12, Options { state_dir: Some(folder.path().into()), ..Options::default() });
        rig.attach(Snapshot { state: state(), ..Snapshot::default() });
        rig
    };
    let mut first = start();
    ["one apple", "two pears", "/login openai sk-secret", "/login sk-secret", "/logn a sk-secret"]
        .into_iter()
        .for_each(|text| first.enter(text));
    first.write("unsent");
    first.app.save_draft();
    assert_eq!(start().draft(), "", "the draft of a running process is its own");
    drop(first);

    let mut second = start();
    assert_eq!(second.draft(), "unsent");
    let mut after = |keys| {
        second.press(keys);
        second.draft()
    };
    assert_eq!(
        ["up", "up up", "down down", "ctrl+r a p p enter"].map(&mut after),
        ["two pears", "one apple", "unsent", "one apple"]
    );
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(folder.path().join("history.jsonl").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    second.press("enter");
    drop(second);
    assert_eq!(start().draft(), "");
}

#[test]
fn stepping_through_history_loses_neither_the_draft_nor_an_edit() {
    let mut rig = Rig::new(60, 12);
    rig.press("a enter b enter x up ! up down");
    assert_eq!(rig.draft(), "b!");
    rig.press("enter");
    assert_eq!((rig.sent().pop(), rig.draft()), (Some(prompt("b!", Delivery::Steer)), "x".into()));
}

#[test]
fn keys_can_be_rebound_and_hints_follow() {
    let mut state = state();
    let bindings = [
        ("app.interrupt", "Ctrl+Q"),
        ("app.suspend", "Control-q"),
        ("tui.editor.cursorLeft", "ctrl+l"),
        ("app.exit", "hyper+x"),
        ("nope", "a"),
        ("app.cleer", "a"),
    ];
    state.preferences.keybindings = bindings.map(|(id, key)| (id.into(), vec![key.into()])).into();
    let mut rig = Rig::with(120, 12, state);
    rig.sees_all(&["`hyper+x` is not a key", "there is no action `nope`", "Did you mean `app.clear`?"]);
    rig.sees("ctrl+q is bound to both `app.interrupt` and `app.suspend`");
    rig.start_run("go");
    rig.sees("ctrl+q interrupts");
    rig.press("a ctrl+l b esc");
    assert_eq!((rig.draft(), rig.sent()), ("ba".into(), vec![]));
    rig.press("ctrl+q");
    assert!(rig.sent().contains(&Command::Abort));
}
