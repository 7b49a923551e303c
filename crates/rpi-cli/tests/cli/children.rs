//! The `task` tool.

use serde_json::json;
use testkit::{Api, Gate, Reply, Request, Server};

use crate::rpc::Rpc;
use crate::support::{Scratch, eventually};

fn is_child(request: &Request) -> bool {
    request.system().contains("Another agent has handed you")
}

fn delegate(tasks: &[serde_json::Value]) -> Reply {
    tasks.iter().fold(Reply::default(), |reply, task| reply.call("task", task.clone()))
}

#[test]
fn children_run_at_once_with_a_fresh_context_and_count_toward_cost_and_undo() {
    let (both_asked, mut children) = (Gate::default(), 0);
    let server = Server::with(move |request| {
        let (seen, job) = (request.transcript(), request.transcript()[0][2..].to_owned());
        let reply = match (is_child(request), seen.len()) {
            (false, 1) => delegate(&[json!({ "task": "a.txt" }), json!({ "task": "build/b.txt", "tools": ["write"] })]),
            (true, 1) => {
                children += 1;
                if children == 2 {
                    both_asked.open();
                }
                Reply::tool("write", json!({ "path": job, "content": "new" })).hold(&both_asked)
            }
            _ => Reply::text(&format!("Did {job}.")),
        };
        reply.usage(0, 0, 1000)
    });
    let scratch = Scratch::new();
    scratch.point_at(&server, Api::Messages, json!({ "cost": { "output": 1000 } }));
    scratch.write(".gitignore", "build/\n");
    scratch.write("build/b.txt", "old");
    let mut rpc = Rpc::start(&scratch, &["--model", "m2", "-t", "read,write,task"]);
    rpc.send_prompt("private plans");
    let events = rpc.events_until("agent_settled");
    assert!(events.iter().any(|event| event["partialResult"]["content"][0]["text"] == "write a.txt"));
    assert_eq!(server.last().results(), ["Did a.txt.", "Did build/b.txt."]);
    for child in server.requests().iter().filter(|request| is_child(request)) {
        let narrowed = child.transcript()[0].contains("b.txt");
        assert_eq!(child.tool_names(), &["read", "write"][usize::from(narrowed)..]);
        assert!(child.json["model"] == "m2" && !child.json.to_string().contains("private plans"));
    }
    assert_eq!(rpc.get("get_stats")["costTotal"], 6.0);
    rpc.process.finish().ok();
    assert_eq!(scratch.sessions().len(), 1);
    scratch.run(&["undo", "--yes"]).ok();
    assert_eq!((scratch.project.join("a.txt").exists(), &*scratch.read("build/b.txt")), (false, "old"));
}

#[test]
fn a_child_has_its_parents_limits_and_cannot_nest() {
    let script = [
        delegate(&[json!({ "task": "x", "tools": ["bash"] })]),
        delegate(&[json!({ "task": "x" })]),
        delegate(&[json!({ "task": "deeper" })]).call("write", json!({ "path": "a", "content": "" })),
        Reply::status(400, "broken"),
        Reply::text("ok"),
    ];
    let server = Server::new(script);
    let scratch = Scratch::serving(&server, Api::Messages);
    scratch.run(&["--sandbox", "read-only", "-t", "write,task", "-p", "go"]).ok();
    assert!(server.request(3).results()[0].contains("no tool named `task`") && !scratch.project.join("a").exists());
    let results = server.last().results();
    assert!(
        results[0].contains("cannot have `bash`") && results[1].contains("did not finish: local: HTTP 400"),
        "{results:?}"
    );
}

#[test]
fn a_childs_question_reaches_the_user_and_it_stops_with_its_parent() {
    let server = Server::new([
        delegate(&[json!({ "task": "x" })]),
        Reply::bash("echo $$ > pid.new; mv pid.new pid; exec sleep 600"),
    ]);
    let scratch = Scratch::serving(&server, Api::Messages);
    let mut rpc = Rpc::start(&scratch, &["--permission-gate", "-t", "bash,task"]);
    rpc.send_prompt("go");
    let dialog = rpc.event("ui_dialog_request");
    rpc.call(
        "ui_dialog_response",
        json!({ "requestId": dialog["requestId"], "answer": { "values": [dialog["ui"]["options"][0]["title"]] } }),
    );
    eventually("the command starts", || scratch.project.join("pid").exists());
    rpc.get("abort");
    rpc.settles("aborted");
    eventually("the command ends", || !testkit::is_running(scratch.read("pid").trim().parse().unwrap()));
}

#[test]
fn children_that_run_at_once_share_the_limit_on_cost() {
    let server = Server::with(|request| {
        let reply = match is_child(request) {
            true => Reply::tool("read", json!({ "path": request.transcript().len().to_string() })),
            false => delegate(&[json!({ "task": "a" }), json!({ "task": "b" })]),
        };
        reply.usage(0, 0, 1000)
    });
    let scratch = Scratch::new();
    scratch.point_at(&server, Api::Messages, json!({ "cost": { "output": 1000 } }));
    scratch.run(&["--max-cost", "6", "-t", "read,task", "-p", "go"]).fails(4, "past the limit of $6");
    // Each answer costs a dollar, and one more may be under way when the limit is reached.
    assert!(matches!(server.requests().len(), 6 | 7), "{}", server.requests().len());
}
