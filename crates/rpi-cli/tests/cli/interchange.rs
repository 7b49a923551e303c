//! Sessions that other programs wrote, and the documents that ours become.

use serde_json::{Value, json};
use testkit::{Api, Reply};

use crate::sessions::echoing;
use crate::support::{KEY, Scratch, json_lines, scripted};

fn user(text: &str) -> Value {
    json!({ "kind": "user", "role": "user", "content": text, "timestamp": 1 })
}

fn answer(content: Value, stop_reason: &str) -> Value {
    json!({ "kind": "assistant", "role": "assistant", "content": content, "api": "a", "provider": "p", "model": "x", "stopReason": stop_reason })
}

fn says(text: &str) -> Value {
    answer(json!([{ "type": "text", "text": text }]), "stop")
}

fn file(lines: impl IntoIterator<Item = Value>) -> String {
    lines.into_iter().map(|line| format!("{line}\n")).collect()
}

/// A version 4 file with these lines, numbered, after its header.
fn version_4(lines: Vec<Value>) -> String {
    let header = json!({ "kind": "header", "version": 4, "id": "old", "createdAt": 1, "cwd": "/gone" });
    file([header].into_iter().chain(lines.into_iter().zip(1..).map(|(mut line, seq)| {
        (line["seq"], line["timestamp"]) = (json!(seq), json!(1));
        line
    })))
}

fn entry(id: &str, message: Value) -> Value {
    json!({ "kind": "entry", "lane": "main", "type": "message", "id": id, "parentId": null, "message": message })
}

#[test]
fn rpi_0_16s_forks_branches_and_compactions_resume_from_a_trusted_project() {
    let (scratch, server) = echoing(Api::Completions);
    let copied = |id: &str, parent: Option<&str>, message| json!({ "kind": "entry", "lane": null, "type": "message", "id": id, "parentId": parent, "message": message });
    let lane = |leaf: &str| json!({ "kind": "lane", "lane": "main", "leafId": leaf });
    let compaction = json!({ "kind": "entry", "lane": "main", "type": "compaction", "id": "c", "summary": "Gist.", "retainedTail": [user("two"), says("2")], "tokensBefore": 9 });
    let lines = vec![
        copied("a", None, user("one")),
        copied("b", Some("a"), says("1")),
        lane("b"),
        compaction,
        entry("x", user("abandoned")),
        lane("c"),
        entry("d", user("three")),
        entry("e", says("3")),
    ];
    scratch.write(".rpi/sessions/any/name.jsonl", version_4(lines));
    scratch.run(&["-a", "-c", "--model", "local/m", "-p", "four"]).ok();
    let seen = server.last().transcript();
    assert!(seen[0].contains("<summary>\nGist.\n</summary>"));
    assert_eq!(seen[1..], ["U two", "A 2", "U three", "A 3", "U four"]);
}

#[test]
fn a_run_that_died_in_a_tool_is_closed_and_not_run_again() {
    let (scratch, server) = echoing(Api::Messages);
    let started = json!({ "kind": "record", "type": "operation_started", "id": "run", "lane": "main", "intent": { "kind": "run" } });
    let call = json!([{ "type": "toolCall", "id": "c|1", "name": "bash", "arguments": { "command": "touch again" } }]);
    scratch.write("old.jsonl", version_4(vec![started, entry("a", user("go")), entry("b", answer(call, "tooluse"))]));
    scratch.run(&["--session", "old.jsonl", "--model", "local/m", "-p", "on"]).ok();
    assert!(server.last().results()[0].contains("outcome is unknown") && !scratch.project.join("again").exists());
    assert!(
        json_lines(&scratch.read("old.jsonl"))
            .iter()
            .any(|line| line["runId"] == "run" && line["error"]["code"] == "interrupted")
    );
}

#[test]
fn a_pi_session_is_imported_and_left_untouched() {
    let (scratch, server) = echoing(Api::Responses);
    let message = |mut message: Value| {
        message.as_object_mut().unwrap().remove("kind");
        json!({ "type": "message", "message": message })
    };
    let call = json!([{ "type": "toolCall", "id": "c", "name": "read", "arguments": {} }]);
    let nodes = [
        message(json!({ "role": "system", "content": "" })),
        message(user("summarised")),
        json!({ "type": "session_info", "name": "From pi" }),
        message(user("kept")),
        message(answer(call, "toolUse")),
        message(
            json!({ "role": "toolResult", "toolCallId": "c", "toolName": "read", "content": [{ "type": "text", "text": "half LONE" }] }),
        ),
        json!({ "type": "compaction", "summary": "Gist.", "firstKeptEntryId": "2", "tokensBefore": 5 }),
        message(json!({ "role": "bashExecution", "command": "ls", "output": "a", "exitCode": 0 })),
        json!({ "type": "custom_message", "customType": "note", "content": "a note", "display": true }),
        message(user("hidden")),
        json!({ "type": "context_edit", "targetId": "9", "replacement": null }),
    ];
    let linked = nodes.into_iter().zip(0_u32..).map(|(mut node, number)| {
        (node["id"], node["parentId"]) =
            (json!(number.to_string()), json!(number.checked_sub(1).map(|it| it.to_string())));
        node
    });
    let source = file([json!({ "type": "session", "version": 3, "id": "pi" })].into_iter().chain(linked))
        .replace("LONE", "\\ud83d");
    scratch.write("pi.jsonl", &source);
    scratch.run(&["--session", "pi.jsonl", "--model", "local/m", "-p", "on"]).ok();
    assert_eq!(
        server.last().transcript()[1..],
        ["U kept", "call read", "T half \u{fffd}", "U I ran `ls`:\n```\na\n```", "U a note", "U on"]
    );
    assert_eq!(scratch.read("pi.jsonl"), source);
    assert!(
        scratch.run(&["sessions"]).ok().stdout.contains("From pi")
            && scratch.read(scratch.session()).contains("\"tooluse\"")
    );
}

fn exported(name: &str) -> (Scratch, String) {
    let edit = json!({ "path": "a.txt", "edits": [{ "oldText": "old", "newText": "<b>new" }] });
    let hostile = "**Bold** <script>alert(1)</script> [link](javascript:alert(1)) ![leak](https://example.test/x.png)";
    let script = [
        Reply::tool("edit", edit).call("bash", json!({ "command": "echo '</pre></details><i>```'" })),
        Reply::text(hostile),
    ];
    let (scratch, _server) = scripted(Api::Messages, script);
    scratch.write("a.txt", "old\n");
    scratch.run(&["--session-id", "s", "-p", "<img src=x> with sk-later-0123456789abcdef"]).ok();
    scratch.pipe("sk-later-0123456789abcdef", &["auth", "login"]).ok();
    let path = scratch.run(&["--export", "s", name]).ok().stdout;
    let text = scratch.read(path.trim());
    assert!(!text.contains("sk-later") && !text.contains(KEY));
    (scratch, text)
}

#[test]
fn an_html_export_has_diffs_and_folded_output_and_all_its_text_stays_text() {
    let (scratch, page) = exported("out.html");
    for wanted in [
        "<strong>Bold</strong>",
        "&lt;script&gt;",
        "&lt;b&gt;new</ins>",
        "<details class=\"step\"><summary><b>bash</b>",
    ] {
        assert!(page.contains(wanted), "{wanted}");
    }
    for unwanted in ["<script", "<img", "<i>", "javascript:"] {
        assert!(!page.contains(unwanted), "{unwanted}");
    }
    scratch.run(&["--export", "s", scratch.session().to_str().unwrap()]).fails(2, "holds a session");
    assert!(scratch.run(&["--export", "s"]).ok().stdout.trim().ends_with("Z_s.html"));
}

#[test]
fn a_markdown_export_fences_what_could_break_out_and_a_jsonl_one_is_a_session() {
    let (_, text) = exported("out.md");
    for wanted in
        ["```diff\n-1 old\n+1 <b>new\n```", "````text\n</pre></details><i>```\n````", "```markdown\n**Bold** <script>"]
    {
        assert!(text.contains(wanted), "{wanted}: {text}");
    }
    let (scratch, server) = echoing(Api::Messages);
    scratch.write("copy.jsonl", exported("out.jsonl").1);
    scratch.run(&["--session", "copy.jsonl", "-p", "on"]).ok();
    assert_eq!(server.last().results().len(), 2);
}
