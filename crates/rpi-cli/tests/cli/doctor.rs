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
    scratch.global("auth.json", json!({ "groq": { "key": "$UNSET" } }).to_string());
    scratch.global("extensions/broken.so", "");
    let output = scratch.run(&["doctor"]);
    assert!(row(&output.stdout, "Plugins").ends_with("broken.so") && output.stdout.contains("agent/auth.json"));
    assert!(row(&output.stdout, "MCP servers") == "ghost" && row(&output.stdout, "Project").ends_with("not trusted"));
    let problems = output.stdout.split_once("Problems").unwrap().1;
    assert!(
        output.code == Some(1) && ["quietStartp", "ghost", "UNSET", "broken.so"].iter().all(|it| problems.contains(it)),
        "{output:?}"
    );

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
