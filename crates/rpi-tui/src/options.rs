//! What the program around the interface hands over, and what it gets back.

use std::path::PathBuf;

use rpi_protocol::Content;

/// Everything that the interface needs to know of the terminal's machine.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub version: String,
    /// Markdown with a `##` section for each release, newest first.
    pub changelog: &'static str,
    /// A session that is saved outside this folder is resumed by its path, and not by its id.
    pub session_folder: Option<PathBuf>,
    /// The session is on a server, where a run goes on after the interface has quit.
    pub remote: bool,
    /// Where prompt history and drafts are kept. With `None` they last only as long as the process.
    pub state_dir: Option<PathBuf>,
    /// Sent one after another, once the session can take them.
    pub prompts: Vec<Content>,
    /// Opens the session picker first.
    pub pick_session: bool,
    /// Takes the whole window, with the editor at its bottom.
    pub fullscreen: bool,
    /// The external editor's command line. The file's path is added to it.
    pub editor: Option<String>,
    pub terminal: TerminalFacts,
}

/// What is known of the terminal without asking it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TerminalFacts {
    pub colors: Colors,
    /// The terminal's own answer, if it gives one, overrides this.
    pub background: Background,
    /// Whether it wraps long rows anew when the window narrows, as nearly all do, or cuts them off.
    pub reflows: bool,
    /// Whether to ask for the keyboard protocol that tells Shift+Enter from Enter.
    pub extended_keys: bool,
    /// Whether it is on another machine, so that this machine's clipboard is not the user's.
    pub over_ssh: bool,
}

impl Default for TerminalFacts {
    fn default() -> Self {
        Self {
            colors: Colors::Indexed,
            background: Background::Unknown,
            reflows: true,
            extended_keys: true,
            over_ssh: false,
        }
    }
}

/// How many colours the terminal shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colors {
    None,
    /// 256.
    Indexed,
    /// 24 bits.
    True,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Background {
    Dark,
    Light,
    /// Gets colours of middle brightness, which can be read on both.
    Unknown,
}

/// How the interface ended. The terminal is restored by then.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    pub reason: ExitReason,
    /// The id or path of the session on screen, quoted for a shell, if it is saved and holds a conversation.
    pub resumable: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitReason {
    /// The user quit.
    Quit,
    /// This signal arrived. A terminal that goes away counts as SIGHUP.
    Signal(i32),
    /// The session's events ended.
    SessionEnded,
}
