//! One session as an editor's thread: its requests go in as commands, and its events come out as updates.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use rpi_protocol::{
    Block, Client, Command, Content, Delta, Entry, EntryBody, Error, ErrorCode, Event, Message, Notice, Outcome,
    Prompt, Reply, Restore, State, StopReason, ToolCall, ask,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::content::PromptBlock;
use super::editor::Editor;
use super::updates::{self, ANSWER, THOUGHT, USER};
use super::{parse, respond, unknown_method};

const COMMANDS: [(&str, &str); 3] = [
    ("compact", "Summarise the conversation to free the context"),
    ("undo", "Take back the last prompt's changes to files"),
    ("redo", "Take back the last undo"),
];

pub(super) struct Request {
    pub id: Option<Value>,
    pub method: String,
    pub params: Value,
}

pub(super) struct Thread {
    client: Client,
    editor: Arc<Editor>,
    state: State,
    /// The id of the prompt request that is open, and that of the command which it became.
    prompt: Option<(Value, u64)>,
    /// The answer in progress, and for each of its blocks the kind of update that shows it.
    answer: (String, Vec<Option<&'static str>>),
    cut_off: bool,
    calls: HashMap<String, Arc<ToolCall>>,
    questions: HashMap<String, tokio::task::AbortHandle>,
}

impl Thread {
    pub fn new(client: Client, editor: Arc<Editor>, state: State) -> Self {
        let (calls, questions) = Default::default();
        Self { client, editor, state, prompt: None, answer: Default::default(), cut_off: false, calls, questions }
    }

    pub async fn run(mut self, mut requests: mpsc::UnboundedReceiver<Request>) {
        loop {
            tokio::select! {
                // Requests first: the editor must learn of a session before it hears from it.
                biased;
                Some(request) = requests.recv() => {
                    if let Some(result) = self.handle(&request).await.transpose() {
                        respond(&self.editor.peer, request.id.as_ref(), result);
                    }
                }
                event = self.client.events.next() => match event {
                    Some(event) => self.tell(event),
                    None => return,
                },
            }
        }
    }

    /// `None` if the response waits for a run.
    async fn handle(&mut self, Request { id, method, params }: &Request) -> Result<Option<Value>, Error> {
        let value = || parse::<String>(&params["value"]);
        let command = match (method.as_str(), params["configId"].as_str()) {
            ("session/prompt", _) => return self.prompt(id.clone(), parse(&params["prompt"])?).map(|()| None),
            ("session/new" | "session/resume", _) => None,
            ("session/load", _) => {
                let everything = Command::GetEntries { before: None, limit: usize::MAX };
                ask!(self.client, everything, Reply::Entries(page) => page.entries)
                    .iter()
                    .for_each(|entry| self.replay(entry));
                None
            }
            ("session/cancel", _) => return Ok(self.client.call(Command::Abort).await.ok().map(|_| json!({}))),
            ("session/set_model", _) => Some(Command::SetModel { pattern: parse(&params["modelId"])? }),
            ("session/set_config_option", Some("model")) => Some(Command::SetModel { pattern: value()? }),
            ("session/set_config_option", Some("thinking")) => {
                Some(Command::SetThinking { level: parse(&params["value"])? })
            }
            ("session/set_config_option", _) => {
                return Err(Error::new(ErrorCode::Invalid, "the options are model and thinking"));
            }
            _ => return Err(unknown_method(method)),
        };
        if let Some(command) = command {
            self.client.call(command).await?;
        }
        self.describe().await.map(Some)
    }

    /// The session's id and choices, with the models also in the older form that some editors still read.
    async fn describe(&mut self) -> Result<Value, Error> {
        let state = self.client.snapshot().await?.state;
        let (current, mut models) =
            (state.model.unwrap_or_default(), ask!(self.client, Command::ListModels, Reply::Models(all) => all));
        models.retain(|model| model.ready);
        if models.iter().all(|model| model.full_id() != current.full_id()) {
            models.insert(0, current.clone());
        }
        let listed = |key: &str| {
            models.iter().map(|model| json!({ key: model.full_id(), "name": model.name })).collect::<Value>()
        };
        let levels: Value =
            current.thinking_levels.iter().map(|level| json!({ "value": level, "name": level })).collect();
        Ok(json!({
            "sessionId": self.editor.session_id,
            "configOptions": [
                { "id": "model", "name": "Model", "category": "model", "type": "select", "currentValue": current.full_id(), "options": listed("value") },
                { "id": "thinking", "name": "Thinking", "category": "thought_level", "type": "select", "currentValue": state.thinking, "options": levels },
            ],
            "models": { "currentModelId": current.full_id(), "availableModels": listed("modelId") },
        }))
    }

    fn prompt(&mut self, id: Option<Value>, blocks: Vec<PromptBlock>) -> Result<(), Error> {
        if self.prompt.is_some() {
            return Err(Error::new(ErrorCode::Busy, "this session is still answering a prompt"));
        }
        let blocks: Vec<Block> = blocks.into_iter().map(Block::from).collect();
        let typed = blocks.first().and_then(Block::as_text).unwrap_or_default().trim();
        let restore = |restore| Command::Restore { restore, overwrite: false };
        let command = match typed.split_once(char::is_whitespace).unwrap_or((typed, "")) {
            ("/compact", focus) => Command::Compact { instructions: (!focus.is_empty()).then(|| focus.to_owned()) },
            ("/undo", "") => restore(Restore::Undo),
            ("/redo", "") => restore(Restore::Redo),
            _ => Command::Prompt(Prompt { expand: typed.starts_with('/'), ..Prompt::new(blocks) }),
        };
        // Not awaited here, since an extension's command may ask the user something first.
        (self.prompt, self.cut_off) = (Some((id.unwrap_or_default(), self.client.commands.send(command))), false);
        Ok(())
    }

    /// The reply to a prompt's command. Only one that has started a run leaves the prompt open.
    fn replied(&mut self, result: Result<Reply, Error>) {
        match result {
            Ok(Reply::Started { .. }) => {}
            Ok(Reply::RestorePlan(plan)) => {
                let restored = plan.files.iter().map(|file| format!("Restored {}.", file.path));
                let left = plan.conflicts.iter().map(|path| format!("Left {path}, which you changed too."));
                let lines: Vec<_> = [plan.title]
                    .into_iter()
                    .chain(restored)
                    .chain(left)
                    .chain(plan.skipped)
                    .chain(plan.notes)
                    .collect();
                self.finish(Outcome::Declined(lines.join("\n\n")));
            }
            Ok(_) => self.finish(Outcome::Completed),
            Err(error) => self.finish(Outcome::Failed(error)),
        }
    }

    fn tell(&mut self, event: Event) {
        match event {
            Event::Snapshot(snapshot) => self.editor.update(updates::commands(&COMMANDS, &snapshot.state.commands)),
            Event::State(state) => {
                if state.commands != self.state.commands {
                    self.editor.update(updates::commands(&COMMANDS, &state.commands));
                }
                self.state = *state;
            }
            Event::Meter(meter) => self.editor.update(updates::usage(&meter)),
            Event::AnswerStart { id, .. } => self.answer = (id, Vec::new()),
            Event::Delta(Delta::Start { block, .. }) => self.answer.1.push(kind_of(&block)),
            Event::Delta(Delta::Append { index, text }) => {
                if let Some(Some(kind)) = self.answer.1.get(index) {
                    self.editor.update(updates::chunk(kind, &self.answer.0, &Block::text(text)));
                }
            }
            Event::Entry(entry) => match (&entry.body, entry.message().map(|message| &**message)) {
                (_, Some(Message::Assistant(answer))) => self.cut_off = answer.stop_reason == StopReason::Length,
                (EntryBody::Compaction(_), _) => self.replay(&entry),
                _ => {}
            },
            Event::ToolStart(call) => self.call_started(call),
            Event::ToolProgress { call_id, output } => {
                self.call_changed(&call_id, &output.content, &output.details, None)
            }
            Event::ToolEnd { call_id, output, .. } => {
                self.call_changed(&call_id, &output.content, &output.details, Some(output.is_error))
            }
            Event::Retry(retry) => {
                self.say(&format!("{}. Trying again ({} of {}).", retry.error, retry.attempt, retry.max_retries))
            }
            Event::Notice(Notice::Info(text) | Notice::Warning(text)) => self.say(&text),
            Event::Question(question) => {
                let (editor, commands, id) = (self.editor.clone(), self.client.commands.clone(), question.id.clone());
                let asking = async move {
                    commands.send(Command::Answer { answer: editor.ask(&question).await, id: question.id })
                };
                self.questions.insert(id, tokio::spawn(asking).abort_handle());
            }
            Event::QuestionClosed { id } => self.questions.remove(&id).iter().for_each(|asking| asking.abort()),
            Event::Reply { id, result } if self.prompt.as_ref().is_some_and(|(_, sent)| *sent == id) => {
                self.replied(result)
            }
            Event::RunEnd(end) => self.finish(end.outcome),
            _ => {}
        }
    }

    fn finish(&mut self, outcome: Outcome) {
        let reason = match outcome {
            Outcome::Completed => Ok(if self.cut_off { "max_tokens" } else { "end_turn" }),
            Outcome::Declined(why) => {
                self.say(&why);
                Ok("end_turn")
            }
            Outcome::Aborted => Ok("cancelled"),
            Outcome::Failed(error) if error.code == ErrorCode::Limit => Ok("max_turn_requests"),
            Outcome::Failed(error) => Err(error),
        };
        respond(
            &self.editor.peer,
            self.prompt.take().map(|(id, _)| id).as_ref(),
            reason.map(|reason| json!({ "stopReason": reason })),
        );
    }

    fn replay(&mut self, entry: &Entry) {
        if matches!(entry.body, EntryBody::Compaction(_)) {
            return self.say("The conversation so far was compacted.");
        }
        let Some(message) = entry.message() else { return };
        match &**message {
            Message::User(user) => match (&user.typed, &user.content) {
                (Some(text), _) | (None, Content::Text(text)) => {
                    self.editor.update(updates::chunk(USER, &entry.id, &Block::text(text)))
                }
                (None, Content::Blocks(blocks)) => {
                    blocks.iter().for_each(|block| self.editor.update(updates::chunk(USER, &entry.id, block)))
                }
            },
            Message::Assistant(answer) => {
                let shown =
                    answer.content.iter().filter_map(|block| Some(updates::chunk(kind_of(block)?, &entry.id, block)));
                shown.for_each(|chunk| self.editor.update(chunk));
                answer.tool_calls().for_each(|call| self.call_started(Arc::new(call.clone())));
            }
            Message::ToolResult(result) => {
                self.call_changed(&result.tool_call_id, &result.content, &result.details, Some(result.is_error))
            }
            Message::Custom(_) => {}
        }
    }

    fn call_started(&mut self, call: Arc<ToolCall>) {
        self.editor.update(updates::call_started(&call, Path::new(&self.state.cwd)));
        self.calls.insert(call.id.clone(), call);
    }

    fn call_changed(&mut self, id: &str, content: &[Block], details: &Value, failed: Option<bool>) {
        if let Some(call) = if failed.is_some() { self.calls.remove(id) } else { self.calls.get(id).cloned() } {
            self.editor.update(updates::call_changed(&call, Path::new(&self.state.cwd), content, details, failed));
        }
    }

    /// A word from rpi itself, set apart from the model's.
    fn say(&self, text: &str) {
        let quoted = format!("\n\n> {}\n\n", text.replace('\n', "\n> "));
        self.editor.update(updates::chunk(ANSWER, &rpi_agent::new_id(), &Block::text(quoted)));
    }
}

fn kind_of(block: &Block) -> Option<&'static str> {
    match block {
        Block::Text { .. } => Some(ANSWER),
        Block::Thinking { .. } => Some(THOUGHT),
        Block::ToolCall(_) | Block::Image(_) => None,
    }
}
