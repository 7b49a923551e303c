//! Runs: streaming, queues, commands and questions.

use serde_json::json;
use testkit::Gate;

use super::*;

#[test]
fn steering_comes_before_a_follow_up() {
    let gate = Gate::default();
    let (scratch, server) = scripted([Reply::text("first").hold(&gate), Reply::text("second"), Reply::text("third")]);
    let mut terminal = open(&scratch, &["go"]);
    terminal.wait_for("first");
    terminal.send("later\x1b\r");
    terminal.enter("now");
    terminal.wait_for("↳ steer: now");
    gate.open();
    terminal.wait_for("first\n\n› now\n\nsecond\n\n› later\n\nthird");
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn an_interrupt_returns_the_queue_and_the_model_hears_what_was_cut_off() {
    let (scratch, server) = scripted([Reply::text("Half an ans").stall(), Reply::text("ok")]);
    let mut terminal = open(&scratch, &["go"]);
    terminal.wait_for("Half an ans");
    terminal.enter("instead");
    terminal.wait_for("↳ steer: instead");
    terminal.send(ESC);
    terminal.wait_for("Half an ans\n\n■ Interrupted\n\n\n› instead\n");
    terminal.send("\r");
    let transcript = server.request(1).transcript().join("\n");
    assert!(transcript.contains("Half an ans") && transcript.ends_with("instead"), "{transcript}");
}

#[test]
fn a_dead_stream_ends_in_an_error_and_not_in_a_spinner() {
    let (scratch, _server) = scripted([Reply::text("Then silen").stall()]);
    scratch.settings(json!({ "retry": { "enabled": false }, "streamIdleTimeout": 1 }));
    let mut terminal = open(&scratch, &["go"]);
    finish(&mut terminal, "✗ ");
    assert_eq!(terminal.text().matches('✗').count(), 1, "{}", terminal.text());
}

#[test]
fn a_command_can_neither_draw_on_the_terminal_nor_read_its_keys() {
    let command =
        r"printf 'a\033[2Jb\n'; echo over$((1+1)) > /dev/tty; read key < /dev/tty; read key; echo end$((1+1))";
    let (scratch, _server) = scripted([]);
    let mut terminal = open(&scratch, &[]);
    terminal.paste(&format!("!{command}"));
    terminal.send("\r");
    finish(&mut terminal, "end2");
    terminal.wait_for("│ ab\n");
    assert!(!terminal.written().contains("over2") && !terminal.written().contains("\x1b[2J"));
}

#[test]
fn the_model_sees_a_command_of_the_users_unless_it_is_private() {
    let (scratch, server) = scripted([Reply::text("ok")]);
    let mut terminal = open(&scratch, &[]);
    terminal.enter("!echo shared$((1+1))");
    finish(&mut terminal, "shared2");
    terminal.enter("!!echo private$((1+1))");
    finish(&mut terminal, "not shared\n  │ private2");
    terminal.enter("go");
    let transcript = server.request(0).transcript().join("\n");
    assert!(transcript.contains("shared2") && !transcript.contains("private"), "{transcript}");
}

#[test]
fn a_running_command_goes_to_the_background_and_jobs_stops_it() {
    let script = [Reply::bash("echo up$((1+1)); sleep 600"), Reply::text("carried on"), Reply::text("noted")];
    let (scratch, _server) = scripted(script);
    let mut terminal = open(&scratch, &["go"]);
    terminal.wait_for("up2");
    terminal.send("\x02");
    finish(&mut terminal, "carried on");
    terminal.wait_for("in the background as job 1");
    terminal.wait_for("· 1 job");
    terminal.enter("/jobs");
    terminal.wait_for("Background jobs");
    terminal.send("\r");
    terminal.wait_for("Stop job 1?");
    terminal.send("\r");
    terminal
        .wait_until("the job to end", |terminal| terminal.text().contains(IDLE) && !terminal.text().contains("1 job"));
}

#[test]
fn the_permission_gate_shows_each_change_and_passes_on_a_reason() {
    let write = |path| Reply::tool("write", json!({ "path": path, "content": format!("text of {path}") }));
    let (scratch, server) = scripted([write("a"), write("b"), Reply::text("understood")]);
    let mut terminal = open(&scratch, &["--permission-gate", "go"]);
    terminal.wait_for("1 + text of a");
    terminal.send("\r");
    terminal.wait_for("1 + text of b");
    terminal.send(DOWN);
    terminal.enter("one is enough");
    terminal.wait_for("understood");
    assert!(server.last().results()[1].contains("one is enough"));
    assert_eq!((scratch.read("a"), scratch.project.join("b").exists()), ("text of a".into(), false));
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_interface_never_wakes() {
    let (scratch, _server) = scripted([]);
    let terminal = open(&scratch, &[]);
    let switches = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", terminal.pid())).unwrap().flatten();
        let status = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("status")).ok());
        status.collect::<String>().lines().filter(|line| line.contains("ctxt_switches")).collect::<String>()
    };
    // Only a span of time can show that nothing happens. A busy machine makes this wait longer, and never fail.
    support::eventually("a quiet second", || {
        let before = switches();
        std::thread::sleep(std::time::Duration::from_millis(1_100));
        before == switches()
    });
}

#[test]
fn a_silent_stop_is_said_once() {
    let (scratch, _server) = scripted([Reply::text(" "), Reply::text(" "), Reply::text(" ")]);
    let mut terminal = open(&scratch, &["go"]);
    finish(&mut terminal, "stopped without");
    assert!(!terminal.text().contains("anything.\n\n! The model stopped"), "{}", terminal.text());
}
