//! Opt-in tests against llama.cpp serving a real model. `scripts/real-server/run` sets it up and runs them.
//!
//! The model is tiny and its answers are nonsense, so these assert on structure.

use serde_json::{Value, json};
use testkit::Api;

use crate::support::{Output, Scratch};

fn scratch(api: Api) -> Scratch {
    let (scratch, url) = (Scratch::new(), std::env::var("RPI_TEST_SERVER").expect("RPI_TEST_SERVER names the server"));
    let provider = json!({ "api": api.name(), "baseUrl": url, "models": [{ "id": "smol", "maxTokens": 48 }] });
    scratch.global("models.json", json!({ "providers": { "real": provider } }).to_string());
    // After longer texts the model tends to repeat its call.
    scratch.write("README.md", "Hello\n");
    scratch
}

/// Without a deadline: on a small machine the model takes minutes.
fn run(scratch: &Scratch, arguments: &[&str]) -> Output {
    let output = scratch.command(&[&["--max-turns", "4"], arguments].concat()).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Output { code: output.status.code(), stdout, stderr }
}

fn has(events: &[Value], kind: &str) -> bool {
    events.iter().any(|event| event["type"] == kind || event["eventType"] == kind)
}

#[test]
#[ignore = "needs a model server"]
fn a_real_model_calls_a_tool_and_answers() {
    for api in [Api::Completions, Api::Messages] {
        let scratch = scratch(api);
        let output = run(&scratch, &["--verbose", "-p", "Read the file README.md"]).warns("· read README.md");
        assert!(
            !output.stdout.trim().is_empty() && scratch.read(scratch.session()).contains(r#""text":"Hello\n""#),
            "{output:?}"
        );
    }
}

#[test]
#[ignore = "needs a model server"]
fn real_text_streams_over_responses() {
    let events = run(&scratch(Api::Responses), &["--mode", "json", "-nt", "Say hello"]).ok().events();
    assert!(has(&events, "text_delta") && events.last().unwrap()["finalText"] != "");
}

#[test]
#[ignore = "needs a model server"]
fn a_real_window_of_8192_tokens_is_found_and_compacted() {
    let scratch = scratch(Api::Completions);
    scratch.write("README.md", "This project is a calculator for the command line.\n".repeat(900));
    let events = run(&scratch, &["--max-turns", "2", "--mode", "json", "Read the file README.md"]).events();
    assert_eq!(events.iter().filter(|event| event["type"] == "turn_end").count(), 2);
    assert!(
        has(&events, "compaction_progress") && !events.iter().any(|event| event["message"]["stopReason"] == "error")
    );
}
