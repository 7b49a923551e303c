use serde_json::{Value, json};

use crate::{KEY, Scratch};

fn project() -> Scratch {
    let scratch = Scratch::new();
    scratch.put(".gitignore", "build/\n");
    for name in ["build/out.rs", ".git/config", ".hidden"] {
        scratch.put(name, "needle\n");
    }
    scratch.put("src/main.rs", "one\r\nneedle\r\nthree\r\nNeedle(\r\n");
    scratch.put("src/deep/Notes.md", b"caf\xe9 needle");
    scratch.put("binary", "needle\0");
    scratch.sh("mkfifo fifo; ln -s src link");
    scratch
}

#[tokio::test]
async fn grep_finds_lines_in_what_is_not_ignored() {
    let scratch = project();
    let check =
        async |arguments: Value, expected: &str| assert_eq!(scratch.call("grep", arguments).await.ok(), expected);
    check(
        json!({ "pattern": "needle$" }),
        ".hidden:1: needle\nsrc/deep/Notes.md:1: caf\u{fffd} needle\nsrc/main.rs:2: needle",
    )
    .await;
    check(json!({ "pattern": "needle(", "literal": true, "ignoreCase": "true", "path": "src" }), "main.rs:4: Needle(")
        .await;
    check(
        json!({ "pattern": "^needle", "glob": "*.{rs,py}", "context": 1 }),
        "src/main.rs-1- one\nsrc/main.rs:2: needle\nsrc/main.rs-3- three",
    )
    .await;
    check(json!({ "pattern": "needle", "glob": "!src/**" }), ".hidden:1: needle").await;
    check(json!({ "pattern": "needle", "path": "build/out.rs" }), "out.rs:1: needle").await;
    check(json!({ "pattern": "absent" }), "No matches.").await;
    scratch.call("grep", json!({ "pattern": "(" })).await.fails_with("set literal");
    scratch.call("grep", json!({ "pattern": "a", "path": "nowhere" })).await.fails_with("does not exist");
}

#[tokio::test]
async fn grep_stops_at_the_first_matches_in_order() {
    let scratch = Scratch::new();
    (0..300).for_each(|number| scratch.put(&format!("d{}/f{number:03}", number % 7), "x\nx\n"));
    let said = scratch.call("grep", json!({ "pattern": "x", "limit": 3 })).await;
    let expected =
        "d0/f000:1: x\nd0/f000:2: x\nd0/f007:1: x\n\n[Showing the first 3 matches. Narrow the search for the rest.]";
    assert_eq!(said.ok(), expected);
    assert_eq!(scratch.call("grep", json!({ "pattern": "x", "limit": 600 })).await.ok().lines().count(), 600);
}

#[tokio::test]
async fn grep_cuts_long_lines_but_not_through_a_key() {
    let scratch = Scratch::new();
    scratch.put("f", "x".repeat(490) + KEY + "tail");
    assert_eq!(
        scratch.call("grep", json!({ "pattern": "x" })).await.ok(),
        format!("f:1: {}[masked AP…", "x".repeat(490))
    );
}

#[tokio::test]
async fn find_matches_names_and_paths() {
    let scratch = project();
    for (pattern, expected) in [
        ("*.rs", "src/main.rs"),
        ("deep/*", "src/deep/Notes.md"),
        ("src/**/*.md", "src/deep/Notes.md"),
        ("./.*", ".gitignore\n.hidden"),
        ("*/", "src/\nsrc/deep/"),
        ("*.py", "No files match."),
    ] {
        assert_eq!(scratch.call("find", json!({ "pattern": pattern })).await.ok(), expected);
    }
    let said = scratch.call("find", json!({ "pattern": "*", "path": "src", "limit": 1 })).await;
    assert_eq!(said.ok(), "deep/\n\n[Showing 1 of 3. Narrow the pattern or the path.]");
}

#[tokio::test]
async fn ls_lists_everything() {
    let scratch = project();
    assert_eq!(
        scratch.call("ls", json!({})).await.ok(),
        ".git/\n.gitignore\n.hidden\nbinary\nbuild/\nfifo\nlink/\nsrc/"
    );
    scratch.call("ls", json!({ "path": "binary" })).await.fails_with("Cannot list binary");
}

#[tokio::test]
async fn docs_lists_shows_and_searches_the_manual() {
    const UNDO: &str = "# Undo\n\nIntro.\n\n## Limits\n\n```sh\n# large files\n```\n\n## Format\n\nFiles.";
    let scratch = Scratch::with(|config, _| config.manual = &[("undo", UNDO), ("keys", "# Keys\n\nNone.")]);
    let docs = |arguments| scratch.call("docs", arguments);
    assert_eq!(docs(json!({})).await.ok(), "Topics:\nundo: Undo\nkeys: Keys");
    assert_eq!(docs(json!({ "topic": "Undo" })).await.ok(), UNDO);
    let found = "[undo] ## Limits\n\n```sh\n# large files\n```\n\n[undo] ## Format\n\nFiles.";
    assert_eq!(docs(json!({ "query": "Large files" })).await.ok(), found);
    docs(json!({ "topic": "x" })).await.fails_with("keys: Keys");
}

#[tokio::test]
async fn mentions_match_fuzzily_and_see_new_files() {
    let scratch = project();
    assert_eq!(scratch.workspace.find_files("sm", 1).await, ["src/main.rs"]);
    assert_eq!(scratch.workspace.find_files("smain", 9).await, ["src/main.rs"]);
    assert_eq!(scratch.workspace.find_files("notes", 9).await, ["src/deep/Notes.md"]);
    assert_eq!(scratch.workspace.find_files("out.rs", 9).await, [""; 0]);
    scratch.put("fresh", "");
    while scratch.workspace.find_files("fresh", 9).await != ["fresh"] {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
}

#[test]
fn paths_complete_as_they_are_spelled() {
    let scratch = project();
    assert_eq!(scratch.workspace.complete_path("b"), ["binary", "build/"]);
    assert_eq!(scratch.workspace.complete_path("./src/"), ["./src/deep/", "./src/main.rs"]);
    assert_eq!(scratch.workspace.complete_path("~/pro"), ["~/project/"]);
    assert_eq!(scratch.workspace.complete_path(".h"), [".hidden"]);
}

#[tokio::test]
async fn a_glob_may_be_an_absolute_path() {
    let scratch = Scratch::new();
    scratch.put("src/a.rs", "word");
    let glob = scratch.path("src/*.rs");
    assert_eq!(scratch.call("find", json!({ "pattern": glob })).await.ok(), "src/a.rs");
    assert_eq!(scratch.call("grep", json!({ "pattern": "word", "glob": glob })).await.ok(), "src/a.rs:1: word");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn grep_says_what_it_could_not_read() {
    let said = Scratch::new().call("grep", json!({ "pattern": "word", "path": "/proc/self/mem" })).await;
    assert!(said.ok().starts_with("No matches.\n\n[Not everything could be searched. /proc/"), "{}", said.text);
}
