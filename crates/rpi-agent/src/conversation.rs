//! What the loop needs from whoever owns the conversation.

use std::sync::Arc;

use rpi_ai::{AnswerStream, Draft, ProviderError, RetryPolicy, Secrets};
use rpi_protocol::{Answer, Error, Event, Message, Outcome, Question, ToolCall};
use tokio::sync::oneshot;

use crate::Tool;

/// The loop borrows its conversation for a whole run, and does all its waiting inside [`Self::wait`]. So the owner can
/// go on serving commands during a run, with no lock and no second task.
pub trait Conversation: Send {
    fn rules(&self) -> &Rules;

    /// The tools that the model may call.
    fn tools(&self) -> &[Arc<dyn Tool>];

    /// Starts one attempt at the next answer.
    fn request(&mut self) -> Result<(Draft, Box<dyn AnswerStream>), Error>;

    /// Stores a message. Nothing acts on it before this returns.
    fn record(&mut self, id: String, message: Arc<Message>) -> Result<(), Error>;

    /// The dollars that count toward this run's limit: for answers, for tools, and for what the owner asks a model.
    fn spent(&self) -> f64;

    fn emit(&mut self, event: Event);

    fn wait<F: Future<Output: Send> + Send>(&mut self, future: F) -> impl Future<Output = F::Output> + Send {
        future
    }

    /// Runs before each request: the place to make room in the window.
    fn prepare(&mut self) -> impl Future<Output = Result<(), Halt>> + Send {
        async { Ok(()) }
    }

    /// Tries to remove the cause of an error that no retry mends. Returns whether to ask again.
    fn recover(&mut self, _error: &ProviderError) -> impl Future<Output = Result<bool, Halt>> + Send {
        async { Ok(false) }
    }

    /// Runs before each call. An error becomes the call's result, and the tool is not run.
    fn admit(&mut self, _call: &ToolCall, _tool: &dyn Tool) -> impl Future<Output = Result<(), String>> + Send {
        async { Ok(()) }
    }

    /// Runs after each turn, before queued input is taken: the last chance to queue some.
    fn after_turn(&mut self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Records the input that is due, and returns whether there was any. `finished`: the model has no more to do.
    fn take_queued(&mut self, _finished: bool) -> Result<bool, Error> {
        Ok(false)
    }

    /// Puts a tool's question to the user. Dropping `answer` says that there is nobody to ask.
    fn ask(&mut self, _question: Question, _answer: oneshot::Sender<Option<Answer>>) {}
}

/// The limits of a run.
#[derive(Clone, Default)]
pub struct Rules {
    pub retry: RetryPolicy,
    /// Masked in answers, results and errors.
    pub secrets: Secrets,
    /// Answers in one run.
    pub max_turns: Option<u32>,
    /// US dollars in one run. The answer that passes it is the last, and so is the first if it has no price.
    pub max_cost: Option<f64>,
}

/// Why a run stops short.
#[derive(Debug)]
pub enum Halt {
    Aborted,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Halt> for Outcome {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Aborted => Self::Aborted,
            Halt::Failed(error) => Self::Failed(error),
        }
    }
}
