//! A scratch home and project to run rpi in.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Api, PATIENCE, Reply, Server};

pub const KEY: &str = "sk-test-0123456789abcdef";
/// A PNG of one pixel.
pub const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

pub struct Scratch {
    pub home: PathBuf,
    pub project: PathBuf,
    /// The `TMPDIR` of what runs here.
    pub temp: PathBuf,
    _root: TempDir,
}

/// A server with this script, and a scratch whose default model is `local/m` on it.
pub fn scripted(api: Api, replies: impl IntoIterator<Item = Reply>) -> (Scratch, Server) {
    let server = Server::new(replies);
    (Scratch::serving(&server, api), server)
}

impl Scratch {
    /// With no configuration at all.
    pub fn new() -> Self {
        Self::at(tempfile::tempdir().unwrap())
    }

    pub fn at(root: TempDir) -> Self {
        let [home, project, temp] =
            ["home", "project", "tmp"].map(|name| root.path().canonicalize().unwrap().join(name));
        [&home, &project, &temp].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        Self { home, project, temp, _root: root }
    }

    pub fn serving(server: &Server, api: Api) -> Self {
        let scratch = Self::new();
        scratch.point_at(server, api, json!({}));
        scratch
    }

    /// Declares `local/m` and `local/m2`, with `overrides` among their keys, and makes retries quick.
    pub fn point_at(&self, server: &Server, api: Api, overrides: Value) {
        let model = |id: &str| {
            let mut model = json!({ "id": id, "contextWindow": 200_000, "maxTokens": 16_000, "reasoning": true, "input": ["text", "image"] });
            overrides.as_object().unwrap().iter().for_each(|(key, value)| model[key] = value.clone());
            model
        };
        let provider =
            json!({ "api": api.name(), "baseUrl": server.url, "apiKey": KEY, "models": [model("m"), model("m2")] });
        self.global("models.json", json!({ "providers": { "local": provider } }).to_string());
        self.settings(json!({}));
    }

    /// Replaces the global settings. Retries stay quick unless they say otherwise.
    pub fn settings(&self, mut settings: Value) {
        settings.as_object_mut().unwrap().entry("retry").or_insert(json!({ "baseDelayMs": 1, "maxRetries": 3 }));
        self.global("settings.json", settings.to_string());
    }

    /// Writes a file in `~/.rpi/agent`.
    pub fn global(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.write(self.home.join(".rpi/agent").join(name), content)
    }

    /// Writes a file, and its folders. A relative path counts from the project.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.project.join(path)).unwrap()
    }

    /// rpi in the project, with next to no environment.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rpi"));
        command.args(arguments).current_dir(&self.project).env_clear().stdin(Stdio::null());
        command.env("HOME", &self.home).env("TMPDIR", &self.temp).env("PATH", std::env::var_os("PATH").unwrap());
        command.env("RPI_OFFLINE", "1");
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Output {
        Running::start(&mut self.command(arguments)).finish()
    }

    #[track_caller]
    pub fn run_with(&self, variables: &[(&str, &str)], arguments: &[&str]) -> Output {
        Running::start(self.command(arguments).envs(variables.iter().copied())).finish()
    }

    #[track_caller]
    pub fn pipe(&self, input: impl AsRef<[u8]>, arguments: &[&str]) -> Output {
        let mut running = Running::start(self.command(arguments).stdin(Stdio::piped()));
        running.send(input);
        running.finish()
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(arguments))
    }

    /// The session files under the home folder, oldest first.
    pub fn sessions(&self) -> Vec<PathBuf> {
        let inside = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
        let files = inside(self.home.join(".rpi/agent/sessions")).flat_map(inside);
        let mut files: Vec<_> = files.filter(|path| path.extension().is_some_and(|end| end == "jsonl")).collect();
        files.sort();
        files
    }

    /// The one session file that there is.
    #[track_caller]
    pub fn session(&self) -> PathBuf {
        let [file] = self.sessions().try_into().expect("exactly one session");
        file
    }
}

#[derive(Debug)]
pub struct Output {
    /// `None` after death by a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn fails(self, code: i32, complaint: &str) -> Self {
        assert!(
            self.code == Some(code) && self.stderr.contains(complaint),
            "expected {code}, {complaint:?}: {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn warns(self, warning: &str) -> Self {
        self.fails(0, warning)
    }

    pub fn events(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }
}

/// A process whose output is being collected. It is killed when dropped.
pub struct Running {
    child: Child,
    lines: mpsc::Receiver<String>,
    stdout: String,
    stderr: mpsc::Receiver<String>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut out, mut err) = (BufReader::new(child.stdout.take().unwrap()), child.stderr.take().unwrap());
        let ((line_sender, lines), (error_sender, stderr)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || {
            let mut line = String::new();
            while out.read_line(&mut line).is_ok_and(|size| size > 0)
                && line_sender.send(std::mem::take(&mut line)).is_ok()
            {}
        });
        std::thread::spawn(move || {
            let mut text = String::new();
            err.read_to_string(&mut text).unwrap();
            error_sender.send(text)
        });
        Self { child, lines, stdout: String::new(), stderr }
    }

    /// Writes to its stdin, which must be a pipe. It may have stopped reading.
    pub fn send(&mut self, input: impl AsRef<[u8]>) {
        let _ = self.child.stdin.as_mut().unwrap().write_all(input.as_ref());
    }

    #[track_caller]
    pub fn line(&mut self) -> String {
        let Ok(line) = self.lines.recv_timeout(PATIENCE) else {
            panic!("the line never came:\n{}\n{:?}", self.stdout, self.stderr.recv_timeout(Duration::from_secs(1)));
        };
        self.stdout += &line;
        line
    }

    /// Reads JSON lines up to the first that is `wanted`.
    #[track_caller]
    pub fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let event = self.line().parse().unwrap();
            if wanted(&event) {
                return event;
            }
        }
    }

    /// Sends a signal by name, such as `TERM`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn kill(mut self) -> Output {
        self.child.kill().unwrap();
        self.finish()
    }

    /// Closes its stdin and waits for it to exit.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        self.child.stdin.take();
        let stderr = self.stderr.recv_timeout(PATIENCE).expect("the process ends");
        let code = self.child.wait().unwrap().code();
        Output { code, stdout: self.stdout.clone() + &self.lines.iter().collect::<String>(), stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| line.parse().unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}

/// Waits for something that announces itself with no event, such as a file that a command makes.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
