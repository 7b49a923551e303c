//! One call of a tool.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::time::Duration;

use serde_json::{Value, json};

use crate::abi::Step;
use crate::{Action, Host, Result};

/// How often a dialog or a child is asked how it stands.
const POLL: Duration = Duration::from_millis(20);

pub struct Call {
    pub id: String,
    /// The session's working folder.
    pub cwd: PathBuf,
    pub session_id: String,
    pub host: Host,
    /// Shows that a request for a child comes from this call.
    pub(crate) key: Value,
    pub(crate) cancelled: Arc<AtomicBool>,
    pub(crate) steps: Sender<(u32, String)>,
}

/// What a tool returns.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub text: String,
    /// Stored with the result, and never sent to the model.
    pub details: Value,
    /// Ends the run.
    pub terminate: bool,
}

impl<T: Into<String>> From<T> for Output {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl Output {
    pub(crate) fn encode(self) -> String {
        let Self { text, details, terminate } = self;
        json!({ "content": [{ "type": "text", "text": text }], "details": details, "terminate": terminate }).to_string()
    }
}

impl Call {
    /// Whether the user has interrupted. rpi no longer waits then, but only the tool can stop its own work.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    /// Shows all that the call has so far.
    pub fn progress(&self, output: impl Into<Output>) {
        // Once the call is cancelled, nobody is watching.
        let _ = self.steps.send((Step::PENDING, output.into().encode()));
    }

    /// Has the user pick one of `options` or, if there are none, type an answer. `None` is a dismissal. It fails where
    /// there is nobody to ask.
    pub fn ask(&self, question: &str, options: &[&str]) -> Result<Option<String>> {
        let ui = json!({ "question": question, "options": options });
        self.host.action(Action::UiDialog, json!({ "requestId": self.id, "toolCallId": self.id, "ui": ui }))?;
        let end = self.poll(Action::UiDialog, json!({ "op": "poll", "requestId": self.id }), "pending")?;
        Ok(end["answer"]["values"][0].as_str().map(str::to_owned))
    }

    /// Has a child agent do `task`, and returns its last answer.
    pub fn delegate(&self, task: &str) -> Result<String> {
        let start = json!({ "op": "start", "task": task, "__rpiRuntimeKey": self.key });
        let child = self.host.action(Action::ChildAgent, start)?;
        let request = |op: &str| json!({ "op": op, "childId": child["childId"], "__rpiRuntimeKey": self.key });
        let end = self.poll(Action::ChildAgent, request("poll"), "running")?;
        self.host.action(Action::ChildAgent, request("dispose"))?;
        match end["error"].as_str() {
            Some(error) => Err(error.into()),
            None => Ok(end["result"]["text"].as_str().unwrap_or_default().to_owned()),
        }
    }

    fn poll(&self, action: Action, request: Value, unfinished: &str) -> Result<Value> {
        while !self.is_cancelled() {
            let state = self.host.action(action, request.clone())?;
            if state["status"] != unfinished {
                return Ok(state);
            }
            std::thread::sleep(POLL);
        }
        Err("the call was interrupted".into())
    }
}
