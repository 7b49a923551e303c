//! What extensions add to an interface, and what it tells them in return.

use serde::{Deserialize, Serialize};

/// What stays until it is changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Decor {
    /// Short texts for the footer.
    pub statuses: Vec<String>,
    pub panels: Vec<Panel>,
    /// The keys to report, spelled as in key bindings.
    pub shortcuts: Vec<String>,
    /// Whether to report changes of the draft.
    pub watches_editor: bool,
}

/// Lines of text beside the editor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Panel {
    pub title: String,
    pub text: String,
    /// Under the footer, and not above the editor.
    pub below: bool,
    pub max_rows: Option<usize>,
    /// A narrower window leaves it out.
    pub min_width: usize,
    /// In cells, with the border. `None` is the window's.
    pub width: Option<usize>,
    pub side: Side,
    /// Cells to the right of where `side` puts it.
    pub offset: isize,
    pub border: bool,
    /// Texts to colour wherever they occur, each with the name of its colour.
    pub highlights: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    #[default]
    Left,
    Center,
    Right,
}

/// What is shown once, and is no part of the conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Show {
    Text(String),
    Markdown(String),
    /// Text for the editor. With `send_after_ms` the draft is then sent, unless the user has changed it.
    Draft {
        text: String,
        append: bool,
        send_after_ms: Option<u64>,
    },
}

/// Something that the user did and a [`Decor`] asked to hear of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gesture {
    Shortcut { key: String, ctrl: bool, alt: bool, shift: bool },
    Edit { chars: usize, by_user: bool },
}
