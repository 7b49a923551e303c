//! Native plugins, through the example one and two that have no SDK.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use testkit::terminal::Terminal;
use testkit::{Api, Reply, Server};

use crate::rpc::Rpc;
use crate::support::{Scratch, eventually, json_lines, scripted};

const BARE: &str = include_str!("plugins/bare.rs");

/// Built on its own, because Cargo does not tell a test where a dependency's library is.
fn example() -> PathBuf {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("example-plugin");
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--frozen", "--package", "rpi-example-plugin", "--target-dir"]).arg(&target);
        assert!(cargo.status().unwrap().success());
        target.join(format!("debug/{DLL_PREFIX}rpi_example_plugin{DLL_SUFFIX}"))
    });
    LIBRARY.clone()
}

fn link_example(folder: &Path) {
    std::fs::create_dir_all(folder).unwrap();
    std::os::unix::fs::symlink(example(), folder.join("example.so")).unwrap();
}

/// A scratch that has the example installed.
fn with_example(replies: impl IntoIterator<Item = Reply>) -> (Scratch, Server) {
    let (scratch, server) = scripted(Api::Messages, replies);
    link_example(&scratch.home.join(".rpi/agent/extensions"));
    (scratch, server)
}

fn compile_and_install(scratch: &Scratch, source: &str) {
    let (source, library) = (scratch.write("bare.rs", source), scratch.global("extensions/bare.so", ""));
    let mut rustc = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"));
    assert!(
        rustc.args(["--edition=2024", "--crate-type=cdylib", "-o"]).args([library, source]).status().unwrap().success()
    );
}

fn install_rare(scratch: &Scratch) {
    scratch.write("abi.rs", include_str!("../../../rpi-plugin-sdk/src/abi.rs"));
    compile_and_install(scratch, include_str!("plugins/rare.rs"));
}

fn note(text: &str) -> Reply {
    Reply::tool("note", json!({ "text": text }))
}

fn action(name: &str, arguments: Value) -> Value {
    json!({ "command": "action", "args": format!("{name} {arguments}") })
}

#[track_caller]
fn act(rpc: &mut Rpc, name: &str, arguments: Value) -> Value {
    rpc.call("execute_command", action(name, arguments))["text"].as_str().unwrap().parse().unwrap()
}

/// The names of the traced events, with repeats left out.
fn traced(scratch: &Scratch) -> String {
    let mut names: Vec<_> =
        json_lines(&scratch.read("trace")).iter().map(|line| line["event"].as_str().unwrap().to_owned()).collect();
    names.dedup();
    names.join(" ")
}

fn open(command: &Command) -> Terminal {
    let mut terminal = Terminal::spawn(command, 100, 30);
    terminal.wait_for("/ commands");
    terminal
}

#[test]
fn a_tool_runs_and_bad_arguments_or_a_panic_cost_only_that_call() {
    let divide = |divisor: Value| json!({ "dividend": 7, "divisor": divisor });
    let calls =
        Reply::tool("divide", divide(0.into())).call("divide", divide("two".into())).call("divide", divide(2.into()));
    let (scratch, server) = with_example([calls, Reply::text("done")]);
    assert_eq!(scratch.run(&["-p", "go"]).ok().stdout, "done\n");
    let results = server.last().results();
    assert!(results[0].contains("the plugin panicked: attempt to divide by zero"), "{results:?}");
    assert!(results[1].contains("Invalid arguments: /divisor"), "{results:?}");
    assert_eq!(results[2], "3");
    assert!(!scratch.read(scratch.session()).contains("__rpi"));
}

#[test]
fn plugins_come_from_flags_and_from_a_project_once_it_is_trusted() {
    let server = Server::with(|request| Reply::text(&request.tool_names().contains(&"divide").to_string()));
    let scratch = Scratch::serving(&server, Api::Messages);
    let loads = |flags: &[&str]| scratch.run(&[flags, &["-p", "go"]].concat()).ok().stdout == "true\n";
    link_example(&scratch.project.join(".rpi/extensions"));
    assert!(!loads(&[]) && loads(&["--approve"]) && !loads(&["--approve", "--local-only"]));
    assert!(loads(&["-ed", ".rpi/extensions"]) && loads(&["-e", ".rpi/extensions/example.so"]));
    assert!(!loads(&["-ne", "-ed", ".rpi/extensions"]));
    let listed = scratch.run_with(&[("RPI_EXTENSIONS_DIR", ":.rpi/extensions")], &["-p", "go"]);
    assert_eq!(listed.stdout, "true\n");
    scratch.run(&["-e", "absent.so", "-p", "go"]).warns("absent.so does not exist");
}

#[test]
fn trust_covers_no_plugin_that_came_later_or_that_is_in_a_folder_below() {
    let (scratch, _server) = scripted(Api::Messages, []);
    let is_trusted = || scratch.run(&["trust", "status"]).ok().stdout.contains("is trusted");
    let above = scratch.project.parent().unwrap().to_str().unwrap();
    for folder in [above, &format!("{}/", scratch.project.display())] {
        scratch.global("trust.json", json!({ folder: true }).to_string());
        assert!(is_trusted());
        link_example(&scratch.project.join(".rpi/extensions"));
        assert!(!is_trusted(), "{folder}");
        std::fs::remove_dir_all(scratch.project.join(".rpi")).unwrap();
    }
    for damaged in ["{\"/a\": false,,", "{\"/a\": \"no\"}"] {
        let file = scratch.global("trust.json", damaged);
        scratch.run(&["trust"]).fails(2, "trust.json");
        assert_eq!(scratch.read(file), damaged);
    }
}

#[test]
fn a_file_that_fails_to_load_is_named_and_the_rest_go_on() {
    let (scratch, server) = with_example([Reply::text("done")]);
    scratch.global("extensions/broken.SO", "not a library");
    scratch.run(&["-p", "go"]).warns("broken.SO was not loaded: ");
    assert!(server.last().tool_names().contains(&"divide"));
}

#[test]
fn a_flag_is_known_only_if_a_plugin_registers_it() {
    let (scratch, server) = with_example([Reply::text("one"), Reply::text("two")]);
    scratch.run(&["--motto", "Be kind.", "-p", "go"]).ok();
    assert!(server.last().system().ends_with("\n\nBe kind."));
    scratch.run(&["-p", "--motto=a=b", "go"]).ok();
    assert!(server.last().system().ends_with("\n\na=b"));
    scratch.run(&["--motto", "x", "--modle", "m", "-p", "go"]).fails(2, "'--model'");
    scratch.run(&["-ne", "--motto", "x", "-p", "go"]).fails(2, "'--motto'");
}

#[test]
fn a_plugins_model_is_listed_needs_its_key_and_streams() {
    let (scratch, _server) = with_example([]);
    assert!(scratch.run(&["--list-models", "polly"]).ok().stdout.contains("parrot"));
    scratch.run(&["--model", "polly", "-p", "hello"]).fails(2, "Set PARROT_KEY");
    scratch.pipe("cracker", &["auth", "login", "--provider", "parrot"]).ok();
    let events = scratch.run(&["--model", "polly", "--mode", "json", "pieces of eight"]).ok().events();
    assert_eq!(events.iter().filter_map(|event| event["delta"].as_str()).collect::<String>(), "pieces of eight");
    assert_eq!(events.last().unwrap()["finalText"], "pieces of eight");
    scratch.write("dot.png", base64::Engine::decode(&base64::prelude::BASE64_STANDARD, crate::support::PIXEL).unwrap());
    scratch.run(&["-c", "-p", "@dot.png", "this"]).fails(1, "parrot: only plain text can be repeated");
}

#[test]
fn print_mode_runs_a_command_and_waits_for_the_run_that_it_starts() {
    let (scratch, server) = with_example([note("a"), Reply::text("done"), Reply::text("heard")]);
    assert_eq!(scratch.run(&["-p", "/action GetThinkingLevel"]).ok().stdout, "{\"level\":\"medium\"}\n");
    scratch.run(&["-p", "/action Nonsense", "never sent"]).fails(2, "no action has that name");
    scratch.run(&["-p", "/notes"]).fails(2, "nobody to ask");
    assert!(server.requests().is_empty());
    let events = scratch.run(&["--mode", "json", r#"/action SendUserMessage {"text":"go"}"#]).ok().events();
    assert!(events.iter().any(|event| event["toolName"] == "note"), "{events:?}");
    assert!(events.last().unwrap()["finalText"].as_str().unwrap().contains(r#""text":"done""#));
    // Piped text is never a command, and goes with the first prompt for the model.
    assert_eq!(scratch.pipe("/notes", &["-p", "/action GetThinkingLevel", "this"]).ok().stdout, "heard\n");
    assert_eq!(server.last().transcript(), ["U /notes\n\nthis"]);
}

#[test]
fn the_context_is_compacted_by_an_action_and_in_print_mode() {
    let server = Server::with(|_| Reply::text("The gist."));
    let scratch = Scratch::serving(&server, Api::Messages);
    link_example(&scratch.home.join(".rpi/agent/extensions"));
    scratch.settings(json!({ "compaction": { "keepRecentTokens": 10 } }));
    let long = "many words ".repeat(2000);
    let compactions = || scratch.read(scratch.session()).matches(r#""type":"compaction""#).count();
    let compact = r#"/action Compact {"customInstructions":"keep the walrus"}"#;
    let output = scratch.run(&["--trace", "trace", "-p", &long, "two", compact]).ok();
    assert!(output.stdout.contains(r#""outcome":"completed""#), "{output:?}");
    assert!(server.last().json.to_string().contains("keep the walrus") && compactions() == 1);
    assert!(traced(&scratch).contains("SessionBeforeCompact SessionCompact"), "{}", traced(&scratch));
    assert_eq!(scratch.run(&["-c", "-p", &long, "four", "/compact keep the otter"]).ok().stdout, "The gist.\n");
    assert!(server.last().json.to_string().contains("keep the otter") && compactions() == 2);
}

#[test]
fn a_veto_at_the_start_is_exit_code_3() {
    let (scratch, _server) = with_example([Reply::text("done")]);
    scratch.run(&["--mode", "rpc", "--scripts-only"]).fails(3, "the plugin example refused");
    scratch.run(&["--scripts-only", "-p", "go"]).ok();
}

#[test]
fn a_child_answers_a_tool_and_the_gate_holds_for_it_too() {
    let asking = Reply::tool("second_opinion", json!({ "text": "Well?" }));
    let script = [asking, Reply::bash("touch made"), Reply::text("I may not."), Reply::text("done")];
    let (scratch, server) = with_example(script);
    scratch.run(&["--forbid", "bash", "-p", "go"]).ok();
    assert!(server.request(2).results()[0].contains("The plugin example refused this call."));
    assert_eq!(server.last().results(), ["I may not."]);
    assert!(!scratch.project.join("made").exists());
}

#[test]
fn print_mode_sends_every_event_in_order_and_no_key() {
    let (scratch, _server) = with_example([note("a"), Reply::text("done")]);
    scratch.run(&["--trace", "trace", "-p", "go"]).ok();
    let answer = "Context BeforeProviderRequest BeforeProviderHeaders MessageStart MessageUpdate AfterProviderResponse \
        MessageEnd";
    let call = "ToolExecutionStart ToolCall ToolResult ToolExecutionEnd MessageStart MessageEnd";
    let expected = format!(
        "ResourcesDiscover SessionStart AgentStart BeforeAgentStart TurnStart {answer} {call} TurnEnd \
         TurnStart {answer} TurnEnd AgentEnd AgentSettled SessionShutdown"
    );
    assert_eq!(traced(&scratch), expected);
    assert!(!scratch.read("trace").contains(crate::support::KEY));
}

#[test]
fn entries_are_found_at_once_and_after_a_reload_but_not_in_another_session() {
    let (scratch, server) = with_example([note("a"), Reply::text("done"), Reply::text("again")]);
    let mut rpc = Rpc::start(&scratch, &["--trace", "trace"]);
    rpc.prompt("go");
    let added = act(&mut rpc, "AppendEntry", json!({ "customType": "example.note", "data": "b" }));
    act(&mut rpc, "Reload", json!({}));
    let query = json!({ "customTypes": ["example.note"], "order": "newestFirst" });
    let found = act(&mut rpc, "GetSessionBranch", query.clone());
    assert_eq!((&found["count"], &found["filtered"]), (&json!(2), &json!(true)));
    assert_eq!((&found["entries"][0]["id"], &found["entries"][1]["data"]), (&added["entryId"], &json!("a")));
    assert!(
        rpc.refused("execute_command", action("GetSessionBranch", json!({}))).contains("`customTypes` is required")
    );

    act(&mut rpc, "SendMessage", json!({ "message": { "customType": "hint", "content": "Mind the gap." } }));
    let outcome = act(&mut rpc, "SendUserMessage", json!({ "text": "more" }));
    assert_eq!((&outcome["status"], &outcome["text"]), (&json!("completed"), &json!("again")));
    assert!(server.last().json.to_string().contains("Mind the gap."));

    act(&mut rpc, "NewSession", json!({}));
    assert_eq!(act(&mut rpc, "GetSessionBranch", query)["count"], 0);
    rpc.process.finish().ok();
    let events = traced(&scratch);
    assert!(events.contains("AgentSettled SessionShutdown ResourcesDiscover SessionStart"), "{events}");
    assert!(events.contains("SessionBeforeSwitch SessionShutdown ResourcesDiscover SessionStart"), "{events}");
}

#[test]
fn actions_change_the_session_and_plugins_hear_of_it() {
    let (scratch, _server) = with_example([]);
    let mut rpc = Rpc::start(&scratch, &["--trace", "trace"]);
    act(&mut rpc, "SetSessionName", json!({ "name": "mine" }));
    assert_eq!(act(&mut rpc, "SetModel", json!({ "model": "M2" })), json!({ "model": "m2" }));
    act(&mut rpc, "SetThinkingLevel", json!({ "level": "low" }));
    act(&mut rpc, "SetActiveTools", json!({ "tools": ["read", "note"] }));
    let context = act(&mut rpc, "GetExecutionContext", json!({}));
    assert_eq!((&context["tools"], &context["thinkingLevel"]), (&json!(["read", "note"]), &json!("low")));
    assert_eq!(act(&mut rpc, "StdioLifecycle", json!({ "op": "status" }))["owner"], false);
    let child = action("ChildAgent", json!({ "op": "start", "task": "x" }));
    assert!(rpc.refused("execute_command", child).contains("only a running call"));
    rpc.process.finish().ok();
    assert!(
        traced(&scratch).contains("BeforeTuiStart SessionStart SessionInfoChanged ModelSelect ThinkingLevelSelect")
    );
}

#[test]
fn a_dialog_reaches_an_rpc_client_closes_on_abort_and_fails_in_print_mode() {
    let confirm = || Reply::tool("confirm", json!({ "text": "Sure?" }));
    let (scratch, server) = with_example([confirm(), Reply::text("1"), confirm(), confirm(), Reply::text("2")]);
    let mut rpc = Rpc::start(&scratch, &[]);
    rpc.send_prompt("go");
    let request = rpc.event("ui_dialog_request");
    assert_eq!(request["ui"]["question"], "Sure?");
    rpc.call("ui_dialog_response", json!({ "requestId": request["requestId"], "answer": { "values": ["No"] } }));
    rpc.settles("completed");
    assert_eq!(server.last().results(), ["No"]);
    rpc.send_prompt("again");
    let request = rpc.event("ui_dialog_request");
    rpc.get("abort");
    assert_eq!(rpc.event("ui_dialog_closed")["requestId"], request["requestId"]);
    rpc.process.finish().ok();
    scratch.run(&["-p", "go"]).ok();
    assert!(server.last().results()[0].contains("nobody to ask"));
}

#[test]
fn a_tool_that_never_returns_holds_up_neither_an_abort_nor_the_exit() {
    let (scratch, _server) = scripted(Api::Messages, [Reply::tool("hang", json!({})), Reply::text("still here")]);
    compile_and_install(&scratch, BARE);
    let mut rpc = Rpc::start(&scratch, &[]);
    rpc.send_prompt("go");
    assert_eq!(rpc.event("tool_execution_update")["partialResult"]["content"][0]["text"], "stuck");
    rpc.get("abort");
    rpc.settles("aborted");
    rpc.prompt("and now?");
    rpc.process.finish().ok();
}

#[test]
fn a_plugin_can_replace_a_tool_wake_it_and_bring_templates_and_a_model() {
    let (scratch, server) = scripted(Api::Messages, [Reply::bash("true"), Reply::text("done")]);
    install_rare(&scratch);
    scratch.write("extra/greet.md", "Say hello.");
    scratch.write("skills/knots/SKILL.md", "---\ndescription: Ties knots\n---\nLeft over right.");
    scratch.run(&["-p", "/greet"]).warns("replaces the built-in tool `bash`").warns("retired");
    assert_eq!((&*server.last().transcript()[0], &*server.last().results()[0]), ("U Say hello.", "awake"));
    assert!(server.last().json["tools"].to_string().contains(r"Not the real one\nGo easy."));
    assert_eq!(scratch.run(&["--model", "tin", "-p", "go"]).ok().stdout, "beans\n");
    assert!(server.last().system().contains("Ties knots"));

    let accent = json!({ "name": "sea", "colors": { "accent": "#010203" } });
    scratch.write("looks/sea.json", accent.to_string());
    let mut terminal = open(scratch.command(&["--theme", "sea"]).env("COLORTERM", "truecolor"));
    terminal.wait_until("the theme's accent is used", |it| it.written().contains("2;1;2;3"));
}

#[test]
fn a_plugins_provider_is_cancelled_and_a_plugin_finds_its_session_in_a_variable() {
    let (scratch, _server) = scripted(Api::Messages, []);
    install_rare(&scratch);
    let mut rpc = Rpc::start(&scratch, &["--model", "snail"]);
    rpc.send_prompt("go");
    rpc.event("text_delta");
    rpc.get("abort");
    rpc.settles("aborted");
    eventually("the plugin hears of it", || {
        std::fs::read(scratch.project.join("cancelled")).is_ok_and(|it| it == b"refused")
    });
    assert_eq!(rpc.get("get_last_assistant_text")["text"], "Once");
    for _ in 0..2 {
        assert_eq!(
            rpc.call("execute_command", json!({ "command": "whose" }))["text"],
            rpc.get("get_state")["sessionId"]
        );
        rpc.get("new_session");
    }
}

#[test]
fn plugins_can_fork_and_move_in_the_tree_and_entries_follow_the_branch() {
    let (scratch, _server) = with_example([Reply::text("done")]);
    let mut rpc = Rpc::start(&scratch, &["--trace", "trace"]);
    rpc.prompt("go");
    let [first, _] = ["a", "b"].map(|data| act(&mut rpc, "AppendEntry", json!({ "customType": "n", "data": data })));
    let original = act(&mut rpc, "GetExecutionContext", json!({}))["sessionId"].clone();
    let count = |rpc: &mut Rpc| act(rpc, "GetSessionBranch", json!({ "customTypes": ["n"] }))["count"].clone();
    assert_ne!(act(&mut rpc, "Fork", json!({}))["sessionId"], original);
    assert_eq!(count(&mut rpc), 2);
    assert_eq!(act(&mut rpc, "SwitchSession", json!({ "id": original }))["sessionId"], original);
    assert_eq!(act(&mut rpc, "NavigateTree", json!({ "targetId": first["entryId"] }))["status"], "completed");
    assert_eq!(count(&mut rpc), 1);
    rpc.process.finish().ok();
    let events = traced(&scratch);
    assert!(events.contains("SessionBeforeFork SessionBeforeSwitch"), "{events}");
    assert!(events.ends_with("SessionStart SessionBeforeTree SessionTree SessionShutdown"), "{events}");
}

#[test]
fn the_interface_shows_what_a_plugin_draws_and_asks() {
    let (scratch, _server) = with_example([note("walruses"), note("otters"), Reply::text("done")]);
    let mut terminal = open(&scratch.command(&["go"]));
    ["Note: walruses", "notes: 2", "Ask anything"].into_iter().for_each(|text| terminal.wait_for(text));
    terminal.enter(r#"/action UiComponent {"op":"register","id":"p","title":"Weather","text":"fine"}"#);
    terminal.wait_for("Weather\n│ fine");
    terminal.enter("/notes");
    terminal.wait_for("Which note?");
    terminal.wait_for("→ walruses");
    terminal.send("\r");
    terminal.wait_for("› About walruses:");
    terminal.send("\x1bOQ");
    terminal.wait_for("› About otters:");
}

#[test]
fn a_plugin_hears_of_edits_and_its_draft_can_send_itself() {
    let (scratch, server) = with_example([Reply::text("got it")]);
    let mut terminal = open(&scratch.command(&["--trace", "trace"]));
    let heard = |data: Value| {
        eventually("the edit is traced", || scratch.read("trace").contains(&format!(r#""data":{data}"#)));
    };
    terminal.enter(r#"/action SetEditorText {"text":"by itself","autoSendMs":1}"#);
    terminal.wait_for("got it");
    assert_eq!(server.last().transcript(), ["U by itself"]);
    heard(json!({ "chars": 9, "empty": false, "source": "extension" }));
    terminal.send("héllo, world!");
    heard(json!({ "chars": 13, "empty": false, "source": "user" }));
}

#[test]
fn dev_swaps_in_each_good_build_and_keeps_stderr_off_the_screen() {
    let (scratch, _server) = scripted(Api::Messages, []);
    scratch
        .write("Cargo.toml", "[package]\nname = 'bare'\nedition = '2024'\n[lib]\ncrate-type = ['cdylib']\n[workspace]");
    let path = crate::install::with_toolchain();
    scratch.write("src/lib.rs", "fn unfinished(");
    scratch.run_with(&[("PATH", &path)], &["dev"]).fails(1, "unclosed delimiter");

    scratch.write("src/lib.rs", BARE);
    let mut terminal = open(scratch.command(&["dev-local", "--model", "m2"]).env("PATH", &path));
    terminal.enter("/hello");
    terminal.wait_for("first build");
    let version_3 = BARE.replace("_v2(table: &Table,", "_v3(table: &Table, _: usize,").replace("!= 2", "!= 3");
    scratch.write("src/lib.rs", version_3.replace("first build", "second build"));
    terminal.wait_for("Loaded the new build of bare.");
    scratch.write("src/lib.rs", "fn unfinished(");
    terminal.wait_for("The last good build of bare stays loaded.");
    terminal.enter("/hello");
    terminal.wait_for("second build");
    assert!(terminal.written().contains("unclosed") && !terminal.written().contains("noise"));
    terminal.send("\x04");
    assert!(terminal.wait_for_exit().success());
    let agent = scratch.home.join(".rpi/agent");
    assert!(scratch.read(agent.join("plugins.log")).contains("noise from the plugin"));
    assert!(agent.read_dir().unwrap().all(|it| !it.unwrap().file_name().to_string_lossy().starts_with("dev-")));
}
