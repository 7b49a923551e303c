//! Checkpoints and restores, as clients see them.

use serde::{Deserialize, Serialize};

/// The data of the custom entry that ends a run which changed files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Checkpoint {
    /// Names the change in the checkpoint store.
    pub id: String,
    /// The first of the changed files; `total_files` counts them all.
    pub files: Vec<FileChange>,
    pub total_files: usize,
    /// What deserves a look, such as a changed git hook.
    pub warnings: Vec<String>,
}

impl Checkpoint {
    pub const CUSTOM_TYPE: &str = "rpi.checkpoint";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    /// Relative to the project, where it lies inside.
    pub path: String,
    pub kind: ChangeKind,
    /// Lines added and removed. `None` for what is not text, or is too large to compare.
    pub lines: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileDiff {
    pub change: FileChange,
    /// In the form of [`ToolDetails::diff`](crate::ToolDetails::diff). Empty for what is not text.
    pub diff: String,
}

/// Which state of the files to go to. The conversation stays where it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Restore {
    /// Takes back the latest change that still stands.
    Undo,
    /// Takes back the latest restore.
    Redo,
    /// The files as they were at this entry (`None`: before the root).
    To(Option<String>),
}

/// What a restore would do, or did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RestorePlan {
    /// One line on what is taken back, such as the prompt that made the change.
    pub title: String,
    pub files: Vec<FileChange>,
    /// Files that the user changed too.
    pub conflicts: Vec<String>,
    /// What cannot be restored, each with its reason.
    pub skipped: Vec<String>,
    /// Anything else that the user should know first, such as that `.git` comes back.
    pub notes: Vec<String>,
}
