//! What a session tells its clients.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    AssistantMessage, Decor, Delta, Entry, Error, Job, Meter, Question, Queued, Reply, Show, Snapshot, State, ToolCall,
    ToolOutput,
};

/// A client's first event is a `Snapshot`. A prompt's run then reads:
///
/// ```text
/// RunStart, Entry (the prompt),
///   { TurnStart, AnswerStart, Delta.., Entry (the answer), { ToolStart, ToolProgress.., ToolEnd, Entry }.., TurnEnd }..
/// RunEnd
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// Replaces all that the client knows: on attaching, and after the session or its branch is switched.
    Snapshot(Box<Snapshot>),
    /// Goes only to the client that asked.
    Reply {
        id: u64,
        result: Result<Reply, Error>,
    },
    State(Box<State>),
    Meter(Meter),
    Queue(Vec<Queued>),
    Jobs(Vec<Job>),

    RunStart(Run),
    RunEnd(RunEnd),
    TurnStart,
    TurnEnd,
    /// A request is on its way. `id` will be the answer's entry id, and `message` is still empty.
    AnswerStart {
        id: String,
        message: Box<AssistantMessage>,
    },
    Delta(Delta),
    /// The attempt failed and is not stored. Another `AnswerStart` follows, unless the run ends.
    AnswerDiscarded {
        id: String,
        message: Box<AssistantMessage>,
    },
    Retry(Retry),
    /// An entry is in the log and is the new leaf. For an answer, this ends its stream.
    Entry(Arc<Entry>),

    ToolStart(Arc<ToolCall>),
    /// All that the call has to show so far; it replaces earlier progress.
    ToolProgress {
        call_id: String,
        output: Arc<ToolOutput>,
    },
    /// Calls end in any order. Their results are stored in call order.
    ToolEnd {
        call_id: String,
        output: Arc<ToolOutput>,
        duration_ms: u64,
    },

    /// A compaction entry follows, unless it fails or is interrupted.
    CompactionStart {
        manual: bool,
    },
    CompactionEnd {
        manual: bool,
    },
    Question(Question),
    /// Somebody answered, or the answer is no longer needed.
    QuestionClosed {
        id: String,
    },
    Notice(Notice),
    Decor(Decor),
    Show(Show),
}

impl Event {
    /// Takes in `next` if a reader that has seen neither loses nothing by it. Returns whether it did.
    pub(crate) fn absorb(&mut self, next: &Self) -> bool {
        match (self, next) {
            (Self::Delta(delta), Self::Delta(next)) => delta.absorb(next),
            (Self::ToolProgress { call_id, output }, Self::ToolProgress { call_id: next, output: newer })
                if call_id == next =>
            {
                *output = newer.clone();
                true
            }
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub kind: RunKind,
    pub started_at: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    Prompt,
    Compaction,
    Navigation,
    Shell { command: String, share: bool },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunEnd {
    pub id: String,
    pub outcome: Outcome,
    pub leaf_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Completed,
    Aborted,
    /// There was nothing to do, for the reason given.
    Declined(String),
    Failed(Error),
}

impl Outcome {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Aborted => "aborted",
            Self::Declined(_) => "declined",
            Self::Failed(_) => "failed",
        }
    }
}

/// The next attempt starts in `delay_ms`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    /// From 1.
    pub attempt: u32,
    pub max_retries: u32,
    pub delay_ms: u64,
    pub error: Error,
}

/// Something that the user should know and need not answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    Info(String),
    Warning(String),
}
