//! What a client can ask of a session.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Answer, Content, Gesture, Message, Restore, ThinkingLevel, present};

/// A command, and the id that its one [`Event::Reply`](crate::Event::Reply) will carry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: u64,
    pub command: Command,
}

/// Each variant names its [`Reply`](crate::Reply); where none is named, it is `Done`.
///
/// Commands that start a run reply `Started` at once and end with [`Event::RunEnd`](crate::Event::RunEnd). They, and
/// those marked *idle*, are refused with [`ErrorCode::Busy`](crate::ErrorCode::Busy) during a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Starts a run, or joins the queue of the one under way: `Started` or `Queued`. One that is to be expanded and
    /// names an extension's command runs that instead: `Json`.
    Prompt(Prompt),
    /// Runs an extension's command: `Json`.
    RunCommand {
        name: String,
        arguments: String,
    },
    /// Queues a message, and never starts a run: `Queued`.
    Queue {
        message: Box<Message>,
        delivery: Delivery,
    },
    /// Removes one queued message, or all that would join the current run: `Dequeued`.
    Dequeue {
        id: Option<String>,
    },
    /// Starts a run on the conversation as it stands, if it ends in something unanswered; else `Done`.
    Continue,
    /// Starts a run that compacts the context.
    Compact {
        instructions: Option<String>,
    },
    /// Starts a run of the user's own command, outside the sandbox. Its output comes as tool progress whose call id
    /// is the run's id. With `share`, the model sees the result.
    Shell {
        command: String,
        share: bool,
    },
    /// Interrupts the run. Queued messages stay queued, and wait for the next one.
    Abort,
    /// Answers a question. `None` dismisses it.
    Answer {
        id: String,
        answer: Option<Answer>,
    },

    /// Takes `[provider/]id[:thinking]`, or a unique part of an id. Applies from the next request.
    SetModel {
        pattern: String,
    },
    SetThinking {
        level: ThinkingLevel,
    },
    SetTools {
        names: Vec<String>,
    },
    SetName {
        name: Option<String>,
    },
    SetLabel {
        entry_id: String,
        label: Option<String>,
    },
    /// Appends a custom entry at the leaf, also during a run: `Appended`.
    AppendEntry {
        custom_type: String,
        #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
        data: Option<Value>,
    },
    /// Adds a message to the conversation, and never starts a run: `Appended`. During one, it waits until no call is
    /// open; a user's message then gets an answer.
    AppendMessage {
        message: Box<Message>,
    },
    /// Passes a key or an edit on to the extensions.
    Gesture(Gesture),

    /// *Idle.* Makes `target` the leaf (`None`: before the root), and sends every client a snapshot. With `summarize`
    /// this is a run, which first summarises the branch left behind.
    Navigate {
        target: Option<String>,
        summarize: bool,
        instructions: Option<String>,
    },
    /// *Idle.* This and the next two attach another session, and send every client a snapshot.
    NewSession,
    /// *Idle.* Takes an id or a path. A pi session is imported into a new file.
    OpenSession {
        reference: String,
    },
    /// *Idle.* Copies a branch into a new session: that of `reference`, else this one's, up to `entry_id` or the leaf.
    Fork {
        reference: Option<String>,
        entry_id: Option<String>,
    },
    /// Writes the current branch to `path`, or to a new file in the working folder: `Path`.
    Export {
        format: ExportFormat,
        path: Option<String>,
    },
    /// *Idle.* Reads settings and resources again.
    Reload,
    /// Interrupts any run, saves, and ends the session for every client.
    Close,

    /// *Idle.* Says what a restore would do, and changes nothing: `RestorePlan`.
    PreviewRestore {
        restore: Restore,
    },
    /// *Idle.* Restores files: `RestorePlan`. A file that the user changed too is left, unless `overwrite` is set.
    Restore {
        restore: Restore,
        overwrite: bool,
    },
    /// The file changes of the latest prompt that made any, or with `all` of the whole branch: `Diff`.
    GetDiff {
        all: bool,
    },
    /// Sends the running command to the background.
    Background,
    StopJob {
        id: u32,
    },

    /// What `text` stands for, if it starts with `/template` or `/skill:name`; else itself: `Text`.
    Expand {
        text: String,
    },
    /// Fails, saying why, if there is no usable model.
    CheckModel,
    /// `Text`.
    GetSystemPrompt,
    /// `Snapshot`.
    GetSnapshot,
    /// The last `limit` entries of the branch that come before `before`, or before its end: `Entries`.
    GetEntries {
        before: Option<String>,
        limit: usize,
    },
    /// `Entries`.
    GetCustomEntries(BranchQuery),
    /// Every entry of the session, on all branches, oldest first: `Entries`.
    GetLog,
    /// `Identity`.
    GetIdentity,
    /// Every record of the run journal, as stored, oldest first: `Journal`.
    GetJournal,
    /// `Tree`.
    GetTree,
    /// What fills the window: `Context`.
    GetContext,
    /// `Stats`.
    GetStats,
    /// `Models`.
    ListModels,
    /// This folder's sessions or `all`, newest first; with `search`, those whose text holds it: `Sessions`.
    ListSessions {
        all: bool,
        search: Option<String>,
    },
    /// The best fuzzy matches among the project's files: `Paths`.
    FindFiles {
        query: String,
        limit: usize,
    },
    /// The paths that start with `prefix`, spelled as it is; folders end in `/`: `Paths`.
    CompletePath {
        prefix: String,
    },

    /// Settings, credentials and trust, which belong to the program around the session.
    Host(HostCommand),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostCommand {
    /// `Providers`.
    ListProviders,
    /// Saves a key. A session without a usable model moves to this provider's default one.
    Login {
        provider: String,
        key: String,
    },
    /// Asks a local server for its models and saves it. A session without a usable model moves to the first.
    AddLocalServer {
        provider: String,
        base_url: String,
    },
    Logout {
        provider: String,
    },
    /// `Settings`.
    ListSettings,
    /// Saves a global setting and applies it. Keys nest with dots, and `null` removes one.
    SetSetting {
        key: String,
        value: Value,
    },
    /// The theme files: `Themes`.
    ListThemes,
    /// Records whether the project is trusted, or with `None` forgets it, and reloads.
    SetTrust {
        trusted: Option<bool>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub content: Content,
    /// How it joins a run under way. With `None` it is refused instead.
    pub delivery: Option<Delivery>,
    /// Expands a leading `/template` or `/skill:name`, and attaches the files mentioned as `@path` or `@"a path"`.
    pub expand: bool,
}

impl Prompt {
    /// A prompt that is sent as it is, and refused during a run.
    pub fn new(content: impl Into<Content>) -> Self {
        Self { content: content.into(), delivery: None, expand: false }
    }
}

/// When a queued message reaches the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Delivery {
    /// Before the next request.
    Steer,
    /// When the model has finished.
    FollowUp,
    /// With the next prompt.
    NextRun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ExportFormat {
    Html,
    Markdown,
    Jsonl,
}

/// Selects custom entries on the current branch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BranchQuery {
    pub custom_types: Vec<String>,
    /// Exclusive, in the chosen order.
    pub after_seq: Option<u64>,
    pub limit: Option<usize>,
    pub newest_first: bool,
}

impl BranchQuery {
    /// Reads the strict public form of the query, which RPC and plugins share.
    pub fn parse(arguments: &serde_json::Map<String, Value>) -> Result<Self, String> {
        if let Some(key) =
            arguments.keys().find(|key| !["customTypes", "afterSeq", "limit", "order"].contains(&&***key))
        {
            return Err(format!("unknown query argument `{key}`"));
        }
        let types = arguments.get("customTypes").and_then(Value::as_array).filter(|types| !types.is_empty());
        let custom_types = types
            .ok_or("`customTypes` is required and must be a non-empty string array")?
            .iter()
            .map(|item| item.as_str().filter(|name| !name.trim().is_empty()).map(str::to_owned))
            .collect::<Option<_>>()
            .ok_or("every `customTypes` item must be a non-empty string")?;
        let number = |key: &str, least: u64, error: &'static str| match arguments.get(key) {
            None | Some(Value::Null) => Ok(None),
            Some(value) => value.as_u64().filter(|number| *number >= least).map(Some).ok_or(error),
        };
        let limit = number("limit", 1, "`limit` must be a positive integer")?.map(|limit| limit as usize);
        let newest_first = match arguments.get("order").map(Value::as_str) {
            None | Some(Some("oldestFirst")) => false,
            Some(Some("newestFirst")) => true,
            Some(_) => return Err("`order` must be oldestFirst or newestFirst".to_owned()),
        };
        let after_seq = number("afterSeq", 0, "`afterSeq` must be a non-negative integer")?;
        Ok(Self { custom_types, after_seq, limit, newest_first })
    }
}
