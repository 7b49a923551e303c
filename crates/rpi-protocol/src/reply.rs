//! The answers to commands.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{FileDiff, ModelInfo, Page, Queued, RestorePlan, Snapshot, Theme, Usage};

/// [`Command`](crate::Command) says which one each command gets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done,
    Started {
        run_id: String,
    },
    Queued {
        id: String,
    },
    Dequeued(Vec<Queued>),
    Appended {
        id: String,
    },
    Text(String),
    Json(Value),
    Path(String),
    Paths(Vec<String>),
    Snapshot(Box<Snapshot>),
    Entries(Page),
    Identity(Identity),
    Journal(Vec<Value>),
    /// Every entry of the session, oldest first, so parents come before their children.
    Tree {
        nodes: Vec<TreeNode>,
        leaf_id: Option<String>,
    },
    Context(ContextReport),
    Stats(Stats),
    RestorePlan(RestorePlan),
    Diff(Vec<FileDiff>),
    Models(Vec<ModelInfo>),
    Sessions(Vec<SessionInfo>),
    Providers(Vec<ProviderInfo>),
    Settings(Vec<Setting>),
    Themes(Vec<Theme>),
}

/// Why a command was refused or a run failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub code: ErrorCode,
    /// The cause and the next step, for people.
    pub message: String,
    /// What a provider really sent.
    pub raw: Option<String>,
}

impl Error {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), raw: None }
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// The stable part of an error, for programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    /// A run is under way.
    Busy,
    /// No run is under way.
    Idle,
    Invalid,
    NotFound,
    /// No model is set up, or the model has no credential.
    NoCredential,
    Config,
    /// Another process has the session open.
    Locked,
    /// A file could not be read or written.
    Storage,
    Provider,
    /// The model kept repeating a call that fails.
    Stuck,
    /// The run reached its limit on turns or cost.
    Limit,
    Unsupported,
    /// A plugin refused to let the session start.
    Vetoed,
    /// The session has ended.
    Closed,
}

/// Tells whether the conversation is still on the same branch: it is if all but `leaf_id` match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub session_id: String,
    pub lane: String,
    /// New each time that a session's storage is attached.
    pub binding_id: String,
    /// The `seq` of the latest explicit move of the leaf, or 0.
    pub generation: u64,
    pub leaf_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeNode {
    pub id: String,
    pub parent_id: Option<String>,
    pub kind: NodeKind,
    /// A prompt's whole text, as typed; the start of anything else.
    pub text: String,
    pub label: Option<String>,
    pub timestamp: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeKind {
    Prompt,
    Answer,
    ToolResult,
    Shell,
    /// A compaction, or the summary of another branch.
    Summary,
    Checkpoint,
    /// Notes, custom entries and changes of settings.
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ContextReport {
    pub items: Vec<ContextItem>,
    pub window: u64,
    /// Past this many tokens the context is compacted, if `auto_compaction` is on.
    pub threshold: u64,
    pub keep_recent_tokens: u64,
    pub auto_compaction: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContextItem {
    /// `System prompt`, `Tools` or `Conversation`.
    pub group: String,
    pub label: String,
    /// An estimate.
    pub tokens: u64,
}

/// Counts over the whole session, on all branches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub prompts: u64,
    pub answers: u64,
    pub tool_calls: u64,
    pub messages: u64,
    pub compactions: u64,
    /// The journal's runs, by kind.
    pub operations: std::collections::BTreeMap<String, u64>,
    /// Since the session was attached.
    pub retries: u64,
    pub usage: Usage,
    /// Keyed by `provider/model`.
    pub by_model: Vec<(String, Usage)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionInfo {
    pub id: String,
    pub path: String,
    pub cwd: String,
    pub name: Option<String>,
    /// The start of the first prompt.
    pub first_prompt: String,
    pub created_at: u64,
    pub modified_at: u64,
    pub bytes: u64,
    /// A process, maybe this one, has it open.
    pub open: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderInfo {
    pub id: String,
    pub base_url: String,
    /// A server on the user's own machine, which is set up by address and not by key.
    pub local: bool,
    /// The environment variable that can hold its key.
    pub key_variable: Option<String>,
    /// Where its credential comes from, if it has one.
    pub credential_source: Option<String>,
}

/// A setting that can be chosen from a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub key: String,
    pub description: String,
    pub value: Value,
    pub choices: Vec<Value>,
}
