//! `--mode rpc`: commands on stdin; replies, events and requests of our own on stdout.

mod client;
mod commands;
mod content;
mod dialogs;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod history;
mod line;
mod pi;
mod request;
mod state;

use std::collections::HashMap;
use std::sync::Arc;

use rpi_harness::SessionHandle;
use rpi_protocol::{
    Client, Command, EntryBody, Error, ErrorCode, Event, Message, Notice, Outcome, Question, Reply, RunEnd,
};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use self::line::{Caller, RpcLine};
use crate::args::Args;
use crate::config::Environment;
use crate::events::{AgentEvents, LANE};
use crate::failure::Failure;
use crate::launch::{Audience, launch};
use crate::peer::Peer;
use crate::stdio::Output;
use crate::{console, signals, stdio};

pub(crate) async fn run(env: Arc<Environment>, args: Args) -> Result<(), Failure> {
    let session = launch(env, &args, Audience::Program).await?;
    let (peer, peer_lines) = Peer::new();
    let mut rpc = Rpc {
        client: session.attach(),
        session,
        peer: Arc::new(peer),
        peer_lines,
        out: Output::default(),
        agent: AgentEvents::new(args.rpc_message_updates),
        run: None,
        queued: Vec::new(),
        questions: HashMap::new(),
        executing: HashMap::new(),
        resumes: 0,
        retrying: false,
        stopping: false,
    };
    rpc.out.line(&line::ready(args.rpc_message_updates));
    let result = signals::unless_terminated(rpc.serve()).await;
    let closed = rpc.client.call(Command::Close).await;
    rpc.drain();
    let flushed = if result.is_ok() { rpc.out.flush().await } else { rpc.out.flush_briefly().await };
    result.and(closed.map_err(Failure::from)).and(flushed)
}

struct Rpc {
    session: SessionHandle,
    client: Client,
    peer: Arc<Peer>,
    peer_lines: mpsc::UnboundedReceiver<Value>,
    out: Output,
    agent: AgentEvents,
    run: Option<Accepted>,
    /// The ids of the messages that are queued.
    queued: Vec<String>,
    questions: HashMap<String, Question>,
    /// The `execute_command` requests that are under way, by the ids of their commands.
    executing: HashMap<u64, Caller>,
    resumes: u64,
    /// The run is waiting to try again.
    retrying: bool,
    stopping: bool,
}

/// The run under way, and how its end is told.
enum Accepted {
    Prompt,
    /// With a line on what it did, once it has.
    Compaction(Option<String>),
    /// These reply only when they end.
    Navigation(Caller),
    Shell(Caller, Option<rpi_protocol::ShellRun>),
}

/// A command's data, or `None` if its reply comes later.
type Handled = Result<Option<Box<RawValue>>, Error>;

fn data(value: impl Serialize) -> Handled {
    Ok(Some(serde_json::value::to_raw_value(&value).expect("a reply's keys are strings")))
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Invalid, message)
}

impl Rpc {
    async fn serve(&mut self) -> Result<(), Failure> {
        let (mut input, mut open) = (stdio::input(), true);
        while !self.stopping && (open || self.run.is_some() || !self.executing.is_empty()) {
            // Commands that came together are answered together.
            if input.is_empty() || self.out.is_large() {
                self.out.flush().await?;
            }
            tokio::select! {
                biased;
                Some(line) = self.peer_lines.recv() => self.out.line(&line),
                line = input.recv(), if open => match line {
                    Some(line) => self.receive(line).await,
                    None => {
                        open = false;
                        self.peer.disconnect();
                    }
                },
                event = self.client.events.next() => match event {
                    Some(event) => self.tell(event),
                    None => break,
                },
            }
            self.drain();
            if !open {
                self.questions
                    .keys()
                    .for_each(|id| _ = self.client.commands.send(Command::Answer { id: id.clone(), answer: None }));
            }
        }
        Ok(())
    }

    async fn receive(&mut self, line: Result<Value, String>) {
        self.drain();
        let (caller, request) = request::read(line);
        // An answer to a dialog gets a response only if it asks for one.
        let silent = caller.command == "ui_dialog_response" && caller.id == Some(Value::Null);
        let result = match request {
            Ok(request) => self.handle(&caller, request).await,
            Err(error) => Err(error),
        };
        if let Some(result) = result.transpose().filter(|_| !silent) {
            self.out.line(&caller.response(&result));
        }
    }

    /// Writes out all that is waiting.
    fn drain(&mut self) {
        while let Ok(line) = self.peer_lines.try_recv() {
            self.out.line(&line);
        }
        while let Some(event) = self.client.events.try_next() {
            self.tell(event);
        }
    }

    fn tell(&mut self, event: Event) {
        // The prompt has no message events, and neither has what comes outside the agent's run.
        let is_silent = matches!(&event, Event::Entry(entry) if !matches!(self.run, Some(Accepted::Prompt))
            || entry.message().is_some_and(|message| matches!(**message, Message::User(_))) && !self.queued.contains(&entry.id));
        if !is_silent {
            self.agent.push(&event, &mut self.out);
        }
        if matches!(event, Event::Retry(_) | Event::AnswerStart { .. } | Event::RunEnd(_)) {
            self.retrying = matches!(event, Event::Retry(_));
        }
        match event {
            Event::Entry(entry) => {
                let custom_type =
                    if let EntryBody::Custom { custom_type, .. } = &entry.body { Some(&**custom_type) } else { None };
                let (entry_id, entry_type) = (&entry.id, entry.body.type_name());
                self.out.line(&RpcLine::SessionEntryCommitted { entry_id, entry_type, custom_type, lane: LANE });
                match (&mut self.run, &entry.body, entry.message().map(|message| &**message)) {
                    (Some(Accepted::Compaction(summary)), EntryBody::Compaction(done), _) => {
                        *summary = Some(format!(
                            "{} tokens became about {}",
                            done.tokens_before,
                            done.tokens_after.unwrap_or(0)
                        ));
                    }
                    (Some(Accepted::Shell(_, result)), _, Some(Message::Custom(custom))) => {
                        *result = custom.as_shell().or(result.take())
                    }
                    _ => {}
                }
            }
            Event::Snapshot(snapshot) => self.queued = snapshot.queue.into_iter().map(|item| item.id).collect(),
            Event::Queue(queue) => self.queued = queue.into_iter().map(|item| item.id).collect(),
            // A run that a queued prompt has started by itself.
            Event::RunStart(_) => _ = self.run.get_or_insert(Accepted::Prompt),
            Event::Reply { id, result } => {
                if let Some(caller) = self.executing.remove(&id) {
                    self.reply_late(
                        &caller,
                        result
                            .and_then(|reply| data(if let Reply::Json(output) = reply { output } else { Value::Null })),
                    );
                }
            }
            Event::RunEnd(end) => self.settle(&end),
            Event::Question(question) => self.open_dialog(question),
            Event::QuestionClosed { id } => {
                self.questions.remove(&id);
                self.out.line(&RpcLine::UiDialogClosed { request_id: &id });
            }
            Event::Notice(Notice::Warning(text)) => console::warn(&text),
            _ => {}
        }
    }

    fn settle(&mut self, end: &RunEnd) {
        let error = if let Outcome::Failed(error) = &end.outcome { Some(error) } else { None };
        let (outcome, summary) = match (self.run.take(), &end.outcome) {
            (Some(Accepted::Navigation(caller)), _) => return self.reply_late(&caller, data(history::navigated(end))),
            (Some(Accepted::Shell(caller, run)), _) => {
                return self.reply_late(&caller, error.cloned().map_or_else(|| data(run), Err));
            }
            (Some(Accepted::Compaction(summary)), Outcome::Completed) => ("compacted", summary),
            (_, Outcome::Declined(reason)) => ("declined", Some(reason.clone())),
            (_, outcome) => (outcome.name(), None),
        };
        self.out.line(&RpcLine::AgentSettled {
            run_id: &end.id,
            outcome,
            aborted: end.outcome == Outcome::Aborted,
            error: error.map(|error| &*error.message),
            code: error.map(|error| error.code),
            summary: summary.as_deref(),
            pending_resume: false,
        });
    }

    fn reply_late(&mut self, caller: &Caller, handled: Handled) {
        handled.transpose().iter().for_each(|result| self.out.line(&caller.response(result)));
    }

    /// Sends a command that may start a run.
    async fn start(&mut self, command: Command, run: Accepted) -> Result<Reply, Error> {
        let reply = self.client.call(command).await?;
        if matches!(reply, Reply::Started { .. }) {
            // The run before may have ended since its events were last read.
            while self.run.is_some()
                && let Some(event) = self.client.events.next().await
            {
                self.tell(event);
            }
            self.run = Some(run);
        }
        Ok(reply)
    }

    fn require_idle(&self, action: &str) -> Result<(), Error> {
        let busy =
            || Error::new(ErrorCode::Busy, format!("cannot {action} while a run or prompt validation is active"));
        self.run.as_ref().map_or(Ok(()), |_| Err(busy()))
    }
}
