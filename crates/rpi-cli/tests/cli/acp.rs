//! `--mode acp`, from the editor's side.

use std::process::Stdio;

use serde_json::{Value, json};
use testkit::{Api, Reply};

use crate::sessions::echoing;
use crate::support::{PIXEL, Running, Scratch, scripted};

pub struct Editor {
    process: Running,
    updates: Vec<Value>,
    next_id: u64,
}

impl Editor {
    pub fn start(scratch: &Scratch, flags: &[&str], holds_files: bool) -> Self {
        let mut command = scratch.command(&[&["--mode", "acp"], flags].concat());
        let mut editor = Self {
            process: Running::start(command.current_dir(&scratch.home).stdin(Stdio::piped())),
            updates: Vec::new(),
            next_id: 0,
        };
        let files = json!({ "readTextFile": holds_files, "writeTextFile": holds_files });
        let hello =
            editor.request("initialize", json!({ "protocolVersion": 1, "clientCapabilities": { "fs": files } }));
        assert_eq!(hello["result"]["agentCapabilities"]["loadSession"], true);
        editor
    }

    fn open(&mut self, scratch: &Scratch) -> Value {
        self.request("session/new", json!({ "cwd": scratch.project, "mcpServers": [] }))["result"]["sessionId"].clone()
    }

    fn send(&mut self, method: &str, params: Value) {
        self.next_id += 1;
        self.process
            .send(format!("{}\n", json!({ "jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params })));
    }

    /// The next response or request.
    fn receive(&mut self) -> Value {
        loop {
            match self.process.until(|_| true) {
                message if message["method"] == "session/update" => {
                    self.updates.push(message["params"]["update"].clone())
                }
                message => return message,
            }
        }
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.receive()
    }

    fn answer(&mut self, method: &str, result: Value) -> Value {
        let request = self.receive();
        assert_eq!(request["method"], method);
        self.process.send(format!("{}\n", json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })));
        request["params"].clone()
    }

    fn shown(&self, kind: &str) -> Vec<&Value> {
        self.updates.iter().filter(|update| update["sessionUpdate"] == kind).collect()
    }

    fn text(&self, kind: &str) -> String {
        self.shown(kind).iter().filter_map(|update| update["content"]["text"].as_str()).collect()
    }
}

pub fn prompt(session: &Value, text: &str) -> Value {
    json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] })
}

fn edit() -> Reply {
    Reply::thinking("Hm.").call("edit", json!({ "path": "a.txt", "edits": [{ "oldText": "two", "newText": "2" }] }))
}

#[test]
fn a_turn_shows_its_diff_and_loads_again_the_same() {
    let (scratch, server) = scripted(Api::Messages, [edit(), Reply::text("It is done.")]);
    let file = scratch.write("a.txt", "one\n  two\n");
    let mut editor = Editor::start(&scratch, &[], false);
    let session = editor.open(&scratch);
    let blocks = json!([
        { "type": "text", "text": "fix" }, { "type": "image", "mimeType": "image/png", "data": PIXEL },
        { "type": "resource", "resource": { "uri": "file:///my%20file.rs", "text": "code" } },
        { "type": "resource_link", "uri": "file:///other.rs", "name": "other.rs" },
    ]);
    assert_eq!(
        editor.request("session/prompt", json!({ "sessionId": session, "prompt": blocks }))["result"]["stopReason"],
        "end_turn"
    );
    assert_eq!(
        server.request(0).transcript(),
        ["U fix", "image", "U <file name=\"/my file.rs\">\ncode\n</file>\n", "U [/other.rs]"]
    );
    assert_eq!([editor.text("agent_thought_chunk"), editor.text("agent_message_chunk")], ["Hm.", "It is done."]);
    let done = editor.shown("tool_call_update")[0].clone();
    assert_eq!(
        done["content"],
        json!([{ "type": "diff", "path": file, "oldText": "one\n  two\n", "newText": "one\n  2\n" }])
    );
    assert_eq!(
        json!([editor.shown("tool_call")[0]["kind"], done["locations"]]),
        json!(["edit", [{ "path": file, "line": 2 }]])
    );
    editor.process.finish().ok();

    let mut editor = Editor::start(&scratch, &[], false);
    assert_eq!(
        editor.request("session/list", json!({ "cwd": scratch.project }))["result"]["sessions"][0]["sessionId"],
        session
    );
    editor.request("session/load", json!({ "sessionId": session, "cwd": scratch.project, "mcpServers": [] }));
    assert!(
        editor.text("user_message_chunk").starts_with("fix") && editor.text("agent_message_chunk") == "It is done."
    );
    assert_eq!(editor.shown("tool_call_update"), [&done]);
}

#[test]
fn the_editor_holds_the_files_and_gives_permission() {
    let (scratch, server) = scripted(Api::Messages, [edit(), Reply::text("ok")]);
    scratch.write("a.txt", "disk");
    let mut editor = Editor::start(&scratch, &["--permission-gate"], true);
    let session = editor.open(&scratch);
    editor.send("session/prompt", prompt(&session, "go"));
    editor.answer("fs/read_text_file", json!({ "content": "two\n" }));
    let asked =
        editor.answer("session/request_permission", json!({ "outcome": { "outcome": "selected", "optionId": "0" } }));
    assert_eq!(
        json!([asked["options"][0]["kind"], asked["toolCall"]["toolCallId"]]),
        json!(["allow_once", editor.shown("tool_call")[0]["toolCallId"]])
    );
    let mut next = editor.receive();
    // The file may have changed while the question was open.
    if next["method"] == "fs/read_text_file" {
        editor.process.send(format!("{}\n", json!({ "id": next["id"], "result": { "content": "two\n" } })));
        next = editor.receive();
    }
    assert_eq!(json!([next["method"], next["params"]["content"]]), json!(["fs/write_text_file", "2\n"]));
    editor
        .process
        .send(format!("{}\n", json!({ "id": next["id"], "error": { "code": -32603, "message": "read-only buffer" } })));
    editor.receive();
    assert!(server.last().results()[0].contains("read-only buffer") && scratch.read("a.txt") == "disk");
}

#[test]
fn a_cancelled_session_holds_up_no_other() {
    let (scratch, server) = scripted(Api::Messages, [Reply::text("Slow").stall(), Reply::text("Quick.")]);
    let mut editor = Editor::start(&scratch, &[], false);
    let [slow, quick] = [editor.open(&scratch), editor.open(&scratch)];
    editor.send("session/prompt", prompt(&slow, "one"));
    server.request(0);
    assert_eq!(editor.request("session/prompt", prompt(&quick, "two"))["result"]["stopReason"], "end_turn");
    editor.process.send(format!(
        "{}\n",
        json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": { "sessionId": slow } })
    ));
    assert_eq!(editor.receive()["result"]["stopReason"], "cancelled");
}

#[test]
fn commands_and_the_model_can_be_chosen() {
    let (scratch, server) = echoing(Api::Messages);
    scratch.global("prompts/greet.md", "Greet $1");
    let mut editor = Editor::start(&scratch, &[], false);
    let session = editor.open(&scratch);
    let options = editor.request(
        "session/set_config_option",
        json!({ "sessionId": session, "configId": "model", "value": "local/m2" }),
    );
    assert_eq!(options["result"]["configOptions"][0]["currentValue"], "local/m2");
    editor.request("session/prompt", prompt(&session, "/greet you"));
    assert_eq!(json!([server.last().json["model"], server.last().transcript()]), json!(["m2", ["U Greet you"]]));
    editor.request("session/prompt", prompt(&session, "/compact"));
    assert!(editor.text("agent_message_chunk").contains("nothing to compact"));
    assert_eq!(editor.shown("available_commands_update")[0]["availableCommands"][3]["name"], "greet");
}

#[test]
fn errors_have_the_protocols_codes() {
    let scratch = Scratch::new();
    let mut editor = Editor::start(&scratch, &[], false);
    let mut code = |method: &str, params| editor.request(method, params)["error"]["code"].clone();
    assert_eq!(code("session/new", json!({ "cwd": scratch.project })), -32000);
    assert_eq!(code("session/new", json!({ "cwd": "relative" })), -32602);
    assert_eq!(code("session/load", json!({ "cwd": scratch.project, "sessionId": "none" })), -32002);
    assert_eq!(code("nope", json!({})), -32601);
    editor.process.send("{oops\n");
    assert_eq!(editor.receive()["error"]["code"], -32700);
}
