//! Background jobs, through the binary.

use serde_json::json;
use testkit::{Gate, Reply};

use crate::tools::{FAMILY, all_end, family, results_hold, staged, tui, turn};

fn job(command: &str) -> Reply {
    Reply::tool("bash", json!({ "command": command, "background": true }))
}

#[test]
fn the_model_gets_an_id_and_a_log_and_hears_of_the_end() {
    let (scratch, server) = staged(turn([job("cat go; exit 3")]).chain(turn([])));
    crate::tools::sh(&scratch, "mkfifo go");
    let mut terminal = tui(&scratch, &["start it"]);
    terminal.wait_for("done");
    results_hold(&server, &["in the background as job 1"]);
    scratch.write("go", "built\n");
    terminal.wait_for("exited with code 3");
    terminal.enter("and now?");

    let transcript = server.request(2).transcript().join("\n");
    let log = transcript.split("Background job 1 exited with code 3. Its log, ").nth(1).expect(&transcript);
    let (log, rest) = log.split_once(", ends:\n").unwrap();
    assert!(rest.starts_with("built") && server.request(1).results()[0].contains(log));
    assert_eq!(scratch.read(log), "built\n");
}

#[test]
fn a_key_sends_a_command_to_the_background_and_the_list_stops_it() {
    let (scratch, server) = staged(turn([Reply::bash(FAMILY)]));
    let mut terminal = tui(&scratch, &["go"]);
    terminal.wait_for("all-2-started");
    terminal.send("\x02");
    terminal.wait_for("done");
    results_hold(&server, &["all-2-started\n\nCommand runs in the background as job 1"]);
    let pids = family(&scratch);
    assert!(pids.iter().all(|pid| testkit::is_running(*pid)));

    terminal.enter("/jobs");
    terminal.wait_for("Background jobs");
    terminal.send("\r");
    terminal.wait_for("Stop job 1?");
    terminal.send("\r");
    terminal.wait_for("was stopped");
    all_end(&pids);
}

#[test]
fn jobs_end_with_rpi() {
    let gate = Gate::default();
    let (scratch, _server) = staged([job(FAMILY), Reply::text("done").hold(&gate)]);
    let running = scratch.start(&["-p", "go"]);
    let pids = family(&scratch);
    gate.open();
    running.finish().ok();
    all_end(&pids);
}

#[test]
fn jobs_and_commands_end_even_if_rpi_is_killed() {
    let (scratch, server) = staged([job(FAMILY), Reply::text("").stall()]);
    let running = scratch.start(&["-p", "go"]);
    let pids = family(&scratch);
    server.request(1);
    running.kill();
    all_end(&pids);

    let (scratch, _server) = staged([Reply::bash(FAMILY)]);
    let mut running = scratch.start(&["--mode", "json", "-p", "go"]);
    running.until(|event| event.to_string().contains("all-2-started"));
    running.kill();
    all_end(&family(&scratch));
}
