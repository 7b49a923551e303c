//! What a client needs in order to draw a session.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{AssistantMessage, Decor, Delivery, Entry, Message, Question, Run, ThinkingLevel, ToolCall, Usage};

/// A session at one moment. The events that follow it carry on from there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub state: State,
    pub meter: Meter,
    /// The recent end of the branch. [`Command::GetEntries`](crate::Command::GetEntries) has the rest.
    pub recent: Page,
    pub queue: Vec<Queued>,
    pub jobs: Vec<Job>,
    pub run: Option<Run>,
    /// The answer in progress, and its entry id.
    pub answer: Option<(String, AssistantMessage)>,
    pub running_calls: Vec<Arc<ToolCall>>,
    pub questions: Vec<Question>,
    /// The conversation ends in something that the model has not answered.
    pub unanswered: bool,
    pub decor: Decor,
}

/// Consecutive entries of a branch, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Page {
    pub entries: Vec<Arc<Entry>>,
    pub has_older: bool,
}

impl Page {
    /// The public form of the answer to a [`BranchQuery`](crate::BranchQuery), which RPC and plugins share.
    pub fn into_branch_result(self) -> impl Serialize {
        #[derive(Serialize)]
        struct BranchResult {
            count: usize,
            entries: Vec<Arc<Entry>>,
            filtered: bool,
        }
        BranchResult { count: self.entries.len(), entries: self.entries, filtered: true }
    }
}

/// The facts that change only when somebody changes them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub session_id: String,
    /// Where the session is or will be saved, if it is kept in a file.
    pub session_path: Option<String>,
    pub name: Option<String>,
    pub cwd: String,
    /// The home folder on the session's machine, for shortening paths.
    pub home: Option<String>,
    pub git_branch: Option<String>,
    /// `None` until a provider is set up.
    pub model: Option<ModelInfo>,
    pub thinking: ThinkingLevel,
    pub tools: Vec<ToolInfo>,
    /// Templates, skills and the commands of extensions. They are sent as prompts that start with `/name`.
    pub commands: Vec<CommandInfo>,
    pub trust: Trust,
    pub sandbox: SandboxMode,
    pub preferences: Preferences,
}

/// How full the window is, and what the session has cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    pub context_tokens: u64,
    /// The part of `context_tokens` that no provider has counted yet.
    pub estimated_tokens: u64,
    pub window: u64,
    /// The whole session's, on all branches.
    pub usage: Usage,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelInfo {
    pub provider: String,
    pub id: String,
    pub name: String,
    pub api: String,
    pub context_window: u64,
    pub max_tokens: u64,
    pub images: bool,
    /// Only `Off` for a model that does not think.
    pub thinking_levels: Vec<ThinkingLevel>,
    /// US dollars per million input and output tokens.
    pub price: (f64, f64),
    /// It has a credential, or needs none.
    pub ready: bool,
}

impl ModelInfo {
    /// `provider/id`.
    pub fn full_id(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolInfo {
    pub name: String,
    pub description: String,
    pub active: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandInfo {
    /// Without the slash. A skill's is `skill:name`.
    pub name: String,
    pub description: String,
    pub source: CommandSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandSource {
    Template,
    Skill,
    /// A plugin's, or the MCP client's.
    Extension,
}

/// Whether the project's own `.rpi` folder applies. The user is asked when there are `items` and no `decision`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trust {
    pub decision: Option<bool>,
    /// What trust loads, one line each.
    pub items: Vec<String>,
}

/// Where tools may write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxMode {
    #[default]
    Workspace,
    ReadOnly,
    Off,
}

/// The settings that an interactive client acts on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Preferences {
    pub theme: Option<Theme>,
    /// Action id to keys, such as `app.exit` to `ctrl+d`.
    pub keybindings: BTreeMap<String, Vec<String>>,
    /// The models to cycle through, as `provider/id` or `id`.
    pub scoped_models: Vec<String>,
    pub double_escape: DoubleEscape,
    pub hide_thinking: bool,
    pub quiet_startup: bool,
    pub editor_padding: Option<u16>,
    pub autocomplete_rows: Option<u16>,
}

/// A preset, or a theme file. When the file changes, a new [`State`] carries its new text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Theme {
    pub name: String,
    pub file: Option<ThemeFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThemeFile {
    pub path: String,
    /// The file's content. Its syntax is checked; its keys and colours are not.
    pub json: serde_json::Value,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DoubleEscape {
    #[default]
    Tree,
    Fork,
    None,
}

/// A message that waits its turn. `id` will be its entry id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queued {
    pub id: String,
    pub delivery: Delivery,
    pub message: Arc<Message>,
}

/// A command that runs, or ran, in the background.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: u32,
    pub command: String,
    pub log_path: String,
    pub started_at: u64,
    /// How it ended, such as `exited with code 1`. `None` while it runs.
    pub ended: Option<String>,
}
