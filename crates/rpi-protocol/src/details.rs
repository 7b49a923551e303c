//! The `details` of the built-in tools' results, which front ends draw.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::is_default;

/// Every key that a built-in tool may set. The aliases are pi's spellings, met in imported sessions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolDetails {
    /// `edit`, and `write` over an existing file: lines of a sign (`+`, `-` or space), a right-aligned line number,
    /// a space and the text. A line whose text is `...` and that has no number stands for a gap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// The same change as a unified diff.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    #[serde(alias = "firstChangedLine", skip_serializing_if = "Option::is_none")]
    pub first_changed_line: Option<u64>,
    /// Set when the model got only part of the output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncation: Option<Truncation>,
    #[serde(alias = "fullOutputPath", skip_serializing_if = "Option::is_none")]
    pub full_output_path: Option<String>,
    /// Set when a command ended with a code other than 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The command goes on as this background job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<u32>,
    /// The call was interrupted, by the user or by a crash.
    #[serde(skip_serializing_if = "is_default")]
    pub interrupted: bool,
    /// In progress only: the command has gone quiet on what looks like a prompt.
    #[serde(skip_serializing_if = "is_default")]
    pub waiting_for_input: bool,
}

impl ToolDetails {
    /// Reads a result's details. Those of another shape, such as a plugin's, count as empty.
    pub fn of(details: &Value) -> Self {
        Self::deserialize(details).unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Truncation {
    pub truncated: bool,
    /// `lines` or `bytes`.
    #[serde(alias = "truncatedBy")]
    pub truncated_by: Option<String>,
    #[serde(alias = "totalLines")]
    pub total_lines: u64,
    #[serde(alias = "totalBytes")]
    pub total_bytes: u64,
    #[serde(alias = "outputLines")]
    pub output_lines: u64,
    #[serde(alias = "outputBytes")]
    pub output_bytes: u64,
}
