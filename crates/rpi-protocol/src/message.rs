//! The messages of a conversation, spelled as version 4 of the session format spells them.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{is_default, now};

/// One message of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Message {
    User(UserMessage),
    Assistant(AssistantMessage),
    ToolResult(ToolResultMessage),
    Custom(CustomMessage),
}

impl Message {
    /// What a model was paid for it.
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::Assistant(answer) => Some(answer.usage),
            Self::ToolResult(result) => result.usage,
            Self::User(_) | Self::Custom(_) => None,
        }
    }

    /// A user message stamped with the current time.
    pub fn user(content: impl Into<Content>) -> Self {
        Self::User(UserMessage { content: content.into(), typed: None, timestamp: now() })
    }

    /// The message's blocks. A user message that is a plain string has none; [`Self::text`] covers both forms.
    pub fn blocks(&self) -> &[Block] {
        match self {
            Self::User(user) => user.content.blocks(),
            Self::Assistant(AssistantMessage { content, .. })
            | Self::ToolResult(ToolResultMessage { content, .. })
            | Self::Custom(CustomMessage { content, .. }) => content,
        }
    }

    pub fn timestamp(&self) -> u64 {
        match self {
            Self::User(UserMessage { timestamp, .. })
            | Self::Assistant(AssistantMessage { timestamp, .. })
            | Self::ToolResult(ToolResultMessage { timestamp, .. })
            | Self::Custom(CustomMessage { timestamp, .. }) => *timestamp,
        }
    }

    /// The message's text, without thinking, calls or images.
    pub fn text(&self) -> String {
        match self {
            Self::User(user) => user.content.text(),
            Self::Assistant(_) | Self::ToolResult(_) | Self::Custom(_) => text_of(self.blocks()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "role", rename = "user")]
pub struct UserMessage {
    pub content: Content,
    /// What the user typed, where a template or skill expanded it into `content`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub typed: Option<String>,
    #[serde(default)]
    pub timestamp: u64,
}

impl UserMessage {
    pub fn as_typed(&self) -> String {
        self.typed.clone().unwrap_or_else(|| self.content.text())
    }
}

/// What a user says: a string, or text and images in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum Content {
    Text(String),
    Blocks(Vec<Block>),
}

impl Content {
    pub fn blocks(&self) -> &[Block] {
        match self {
            Self::Text(_) => &[],
            Self::Blocks(blocks) => blocks,
        }
    }

    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Blocks(blocks) => text_of(blocks),
        }
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Vec<Block>> for Content {
    fn from(blocks: Vec<Block>) -> Self {
        Self::Blocks(blocks)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "role", rename = "assistant", rename_all = "camelCase")]
pub struct AssistantMessage {
    pub content: Vec<Block>,
    pub api: String,
    pub provider: String,
    pub model: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response_id: Option<String>,
    #[serde(default)]
    pub usage: Usage,
    pub stop_reason: StopReason,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw_stop_reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
    #[serde(default)]
    pub timestamp: u64,
}

impl AssistantMessage {
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.content.iter().filter_map(|block| match block {
            Block::ToolCall(call) => Some(call),
            Block::Text { .. } | Block::Thinking { .. } | Block::Image(_) => None,
        })
    }

    pub fn text(&self) -> String {
        text_of(&self.content)
    }

    /// What is wrong with a last answer that would otherwise pass for a success.
    pub fn shortfall(&self) -> Option<&'static str> {
        if self.stop_reason == StopReason::Length {
            return Some(
                "The answer was cut off at the model's output limit. Ask it to go on, or raise its maxTokens.",
            );
        }
        let is_silent = self.tool_calls().next().is_none() && self.text().trim().is_empty();
        is_silent.then_some("The model stopped without saying anything.")
    }

    /// Grows an answer in progress. A call's arguments appear when its block ends.
    pub fn apply(&mut self, delta: &Delta) {
        match (delta, self.content.get_mut(delta.index())) {
            (Delta::Start { block, .. }, _) => self.content.push(block.clone()),
            (Delta::End { block, .. }, Some(slot)) => slot.clone_from(block),
            (Delta::Append { text: new, .. }, Some(Block::Text { text, .. } | Block::Thinking { text, .. })) => {
                text.push_str(new);
            }
            (Delta::Append { .. } | Delta::End { .. }, _) => {}
        }
    }
}

/// One step of an answer in progress. Blocks start in index order, and may overlap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delta {
    /// A block opens, empty. A call already has its id and name.
    Start { index: usize, block: Block },
    /// New text, thinking, or JSON text of a call's arguments.
    Append { index: usize, text: String },
    /// The block in its final form. An answer that fails or is interrupted may leave blocks open.
    End { index: usize, block: Block },
}

impl Delta {
    pub fn index(&self) -> usize {
        match self {
            Self::Start { index, .. } | Self::Append { index, .. } | Self::End { index, .. } => *index,
        }
    }

    /// Takes in `next` if both only add text to one block. Returns whether it did.
    pub fn absorb(&mut self, next: &Self) -> bool {
        match (self, next) {
            (Self::Append { index, text }, Self::Append { index: next, text: more }) if index == next => {
                text.push_str(more);
                true
            }
            _ => false,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "role", rename = "toolResult", rename_all = "camelCase")]
pub struct ToolResultMessage {
    pub tool_call_id: String,
    pub tool_name: String,
    pub content: Vec<Block>,
    /// For people and front ends; never sent to the model. See [`ToolDetails`](crate::ToolDetails).
    #[serde(default)]
    pub details: Value,
    #[serde(default)]
    pub is_error: bool,
    /// What the tool itself spent on models, as a child agent does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(default)]
    pub timestamp: u64,
}

/// A message that is neither the user's, the model's nor a tool's. Its `role` decides what the model sees of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct CustomMessage {
    pub role: String,
    #[serde(default)]
    pub content: Vec<Block>,
    #[serde(default)]
    pub data: Value,
    #[serde(default)]
    pub timestamp: u64,
}

impl CustomMessage {
    /// The role of a command that the user ran with `!`. Its data is a [`ShellRun`].
    pub const SHELL: &str = "bashExecution";
    /// The role of a note whose content the model sees. Its data is `{customType, display, details}`.
    pub const NOTE: &str = "custom";

    /// A note to the model, which front ends show only if `display` is set.
    pub fn note(custom_type: &str, text: impl Into<String>, display: bool) -> Self {
        let data = serde_json::json!({ "customType": custom_type, "display": display });
        Self { role: Self::NOTE.to_owned(), content: vec![Block::text(text)], data, timestamp: now() }
    }

    pub fn shell(run: &ShellRun) -> Self {
        Self { role: Self::SHELL.to_owned(), content: Vec::new(), data: serde_json::json!(run), timestamp: now() }
    }

    pub fn as_shell(&self) -> Option<ShellRun> {
        (self.role == Self::SHELL).then(|| ShellRun::deserialize(&self.data).ok()).flatten()
    }

    /// Whether this is a note that people should see too.
    pub fn is_displayed(&self) -> bool {
        self.role == Self::NOTE && self.data["display"] != false
    }
}

/// A command that the user ran, and what it printed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ShellRun {
    pub command: String,
    pub output: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    pub cancelled: bool,
    pub truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub full_output_path: Option<String>,
    pub exclude_from_context: bool,
}

/// One piece of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Block {
    Text {
        text: String,
        /// Opaque data that the provider wants back with this block.
        #[serde(default, rename = "textSignature", skip_serializing_if = "Option::is_none")]
        signature: Option<String>,
    },
    Thinking {
        #[serde(rename = "thinking")]
        text: String,
        #[serde(default, rename = "thinkingSignature", skip_serializing_if = "Option::is_none")]
        signature: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        redacted: bool,
    },
    ToolCall(ToolCall),
    Image(Image),
}

impl Block {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), signature: None }
    }

    pub fn thinking(text: impl Into<String>) -> Self {
        Self::Thinking { text: text.into(), signature: None, redacted: false }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text { text, .. } => Some(text),
            Self::Thinking { .. } | Self::ToolCall(_) | Self::Image(_) => None,
        }
    }
}

/// The text blocks among `blocks`, joined by line breaks.
pub fn text_of(blocks: &[Block]) -> String {
    blocks.iter().filter_map(Block::as_text).collect::<Vec<_>>().join("\n")
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: Value,
    /// Opaque data that the provider wants back with this call.
    #[serde(default, rename = "thoughtSignature", skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// Why the arguments could not be read. Such a call is answered with this error and never run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<String>,
}

impl ToolCall {
    /// What the call acts on, if one of the usual arguments says so.
    pub fn target(&self) -> Option<&str> {
        ["command", "pattern", "query", "path", "task"].into_iter().find_map(|key| self.arguments[key].as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// Standard base64.
    pub data: String,
    pub mime_type: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum StopReason {
    #[default]
    Pending,
    Stop,
    Length,
    #[serde(alias = "toolUse")]
    ToolUse,
    Error,
    Aborted,
    Deferred,
}

/// Tokens and their price. The four counts are disjoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub total_tokens: u64,
    pub cost: Cost,
}

impl Usage {
    /// The cost to show. `None` where tokens were used but no price is known, which is stored as zero.
    pub fn known_cost(&self) -> Option<f64> {
        (self.cost.total > 0.0 || self.total_tokens == 0).then_some(self.cost.total)
    }
}

/// US dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Cost {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub total: f64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.total_tokens = self.total_tokens.saturating_add(other.total_tokens);
        self.cost.input += other.cost.input;
        self.cost.output += other.cost.output;
        self.cost.cache_read += other.cost.cache_read;
        self.cost.cache_write += other.cost.cache_write;
        self.cost.total += other.cost.total;
    }
}

/// How hard the model thinks before it answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum ThinkingLevel {
    Off,
    Minimal,
    Low,
    #[default]
    Medium,
    High,
    Xhigh,
    Max,
}

impl ThinkingLevel {
    pub const ALL: [Self; 7] = [Self::Off, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::Xhigh, Self::Max];

    pub fn name(self) -> &'static str {
        ["off", "minimal", "low", "medium", "high", "xhigh", "max"][self as usize]
    }
}

impl std::str::FromStr for ThinkingLevel {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|level| level.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| format!("`{name}` is not a thinking level; use {}", Self::ALL.map(Self::name).join(", ")))
    }
}

/// What the model is told about a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema whose root is an object.
    pub parameters: Value,
}

impl ToolSpec {
    /// Whether every provider takes `name`: 1 to 64 letters, digits, hyphens and underscores.
    pub fn is_valid_name(name: &str) -> bool {
        (1..=64).contains(&name.len())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter))
    }
}

/// What a tool returns, or has so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolOutput {
    pub content: Vec<Block>,
    pub details: Value,
    pub is_error: bool,
    pub usage: Option<Usage>,
    /// Ends the run once this reply's results are stored.
    pub terminate: bool,
}

impl ToolOutput {
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: vec![Block::text(text)], ..Self::default() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }

    pub fn with_details(self, details: impl Serialize) -> Self {
        Self { details: serde_json::json!(details), ..self }
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}
