//! Questions that a run puts to the user.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// Set by the session.
    pub id: String,
    /// The call that waits for the answer.
    pub call_id: Option<String>,
    pub title: String,
    /// Shown whole, below the title.
    pub details: Vec<QuestionDetail>,
    pub choices: Vec<Choice>,
    /// Several choices may be picked.
    pub multiple: bool,
    /// The user may type an answer. With a refused permission, the text is the reason.
    pub freeform: bool,
    pub suggestion: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QuestionDetail {
    Text(String),
    Command(String),
    /// In the form of [`ToolDetails::diff`](crate::ToolDetails::diff).
    Diff(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub title: String,
    pub description: Option<String>,
    /// Set on every choice of a question that asks for permission.
    pub permission: Option<Permission>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    AllowOnce,
    AllowAlways,
    RejectOnce,
    RejectAlways,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// Indices into the question's choices.
    pub choices: Vec<usize>,
    pub text: Option<String>,
}
