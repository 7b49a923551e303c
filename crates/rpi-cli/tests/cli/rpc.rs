//! `--mode rpc`: framing, runs, queues and queries. What the client supplies is in `rpc/contracts.rs`.

pub mod client;
mod contracts;

use std::io::{Read, Write};
use std::process::Stdio;

use serde_json::{Value, json};
use testkit::{Api, Gate, Reply};

pub use self::client::Rpc;
use crate::sessions::echoing;
use crate::support::{Running, eventually, json_lines, scripted};

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn every_advertised_command_is_known_and_the_gates_are_exact() {
    let (scratch, _server) = echoing(Api::Messages);
    let mut rpc = Rpc::start(&scratch, &[]);
    let ready = rpc.ready.clone();
    assert_eq!(
        ready["fileIO"],
        json!({ "version": 1, "maxPending": 64, "maxTextBytes": 262_144, "maxPayloadBytes": 786_432, "timeoutMs": 60_000 })
    );
    assert_eq!(
        ready["toolProgramBranch"],
        json!({ "version": 1, "command": "get_tool_program_branch", "identity": "bindingAndLaneGeneration" })
    );
    assert_eq!(
        json!([ready["semantics"]["messageIds"], ready["promptContent"]["maxImageBase64Bytes"]]),
        json!(["sessionEntryId-v1", 349_528])
    );
    for name in ready["supportedCommands"].as_array().unwrap().iter().filter(|name| *name != "stop") {
        assert_ne!(rpc.request(name.as_str().unwrap(), json!({}))["code"], "unsupported", "{name}");
    }
    assert_eq!(rpc.refused("nope", json!({})), "unknown command type: nope");
}

#[test]
fn a_bad_line_gets_an_error_and_the_process_carries_on() {
    let (scratch, _server) = echoing(Api::Messages);
    let mut rpc = Rpc::start(&scratch, &[]);
    for line in
        [b"{oops".to_vec(), b"{\"type\":\"\xff\"}".to_vec(), b"[1]".to_vec(), vec![b'['; 100_000], vec![b'x'; 65 << 20]]
    {
        rpc.process.send([&line[..], b"\r\n\n"].concat());
        let response = rpc.event("response");
        assert_eq!(
            (&response["command"], &response["code"], response.get("id")),
            (&json!("invalid_request"), &json!("invalid"), None)
        );
    }
    assert_eq!(rpc.refused("set_model", json!({ "modelId": 1 })), "invalid command payload");
    rpc.process.send(r#"{"type":"ping","id":{"any":[1]}}"#);
    assert_eq!(rpc.process.finish().ok().events().pop().unwrap()["id"], json!({ "any": [1] }));
}

#[test]
fn a_message_keeps_one_id_from_its_first_event_to_after_a_restart() {
    let (scratch, _server) = scripted(Api::Messages, [Reply::status(500, ""), Reply::bash("true"), Reply::text("ok")]);
    let mut rpc = Rpc::start(&scratch, &[]);
    rpc.send_prompt("go");
    let events = rpc.events_until("agent_settled");
    let ids = |kind: &str, key: &str| -> Vec<_> {
        events
            .iter()
            .filter(|it| it["type"] == kind && it.get("entryType").is_none_or(|it| it == "message"))
            .map(|it| it[key].clone())
            .collect()
    };
    let (started, committed) = (ids("message_start", "messageId"), ids("session_entry_committed", "entryId"));
    assert_eq!(started, ids("message_end", "messageId"));
    // The attempt that failed is never stored, and the prompt has no message events.
    assert_eq!((started.len(), &started[1..]), (4, &committed[1..]));
    assert!(events.iter().all(|event| event["type"] != "run_start"));
    rpc.process.finish().ok();
    assert_eq!(Rpc::start(&scratch, &["-c"]).message_ids(), committed);
}

#[test]
fn one_run_at_a_time_which_can_be_aborted_and_resumed() {
    let (scratch, _server) = scripted(Api::Responses, [Reply::text("Hi").stall(), Reply::text("ok")]);
    let mut rpc = Rpc::start(&scratch, &[]);
    assert_eq!(
        (rpc.refused("abort", json!({})), rpc.get("resume_pending")),
        ("No active run to abort".into(), json!({ "resumed": false }))
    );
    rpc.send_prompt("go");
    assert_eq!(rpc.event("text_delta")["delta"], "Hi");
    for kind in ["prompt", "compact", "navigate"] {
        assert_eq!(rpc.refused(kind, json!({ "message": "more" })), "a run is already active");
    }
    assert_eq!(rpc.get("get_state")["activeOperation"]["kind"], "run");
    assert_eq!(rpc.get("get_history")["openOperations"][0]["intent"]["originalPrompt"][0]["content"], "go");
    rpc.get("abort");
    assert_eq!(rpc.settles("aborted")["aborted"], true);
    rpc.get("resume_pending");
    rpc.settles("completed");
    let stats = rpc.get("get_stats");
    assert_eq!(
        json!([stats["operationCounts"], stats["resumeCount"], stats["messageCount"]]),
        json!([{ "run": 2 }, 1, 3])
    );
}

#[test]
fn the_end_of_input_lets_a_run_finish_and_stop_does_not() {
    let (scratch, _server) = scripted(Api::Messages, [Reply::text("ok"), Reply::text("Hi").stall()]);
    for (input, outcome) in [("", "completed"), ("{\"type\":\"stop\"}\n", "aborted")] {
        let output =
            scratch.pipe(format!("{{\"type\":\"prompt\",\"message\":\"go\"}}\n{input}"), &["--mode", "rpc"]).ok();
        assert_eq!(output.events().pop().unwrap()["outcome"], outcome);
    }
}

#[test]
fn commands_come_from_a_file_or_a_socket_whose_mode_is_left_alone() {
    let (scratch, _server) = echoing(Api::Messages);
    let file = std::fs::File::open(scratch.write("commands", "{\"type\":\"ping\"}\n")).unwrap();
    assert!(Running::start(scratch.command(&["--mode", "rpc"]).stdin(file)).finish().ok().stdout.contains("pong"));

    let (mut ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    let [input, output] = [(); 2].map(|()| std::os::fd::OwnedFd::from(theirs.try_clone().unwrap()));
    let mut child = scratch.command(&["--mode", "rpc"]).stdin(input).stdout(output).spawn().unwrap();
    // Each line is more than the socket holds, and no answer is read until all are written.
    let id = "x".repeat(1 << 20);
    ours.write_all(format!("{}\n", json!({ "type": "ping", "id": id })).repeat(3).as_bytes()).unwrap();
    let lines = std::io::BufRead::lines(std::io::BufReader::new(&ours));
    assert_eq!(lines.skip(1).take(3).filter(|line| line.as_ref().unwrap().contains(&id)).count(), 3);
    assert!(!rustix::fs::fcntl_getfl(&theirs).unwrap().contains(rustix::fs::OFlags::NONBLOCK));
    drop(ours);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_reader_that_stalls_loses_no_text() {
    let pieces: Vec<_> = (0..20_000).map(|number| format!("{number} ")).collect();
    let (scratch, _server) = scripted(Api::Completions, [Reply::pieces(pieces.clone())]);
    let mut child = scratch.command(&["--mode", "rpc"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"{\"type\":\"prompt\",\"message\":\"go\"}\n").unwrap();
    eventually("the run ends unread", || {
        scratch.sessions().iter().any(|file| scratch.read(file).contains("operation_finished"))
    });
    let mut text = String::new();
    child.stdout.take().unwrap().read_to_string(&mut text).unwrap();
    assert!(child.wait().unwrap().success());
    assert!(
        json_lines(&text).iter().filter_map(|event| event["delta"].as_str()).collect::<String>() == pieces.concat()
    );
}

#[test]
fn queued_messages_arrive_at_their_moments() {
    let gate = Gate::default();
    let (scratch, server) = scripted(
        Api::Messages,
        [Reply::bash("true").hold(&gate), Reply::text("1"), Reply::text("2"), Reply::text("3")],
    );
    let mut rpc = Rpc::start(&scratch, &[]);
    rpc.send_prompt("go");
    server.request(0);
    let mut queue = |text: &str, when: &str| {
        rpc.call("queue_message", json!({ "message": text, "deliverAs": when }))["entryId"].clone()
    };
    let [_, later, dropped] = [queue("next", "nextTurn"), queue("later", "follow_up"), queue("never", "steer")];
    rpc.call("prompt", json!({ "message": "now", "streamingBehavior": "steer", "images": [] }));
    let mut cancel = |id: &Value| rpc.call("cancel_queued", json!({ "entryId": id }))["outcome"].clone();
    assert_eq!(
        [cancel(&dropped), cancel(&dropped), cancel(&json!("x"))],
        ["cancelled", "alreadycleared", "alreadyconsumed"]
    );
    assert_eq!(rpc.get("get_state")["queue"]["followUp"], json!(["later"]));
    gate.open();
    assert!(
        rpc.events_until("agent_settled")
            .iter()
            .any(|event| event["type"] == "message_end" && event["messageId"] == later)
    );
    let items = &rpc.call("get_queue", json!({ "includeCompleted": true }))["items"];
    assert_eq!(column(items, "status"), json!(["queued", "consumed", "cancelled", "consumed"]));

    rpc.process.kill();
    Rpc::start(&scratch, &["-c"]).prompt("again");
    assert_eq!(server.last().transcript()[3..], ["U now", "A 1", "U later", "A 2", "U next", "U again"]);
}

#[test]
fn messages_and_the_journal_come_in_pages() {
    let (scratch, _server) = echoing(Api::Messages);
    let mut rpc = Rpc::start(&scratch, &[]);
    ["a", "b", "c", "d"].into_iter().for_each(|text| rpc.prompt(text));
    let ids = rpc.message_ids();
    let page = rpc.call("get_messages", json!({ "limit": 2, "beforeId": ids[4] }));
    assert_eq!(
        json!([column(&page["messages"], "entryId"), page["total"], page["hasMore"]]),
        json!([ids[2..4], 8, true])
    );
    assert_eq!(rpc.refused("get_messages", json!({ "beforeId": "x" })), "beforeId not found: x");

    let page = rpc.call("get_message_summaries", json!({ "limit": 2, "leafId": ids[5] }));
    assert_eq!(json!([column(&page["messages"], "preview"), page["nextBeforeId"]]), json!([["b", "c"], ids[2]]));
    let page = rpc.call("get_message_window", json!({ "anchorId": ids[4], "limit": 3 }));
    assert_eq!(json!([page["nextBeforeId"], page["nextAfterId"]]), json!([ids[3], ids[5]]));
    assert!(rpc.refused("get_message_window", json!({ "anchorId": ids[4], "extra": 1 })).contains("extra"));

    let first = rpc.call("get_history", json!({ "afterSeq": 0, "limit": 2 }));
    assert_eq!(
        json!([column(&first["records"], "type"), first["total"]]),
        json!([["operation_started", "operation_finished"], 8])
    );
    assert_eq!(
        rpc.call("get_history", json!({ "limit": 2 }))["records"][0]["intent"]["originalPrompt"][0]["content"],
        "d"
    );
    rpc.call("navigate", json!({ "targetId": ids[1] }));
    assert!(rpc.refused("get_message_summaries", json!({ "leafId": ids[5] })).starts_with("branch_changed:"));
}

#[test]
fn model_thinking_tools_and_keys_can_be_changed() {
    let (scratch, server) = echoing(Api::Completions);
    let mut rpc = Rpc::start(&scratch, &[]);
    assert_eq!(column(&rpc.get("get_available_models")["models"], "id"), json!(["m", "m2"]));
    assert_eq!(rpc.refused("set_model", json!({ "modelId": "2" })), "unknown model: 2");
    rpc.call("set_model", json!({ "modelId": "M2" }));
    rpc.call("set_thinking_level", json!({ "level": "low" }));
    rpc.call("set_active_tools", json!({ "tools": ["ls"] }));
    rpc.prompt("go");
    assert_eq!(
        json!([server.last().json["model"], server.last().json["reasoning_effort"], server.last().tool_names()]),
        json!(["m2", "low", ["ls"]])
    );
    assert_eq!(
        json!([rpc.get("cycle_model")["model"]["id"], rpc.get("cycle_thinking_level")["level"]]),
        json!(["m", "medium"])
    );
    rpc.call("set_api_key", json!({ "provider": "local", "apiKey": "new-key" }));
    rpc.prompt("again");
    assert_eq!(server.last().headers["authorization"], "Bearer new-key");
    assert_eq!(rpc.get("get_auth_status")["providers"][0]["source"], "auth.json");
}

#[test]
fn pis_commands_work_on_sessions_and_the_shell() {
    let (scratch, server) = echoing(Api::Messages);
    let mut rpc = Rpc::start(&scratch, &[]);
    rpc.prompt("one");
    let result = rpc.call("bash", json!({ "command": "echo shown; exit 3" }));
    assert_eq!(json!([result["output"].as_str().unwrap().trim(), result["exitCode"]]), json!(["shown", 3]));
    rpc.call("bash", json!({ "command": "echo hidden", "excludeFromContext": true }));
    rpc.prompt("two");
    let seen = server.last().transcript().join("|");
    assert!(seen.contains("shown\n```\nIt exited with code 3") && !seen.contains("hidden"), "{seen}");
    rpc.call("set_session_name", json!({ "name": "Named" }));
    let stats = rpc.get("get_session_stats");
    assert_eq!(json!([stats["userMessages"], rpc.get("get_last_assistant_text")["text"]]), json!([2, "TWO"]));
    assert_eq!(rpc.get("get_tree")["tree"][0]["children"][0]["children"][0]["entry"]["message"]["content"], "one");

    let second = rpc.get("get_fork_messages")["messages"][1]["entryId"].clone();
    assert_eq!(rpc.call("get_entries", json!({ "since": second }))["entries"].as_array().unwrap().len(), 1);
    assert_eq!(rpc.call("fork", json!({ "entryId": second }))["text"], "two");
    assert_eq!(rpc.message_ids().len(), 4);
    rpc.get("new_session");
    assert!(rpc.message_ids().is_empty());
    rpc.call("switch_session", json!({ "sessionPath": stats["sessionFile"] }));
    assert_eq!(json!([rpc.message_ids().len(), rpc.get("get_state")["sessionName"]]), json!([6, "Named"]));
}
