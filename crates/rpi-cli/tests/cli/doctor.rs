//! `rpi doctor`, completions and the man page.

use std::process::Command;

use serde_json::json;
use testkit::Api;

use crate::support::{Scratch, scripted};

fn row<'a>(report: &'a str, title: &str) -> &'a str {
    report.lines().find_map(|line| line.strip_prefix(title)).unwrap_or_else(|| panic!("{report}")).trim()
}

#[test]
fn a_sound_setup_is_shown_without_its_secrets() {
    let (scratch, _server) = scripted(Api::Messages, []);
    scratch.settings(json!({ "quietStartup": true, "httpProxy": "http://me:hunter2@127.0.0.1:9" }));
    scratch.global("prompts/review.md", "Review this.");
    scratch.write("AGENTS.md", "Be brief.");
    let report = scratch.run_with(&[("OPENAI_API_KEY", "sk-proj-0123456789abcdefghij")], &["doctor"]).ok().stdout;
    assert_eq!((row(&report, "Problems"), row(&report, "Templates")), ("none", "review"));
    assert!(row(&report, "Instructions").ends_with("AGENTS.md") && row(&report, "Tools").contains("bash"), "{report}");
    assert!(report.contains("quietStartup = true") && report.contains("OPENAI_API_KEY"), "{report}");
    assert!(!report.contains("hunter2") && !report.contains("sk-proj"), "{report}");
    assert!(scratch.sessions().is_empty());
}

#[test]
fn whatever_fails_to_load_is_named() {
    let (scratch, _server) = scripted(Api::Messages, []);
    scratch.settings(json!({ "quietStartp": true }));
    scratch.global("mcp.json", json!({ "mcpServers": { "ghost": { "command": "/no/such/server" } } }).to_string());
    let output = scratch.run(&["doctor"]);
    let problems = output.stdout.split_once("Problems").unwrap().1;
    assert!(output.code == Some(1) && problems.contains("quietStartp") && problems.contains("ghost"), "{output:?}");

    scratch.global("settings.json", "{ \"theme\": ");
    let output = scratch.run(&["doctor"]);
    assert!(output.code == Some(1) && row(&output.stdout, "Problems").contains("settings.json"), "{output:?}");
}

#[test]
fn bash_completes_flags() {
    let script = Scratch::new().run(&["completions", "bash"]).ok().stdout;
    let ask = r#"COMP_WORDS=(rpi --max-t); COMP_CWORD=1; _rpi rpi --max-t rpi; echo "${COMPREPLY[@]}""#;
    let output = Command::new("bash").arg("-c").arg(format!("{script}\n{ask}")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "--max-turns\n");
}

#[test]
fn the_man_page_lists_flags() {
    let page = Scratch::new().run(&["man"]).ok().stdout;
    assert!(page.contains(".TH rpi 1") && page.contains(r"\-\-max\-turns"), "{page}");
}
