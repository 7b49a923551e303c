//! Runtime actions: what a plugin asks of its session. Each blocks the plugin's thread until it is answered.

use std::sync::Arc;

use rpi_harness::WeakSessionHandle;
use rpi_plugin_sdk::Action;
use rpi_protocol::{
    BranchQuery, Client, Command, CustomMessage, Delivery, Event, Message, Outcome, Prompt, Reply, Show, State,
    ThinkingLevel, ask, now,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::caller::Caller;
use super::children;
use super::hub::Hub;
use super::tool::read_blocks;

pub(super) type Refusal = Box<dyn std::error::Error + Send + Sync>;

/// Returns the code and the output.
pub(super) fn serve(id: u32, arguments: &str, handle: usize) -> (i32, String) {
    let refusal = |code, why: String| (code, json!({ "error": why }).to_string());
    let current = Caller::current();
    let Some(caller) = current.clone().or_else(|| Caller::find(handle)).filter(|_| handle != 0) else {
        return (-1, String::new());
    };
    let Some(hub) = caller.hub.upgrade() else { return (-2, String::new()) };
    let Some(action) = Action::from_number(id) else { return refusal(2, format!("there is no action {id}")) };
    let mut arguments: serde_json::Map<_, _> = serde_json::from_str(arguments).unwrap_or_default();
    let key = arguments.remove("__rpiRuntimeKey").unwrap_or_default();
    let arguments = Value::Object(arguments);
    let drawn =
        |(result, changed): (Result<(), Refusal>, bool)| result.map(|()| json!({ "ok": true, "changed": changed }));
    let result = match (action, hub.link.get()) {
        (Action::GetCliFlag, _) => {
            required(&arguments, "name").map(|name| json!({ "value": hub.setup.flags.get(name) }))
        }
        (Action::StdioLifecycle, _) if arguments["op"] == "status" => Ok(json!({ "owner": false, "exitCode": null })),
        (Action::StdioLifecycle, _) => Err("no plugin owns stdin and stdout".into()),
        (Action::SetStatus, _) => drawn(hub.change_board(|board| board.set_status(&arguments))),
        (Action::UiComponent, _) => drawn(hub.change_board(|board| board.change_panel(&caller.plugin, &arguments))),
        (_, None) => Err("there is no session yet".into()),
        (_, Some(link)) => {
            let invocation = caller.invocation.as_ref();
            let is_the_call = invocation.is_some_and(|it| current.is_some() || key == it.key);
            let session = invocation.map_or(&link.session, |it| &it.session);
            let request = Request { hub: &hub, caller: &caller, is_the_call, session, arguments };
            link.runtime.block_on(request.perform(action))
        }
    };
    result.map_or_else(|why| refusal(1, why.to_string()), |output| (0, output.to_string()))
}

pub(super) fn parse<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, Refusal> {
    rpi_agent::parse_arguments(value)
}

pub(super) fn required<'a>(arguments: &'a Value, key: &str) -> Result<&'a str, Refusal> {
    let text = arguments[key].as_str().filter(|text| !text.trim().is_empty());
    Ok(text.ok_or_else(|| format!("`{key}` must be a non-empty string"))?)
}

/// How a run went, as plugins are told.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RunReport {
    status: &'static str,
    run_id: String,
    leaf_id: Option<String>,
    final_entry_id: Option<String>,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl RunReport {
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::RunStart(run) => *self = Self { status: "aborted", run_id: run.id.clone(), ..Self::default() },
            Event::Entry(entry) => {
                if let Some(Message::Assistant(answer)) = entry.message().map(|message| &**message) {
                    self.final_entry_id = Some(entry.id.clone());
                    Some(answer.text()).into_iter().filter(|it| !it.trim().is_empty()).for_each(|it| self.text = it);
                }
            }
            Event::RunEnd(end) => {
                (self.status, self.leaf_id) = (end.outcome.name(), end.leaf_id.clone());
                self.error = if let Outcome::Failed(error) = &end.outcome { Some(error.to_string()) } else { None };
            }
            _ => {}
        }
    }
}

struct Request<'a> {
    hub: &'a Arc<Hub>,
    caller: &'a Caller,
    /// It is known to come from a running call of a tool.
    is_the_call: bool,
    session: &'a WeakSessionHandle,
    arguments: Value,
}

impl Request<'_> {
    async fn perform(&self, action: Action) -> Result<Value, Refusal> {
        let (session, arguments) = (self.session, &self.arguments);
        let text = |key: &str| arguments[key].as_str().map(str::to_owned);
        let needed = |key| required(arguments, key).map(str::to_owned);
        Ok(match action {
            Action::SendMessage => self.send_message().await?,
            Action::SendUserMessage => json!(self.run(Command::Prompt(Prompt::new(needed("text")?))).await?),
            Action::AppendEntry => {
                let command = match (text("customType"), arguments.get("message")) {
                    (Some(custom_type), _) => {
                        Command::AppendEntry { custom_type, data: arguments.get("data").cloned() }
                    }
                    (None, Some(message)) => Command::AppendMessage { message: Box::new(read_message(message)?) },
                    (None, None) => return Err("give `customType` or `message`".into()),
                };
                json!({ "entryId": self.add(command).await? })
            }
            Action::GetSessionBranch => {
                let query = BranchQuery::parse(arguments.as_object().expect("arguments are an object"))?;
                let page = ask!(session.client(), Command::GetCustomEntries(query), Reply::Entries(page) => page);
                json!(page.into_branch_result())
            }
            Action::SetSessionName => self.set(Command::SetName { name: text("name") }).await?,
            Action::GetActiveTools => json!({ "tools": active_tools(&session.state().await?) }),
            Action::SetActiveTools => self.set(Command::SetTools { names: parse(&arguments["tools"])? }).await?,
            Action::SetModel => {
                self.set(Command::SetModel { pattern: needed("model")? }).await?;
                json!({ "model": session.state().await?.model.map(|model| model.id) })
            }
            Action::GetThinkingLevel => json!({ "level": session.state().await?.thinking }),
            Action::SetThinkingLevel => {
                self.set(Command::SetThinking { level: needed("level")?.parse::<ThinkingLevel>()? }).await?
            }
            Action::GetSystemPrompt => {
                json!({ "prompt": ask!(session.client(), Command::GetSystemPrompt, Reply::Text(text) => text) })
            }
            Action::GetExecutionContext => {
                let state = session.state().await?;
                let model =
                    state.model.as_ref().map(|it| json!({ "id": it.id, "provider": it.provider, "api": it.api }));
                json!({
                    "model": model, "thinkingLevel": state.thinking, "tools": active_tools(&state), "childAgent": true,
                    "cwd": state.cwd, "sessionId": state.session_id,
                })
            }
            Action::Compact => {
                let report = self.run(Command::Compact { instructions: text("customInstructions") }).await?;
                json!({ "runId": report.run_id, "outcome": report.error.as_deref().unwrap_or(report.status) })
            }
            Action::NewSession => self.switch(Command::NewSession).await?,
            Action::Fork => self.switch(Command::Fork { reference: None, entry_id: None }).await?,
            Action::SwitchSession => self.switch(Command::OpenSession { reference: needed("id")? }).await?,
            Action::NavigateTree => {
                let (target, summarize) = (text("targetId"), arguments["summarize"] == true);
                let instructions = text("customInstructions");
                let report = self.run(Command::Navigate { target: target.clone(), summarize, instructions }).await?;
                if let Some((entry_id, label)) = target.zip(text("label")) {
                    self.set(Command::SetLabel { entry_id, label: Some(label) }).await?;
                }
                json!(report)
            }
            Action::Reload => {
                let session = session.clone();
                tokio::spawn(async move { session.reload_when_idle().await });
                Value::Null
            }
            Action::UiDialog => {
                let asked = self.hub.session().filter(|_| self.hub.setup.attended);
                self.hub.dialogs.serve(self.caller, asked, arguments)?
            }
            Action::SetEditorText => {
                let text = text("text").ok_or("`text` must be a string")?;
                let (chars, append) = (text.chars().count(), arguments["mode"] == "append");
                let send_after_ms = arguments["autoSendMs"].as_u64();
                self.hub.show(Show::Draft { text, append, send_after_ms });
                json!({ "ok": true, "chars": chars })
            }
            Action::ChildAgent => {
                let invocation = self.caller.invocation.as_ref().filter(|_| self.is_the_call);
                children::serve(invocation.ok_or("only a running call of a tool can have children")?, arguments).await?
            }
            Action::SideQuestion => return Err("rpi has no side questions".into()),
            Action::GetCliFlag | Action::StdioLifecycle | Action::SetStatus | Action::UiComponent => {
                unreachable!("these need no session")
            }
        })
    }

    async fn set(&self, command: Command) -> Result<Value, Refusal> {
        self.session.client().call(command).await?;
        Ok(Value::Null)
    }

    async fn switch(&self, command: Command) -> Result<Value, Refusal> {
        self.set(command).await?;
        Ok(json!({ "sessionId": self.session.state().await?.session_id }))
    }

    /// Returns the id that the entry has, or will have.
    async fn add(&self, command: Command) -> Result<String, Refusal> {
        Ok(ask!(self.session.client(), command, Reply::Appended { id } | Reply::Queued { id } => id))
    }

    /// Waits for the run that `command` starts, except in a handler, for which the run itself would wait.
    async fn run(&self, command: Command) -> Result<RunReport, Refusal> {
        let mut client: Client = self.session.client();
        let Reply::Started { run_id } = client.call(command).await? else {
            return Ok(RunReport { status: "completed", ..RunReport::default() });
        };
        if self.hub.is_on_worker() {
            return Ok(RunReport { status: "started", run_id, ..RunReport::default() });
        }
        let mut report = RunReport::default();
        while let Some(event) = client.events.next().await {
            report.observe(&event);
            if matches!(event, Event::RunEnd(end) if end.id == run_id) {
                return Ok(report);
            }
        }
        Err("the session has ended".into())
    }

    async fn send_message(&self) -> Result<Value, Refusal> {
        let arguments = &self.arguments;
        let option = |key: &str| arguments.get(key).unwrap_or(&arguments["options"][key]);
        let message = Box::new(match arguments.get("message") {
            Some(message) => read_message(message)?,
            None => Message::user(required(arguments, "text")?),
        });
        let (when, trigger) = (option("deliverAs").as_str().unwrap_or("steer"), option("triggerTurn").as_bool());
        let delivery = match when {
            "steer" => Delivery::Steer,
            "followUp" => Delivery::FollowUp,
            "nextTurn" => Delivery::NextRun,
            _ => return Err("`deliverAs` must be steer, followUp or nextTurn".into()),
        };
        let running = self.session.client().snapshot().await?.run.is_some();
        if delivery == Delivery::NextRun || running && trigger != Some(false) {
            let id = self.add(Command::Queue { message, delivery }).await?;
            return Ok(json!({ "status": "queued", "entryId": id, "deliverAs": when }));
        }
        let id = self.add(Command::AppendMessage { message }).await?;
        Ok(match (running, trigger) {
            (true, _) => json!({ "status": "queued", "entryId": id, "queue": "context" }),
            (false, Some(true)) => json!(self.run(Command::Continue).await?),
            (false, _) => json!({ "status": "appended", "entryId": id }),
        })
    }
}

fn active_tools(state: &State) -> Vec<&str> {
    state.tools.iter().filter(|tool| tool.active).map(|tool| &*tool.name).collect()
}

/// A stored message, or the short form of a note.
fn read_message(message: &Value) -> Result<Message, Refusal> {
    let Some(custom_type) = message.get("customType").filter(|_| message.get("kind").is_none()) else {
        return parse(message);
    };
    let data =
        json!({ "customType": custom_type, "display": message["display"] != false, "details": message["details"] });
    let (role, content) = (CustomMessage::NOTE.to_owned(), read_blocks(&message["content"]));
    Ok(Message::Custom(CustomMessage { role, content, data, timestamp: now() }))
}
