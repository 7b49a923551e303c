//! Branches, and the promise that no history is a dead end.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use testkit::{Api, Reply, Server, Strictness};

use crate::compaction::is_summary;
use crate::rpc::Rpc;
use crate::sessions::echoing;
use crate::support::{PIXEL, Scratch, json_lines, scripted};

#[test]
fn a_branch_is_made_in_place_and_keeps_its_labels_through_a_fork() {
    let (scratch, server) = echoing(Api::Messages);
    let mut rpc = Rpc::start(&scratch, &["--session-id", "s"]);
    rpc.prompt("one");
    rpc.prompt("left");
    let ids = rpc.message_ids();
    rpc.call("set_label", json!({ "entryId": ids[1], "label": "here" }));
    assert_eq!(rpc.call("navigate", json!({ "targetId": "nope" }))["outcome"], "failed");
    rpc.call("navigate", json!({ "targetId": ids[1] }));
    rpc.prompt("right");
    rpc.process.finish().ok();

    scratch.run(&["--fork", "s", "-p", "next"]).ok();
    assert_eq!(server.last().transcript(), ["U one", "A ONE", "U right", "A RIGHT", "U next"]);
    let fork = scratch.read(&scratch.sessions()[1]);
    assert!(
        json_lines(&fork)[0]["parentSessionId"] == "s" && fork.contains(r#""label":"here""#) && !fork.contains("left")
    );
    let mut rpc = Rpc::start(&scratch, &["--session", "s"]);
    rpc.call("navigate", json!({ "targetId": ids[3] }));
    assert_eq!(rpc.message_ids(), ids);
}

#[test]
fn the_branch_left_behind_can_be_summarised() {
    let (scratch, server) = scripted(Api::Responses, ["A.", "B.", "We tried left.", "C."].map(Reply::text));
    let mut rpc = Rpc::start(&scratch, &[]);
    rpc.prompt("shared");
    rpc.prompt("left");
    let target = rpc.message_ids()[1].clone();
    assert_eq!(
        rpc.call("navigate", json!({ "targetId": target, "summarize": true, "customInstructions": "be short" }))["outcome"],
        "completed"
    );
    let asked = server.last().transcript().concat();
    assert!(asked.contains("[user] left") && asked.contains("be short") && !asked.contains("shared"), "{asked}");
    rpc.prompt("right");
    let seen = server.last().transcript();
    assert!(seen.len() == 4 && seen[2].contains("<summary>\nWe tried left.\n</summary>"), "{seen:?}");
}

#[test]
fn a_refused_image_is_set_aside_for_good_and_kept_in_the_log() {
    let mut good = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(2, 2).write_to(&mut good, image::ImageFormat::Png).unwrap();
    for api in Api::ALL {
        let script = [Reply::tool("read", json!({ "path": "bad.png" })), Reply::text("Unseen."), Reply::text("Next.")];
        let server =
            Server::new(script).strict(Strictness { bad_image: Some(PIXEL.to_owned()), ..Strictness::default() });
        let scratch = Scratch::serving(&server, api);
        scratch.write("bad.png", BASE64_STANDARD.decode(PIXEL).unwrap());
        scratch.write("good.png", good.get_ref());
        assert_eq!(scratch.run(&["-p", "@good.png", "go"]).warns("Going on without an image").stdout, "Unseen.\n");
        assert_eq!(scratch.run(&["-c", "-p", "on"]).ok().stderr, "");
        assert_eq!(
            (server.refusals().len(), server.last().transcript().iter().filter(|it| *it == "image").count()),
            (1, 1)
        );
        assert!(scratch.read(scratch.session()).contains(PIXEL));
    }
}

#[test]
fn thinking_that_is_bound_to_another_prefix_is_set_aside() {
    let mut turn = 0;
    let script = move |_: &_| {
        turn += 1;
        Reply::thinking(&format!("t{turn}")).then_text("ok")
    };
    let server = Server::with(script).strict(Strictness { binds_thinking: true, ..Strictness::default() });
    let scratch = Scratch::serving(&server, Api::Messages);
    scratch.run(&["-p", "one", "two"]).ok();
    scratch.write("AGENTS.md", "A new rule.");
    scratch.run(&["-c", "-p", "three"]).warns("Going on without some earlier thinking");
    scratch.run(&["-c", "-p", "four"]).ok();
    let thoughts: Vec<_> = server.last().transcript().into_iter().filter(|line| line.starts_with("thinking")).collect();
    assert_eq!((server.refusals().len(), thoughts), (1, vec!["thinking t3".to_owned()]));
    assert!(scratch.read(scratch.session()).contains(r#""thinking":"t1""#));
}

/// A model that does whatever a model can: think, call, fail, stop short, say nothing.
fn unruly(seed: u64) -> Server {
    let mut random = fastrand::Rng::with_seed(seed);
    let script = move |request: &testkit::Request| {
        if request.transcript().last().is_some_and(|last| last == "U finish")
            || is_summary(request) && random.u8(0..5) > 0
        {
            return Reply::text("Fine.");
        }
        let start = if random.bool() { Reply::thinking("Hm.") } else { Reply::default() };
        let read = |reply: Reply, path: &str| reply.call("read", json!({ "path": path }));
        match random.u8(0..12) {
            0 | 1 => read(read(start.then_text("Reading."), "big.txt"), "dot.png"),
            2 | 3 => read(start, "big.txt").call("bash", json!({ "command": "true" })),
            4 => start.raw_call("no such tool", "{\"a\":").cut_off(),
            5 => start.then_text("Half").raw_call("read", "{\"pa").disconnect(),
            6 => start.then_text("Half").then_error("invalid_request_error"),
            7 => start.then_text(" "),
            _ => start.then_text(&"word ".repeat(random.usize(1..400))),
        }
    };
    Server::with(script).strict(Strictness { window: Some(9000), binds_thinking: true, ..Strictness::default() })
}

/// The server fails the test on any request that breaks a history rule.
#[test]
fn any_sequence_of_prompts_aborts_crashes_branches_compactions_and_switches_gives_valid_requests() {
    for seed in 0..6 {
        let (server, scratch, mut random) = (unruly(seed), Scratch::new(), fastrand::Rng::with_seed(seed));
        let model = |api: Api| json!({ "id": api.name(), "api": api.name(), "reasoning": true, "contextWindow": 12_000, "input": ["text", "image"] });
        let provider = json!({ "baseUrl": server.url, "models": Api::ALL.map(model) });
        scratch.global("models.json", json!({ "providers": { "local": provider } }).to_string());
        scratch.settings(json!({}));
        scratch.write("big.txt", "a line of text\n".repeat(600));
        scratch.write("dot.png", BASE64_STANDARD.decode(PIXEL).unwrap());
        let start = || Rpc::start(&scratch, &["--session-id", "s"]);
        let mut rpc = start();
        for _ in 0..40 {
            let action = random.u8(0..12);
            match action {
                0..=6 => {
                    rpc.call("prompt", json!({ "message": *random.choice(&["", "go on", "look"]).unwrap() }));
                    if action >= 4 {
                        rpc.event(random.choice(["turn_start", "message_end", "turn_end"]).unwrap());
                    }
                    match action {
                        4 => drop(rpc.request("abort", json!({}))),
                        5 => drop(rpc.call("steer", json!({ "message": "also this" }))),
                        6 => {
                            rpc.process.kill();
                            rpc = start();
                            continue;
                        }
                        _ => {}
                    }
                    rpc.event("agent_settled");
                }
                7 => {
                    let entries = rpc.get("get_entries")["entries"].as_array().unwrap().clone();
                    let target = random.choice(&entries).map(|entry| &entry["id"]);
                    rpc.call("navigate", json!({ "targetId": target, "summarize": random.bool() }));
                }
                8 => {
                    rpc.get("compact");
                    rpc.event("agent_settled");
                }
                9 => drop(rpc.call("bash", json!({ "command": "echo mine" }))),
                _ => drop(rpc.call("set_model", json!({ "modelId": random.choice(Api::ALL).unwrap().name() }))),
            }
        }
        rpc.get("clear_queue");
        for api in Api::ALL {
            rpc.call("set_model", json!({ "modelId": api.name() }));
            rpc.prompt("finish");
            assert_eq!(server.last().api, api);
        }
    }
}
