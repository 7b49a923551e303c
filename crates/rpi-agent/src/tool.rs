//! What a tool is, and what it can do while it runs.

use futures_util::future::BoxFuture;
use rpi_protocol::{Answer, Question, ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

/// Something that the model can call.
pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;

    /// Whether it changes nothing, and so needs no checkpoint.
    fn read_only(&self) -> bool {
        false
    }

    /// Such calls of one reply run together. Any other waits for those before it and holds back those after it.
    fn runs_alongside(&self) -> bool {
        self.read_only()
    }

    /// Runs one call, on the session's own task: work that may block for long belongs on another thread.
    ///
    /// Once the call is cancelled it has 50 ms to return what it has, and is then dropped. A panic costs this call.
    fn call<'a>(&'a self, arguments: &'a Value, call: &'a Call) -> BoxFuture<'a, ToolResult>;
}

/// An error goes back to the model as a failed result, and the run goes on.
pub type ToolResult = Result<ToolOutput, ToolError>;

pub type ToolError = Box<dyn std::error::Error + Send + Sync>;

/// Reads a call's arguments, with an error that names the one at fault.
pub fn parse_arguments<'a, T: Deserialize<'a>>(arguments: &'a Value) -> Result<T, ToolError> {
    serde_path_to_error::deserialize(arguments).map_err(|error| format!("Invalid arguments: {error}").into())
}

/// A running call's line to its session.
#[derive(Clone)]
pub struct Call {
    pub id: String,
    /// Fires when the user interrupts the run.
    pub cancel: CancellationToken,
    signals: mpsc::UnboundedSender<Signal>,
}

/// What running calls send to whoever runs them.
pub enum Signal {
    Progress {
        call_id: String,
        output: ToolOutput,
    },
    /// Dropping `answer` means that there is nobody to ask.
    Ask {
        question: Question,
        answer: oneshot::Sender<Option<Answer>>,
    },
}

/// Why a question got no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unanswered {
    Dismissed,
    NobodyToAsk,
}

impl Call {
    pub fn new(id: String, cancel: CancellationToken, signals: mpsc::UnboundedSender<Signal>) -> Self {
        Self { id, cancel, signals }
    }

    /// Shows all that the call has so far, in place of what it showed before.
    pub fn progress(&self, output: ToolOutput) {
        // Once the run is over, nobody is watching.
        let _ = self.signals.send(Signal::Progress { call_id: self.id.clone(), output });
    }

    /// Puts a question to the user, and waits.
    pub async fn ask(&self, question: Question) -> Result<Answer, Unanswered> {
        let (answer, answered) = oneshot::channel();
        let question = Question { call_id: Some(self.id.clone()), ..question };
        self.signals.send(Signal::Ask { question, answer }).map_err(|_| Unanswered::NobodyToAsk)?;
        answered.await.map_err(|_| Unanswered::NobodyToAsk)?.ok_or(Unanswered::Dismissed)
    }
}

/// Runs `work` on a thread where it may block. A panic carries on in the caller.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (done, result) = oneshot::channel();
    // Behind one type, so that the binary holds one copy of Tokio's task and not one for each caller.
    let job: Box<dyn FnOnce() + Send> = Box::new(move || _ = done.send(work()));
    if let Err(Ok(panic)) = tokio::task::spawn_blocking(job).await.map_err(tokio::task::JoinError::try_into_panic) {
        std::panic::resume_unwind(panic);
    }
    match result.await {
        Ok(value) => value,
        // The runtime is shutting down, and is about to drop the caller.
        Err(_) => std::future::pending().await,
    }
}
