//! The nodes of a session's tree.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{Message, ThinkingLevel, Usage};

/// One node of a session's tree. A conversation is the path from the root to the current leaf.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub id: String,
    /// The position in the log. It rises, with gaps.
    pub seq: u64,
    pub parent_id: Option<String>,
    pub timestamp: u64,
    #[serde(flatten)]
    pub body: EntryBody,
}

impl Entry {
    pub fn message(&self) -> Option<&Arc<Message>> {
        if let EntryBody::Message { message } = &self.body { Some(message) } else { None }
    }

    /// The data of a custom entry, if it has this type and the expected shape.
    pub fn custom<'a, T: Deserialize<'a>>(&'a self, wanted: &str) -> Option<T> {
        match &self.body {
            EntryBody::Custom { custom_type, data: Some(data) } if custom_type == wanted => T::deserialize(data).ok(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum EntryBody {
    Message {
        message: Arc<Message>,
    },
    /// Stands in for everything before it, in what the model sees.
    Compaction(Compaction),
    /// What happened on a branch that the user left.
    BranchSummary {
        from_id: String,
        summary: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
    },
    /// Data that the model never sees. Types that start with `rpi.` are rpi's own.
    Custom {
        custom_type: String,
        #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
        data: Option<Value>,
    },
    ModelChange {
        provider: String,
        model_id: String,
    },
    ThinkingLevelChange {
        thinking_level: ThinkingLevel,
    },
    ActiveToolsChange {
        active_tool_names: Vec<String>,
    },
}

impl EntryBody {
    /// The entry's `type` in the log.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Message { .. } => "message",
            Self::Compaction(_) => "compaction",
            Self::BranchSummary { .. } => "branch_summary",
            Self::Custom { .. } => "custom",
            Self::ModelChange { .. } => "model_change",
            Self::ThinkingLevelChange { .. } => "thinking_level_change",
            Self::ActiveToolsChange { .. } => "active_tools_change",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Compaction {
    pub summary: String,
    /// Copies of the recent messages, which follow the summary.
    #[serde(default)]
    pub retained_tail: Vec<Arc<Message>>,
    #[serde(default)]
    pub tokens_before: u64,
    /// An estimate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens_after: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<FilesSeen>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// The files that the compacted part of a conversation read and changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FilesSeen {
    pub read_files: Vec<String>,
    pub modified_files: Vec<String>,
}

/// For `deserialize_with`, beside `default`: keeps an explicit `null` apart from an absent key.
pub fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}
