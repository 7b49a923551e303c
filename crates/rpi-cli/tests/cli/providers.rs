//! What goes over the wire, and what is made of each kind of response.

use std::net::TcpListener;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testkit::{Api, Reply, Server};

use crate::support::{KEY, PIXEL, Scratch, json_lines, scripted};

fn read(path: &str) -> Reply {
    Reply::tool("read", json!({ "path": path }))
}

/// A literal stream of these events, with the untidiness of real ones.
fn stream(events: &[Value]) -> Reply {
    let lines: String = events.iter().map(|event| format!(": keep-alive\r\ndata:{event}\r\n\r\n")).collect();
    Reply::status(200, &lines)
}

fn chunk(delta: Value, finish: Option<&str>) -> Value {
    json!({ "choices": [{ "delta": delta, "finish_reason": finish }], "usage": null })
}

#[test]
fn a_tool_loop_replays_thinking_over_one_connection() {
    for api in Api::ALL {
        let first = Reply::thinking("Hm.")
            .then_text("Looking.")
            .call("read", json!({ "path": "a" }))
            .call("read", json!({ "path": "b" }));
        let (scratch, server) = scripted(api, [first, read("a"), Reply::text("It says één.")]);
        scratch.write("a", "één");
        scratch.write("b", "two");
        let output = scratch.run(&["-p", "go"]).ok();
        assert_eq!((&*output.stdout, &*output.stderr), ("It says één.\n", ""));
        let steps =
            ["U go", "thinking Hm.", "A Looking.", "call read", "call read", "T één", "T two", "call read", "T één"];
        assert_eq!(server.last().transcript(), steps);
        assert_eq!(server.last().tool_names(), ["read", "write", "edit", "bash"]);
        assert!(server.last().prefix().starts_with(&server.request(1).prefix()));
        assert!(server.requests().iter().all(|request| request.connection == 0), "{api:?}");
    }
}

#[test]
fn images_reach_a_model_that_takes_them_and_become_a_note_for_one_that_does_not() {
    for api in Api::ALL {
        let (scratch, server) = scripted(api, [read("dot.png"), Reply::text("A dot."), Reply::text("Blind.")]);
        scratch.write("dot.png", BASE64_STANDARD.decode(PIXEL).unwrap());
        scratch.run(&["-p", "@dot.png", "look"]).ok();
        let images = || server.last().transcript().iter().filter(|line| *line == "image").count();
        assert_eq!(images(), 2);
        scratch.point_at(&server, api, json!({ "input": ["text"] }));
        scratch.run(&["-c", "-p", "again"]).ok();
        assert_eq!(images(), 0);
        assert!(server.last().transcript()[1].contains("image was left out"));
    }
}

#[test]
fn cache_markers_end_the_tools_the_system_prompt_and_the_last_two_requests() {
    let (scratch, server) = scripted(Api::Messages, [read("a"), read("b"), Reply::text("ok")]);
    scratch.run(&["-p", "go"]).ok();
    let body = server.last().json;
    let marked = |block: &Value| block["cache_control"] == json!({ "type": "ephemeral" });
    assert!(marked(&body["tools"][3]) && marked(&body["system"][0]));
    let messages: Vec<_> = server.last().messages().iter().map(|message| marked(&message["content"][0])).collect();
    assert_eq!(messages, [false, false, true, false, true]);
}

#[test]
fn responses_names_the_session_to_the_cache_and_replays_items_whole() {
    let (scratch, server) = scripted(Api::Responses, [Reply::thinking("Hm.").then_text("One."), Reply::text("Two.")]);
    scratch.run(&["--session-id", "s1", "-p", "a", "b"]).ok();
    let body = server.last().json;
    assert_eq!((&body["prompt_cache_key"], &body["include"]), (&json!("s1"), &json!(["reasoning.encrypted_content"])));
    assert_eq!(
        (&body["input"][3]["phase"], &body["input"][3]["status"]),
        (&json!("final_answer"), &json!("completed"))
    );
}

#[test]
fn usage_is_split_into_disjoint_counts_and_priced() {
    for api in Api::ALL {
        let (scratch, server) = scripted(api, [Reply::text("ok").usage(1000, 4000, 500)]);
        scratch.point_at(
            &server,
            api,
            json!({ "cost": { "input": 2000, "output": 10_000, "cacheRead": 250, "cacheWrite": 0 } }),
        );
        scratch.run(&["-p", "go"]).ok();
        let lines = json_lines(&scratch.read(scratch.session()));
        let usage = lines.iter().map(|line| &line["message"]["usage"]).find(|usage| !usage.is_null()).unwrap();
        let cost = json!({ "input": 2.0, "output": 5.0, "cacheRead": 1.0, "cacheWrite": 0.0, "total": 8.0 });
        assert_eq!(
            *usage,
            json!({ "input": 1000, "output": 500, "cacheRead": 4000, "cacheWrite": 0, "totalTokens": 5500, "cost": cost })
        );
    }
}

#[test]
fn a_key_in_the_environment_is_all_the_set_up() {
    let (scratch, server) = (Scratch::new(), Server::with(|_| Reply::text("ok")));
    scratch.run_with(&[("ANTHROPIC_API_KEY", KEY), ("ANTHROPIC_BASE_URL", &server.url)], &["-p", "hi"]).ok();
    let body = server.last().json;
    assert_eq!((&body["model"], &body["max_tokens"]), (&json!("claude-opus-5-5"), &json!(128_000)));
    assert_eq!(body["thinking"], json!({ "type": "adaptive", "display": "summarized" }));
    assert_eq!(body["output_config"], json!({ "effort": "medium" }));

    scratch.run_with(&[("OPENAI_API_KEY", KEY)], &["--provider", "openai", "--base-url", &server.url, "-p", "hi"]).ok();
    assert_eq!((server.last().api, &server.last().json["model"]), (Api::Responses, &json!("gpt-6.2-sol")));
    let events = scratch.run_with(&[("OPENAI_API_KEY", KEY)], &["--list-models", "6.2-sol"]).ok();
    assert!(events.stdout.lines().nth(1).unwrap().ends_with("yes"), "{events:?}");
}

#[test]
fn thinking_is_spelled_as_each_model_takes_it() {
    let (scratch, server) = (Scratch::new(), Server::with(|_| Reply::text("ok")));
    let sent = |model: &str| {
        scratch.run(&["--model", model, "--api-key", KEY, "--base-url", &server.url, "-p", "hi"]).ok();
        let body = server.last().json;
        json!([body["thinking"], body["output_config"]["effort"], body["reasoning"]["effort"]])
    };
    assert_eq!(sent("haiku-4-5:high"), json!([{ "type": "enabled", "budget_tokens": 16_384 }, null, null]));
    assert_eq!(sent("haiku-4-5:off"), json!([null, null, null]));
    assert_eq!(sent("claude-opus-5:off"), json!([{ "type": "disabled" }, null, null]));
    assert_eq!(sent("opus-5-5:off")[1], "low");
    assert_eq!(sent("opus-4-6:xhigh")[1], "max");
    assert_eq!(sent("luna:off")[2], "none");
    assert_eq!(sent("6.2-sol:minimal")[2], "low");
}

#[test]
fn the_gateway_example_works_as_printed() {
    let (scratch, server) = (Scratch::new(), Server::new([Reply::text("Hello.")]));
    let gateway = json!({
        "api": "anthropic-messages", "baseUrl": server.url, "apiKey": "sk-gateway-secret", "authHeader": true,
        "headers": { "x-portkey-key": "…" }, "models": [{ "id": "custom-claude", "name": "Custom Claude" }],
    });
    scratch.global("models.json", json!({ "providers": { "gateway": gateway } }).to_string());
    assert_eq!(scratch.run(&["--model", "gateway/custom-claude", "-p", "hi"]).ok().stdout, "Hello.\n");
    let request = server.last();
    assert_eq!(
        (&*request.headers["authorization"], &*request.headers["x-portkey-key"]),
        ("Bearer sk-gateway-secret", "…")
    );
    assert_eq!(request.json["max_tokens"], 16_384);
}

#[test]
fn compat_flags_change_the_request() {
    let (scratch, server) = scripted(Api::Completions, [read("a"), Reply::text("ok")]);
    let compat = json!({
        "maxTokensField": "max_tokens", "supportsDeveloperRole": true, "supportsUsageInStreaming": false,
        "thinkingFormat": "deepseek", "requiresReasoningContentOnAssistantMessages": true, "requiresToolResultName": true,
        "requiresNonNullAssistantContent": true, "requiresShortToolCallIds": true, "supportsStoer": true,
    });
    scratch.point_at(&server, Api::Completions, json!({ "compat": compat }));
    scratch.run(&["-p", "go"]).warns("unknown compat key `supportsStoer`");
    let body = server.last().json;
    let [system, _, call, result] = &server.last().messages().to_vec()[..] else { panic!() };
    assert_eq!(
        json!([body["max_tokens"], body["stream_options"], body["thinking"]]),
        json!([16_000, null, { "type": "enabled" }])
    );
    assert_eq!(
        json!([system["role"], call["content"], call["reasoning_content"], result["name"]]),
        json!(["developer", "", "", "read"])
    );
    assert_eq!(result["tool_call_id"].as_str().unwrap().len(), 9);
}

#[test]
fn calls_that_come_whole_and_unnumbered_keep_their_signatures() {
    let call = |path: &str| {
        let function = json!({ "name": "read", "arguments": json!({ "path": path }).to_string() });
        json!({ "id": "", "function": function, "extra_content": { "google": { "thought_signature": path } } })
    };
    let (scratch, server) = scripted(
        Api::Completions,
        [stream(&[chunk(json!({ "tool_calls": [call("a"), call("b")] }), Some("stop"))]), Reply::text("ok")],
    );
    scratch.write("a", "1");
    scratch.write("b", "2");
    scratch.run(&["-p", "go"]).ok();
    assert_eq!(server.last().results(), ["1", "2"]);
    assert_eq!(server.last().messages()[2]["tool_calls"][1]["extra_content"]["google"]["thought_signature"], "b");
}

#[test]
fn reasoning_details_go_back_whole() {
    let detail = |text: &str, signature: Option<&str>| json!([{ "type": "reasoning.text", "index": 0, "text": text, "signature": signature }]);
    let pieces = [
        chunk(json!({ "reasoning": "A", "reasoning_details": detail("A", None) }), None),
        chunk(json!({ "reasoning": "B", "reasoning_details": detail("B", Some("sig")) }), None),
        chunk(json!({ "content": "One." }), Some("stop")),
    ];
    let (scratch, server) = scripted(Api::Completions, [stream(&pieces), Reply::text("Two.")]);
    scratch.run(&["-p", "a", "b"]).ok();
    assert_eq!(server.last().messages()[2]["reasoning_details"], detail("AB", Some("sig")));
}

#[test]
fn a_lone_surrogate_costs_one_character() {
    let body =
        "data: {\"choices\":[{\"delta\":{\"content\":\"a\\ud83db\"},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]";
    let (scratch, _server) = scripted(Api::Completions, [Reply::status(200, body)]);
    assert_eq!(scratch.run(&["-p", "go"]).ok().stdout, "a\u{fffd}b\n");
}

#[test]
fn passing_failures_are_retried_and_their_text_never_printed() {
    for api in Api::ALL {
        let overloaded = Reply::status(529, r#"{"error":{"type":"overloaded_error","message":"Overloaded"}}"#);
        let failures =
            [overloaded, Reply::text("lost").then_error("overloaded_error"), Reply::text("lost").disconnect()];
        let (scratch, server) = scripted(api, failures.into_iter().chain([Reply::text("Kept.")]));
        let output = scratch.run(&["-p", "go"]).warns("Retry 3 of 3");
        assert_eq!(output.stdout, "Kept.\n");
        assert_eq!(server.last().transcript(), ["U go"]);
        assert!(!scratch.read(scratch.session()).contains("lost"));
    }
}

#[test]
fn a_kept_connection_that_has_gone_stale_is_replaced_without_a_word() {
    let (scratch, _server) = scripted(Api::Messages, [read("a"), Reply::hang_up(), Reply::text("ok")]);
    assert_eq!(scratch.run(&["-p", "go"]).ok().stderr, "");
}

#[test]
fn a_stalled_stream_is_retried() {
    let (scratch, _server) = scripted(Api::Messages, [Reply::text("lost").stall(), Reply::text("Kept.")]);
    assert_eq!(
        scratch.run(&["--stream-idle-timeout", "2", "-p", "go"]).warns("sent nothing for 2 s").stdout,
        "Kept.\n"
    );
}

#[test]
fn the_server_sets_the_wait() {
    let limited = |name, value| Reply::status(429, "slow down").header(name, value);
    let script = [limited("retry-after-ms", "7"), limited("retry-after", "0.02"), limited("retry-after", "7200")];
    let (scratch, _server) = scripted(Api::Messages, script);
    let events = scratch.run(&["--mode", "json", "go"]).fails(1, "Try again in 120 minutes").events();
    assert_eq!(events.iter().filter_map(|event| event["delayMs"].as_u64()).collect::<Vec<_>>(), [7, 20]);
}

#[test]
fn retries_run_out() {
    let server = Server::with(|_| Reply::text("lost").then_error("api_error"));
    let output =
        Scratch::serving(&server, Api::Messages).run(&["-p", "go"]).fails(1, "scripted api_error (tried 4 times)");
    assert_eq!((&*output.stdout, server.requests().len()), ("", 4));
}

#[test]
fn permanent_errors_fail_at_once_with_the_next_step() {
    let elsewhere = Server::new([]);
    for (reply, complaint) in [
        (
            Reply::status(401, r#"{"error":{"message":"bad key"}}"#),
            "bad key. Check the key: `rpi auth check --provider local`",
        ),
        (Reply::status(404, ""), "Check the model's id"),
        (
            Reply::status(429, r#"{"error":{"code":"insufficient_quota","message":"no credit"}}"#),
            "Check the account's credit",
        ),
        (Reply::status(503, "down").header("x-should-retry", "false"), "HTTP 503: down"),
        (Reply::status(307, "").header("location", &format!("{}/v1/messages", elsewhere.url)), "Set the base URL"),
        (Reply::status(200, "<html>Log in</html>"), "not an event stream"),
        (Reply::text("lost").then_error("invalid_request_error"), "scripted invalid_request_error"),
    ] {
        let (scratch, server) = scripted(Api::Messages, [reply]);
        assert_eq!(scratch.run(&["-p", "go"]).fails(1, complaint).stdout, "");
        assert_eq!(server.requests().len(), 1);
    }
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_refusal_is_an_error_with_its_explanation() {
    let ending = json!({ "type": "message_delta", "delta": { "stop_reason": "refusal", "stop_details": { "explanation": "Not that." } } });
    let (scratch, _server) = scripted(Api::Messages, [stream(&[ending, json!({ "type": "message_stop" })])]);
    scratch.run(&["-p", "go"]).fails(1, "declined to answer: Not that.");
}

#[test]
fn a_call_whose_arguments_were_cut_off_is_never_run() {
    for api in Api::ALL {
        let cut = |arguments: &str| Reply::default().raw_call("write", arguments).cut_off();
        let script = [cut(r#"{"path":"a","content":"ha"#), cut(r#"{"path":"a","content":"ha"}"#), Reply::text("ok")];
        let (scratch, server) = scripted(api, script);
        scratch.run(&["-p", "go"]).ok();
        assert!(!scratch.project.join("a").exists());
        assert!(server.last().results().iter().all(|result| result.contains("reached the output limit")));
    }
}

#[test]
fn an_answer_that_is_cut_off_or_empty_says_so() {
    let (scratch, _server) =
        scripted(Api::Responses, [Reply::text("Half").cut_off(), Reply::default(), Reply::text("ok")]);
    assert_eq!(scratch.run(&["-p", "go"]).warns("cut off at the model's output limit").stdout, "Half\n");
    scratch.run(&["-c", "-p", "on", "and on"]).warns("without saying anything");
}

#[test]
fn unknown_tools_and_bad_arguments_go_back_to_the_model() {
    for api in Api::ALL {
        let calls = Reply::tool("no such.tool", json!({})).call("read", json!({ "file": 1 })).raw_call("read", "[1]");
        let (scratch, server) = scripted(api, [calls, Reply::text("ok")]);
        scratch.run(&["-p", "go"]).ok();
        let [unknown, missing, malformed] = &server.last().results()[..] else { panic!() };
        assert!(unknown.contains("The tools are: read, write, edit, bash"), "{unknown}");
        assert!(missing.contains("path") && malformed.contains("no JSON object"), "{missing} {malformed}");
    }
}

#[test]
fn ten_identical_failures_end_the_run() {
    let server = Server::with(|_| read("missing"));
    Scratch::serving(&server, Api::Messages)
        .run(&["-p", "go"])
        .fails(1, "the same `read` call failed 10 times in a row");
    assert_eq!(server.requests().len(), 10);
}

#[test]
fn failures_between_changes_are_no_loop_but_fifty_identical_results_are() {
    let mut step = 0;
    let server = Server::with(move |_| {
        step += 1;
        let write = json!({ "path": "a", "content": step.to_string() });
        if step <= 12 { read("missing").call("write", write) } else { read("a") }
    });
    Scratch::serving(&server, Api::Messages).run(&["-p", "go"]).fails(1, "had the same result 50 times");
    assert_eq!(server.requests().len(), 62);
}

#[test]
fn a_change_waits_for_the_calls_before_it_and_holds_back_those_after() {
    let calls =
        read("a").call("bash", json!({ "command": "sleep 0.1; printf new > a" })).call("read", json!({ "path": "a" }));
    let (scratch, server) = scripted(Api::Messages, [calls, Reply::text("ok")]);
    scratch.write("a", "old");
    scratch.run(&["-p", "go"]).ok();
    assert_eq!(server.last().results(), ["old", "(no output)", "new"]);
}

#[test]
fn a_proxy_carries_remote_requests_and_not_loopback_ones() {
    let (proxy, direct, scratch) =
        (Server::with(|_| Reply::text("ok")), Server::with(|_| Reply::text("ok")), Scratch::new());
    let ask =
        |variables: &[_], url| scratch.run_with(variables, &["--api-key", KEY, "--base-url", url, "-p", "hi"]).ok();
    ask(&[("http_proxy", &proxy.url)], "http://model.test");
    ask(&[("http_proxy", &proxy.url)], &direct.url);
    scratch.settings(json!({ "httpProxy": proxy.url }));
    ask(&[], "http://other.test");
    let paths: Vec<_> = proxy.requests().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, ["http://model.test/v1/messages", "http://other.test/v1/messages"]);
}

#[test]
fn tls_trusts_the_system_roots_and_nothing_else() {
    let (scratch, server) = (Scratch::new(), Arc::new(Server::with(|_| Reply::text("Secure."))));
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let config =
        rustls::ServerConfig::builder_with_provider(rpi_ai::Network::crypto()).with_safe_default_protocol_versions();
    let key = identity.signing_key.serialize_der().try_into().unwrap();
    let config = Arc::new(
        config.unwrap().with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key).unwrap(),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://localhost:{}", listener.local_addr().unwrap().port());
    let serving = server.clone();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let _ =
                serving.serve(rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket));
        }
    });
    let ask = |root: String| {
        let file = scratch.write("root.pem", root);
        scratch.run_with(
            &[("SSL_CERT_FILE", file.to_str().unwrap())],
            &["--model", "haiku-4-5", "--base-url", &url, "-p", "hi"],
        )
    };
    ask(rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap().cert.pem()).fails(1, "SSL_CERT_FILE");
    assert!(server.requests().is_empty());
    if cfg!(target_os = "linux") {
        assert_eq!(ask(identity.cert.pem()).ok().stdout, "Secure.\n");
    }
}

#[test]
fn a_local_server_needs_no_key_and_names_its_own_model() {
    let (scratch, server) = (Scratch::new(), Server::new([Reply::text("ok")]));
    scratch.run(&["--provider", "llama.cpp", "--base-url", &server.url, "-p", "hi"]).ok();
    assert_eq!((&server.last().json["model"], server.last().headers.get("authorization")), (&json!("served"), None));
}

#[test]
fn models_are_found_by_a_unique_part_of_their_id() {
    let (scratch, server) = scripted(Api::Messages, [Reply::text("ok")]);
    scratch.run(&["--model", "LOCAL/2", "-p", "hi"]).ok();
    assert_eq!(server.last().json["model"], "m2");
    scratch.run(&["--model", "sonnet", "-p", "hi"]).fails(1, "fits several models");
    scratch.run(&["--model", "local/m3", "-p", "hi"]).fails(1, "unknown model: local/m3. Did you mean");
}

#[test]
fn an_answer_that_the_server_broke_off_is_no_success() {
    let ending = |reason| stream(&[chunk(json!({ "content": "Half" }), Some(reason))]);
    let (scratch, _server) =
        scripted(Api::Completions, [ending("insufficient_system_resource"), ending("model_length")]);
    scratch.run(&["-p", "go"]).warns("broke off the answer").warns("cut off at the model's output limit");
}

#[test]
fn a_limit_on_cost_stops_a_model_that_has_no_price() {
    let (scratch, server) = scripted(Api::Messages, [read("a"), Reply::text("ok")]);
    scratch.run(&["--max-cost", "5", "-p", "go"]).fails(4, "no price is known");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_key_is_masked_in_the_system_prompt_and_in_what_goes_back_with_an_answer() {
    let first = Reply::thinking(&format!("It is {KEY}.")).raw_call("read", &json!(KEY).to_string());
    let (scratch, server) = scripted(Api::Responses, [first, Reply::text("ok")]);
    scratch.write("AGENTS.md", format!("Test with {KEY}."));
    scratch.run(&["-p", "go"]).ok();
    assert!(!scratch.read(scratch.session()).contains(KEY));
    assert!(!server.last().json.to_string().contains(KEY));
}

#[test]
fn an_endless_answer_is_refused_whatever_it_is_made_of() {
    let start = json!({ "type": "content_block_start", "content_block": { "type": "thinking" } });
    let signed = format!(
        "data: {{\"type\":\"content_block_delta\",\"delta\":{{\"signature\":\"{}\"}}}}\n\n",
        "s".repeat(1 << 20)
    );
    let script =
        [stream(&vec![start.clone(); 10_001]), Reply::status(200, &format!("data: {start}\n\n{}", signed.repeat(17)))];
    let (scratch, _server) = scripted(Api::Messages, script);
    scratch.run(&["-p", "go"]).fails(1, "more than 10,000 parts");
    scratch.run(&["-p", "go"]).fails(1, "longer than 16 MiB");
}

#[test]
fn what_each_piece_of_reasoning_repeats_counts_once_toward_the_limit() {
    let detail = json!({ "type": "reasoning.text", "text": "hm", "format": "f".repeat(1 << 20) });
    let mut chunks = vec![chunk(json!({ "reasoning_details": [detail] }), None); 17];
    chunks.push(chunk(json!({ "content": "ok" }), Some("stop")));
    let (scratch, _server) = scripted(Api::Completions, [stream(&chunks)]);
    assert_eq!(scratch.run(&["-p", "go"]).ok().stdout, "ok\n");
}
