//! The tools, through the binary. Their edge cases are tested in `rpi-tools`.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testkit::terminal::Terminal;
use testkit::{Api, Reply, Server};

use crate::support::{KEY, PIXEL, Scratch, eventually};

/// Like `scripted`, but outside the temp folders, so that the sandbox applies.
pub fn staged(replies: impl IntoIterator<Item = Reply>) -> (Scratch, Server) {
    let server = Server::new(replies);
    let scratch = Scratch::at(testkit::scratch_outside_temp(env!("CARGO_TARGET_TMPDIR")));
    scratch.point_at(&server, Api::Messages, json!({}));
    (scratch, server)
}

/// The replies of one prompt: these calls, one at a time, and then `done`.
pub fn turn(calls: impl IntoIterator<Item = Reply>) -> impl Iterator<Item = Reply> {
    calls.into_iter().chain([Reply::text("done")])
}

pub fn write(path: &str, content: &str) -> Reply {
    Reply::tool("write", json!({ "path": path, "content": content }))
}

/// Runs a command as the user would, in the project.
#[track_caller]
pub fn sh(scratch: &Scratch, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(&scratch.project).env("HOME", &scratch.home);
    let done = shell.output().unwrap();
    assert!(done.status.success(), "{script}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

pub const GIT_IDENTITY: &str = "git config --global user.name n; git config --global user.email n@example.com";

pub fn tui(scratch: &Scratch, flags: &[&str]) -> Terminal {
    Terminal::spawn(&scratch.command(flags), 160, 40)
}

/// Each result holds its part.
#[track_caller]
pub fn results_hold(server: &Server, parts: &[&str]) {
    let results = server.last().results();
    assert!(
        results.len() == parts.len() && results.iter().zip(parts).all(|(result, part)| result.contains(part)),
        "{results:#?}"
    );
}

/// A command that leaves the ids of its processes in the file `pids`, and waits. One ignores SIGTERM, and on Linux one
/// has left its session and its parent.
pub const FAMILY: &str = r#"{
  echo $$; (trap '' TERM HUP; exec sleep 600) & echo $!
  if [ "$(uname)" = Linux ]; then (setsid sleep 600 & echo $!); fi
} > new; mv new pids; echo all-$((1+1))-started; wait"#;

pub fn family(scratch: &Scratch) -> Vec<u32> {
    eventually("the command starts", || scratch.project.join("pids").exists());
    scratch.read("pids").lines().map(|line| line.parse().unwrap()).collect()
}

#[track_caller]
pub fn all_end(pids: &[u32]) {
    eventually("every process ends", || !pids.iter().any(|pid| testkit::is_running(*pid)));
}

fn read(path: &str) -> Reply {
    Reply::tool("read", json!({ "path": path }))
}

fn edit(path: &str, old: &str, new: &str) -> Reply {
    Reply::tool("edit", json!({ "path": path, "edits": [{ "oldText": old, "newText": new }] }))
}

#[test]
fn the_main_tools_do_a_job_together() {
    let (scratch, server) = staged(turn([
        write("src/a.txt", "one\r\nit’s two\r\n"),
        edit("src/a.txt", "one\nit's too", "x"),
        edit("src/a.txt", "it's two", "2\n3"),
        read("src/a.txt"),
        Reply::bash("echo more >> src/a.txt; kill -9 $$"),
        write("src/a.txt", "stale"),
        Reply::tool("read", json!({ "limit": 1 })),
    ]));
    scratch.run(&["-p", "go"]).ok();
    let closest = "Closest are lines 1-2:\none\nit’s two";
    results_hold(
        &server,
        &["Wrote 2 lines", closest, "Made 1 edit", "one\r\n2\r\n3\r\n", "signal 9", "Read it again", "`path`"],
    );
    assert_eq!(scratch.read("src/a.txt"), "one\r\n2\r\n3\r\nmore\n");
    assert_eq!(server.last().tool_names(), ["read", "write", "edit", "bash"]);
}

#[test]
fn read_shows_images_and_refuses_what_would_hang() {
    let (scratch, server) = staged(turn([read("fifo"), read("/dev/zero"), read("shot")]));
    sh(&scratch, "mkfifo fifo");
    scratch.write("shot", BASE64_STANDARD.decode(PIXEL).unwrap());
    scratch.run(&["-p", "go"]).ok();
    results_hold(&server, &["not a regular file", "not a regular file", "image/png, 1x1"]);
    assert!(json!(server.last().messages()).to_string().contains(PIXEL));
}

#[test]
fn a_masked_key_cannot_be_written_back() {
    let masked = format!("KEY={}\n", rpi_agent::MASK);
    let (scratch, server) = staged(turn([read(".env"), write(".env", &masked), edit(".env", "KEY=", "API_KEY=")]));
    scratch.write(".env", format!("KEY={KEY}\n"));
    scratch.run(&["-p", "go"]).ok();
    results_hold(&server, &[&masked, "Refused", "Made 1 edit"]);
    assert_eq!(scratch.read(".env"), format!("API_KEY={KEY}\n"));
    assert!(!scratch.read(scratch.session()).contains(KEY) && !scratch.run(&["diff"]).ok().stdout.contains(KEY));
}

#[test]
fn a_write_that_fails_leaves_the_old_file_whole() {
    let large = "x".repeat(150_000);
    let (scratch, server) = staged(turn([write("plain", &large), write("linked", &large)]));
    sh(&scratch, "echo old | tee plain linked; ln linked other");
    // No file may grow past 100 blocks, as on a disk that is nearly full.
    let mut limited = Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 100; exec \"$0\" --no-session -p go", env!("CARGO_BIN_EXE_rpi")]);
    limited
        .current_dir(&scratch.project)
        .env_clear()
        .env("HOME", &scratch.home)
        .env("TMPDIR", &scratch.temp)
        .env("RPI_OFFLINE", "1");
    assert!(limited.output().unwrap().status.success());
    results_hold(&server, &["Cannot write plain", "Cannot write linked"]);
    assert_eq!(sh(&scratch, "cat plain linked other; ls -A"), "old\nold\nold\nlinked\nother\nplain\n");
}

#[test]
fn long_output_is_saved_and_a_child_on_the_pipe_holds_nothing_up() {
    let (scratch, server) = staged(turn([Reply::bash("seq 100000; sleep 600 & echo $! > pids")]));
    scratch.run(&["-p", "go"]).ok();
    let result = server.last().results().remove(0);
    let path = result.split("100000\n\n[Showing the last 2000 of 100000 lines. Full output: ").nth(1).unwrap();
    assert_eq!(scratch.read(path.trim_end_matches(']')).lines().count(), 100_000);
    all_end(&family(&scratch));
}

#[test]
fn a_command_cannot_reach_the_users_terminal() {
    let (scratch, server) = staged(turn([Reply::bash("cat; echo hello > /dev/tty || echo none")]));
    assert!(tui(&scratch, &["-p", "go"]).wait_for_exit().success());
    results_hold(&server, &["none\n"]);
}

#[test]
fn a_signal_to_rpi_ends_the_whole_tree() {
    for (signal, code) in [("INT", 130), ("TERM", 143), ("HUP", 129)] {
        let (scratch, _server) = staged([Reply::bash(FAMILY)]);
        let running = scratch.start(&["-p", "go"]);
        let pids = family(&scratch);
        running.signal(signal);
        assert_eq!(running.finish().code, Some(code));
        all_end(&pids);
    }
}

#[test]
fn a_timeout_ends_the_command_and_the_run_goes_on() {
    let (scratch, server) = staged(turn([Reply::tool("bash", json!({ "command": "sleep 600", "timeout": 0.05 }))]));
    scratch.run(&["-p", "go"]).ok();
    results_hold(&server, &["Command timed out after 0.05s"]);
}

#[test]
fn the_other_tools_are_enabled_by_flag_or_setting() {
    let calls = || {
        let call = |name: &str, arguments: Value| Reply::tool(name, arguments);
        turn([
            call("grep", json!({ "pattern": "needle" })),
            call("find", json!({ "pattern": "*.rs" })),
            call("ls", json!({})),
            call("docs", json!({ "query": "Landlock" })),
        ])
    };
    let (scratch, server) = staged(calls().chain(calls()));
    sh(&scratch, "echo target > .gitignore; mkdir target; echo needle | tee a.rs target/b.rs");
    let check = |flags: &[&str]| {
        scratch.run(&[flags, &["-p", "go"]].concat()).ok();
        let results = server.last().results();
        assert_eq!(results[..3], ["a.rs:1: needle", "a.rs", ".gitignore\na.rs\ntarget/"]);
        assert!(results[3].contains("[sandbox]"), "{}", results[3]);
    };
    check(&["--tools", "grep,find,ls,docs"]);
    scratch.settings(json!({ "default_tools": ["grep", "find", "ls", "docs"] }));
    check(&[]);
}
