//! The tools, called as the loop calls them.

#![cfg(unix)]

mod bash;
mod client;
mod edit;
mod jobs;
mod read;
mod sandbox;
mod search;
mod write;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rpi_agent::{Call, CancellationToken, Signal};
use rpi_protocol::{ToolDetails, ToolOutput, text_of};
use rpi_tools::{Config, Workspace};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::mpsc;

const KEY: &str = "sk-test-0123456789abcdefghijklmnopqrstuv";

/// A home with a project in it, outside the temp folders, where the sandbox would let anything through.
struct Scratch {
    workspace: Arc<Workspace>,
    home: PathBuf,
    project: PathBuf,
    _dir: TempDir,
}

/// What a call returned.
struct Said {
    text: String,
    output: ToolOutput,
}

impl Scratch {
    fn new() -> Self {
        Self::with(|_, _| {})
    }

    /// `adjust` also gets the home folder.
    fn with(adjust: impl FnOnce(&mut Config, &Path)) -> Self {
        let dir = testkit::scratch_outside_temp(env!("CARGO_TARGET_TMPDIR"));
        let top = dir.path().canonicalize().unwrap();
        let (home, project, temp_dir) = (top.join("home"), top.join("home/project"), top.join("temp"));
        [&project, &temp_dir].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        let env = vec![("PATH".into(), std::env::var_os("PATH").unwrap()), ("HOME".into(), home.clone().into())];
        let mut config = Config { home: Some(home.clone()), temp_dir, env, ..Config::new(&project) };
        config.secrets.add(KEY);
        adjust(&mut config, &home);
        Self { workspace: Workspace::new(config), home, project, _dir: dir }
    }

    fn path(&self, name: &str) -> PathBuf {
        name.strip_prefix("~/").map_or_else(|| self.project.join(name), |name| self.home.join(name))
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn get(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs a command as the user would, in the project.
    fn sh(&self, command: &str) -> String {
        let mut shell = std::process::Command::new("sh");
        let done = shell.args(["-ec", command]).current_dir(&self.project).env("HOME", &self.home).output().unwrap();
        assert!(done.status.success(), "{command}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap()
    }

    /// Calls a tool with nobody to ask.
    async fn call(&self, tool: &str, arguments: Value) -> Said {
        let (call, _) = line();
        self.call_on(&call, tool, arguments).await
    }

    async fn call_on(&self, call: &Call, tool: &str, arguments: Value) -> Said {
        let tool = self.workspace.tools().into_iter().find(|found| found.spec().name == tool).unwrap();
        let output = tool.call(&arguments, call).await.unwrap_or_else(|error| ToolOutput::error(error.to_string()));
        Said { text: text_of(&output.content), output }
    }

    async fn bash(&self, command: &str) -> Said {
        self.call("bash", json!({ "command": command })).await
    }
}

impl Said {
    #[track_caller]
    fn ok(&self) -> &str {
        assert!(!self.output.is_error, "{}", self.text);
        &self.text
    }

    #[track_caller]
    fn fails_with(&self, part: &str) {
        assert!(self.output.is_error && self.text.contains(part), "wanted an error with {part:?}, got {}", self.text);
    }

    fn details(&self) -> ToolDetails {
        ToolDetails::of(&self.output.details)
    }
}

/// A call, and what it sends to its session.
fn line() -> (Call, mpsc::UnboundedReceiver<Signal>) {
    let (sender, signals) = mpsc::unbounded_channel();
    (Call::new("call".to_owned(), CancellationToken::new(), sender), signals)
}

/// Waits for progress that holds `wanted`.
async fn progress_with(signals: &mut mpsc::UnboundedReceiver<Signal>, wanted: &str) -> String {
    loop {
        if let Signal::Progress { output, .. } = signals.recv().await.unwrap()
            && text_of(&output.content).contains(wanted)
        {
            return text_of(&output.content);
        }
    }
}

/// Waits until each process whose id `text` holds has ended.
async fn all_end(text: &str) {
    let pids: Vec<u32> = text.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    assert!(!pids.is_empty(), "no process ids in {text:?}");
    let ended = async {
        while pids.iter().any(|pid| testkit::is_running(*pid)) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), ended).await.expect("a process is still running");
}

#[test]
fn the_main_tools_come_first_and_only_searches_are_read_only() {
    let tools = Scratch::with(|config, _| config.env.clear()).workspace.tools();
    let listed: Vec<_> = tools.iter().map(|tool| (tool.spec().name.as_str(), tool.read_only())).collect();
    let changing = |name| (name, false);
    assert_eq!(
        listed,
        [
            ("read", true),
            changing("write"),
            changing("edit"),
            changing("bash"),
            ("grep", true),
            ("find", true),
            ("ls", true)
        ]
    );
}

#[tokio::test]
async fn bad_arguments_name_the_one_at_fault() {
    let scratch = Scratch::new();
    scratch.call("read", json!({})).await.fails_with("missing field `path`");
    scratch.call("read", json!({ "path": "a", "limit": -1 })).await.fails_with("limit: invalid value: -1");
    scratch.call("read", json!({ "path": "" })).await.fails_with("path is empty");
    scratch.call("write", json!({ "path": "a/".repeat(100_000) + "a", "content": "" })).await.fails_with("too long");
    scratch.call("bash", json!({ "command": "true", "background": "maybe" })).await.fails_with("background");
    scratch.call("edit", json!({ "path": "a", "edits": [{ "oldText": "a" }] })).await.fails_with("newText");
}
