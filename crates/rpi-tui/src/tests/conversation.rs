//! Answers, tool calls and the ways in which a run ends.

use super::*;
use crate::app::Effect;

#[track_caller]
fn check_tool(name: &str, arguments: Value, output: ToolOutput, expected: &str) {
    let mut rig = Rig::new(60, 16);
    rig.tool(name, arguments, output);
    assert_eq!(rig.all(), format!("{expected}\n\n› Ask anything\n  /p · m"));
}

#[test]
fn reads_and_searches_take_one_line() {
    check_tool("read", json!({ "path": "/p/a.rs" }), ToolOutput::text("a\nb\n"), "✓ read a.rs · 2 lines · 5ms");
    let search = json!({ "pattern": "fn", "path": "src" });
    check_tool("grep", search, ToolOutput::text("No matches."), "✓ grep fn in src · No matches. · 5ms");
    check_tool("read", json!({ "path": "x" }), ToolOutput::error("No such file"), "✗ read x · 5ms\n  │ No such file");
}

#[test]
fn changes_show_numbered_diffs() {
    let diff = json!({ "diff": "  9 same\n-10 old\n+10 new\n    ...\n+20  indented" });
    let expected = "✓ edit a +2 -1 · 5ms\n   9   same\n  10 - old\n  10 + new\n       ⋮\n  20 +  indented";
    check_tool("edit", json!({ "path": "a" }), ToolOutput::text("ok").with_details(diff), expected);
    let new = json!({ "path": "a", "content": "x\ny\n" });
    check_tool("write", new, ToolOutput::text("ok"), "✓ write a · 2 lines · 5ms\n  1 + x\n  2 + y");
}

#[test]
fn commands_show_their_tail_their_status_and_what_is_hidden() {
    let lines: String = (1..=19).map(|line| format!("{line}\n")).collect();
    let output = ToolOutput::error(format!("{lines}0%\r\x1b[1m100%\x1b[0m\n\nCommand exited with code 3"));
    let expected =
        "✗ bash make · exit 3 · 5ms\n  │ … 14 earlier lines (ctrl+o)\n  │ 15\n  │ 16\n  │ 17\n  │ 18\n  │ 19\n  │ 100%";
    check_tool("bash", json!({ "command": "make" }), output.with_details(json!({ "exit_code": 3 })), expected);
}

#[test]
fn other_tools_show_their_arguments_and_todo_is_a_task_list() {
    let arguments = json!({ "query": "a\nb", "limit": 2 });
    check_tool("web", arguments, ToolOutput::text("found"), "✓ web query: a b, limit: 2 · 5ms\n  │ found");
    let todos = json!({ "todos": [
        { "text": "a", "done": true, "status": "completed" }, { "text": "b", "status": "in_progress" }, { "text": "c" },
    ] });
    let expected = "✓ todo add · 5ms\n  [x] a\n  [>] b\n  [ ] c";
    check_tool("todo", json!({ "action": "add" }), ToolOutput::text("").with_details(todos), expected);
}

#[test]
fn a_running_command_shows_a_live_tail_and_can_go_to_the_background() {
    let mut rig = Rig::new(70, 20);
    rig.start_run("go");
    rig.write("ab");
    rig.press("ctrl+b");
    assert_eq!((rig.sent(), rig.app.editor.around_caret()), (vec![], ("a", "b")));
    rig.start_tool("bash", json!({ "command": "ask" }));
    let output = ToolOutput::text("Go on?").with_details(json!({ "waiting_for_input": true }));
    rig.event(Event::ToolProgress { call_id: "c".into(), output: Arc::new(output) });
    rig.sees_all(&["bash ask · seems to be waiting for input", "  │ Go on?", "Running bash", "ctrl+b"]);
    rig.press("ctrl+b");
    assert_eq!(rig.sent(), [Command::Background]);
}

#[test]
fn a_resumed_session_looks_as_it_did_live() {
    let mut live = Rig::new(50, 12);
    live.exchange("first", "Some *text*\n\n- a\n- b");
    live.start_run("second");
    live.tool("read", json!({ "path": "a" }), ToolOutput::text("x"));
    live.tool("read", json!({ "path": "b" }), ToolOutput::text("x"));
    let files = vec![FileChange { path: "a".into(), kind: ChangeKind::Modified, lines: Some((2, 1)) }];
    let checkpoint = json!(Checkpoint { files, total_files: 1, ..Checkpoint::default() });
    live.store(EntryBody::Custom { custom_type: Checkpoint::CUSTOM_TYPE.into(), data: Some(checkpoint) });
    live.store(EntryBody::Compaction(Compaction {
        tokens_before: 90_000,
        tokens_after: Some(1_200),
        ..Default::default()
    }));
    live.start_tool("bash", json!({ "command": "sleep 9" }));
    live.end_run(Outcome::Aborted);
    live.sees("✓ read a · 1 line · 5ms\n✓ read b");
    live.sees_all(&["1 file changed", "  a +2 -1", "from 90k tokens to about 1.2k", "■ bash sleep 9 · interrupted"]);

    let mut resumed = Rig::detached(50, 12, Options::default());
    resumed.attach(Snapshot { state: state(), recent: live.page(), ..Snapshot::default() });
    assert_eq!((resumed.all(), resumed.sent()), (live.all(), vec![]));
}

#[test]
fn a_remote_run_is_joined_where_it_is_and_is_not_interrupted_by_quitting() {
    let mut rig = Rig::detached(60, 12, Options { remote: true, ..Options::default() });
    let run = Some(Run { id: "r".into(), kind: RunKind::Prompt, started_at: now() });
    let running_calls = vec![Arc::new(call("bash", json!({ "command": "make" })))];
    rig.attach(Snapshot { state: state(), run, running_calls, ..Snapshot::default() });
    rig.sees("Running bash");
    rig.terminal.process(rig.app.close().as_bytes());
    rig.sees_all(&["○ bash make", "The run goes on at the server."]);
    rig.lacks("interrupted");
}

#[test]
fn a_long_session_resumes_with_its_recent_part() {
    let mut live = Rig::new(50, 12);
    (0..200).for_each(|number| live.message(Message::user(format!("prompt {number}."))));
    let mut rig = Rig::detached(50, 12, Options::default());
    rig.attach(Snapshot { state: state(), recent: live.page(), unanswered: true, ..Snapshot::default() });
    rig.sees_all(&["Earlier messages: ctrl+o", "prompt 199.", "/continue"]);
    rig.lacks("prompt 100.");
}

#[test]
fn an_interrupt_returns_the_queue_and_marks_the_partial_answer() {
    let mut rig = Rig::new(60, 16);
    rig.start_run("go");
    rig.stream("Half an ans");
    let queued = |text: &str, delivery| Queued { id: text.into(), delivery, message: Arc::new(Message::user(text)) };
    let queue = vec![queued("one", Delivery::Steer), queued("two", Delivery::FollowUp)];
    rig.event(Event::Queue(queue.clone()));
    rig.sees("↳ steer: one\n↳ then: two");
    rig.write("three");
    rig.press("esc");
    assert_eq!(rig.reply(Reply::Dequeued(queue)), Command::Dequeue { id: None });
    assert_eq!(rig.reply(Reply::Done), Command::Abort);
    rig.event(Event::Queue(Vec::new()));
    rig.message(answer(vec![Block::text("Half an ans")], StopReason::Aborted));
    rig.end_run(Outcome::Aborted);
    assert_eq!(rig.all(), "› go\n\nHalf an ans\n\n■ Interrupted\n\n› one\n\n  two\n\n  three\n  /p · m");
}

#[test]
fn retries_update_one_line_and_a_failure_says_why() {
    let mut rig = Rig::new(80, 20);
    rig.start_run("go");
    let error = Error { raw: Some("{\"raw\":1}".into()), ..Error::new(ErrorCode::Provider, "Overloaded. Try later.") };
    rig.stream("A start");
    for attempt in 1..=2 {
        rig.event(Event::AnswerDiscarded { id: "a".into(), message: Box::default() });
        rig.event(Event::Retry(Retry { attempt, max_retries: 2, delay_ms: 600_000, error: error.clone() }));
    }
    rig.sees_all(&["A start\n\n! The answer above broke off", "Retry 2 of 2 in "]);
    rig.lacks("Retry 1");
    rig.end_run(Outcome::Failed(error));
    assert_eq!((rig.all().matches("Overloaded").count(), rig.app.deadline()), (1, None));
    rig.enter("/error");
    rig.sees("{\"raw\":1}");
}

#[test]
fn no_bad_ending_looks_like_success() {
    let mut rig = Rig::new(80, 20);
    rig.message(answer(vec![Block::text("and then")], StopReason::Length));
    rig.event(Event::Notice(Notice::Warning(
        "The answer was cut off at the model's output limit. Ask it to go on, or raise its maxTokens.".into(),
    )));
    assert_eq!(rig.all().matches("cut off").count(), 1);
    rig.message(answer(Vec::new(), StopReason::Stop));
    rig.sees_all(&["cut off at the model's output limit", "stopped without saying anything"]);
}

#[test]
fn thinking_is_set_apart_and_can_be_hidden() {
    for hide_thinking in [false, true] {
        let mut state = state();
        state.preferences.hide_thinking = hide_thinking;
        let mut rig = Rig::with(40, 20, state);
        rig.start_run("go");
        rig.event(Event::AnswerStart { id: "a".into(), message: Box::default() });
        rig.event(Event::Delta(Delta::Start { index: 0, block: Block::thinking("") }));
        rig.event(Event::Delta(Delta::Append { index: 0, text: "Hmm".into() }));
        rig.sees("Thinking");
        rig.message(answer(vec![Block::thinking("Hmm."), Block::text("Yes")], StopReason::Stop));
        rig.sees(if hide_thinking { "› go\n\nYes" } else { "› go\n\n┊ Hmm.\n\nYes" });
    }
}

#[test]
fn a_long_note_keeps_its_first_line_and_its_end() {
    let mut rig = Rig::new(40, 16);
    rig.message(Message::Custom(CustomMessage::note("job", "Job ended:\n1\n2\n3\n4\n5\n6", true)));
    rig.message(Message::Custom(CustomMessage::note("job", "for the model alone", false)));
    rig.sees("◆ Job ended:\n  … 2 more lines (ctrl+o)\n  3\n  4\n  5\n  6\n\n› Ask");
}

#[test]
fn only_an_unfocused_terminal_is_notified() {
    let mut rig = Rig::new(40, 10);
    rig.app.effects.clear();
    rig.exchange("go", "done");
    assert_eq!(rig.app.effects, []);
    rig.app.set_focus(false);
    rig.exchange("go", "done");
    rig.event(Event::Question(questions::permission()));
    assert_eq!(
        rig.app.effects,
        ["has finished", "has a question"].map(|it| Effect::Write(format!("\x1b]9;rpi {it}\x07\x07")))
    );
}

#[test]
fn a_message_stays_in_sight_until_the_server_has_it() {
    let mut rig = Rig::detached(50, 12, Options { remote: true, ..Options::default() });
    rig.attach(Snapshot { state: state(), ..Snapshot::default() });
    rig.enter("while away");
    rig.sees("↳ sending: while away");
    rig.reply(Reply::Started { run_id: "r".into() });
    rig.lacks("sending");
}
