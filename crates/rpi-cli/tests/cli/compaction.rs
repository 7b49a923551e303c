//! A full window never ends a session.

use serde_json::{Value, json};
use testkit::{Api, Gate, Reply, Request, Server, Strictness};

use crate::rpc::Rpc;
use crate::support::{Scratch, json_lines};

pub fn is_summary(request: &Request) -> bool {
    request.system().starts_with("You summarise")
}

/// Writes a file, reads `reads` others and then answers. `summarise` answers the requests for a summary.
fn reader(reads: usize, mut summarise: impl FnMut(&Request) -> Reply + Send + 'static) -> Server {
    let mut step = 0;
    Server::with(move |request| {
        if is_summary(request) {
            return summarise(request);
        }
        step += 1;
        match step {
            1 => Reply::tool("write", json!({ "path": "out.txt", "content": "x" })),
            _ if step <= reads + 1 => {
                Reply::thinking("Hm.").call("read", json!({ "path": format!("f{}.txt", step - 1) }))
            }
            _ => Reply::text("Done."),
        }
    })
}

fn project(server: &Server, api: Api, model: Value, lines: usize) -> Scratch {
    let scratch = Scratch::new();
    scratch.point_at(server, api, model);
    (1..=12).for_each(|number| {
        _ = scratch.write(format!("f{number}.txt"), format!("this is file {number}\n").repeat(lines))
    });
    scratch
}

fn window(tokens: u64) -> Strictness {
    Strictness { window: Some(tokens), ..Strictness::default() }
}

#[test]
fn a_tool_loop_is_compacted_before_a_small_window_overflows() {
    for api in Api::ALL {
        let server =
            reader(12, |_| Reply::text("We chose plan B.")).strict(Strictness { binds_thinking: true, ..window(8192) });
        let scratch =
            project(&server, api, json!({ "contextWindow": 8192, "compat": { "forceAdaptiveThinking": true } }), 250);
        assert_eq!(scratch.run(&["-p", "the exact task"]).ok().stdout, "Done.\n");
        assert_eq!(server.refusals(), [""; 0]);
        let seen = server.last().transcript();
        for kept in [
            "We chose plan B.",
            "<current-task>\nthe exact task\n",
            "<read-files>\nf1.txt\nf2.txt",
            "<modified-files>\nout.txt",
        ] {
            assert!(seen[0].contains(kept), "{kept}: {}", seen[0]);
        }
        assert!(seen.last().unwrap().starts_with("T this is file 12"));
        let second = server.requests().into_iter().filter(is_summary).nth(1).unwrap();
        assert!(
            second.transcript()[0].contains("<summary-so-far>\nWe chose plan B.") && second.tool_names().is_empty()
        );
    }
}

#[test]
fn a_window_of_a_million_is_used_before_it_is_compacted() {
    let mut sizes = [900_000, 990_000].into_iter();
    let server = Server::with(move |request| match is_summary(request) {
        true => Reply::text("Summary."),
        false => Reply::text(&"long ".repeat(12_000)).usage(sizes.next().unwrap_or(30_000), 0, 10),
    });
    let scratch = project(&server, Api::Messages, json!({ "contextWindow": 1_000_000 }), 0);
    scratch.run(&["-p", "one", "two", "three"]).ok();
    assert_eq!(server.requests().iter().map(is_summary).collect::<Vec<_>>(), [false, false, true, false]);
}

#[test]
fn steering_sent_during_a_compaction_joins_the_next_request_and_an_abort_loses_nothing() {
    let gate = Gate::default();
    let full = Reply::text(&"long ".repeat(20_000)).usage(195_000, 0, 10);
    let server =
        Server::new([full, Reply::text("Lost.").stall(), Reply::text("Summary.").hold(&gate), Reply::text("ok")]);
    let scratch = project(&server, Api::Messages, json!({}), 0);
    let mut rpc = Rpc::start(&scratch, &[]);
    rpc.prompt("one");
    rpc.send_prompt("two");
    assert!(is_summary(&server.request(1)));
    rpc.get("abort");
    rpc.settles("aborted");
    rpc.send_prompt("three");
    assert!(is_summary(&server.request(2)));
    rpc.call("steer", json!({ "message": "stop" }));
    gate.open();
    assert_eq!(server.request(3).transcript()[1..], ["U two", "U three", "U stop"]);
}

#[test]
fn an_overflow_is_answered_by_compacting_in_pieces_that_fit() {
    for api in Api::ALL {
        let server = reader(12, |_| Reply::text("Summary."));
        let scratch = project(&server, api, json!({}), 250);
        scratch.run(&["-p", "go"]).ok();
        let small = Server::with(|_| Reply::text("Fits.")).strict(window(4000));
        scratch.point_at(&small, api, json!({}));
        assert_eq!(scratch.run(&["-c", "-p", "on"]).ok().stdout, "Fits.\n");
        assert!(small.requests().iter().filter(|request| is_summary(request)).count() > 1);
        assert_eq!(small.last().transcript().last().unwrap(), "U on");
    }
}

#[test]
fn a_local_server_is_asked_for_its_window_and_one_huge_result_is_clipped() {
    let server = reader(2, |_| Reply::text("Summary.")).strict(Strictness { tells_window: true, ..window(8192) });
    let scratch = project(&server, Api::Completions, json!({ "contextWindow": null }), 1999);
    scratch.write("f2.txt", "a rather longer line of text\n".repeat(1700));
    scratch.run(&["-p", "go"]).ok();
    assert!(
        server.refusals().is_empty() && server.last().results().last().unwrap().contains("left out to fit the context")
    );
}

#[test]
fn without_a_summary_old_tool_output_is_trimmed() {
    let server = reader(12, |_| Reply::status(503, "down")).strict(window(8192));
    let scratch = project(&server, Api::Messages, json!({ "contextWindow": 8192 }), 250);
    scratch.run(&["-p", "the task"]).warns("Old tool output was trimmed");
    let seen = server.last().transcript();
    assert!(seen.contains(&"U the task".to_owned()) && server.last().results()[1].len() < 400, "{seen:?}");
}

#[test]
fn a_prompt_that_cannot_fit_is_an_error_and_the_next_one_works() {
    let server = Server::with(|_| Reply::text("ok")).strict(window(4000));
    let scratch = project(&server, Api::Messages, json!({ "contextWindow": 4000 }), 0);
    scratch.run(&["-p", &"long ".repeat(8000)]).fails(1, "Send less at once");
    assert!(server.requests().is_empty());
    scratch.run(&["-c", "-p", "short"]).ok();
}

#[test]
fn compaction_on_demand_takes_instructions_and_hides_nothing_from_later_readers() {
    let server =
        Server::with(|request| Reply::text(if is_summary(request) { "Summary." } else { "ok" }).usage(100, 0, 10));
    let scratch = project(&server, Api::Messages, json!({}), 0);
    let mut rpc = Rpc::start(&scratch, &["--model", "m2", "-n", "Named", "-t", "ls"]);
    rpc.get("compact");
    rpc.settles("declined");
    rpc.call("append_entry", json!({ "customType": "state", "data": 1 }));
    rpc.prompt("old");
    rpc.prompt("recent");
    rpc.call("compact", json!({ "customInstructions": "keep the numbers" }));
    rpc.settles("compacted");
    assert!(server.last().transcript()[0].ends_with("keep the numbers"));
    let ids = rpc.message_ids();
    rpc.process.finish().ok();

    // What lies before the compaction is read only when something asks for it.
    let text = scratch.read(scratch.session());
    scratch.write(scratch.session(), text.replacen("\"operation_finished\"", "oops", 1));
    assert_eq!(scratch.run(&["-c", "-p", "next"]).ok().stderr, "");
    assert_eq!(server.last().transcript()[1..], ["U recent", "A ok", "U next"]);
    assert_eq!(json!([server.last().json["model"], server.last().tool_names()]), json!(["m2", ["ls"]]));
    let mut rpc = Rpc::start(&scratch, &["-c"]);
    assert_eq!(rpc.call("get_session_branch", json!({ "customTypes": ["state"] }))["count"], 1);
    assert_eq!(
        json!([rpc.message_ids()[..5], rpc.get("get_state")["sessionName"], rpc.get("get_stats")["totalTokens"]]),
        json!([ids, "Named", 440])
    );
    assert_eq!(json_lines(&text).iter().filter(|line| line["type"] == "compaction").count(), 1);
}

#[test]
fn summaries_count_toward_the_limit_on_cost() {
    let server = reader(12, |_| Reply::text("Gist.").usage(0, 0, 9_000_000));
    let scratch = project(&server, Api::Messages, json!({ "contextWindow": 8192, "cost": { "output": 1 } }), 200);
    scratch.run(&["--max-cost", "5", "-p", "go"]).fails(4, "past the limit of $5");
}
