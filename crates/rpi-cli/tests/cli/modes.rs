//! `-p`, `--mode json`, flags, and what a mistake in a config file gets.

use std::process::Stdio;

use serde_json::{Value, json};
use testkit::terminal::Terminal;
use testkit::{Api, Gate, Reply, Server};

use crate::support::{KEY, Scratch, scripted};

fn kinds(events: &[Value]) -> String {
    let names = events.iter().map(|event| event["eventType"].as_str().or(event["type"].as_str()).unwrap());
    let mut names: Vec<_> = names.collect();
    names.dedup();
    names.join(" ")
}

#[test]
fn a_newcomer_is_told_the_shortest_ways_to_an_answer() {
    let scratch = Scratch::new();
    for arguments in [&["-p", "hello"][..], &[]] {
        scratch.run(arguments).fails(2, "export ANTHROPIC_API_KEY").fails(2, "rpi --provider ollama");
    }
    scratch.run_with(&[("GROQ_API_KEY", KEY)], &["-p", "hello"]).fails(2, "--model groq/NAME");
    assert!(!scratch.home.join(".rpi").exists());
}

#[test]
fn stdin_and_files_join_the_first_prompt_and_later_ones_are_turns() {
    let (scratch, server) = scripted(Api::Messages, [Reply::text("One."), Reply::text("Two.")]);
    let file = scratch.write("a.txt", "alpha");
    assert_eq!(scratch.pipe("\u{feff}  piped\n", &["@a.txt", "first", "--", "-second"]).ok().stdout, "Two.\n");
    let first = format!("U   piped\n\n<file name=\"{}\">\nalpha\n</file>\nfirst", file.display());
    assert_eq!(server.last().transcript(), [&first, "A One.", "U -second"]);
}

#[test]
fn exit_codes_tell_usage_from_failure() {
    let (scratch, server) = scripted(Api::Messages, []);
    scratch.run(&["--verbos", "hello"]).fails(2, "--verbose");
    scratch.run(&["--thinking", "lots", "hello"]).fails(2, "not a thinking level");
    scratch.run(&["-p", "@missing.txt", "hello"]).fails(2, "missing.txt");
    scratch.run(&["events", "tail"]).fails(2, "no event log");
    assert!(scratch.run(&["help"]).ok().stdout.contains("Usage: rpi"));
    scratch.run(&["-r"]).fails(2, "needs a terminal");
    scratch.run(&["--session-id", "../x", "-p", "hello"]).fails(2, "cannot be a session id");
    scratch.run(&["--session", "nope", "-p", "hello"]).fails(1, "no session matches");
    let idle = scratch.run(&["-p"]).ok();
    assert_eq!(idle.stdout + &idle.stderr, "");
    assert_eq!(scratch.run(&["-v"]).ok().stdout, format!("rpi {}\n", env!("CARGO_PKG_VERSION")));
    assert!(server.requests().is_empty() && scratch.sessions().is_empty());
}

#[test]
fn limits_on_turns_and_cost_stop_a_run_cleanly() {
    let server = Server::with(|_| Reply::bash("true").usage(0, 0, 1_000_000));
    let scratch = Scratch::new();
    scratch.point_at(&server, Api::Messages, json!({ "cost": { "output": 1 }, "contextWindow": 9_000_000 }));
    scratch.run(&["--max-turns", "2", "-p", "go"]).fails(4, "the limit of 2 turns");
    scratch.run(&["-c", "--max-cost", "2.5", "-p", "on"]).fails(4, "$3.0000, past the limit of $2.5");
    assert_eq!(server.requests().len(), 5);
}

#[test]
fn an_output_schema_is_met_or_the_run_fails() {
    let answers = ["Three.", r#"{"n":"3"}"#, "Here:\n```json\n{\"n\": 3}\n```", "a", "b", "c", "d"];
    let (scratch, server) = scripted(Api::Messages, answers.map(Reply::text));
    scratch.write("s.json", json!({ "properties": { "n": { "type": "integer" } }, "required": ["n"] }).to_string());
    assert_eq!(scratch.run(&["--output-schema", "s.json", "count"]).ok().stdout, "{\"n\": 3}\n");
    let seen = server.last().transcript();
    assert!(
        seen[0].contains(r#""required":["n"]"#) && seen[2].contains("not JSON") && seen[4].contains("/n: "),
        "{seen:?}"
    );
    assert_eq!(scratch.run(&["--output-schema", "s.json", "count"]).fails(1, "no answer fit the schema").stdout, "");
    scratch.write("s.json", r#"{"type": "nothing"}"#);
    scratch.run(&["--output-schema", "s.json", "count"]).fails(2, "s.json is no JSON Schema");
}

#[test]
fn tool_flags_choose_the_tools() {
    let server = Server::with(|_| Reply::text("ok"));
    let scratch = Scratch::serving(&server, Api::Completions);
    let offered = |flags: &[&str]| {
        scratch.run(&[flags, &["-p", "go"]].concat()).ok();
        server.last().tool_names().join(" ")
    };
    assert_eq!(offered(&["-t", "grep, read"]), "read grep");
    assert_eq!(offered(&["-xt", "bash"]), "read write edit");
    assert_eq!(offered(&["-nt"]), "");
    scratch.settings(json!({ "default_tools": ["ls", "find", "docs"] }));
    assert_eq!(offered(&[]), "find ls docs");
    scratch.run(&["-t", "red", "-p", "go"]).warns("No tool is named red");
}

#[test]
fn json_mode_tells_the_whole_run() {
    let (scratch, _server) =
        scripted(Api::Messages, [Reply::tool("read", json!({ "path": "a" })), Reply::text("It is 1.")]);
    scratch.write("a", "1");
    let events = scratch.run(&["--mode", "json", "-p", "go"]).ok().events();
    let expected = "run_start message_start message_end agent_start \
        turn_start message_start toolcall_start toolcall_delta toolcall_end message_end \
        tool_execution_start tool_execution_end message_start message_end turn_end \
        turn_start message_start text_start text_delta text_end message_end turn_end agent_end run_end result";
    assert_eq!(kinds(&events), expected);
    assert_eq!(events[events.len() - 1], json!({ "type": "result", "outcome": "completed", "finalText": "It is 1." }));
    assert_eq!(events[events.len() - 3]["messageCount"], 3);
    let delta = events.iter().find(|event| event["eventType"] == "text_delta").unwrap();
    assert!(delta["message"].is_null() && delta["assistantMessageEvent"]["partial"].is_null());
    assert_eq!(delta["messageId"], events[events.len() - 2]["leafId"]);
    assert_eq!(
        scratch.run(&["--mode", "json"]).ok().events(),
        [json!({ "type": "result", "outcome": "idle", "finalText": null })]
    );
}

#[test]
fn a_delta_is_delivered_without_waiting_for_the_next() {
    let gate = Gate::default();
    let (scratch, _server) = scripted(Api::Completions, [Reply::text("Hi").hold(&gate)]);
    let mut running = scratch.start(&["--mode", "json", "--rpc-message-updates", "snapshot", "go"]);
    let delta = running.until(|event| event["eventType"] == "text_delta");
    assert_eq!(json!([delta["delta"], delta["message"]["content"][0]["text"]]), json!(["Hi", "Hi"]));
    gate.open();
    running.finish().ok();
}

#[test]
fn a_retry_ends_the_agent_and_starts_it_afresh() {
    let (scratch, _server) = scripted(Api::Messages, [Reply::status(500, "oops"), Reply::status(400, "no")]);
    let events = scratch.run(&["--mode", "json", "go"]).fails(1, "no").events();
    let attempt = "agent_start turn_start message_start message_end turn_end agent_end";
    assert_eq!(kinds(&events[3..]), format!("{attempt} retry_scheduled {attempt} run_end result"));
    assert_eq!(events.last().unwrap()["outcome"], "failed");
}

#[test]
fn a_signal_ends_the_run_and_keeps_the_partial_answer() {
    for (signal, code) in [("INT", 130), ("TERM", 143), ("HUP", 129)] {
        let (scratch, server) = scripted(Api::Messages, [Reply::text("So far").stall(), Reply::text("ok")]);
        let mut running = scratch.start(&["--mode", "json", "go"]);
        running.until(|event| event["eventType"] == "text_delta" && event["delta"].as_str().unwrap().ends_with("far"));
        running.signal(signal);
        assert_eq!(running.finish().fails(code, "").events().last().unwrap()["outcome"], "aborted");
        scratch.run(&["-c", "-p", "on"]).ok();
        assert_eq!(
            server.last().transcript(),
            ["U go", "A So far", "U [The answer above was interrupted before it finished.]", "U on"]
        );
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    for (mode, code) in [("text", 0), ("json", 141)] {
        let (scratch, _server) = scripted(Api::Messages, [Reply::text("unread")]);
        let (reader, writer) = std::io::pipe().unwrap();
        // Not just dropped: a process that another test is starting may hold a copy for a moment.
        drop(reader);
        crate::support::eventually("the pipe closes", || std::io::Write::write(&mut &writer, b"x").is_err());
        let output = scratch.command(&["--mode", mode, "go"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(code), ""));
    }
}

#[test]
fn a_terminal_sees_activity_and_obeys_nothing_that_the_model_says() {
    let (scratch, _server) = scripted(Api::Messages, [Reply::bash("exit 3"), Reply::text("Plain\x1b[2J\x1b[H end")]);
    let mut terminal = Terminal::spawn(&scratch.command(&["-p", "go"]), 80, 10);
    terminal.wait_for(" end");
    let screen = terminal.text();
    assert!(
        screen.contains("· bash exit 3") && screen.contains("failed:") && screen.contains("Plain[2J[H end"),
        "{screen}"
    );
}

#[test]
fn config_files_load_as_editors_save_them() {
    let (scratch, server) = (Scratch::new(), Server::with(|_| Reply::text("ok")));
    let text = format!(
        "\u{feff}{{\r\n // mine\r\n \"providers\": {{ /* one */ \"p\": {{\"baseUrl\": \"{}\", \"models\": [{{\"id\": \"m\",}},],}}}}\r\n}}",
        server.url
    );
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        scratch.global("models.json", bytes);
        scratch.global("settings.json", "");
        assert_eq!(scratch.run(&["-p", "hi"]).ok().stderr, "");
    }
}

#[test]
fn config_errors_name_file_line_and_key() {
    let (scratch, _server) = scripted(Api::Messages, [Reply::text("ok")]);
    scratch.global("settings.json", "{\n \"retry\": {\n  \"maxRetries\": \"five\"\n }\n}");
    scratch.run(&["-p", "hi"]).fails(2, "settings.json: retry.maxRetries: ").fails(2, "line 3");
    scratch.global("settings.json", "{\n \"theme\": \"dark\"\n \"quietStartup\": true\n}");
    scratch.run(&["-p", "hi"]).fails(2, "settings.json: ").fails(2, "line 2");
    scratch.global("settings.json", r#"{"sessionDir": "C:\temp\new"}"#);
    scratch.run(&["-p", "hi"]).fails(2, "write each backslash twice");
    scratch.global("settings.json", r#"{"sandbx": "off", "scopedModels": [], "enabledModels": [], "outputPad": 1}"#);
    assert_eq!(scratch.run(&["-p", "hi"]).warns("did you mean `sandbox`?").stderr.lines().count(), 1);
    scratch.global("models.json", "{\"providers\": {\"p\": {\n\"api\": \"openai\"}}}");
    scratch
        .run(&["-p", "hi"])
        .fails(2, "models.json: providers.p.api: ")
        .fails(2, "openai-completions")
        .fails(2, "line 2");
    scratch.global("models.json", "");
    scratch.global("auth.json", format!("{{\"openai\": \"{KEY}\"}}"));
    assert!(!scratch.run(&["-p", "hi"]).fails(2, "auth.json: openai: ").stderr.contains(KEY));
}

#[test]
fn a_slip_that_is_hard_to_see_is_named() {
    let scratch = Scratch::new();
    for (text, cause) in [
        ("{“theme”: “dark”}", "straight quotes"),
        ("{\"theme\": “dark”}", "straight quotes"),
        ("```json\n{}\n```", "Markdown fence"),
        ("# mine\n{}", "comment with //"),
        (r#"{"sessionDir": "C:\Users"}"#, "backslash twice"),
        (r#"{"sessionDir": "C:\users"}"#, "backslash twice"),
        ("[]", "must hold an object"),
        (r#"{"retry": true}"#, "expected an object on line 1"),
        ("{\"retry\": {\n\"maxRetries\": \"3\"}}", "expected a whole number of 0 or more on line 2"),
        (
            "{\"//\": 1, \"//\": 2, \"theme\": \"a\",\n\"theme\": \"b\"}",
            "`theme` gets a second, different value on line 2",
        ),
        (r#"{"defaultTools": "read"}"#, "expected a list"),
    ] {
        scratch.global("settings.json", text);
        scratch.run(&["sessions"]).fails(2, cause);
    }
    scratch.global("settings.json", r#"{"quietStartup": true, "quietStartup": true}"#);
    scratch.global("auth.json", r#"{"a": {"type": "api_key", "key": "1"}, "a": {"type": "api_key", "key": "2"}}"#);
    scratch.run(&["sessions"]).ok();
    scratch.global("mcp.json", r#"{"mcpservers": {"a": {"command": "x"}}}"#);
    scratch.run(&["mcp", "list"]).warns("servers go under `mcpServers`");
    scratch.global("mcp.json", r#"{"mcpServers": {"a": {"cmd": "x"}}}"#);
    assert!(scratch.run(&["mcp", "list"]).ok().stdout.contains("neither a command nor a url"));
}
