//! Screens, as an emulated terminal shows them. The test plays both the user and the session.

mod commands;
mod composing;
mod conversation;
mod drawing;
mod fullscreen;
mod manual;
#[cfg(unix)]
mod panic;
mod questions;
mod reading;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use rpi_protocol::*;
use serde_json::{Value, json};

use crate::Options;
use crate::app::App;
use crate::screen::Size;

struct Rig {
    app: App,
    terminal: vt100::Parser,
    requests: Receiver<Request>,
    unanswered: VecDeque<Request>,
    /// Everything written to the terminal.
    written: String,
    entries: Vec<Arc<Entry>>,
}

fn state() -> State {
    let model = ModelInfo {
        provider: "local".into(),
        id: "m".into(),
        images: true,
        ready: true,
        thinking_levels: vec![ThinkingLevel::Off],
        ..ModelInfo::default()
    };
    let preferences = Preferences { quiet_startup: true, ..Preferences::default() };
    State { session_id: "s".into(), cwd: "/p".into(), model: Some(model), preferences, ..State::default() }
}

fn answer(content: Vec<Block>, stop_reason: StopReason) -> Message {
    Message::Assistant(AssistantMessage { content, stop_reason, ..AssistantMessage::default() })
}

fn call(name: &str, arguments: Value) -> ToolCall {
    ToolCall { id: "c".into(), name: name.into(), arguments, ..ToolCall::default() }
}

impl Rig {
    fn new(width: u16, height: u16) -> Self {
        Self::with(width, height, state())
    }

    fn with(width: u16, height: u16, state: State) -> Self {
        let mut rig = Self::detached(width, height, Options::default());
        rig.attach(Snapshot { state, ..Snapshot::default() });
        rig
    }

    fn detached(width: u16, height: u16, mut options: Options) -> Self {
        let (sender, requests) = mpsc::channel();
        let (client, _) = Client::new(move |request| sender.send(request).unwrap());
        // The emulator cuts rows off, and the clipboard of the machine that runs the tests is not theirs to use.
        (options.terminal.reflows, options.terminal.over_ssh) = (false, true);
        let app = App::new(client.commands, options, Size { width: width.into(), height: height.into() });
        let terminal = vt100::Parser::new(height.try_into().unwrap(), width.try_into().unwrap(), 100_000);
        Self { app, terminal, requests, unanswered: VecDeque::new(), written: String::new(), entries: Vec::new() }
    }

    fn attach(&mut self, snapshot: Snapshot) {
        self.event(Event::Snapshot(Box::new(snapshot)));
    }

    /// Draws a frame, and returns its bytes.
    fn frame(&mut self) -> String {
        self.app.settle();
        let frame = self.app.draw();
        self.terminal.process(frame.as_bytes());
        self.written.push_str(&frame);
        frame
    }

    fn event(&mut self, event: Event) {
        self.app.event(event);
        self.frame();
    }

    fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            self.app.key(key.parse().unwrap());
            self.frame();
        }
    }

    fn write(&mut self, text: &str) {
        text.chars().for_each(|char| self.press(&if char == ' ' { "space".into() } else { char.to_string() }));
    }

    fn enter(&mut self, text: &str) {
        self.write(text);
        self.press("enter");
    }

    fn paste(&mut self, text: &str) {
        self.app.paste(text.to_owned());
        self.frame();
    }

    fn resize(&mut self, width: u16, height: u16) {
        self.terminal.screen_mut().set_size(height.try_into().unwrap(), width.try_into().unwrap());
        self.app.resize(Size { width: width.into(), height: height.into() });
        self.frame();
    }

    /// The commands that have no reply yet, oldest first.
    fn sent(&mut self) -> Vec<Command> {
        self.unanswered.extend(self.requests.try_iter());
        self.unanswered.iter().map(|request| request.command.clone()).collect()
    }

    /// Answers the oldest command, and returns it.
    fn respond(&mut self, result: Result<Reply, Error>) -> Command {
        self.sent();
        let Request { id, command } = self.unanswered.pop_front().expect("a command was sent");
        self.event(Event::Reply { id, result });
        command
    }

    fn reply(&mut self, reply: Reply) -> Command {
        self.respond(Ok(reply))
    }

    fn store(&mut self, body: EntryBody) {
        let seq = self.entries.len() as u64;
        let entry = Arc::new(Entry { id: seq.to_string(), seq, parent_id: None, timestamp: 0, body });
        self.entries.push(entry.clone());
        self.event(Event::Entry(entry));
    }

    fn message(&mut self, message: Message) {
        self.store(EntryBody::Message { message: Arc::new(message) });
    }

    fn start_run(&mut self, prompt: &str) {
        self.event(Event::RunStart(Run { id: "r".into(), kind: RunKind::Prompt, started_at: now() }));
        self.message(Message::user(prompt));
    }

    fn end_run(&mut self, outcome: Outcome) {
        self.event(Event::RunEnd(RunEnd { id: "r".into(), outcome, leaf_id: None }));
    }

    /// Starts an answer and streams `text`, a few characters to a frame.
    fn stream(&mut self, text: &str) {
        self.event(Event::AnswerStart { id: "a".into(), message: Box::default() });
        self.event(Event::Delta(Delta::Start { index: 0, block: Block::text("") }));
        for piece in text.chars().collect::<Vec<_>>().chunks(5) {
            self.event(Event::Delta(Delta::Append { index: 0, text: piece.iter().collect() }));
        }
    }

    /// A whole run with one answer.
    fn exchange(&mut self, prompt: &str, text: &str) {
        self.start_run(prompt);
        self.stream(text);
        self.message(answer(vec![Block::text(text)], StopReason::Stop));
        self.end_run(Outcome::Completed);
    }

    fn start_tool(&mut self, name: &str, arguments: Value) {
        let call = call(name, arguments);
        self.message(answer(vec![Block::ToolCall(call.clone())], StopReason::ToolUse));
        self.event(Event::ToolStart(Arc::new(call)));
    }

    fn tool(&mut self, name: &str, arguments: Value, output: ToolOutput) {
        self.start_tool(name, arguments);
        let ToolOutput { content, details, is_error, .. } = output;
        let (tool_call_id, tool_name, duration_ms) = ("c".into(), name.into(), Some(5));
        let result = ToolResultMessage {
            tool_call_id,
            tool_name,
            content,
            details,
            is_error,
            duration_ms,
            ..Default::default()
        };
        self.message(Message::ToolResult(result));
    }

    fn page(&self) -> Page {
        Page { entries: self.entries.clone(), has_older: false }
    }

    /// The window's rows.
    fn screen(&self) -> String {
        let screen = self.terminal.screen();
        let rows: Vec<_> = screen.rows(0, u16::MAX).map(|row| row.trim_end().to_owned()).collect();
        rows.join("\n").trim_matches('\n').to_owned()
    }

    /// The scrollback and the window.
    fn all(&self) -> String {
        testkit::terminal::text_of(self.terminal.screen())
    }

    #[track_caller]
    fn sees(&self, text: &str) {
        let all = self.all();
        assert!(all.contains(text), "{text:?} is not in:\n{all}");
    }

    #[track_caller]
    fn sees_all(&self, texts: &[&str]) {
        for text in texts {
            self.sees(text);
        }
    }

    #[track_caller]
    fn lacks(&self, text: &str) {
        let all = self.all();
        assert!(!all.contains(text), "{text:?} is in:\n{all}");
    }

    /// The text of the window's cells that pass `test`.
    fn cells(&self, test: impl Fn(&vt100::Cell) -> bool) -> String {
        let screen = self.terminal.screen();
        let (height, width) = screen.size();
        let cells =
            (0..height.get()).flat_map(|row| (0..width.get()).filter_map(move |column| screen.cell(row, column)));
        cells.filter(|cell| test(cell)).map(vt100::Cell::contents).collect()
    }

    fn draft(&self) -> String {
        self.app.editor.draft().text()
    }
}

fn prompt(content: impl Into<Content>, delivery: Delivery) -> Command {
    Command::Prompt(Prompt { content: content.into(), delivery: Some(delivery), expand: true })
}
