//! Full-screen mode.

use super::*;

fn filled() -> Rig {
    let mut rig = Rig::detached(50, 12, Options { fullscreen: true, ..Options::default() });
    rig.attach(Snapshot { state: state(), ..Snapshot::default() });
    assert!(rig.terminal.screen().alternate_screen());
    assert_eq!(rig.terminal.screen().cursor_position(), (10, 2));
    (0..20).for_each(|number| rig.exchange(&format!("prompt {number}"), &format!("answer {number}")));
    rig
}

#[test]
fn the_editor_stays_while_the_conversation_scrolls_and_new_output_keeps_the_place() {
    let mut rig = filled();
    rig.press("home");
    rig.write("draft");
    rig.exchange("later", "while reading");
    assert!(rig.screen().starts_with("› prompt 0\n\nanswer 0") && rig.screen().ends_with("› draft\n  /p · m"));
    rig.press("pagedown");
    rig.lacks("prompt 0");
    rig.resize(8, 12);
    rig.resize(50, 12);
    rig.sees("prompt 2\n");
    rig.press("enter");
    rig.sees("while reading");
}

#[test]
fn leaving_puts_the_conversation_in_the_scrollback_once() {
    let mut rig = filled();
    rig.terminal.process(rig.app.withdraw().as_bytes());
    rig.exchange("later", "after a suspend");
    rig.sees("answer 19");
    rig.terminal.process(rig.app.close().as_bytes());
    assert_eq!(rig.terminal.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);
    assert_eq!(["answer 0", "answer 19", "after a suspend"].map(|text| rig.all().matches(text).count()), [1; 3]);
}
