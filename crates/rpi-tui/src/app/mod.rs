//! The interface as a state machine. Input and session events go in; commands, frames and [`Effect`]s come out. It
//! never waits, and never touches the terminal.

mod completing;
mod decor;
mod events;
mod footer;
mod input;
mod modal;
mod pane;
mod panels;
mod questions;
mod reading;
mod sending;
mod status;
mod view;

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::time::Instant;

pub use modal::Modal;
pub use pane::Scroll;
use rpi_protocol::{Command, Commands, Error, Job, Meter, Queued, Reply, State};

use self::pane::Pane;
use self::reading::Reading;
use self::status::Status;
use crate::Options;
use crate::clipboard::Clipboard;
use crate::completion::Completion;
use crate::editor::{Draft, Editor};
use crate::keys::{Keymap, Main};
use crate::screen::{Screen, Size};
use crate::store::{History, SavedDraft};
use crate::text::{Line, Style};
use crate::theme::Theme;
use crate::transcript::{Feed, Tone};

pub struct App {
    pub options: Options,
    commands: Commands,
    /// What to do with each reply that is still to come.
    awaited: HashMap<u64, OnReply>,
    /// Whether the first snapshot has come.
    attached: bool,
    pub state: State,
    pub meter: Meter,
    pub jobs: Vec<Job>,
    queue: Vec<Queued>,
    /// The run under way.
    status: Option<Status>,
    has_conversation: bool,
    pub last_error: Option<Error>,
    extras: decor::Extras,

    pub feed: Feed,
    pub editor: Editor,
    pub history: History,
    completion: Completion,
    /// Messages that the user has sent and the session cannot take yet.
    outbox: VecDeque<Draft>,
    /// The start of each message that a server has yet to confirm, which would else be nowhere on screen.
    in_transit: VecDeque<String>,
    /// The first is shown.
    modals: VecDeque<Modal>,
    reading: Option<Reading>,
    /// Set in full-screen mode.
    pane: Option<Pane>,
    /// Shown under the footer until the next key.
    pub flash: Option<String>,
    /// The action that the last key began, and that the same key again completes.
    primed: Option<Main>,

    pub keys: Keymap,
    theme: Theme,
    screen: Screen,
    focused: bool,
    title: String,
    pub clipboard: Clipboard,
    saved_draft: Option<SavedDraft>,
    /// The editor's revision and the outbox's length when the draft was last saved.
    saved: (u64, usize),
    save_at: Option<Instant>,
    pub effects: Vec<Effect>,
}

/// What only the owner of the terminal can do.
#[derive(Debug, PartialEq)]
pub enum Effect {
    /// A sequence that draws nothing: a title, a notification or a copy.
    Write(String),
    ExternalEditor,
    Suspend,
    Quit,
}

type OnReply = Box<dyn FnOnce(&mut App, Result<Reply, Error>)>;

impl App {
    pub fn new(commands: Commands, mut options: Options, size: Size) -> Self {
        let mut app = Self {
            commands,
            awaited: HashMap::new(),
            attached: false,
            state: State::default(),
            meter: Meter::default(),
            jobs: Vec::new(),
            queue: Vec::new(),
            status: None,
            has_conversation: false,
            last_error: None,
            extras: Default::default(),
            feed: Feed::default(),
            editor: Editor::default(),
            history: History::new(options.state_dir.clone()),
            completion: Completion::default(),
            outbox: options.prompts.drain(..).map(Draft::from).collect(),
            in_transit: VecDeque::new(),
            modals: VecDeque::new(),
            reading: None,
            pane: options.fullscreen.then(Pane::default),
            flash: None,
            primed: None,
            keys: Keymap::new(&Default::default()).0,
            theme: Theme::automatic(options.terminal),
            screen: Screen::new(size, options.terminal.reflows),
            focused: true,
            title: String::new(),
            clipboard: Clipboard::default(),
            saved_draft: options.state_dir.as_deref().map(SavedDraft::new),
            saved: (0, 0),
            save_at: None,
            effects: Vec::new(),
            options,
        };
        app.feed.look.width = size.width;
        app
    }

    /// Sends a command, and shows its error if it has one.
    pub fn send(&mut self, command: Command) {
        self.ask(command, |_, _| {});
    }

    /// Sends a command, and passes on its reply or shows its error.
    pub fn ask(&mut self, command: Command, then: impl FnOnce(&mut Self, Reply) + 'static) {
        self.attempt(command, |app, result| match result {
            Ok(reply) => then(app, reply),
            Err(error) => app.fail(error),
        });
    }

    pub fn attempt(&mut self, command: Command, then: impl FnOnce(&mut Self, Result<Reply, Error>) + 'static) {
        self.awaited.insert(self.commands.send(command), Box::new(then));
    }

    pub fn say(&mut self, text: impl Into<String>) {
        self.feed.notice(Tone::Info, text);
    }

    pub fn warn(&mut self, text: impl Into<String>) {
        self.feed.notice(Tone::Warning, text);
    }

    pub fn fail(&mut self, error: Error) {
        self.feed.notice(Tone::Error, &error.message);
        self.last_error = Some(error);
    }

    pub fn width(&self) -> usize {
        self.screen.size().width
    }

    pub fn has_model(&self) -> bool {
        self.state.model.as_ref().is_some_and(|model| model.ready)
    }

    /// What opens the session again, as a word for a shell, if there is anything in it to come back to.
    pub fn resumable(&self) -> Option<String> {
        let path = self.state.session_path.as_ref().filter(|_| self.has_conversation)?;
        let by_id = self.options.session_folder.as_ref().is_none_or(|folder| Path::new(path).starts_with(folder));
        let reference = Line::of(if by_id { &self.state.session_id } else { path }, Style::PLAIN);
        shlex::try_quote(reference.text()).ok().map(String::from)
    }

    /// Does what has come due. Called before each frame.
    pub fn settle(&mut self) {
        self.empty_outbox();
        self.settle_extras();
        self.save_draft_when_due();
    }

    /// When the next frame is due without any input or event. An idle interface has no such time.
    pub fn deadline(&self) -> Option<Instant> {
        let spinning = self.status.as_ref().filter(|_| !self.is_asking());
        spinning
            .map(Status::next_tick)
            .into_iter()
            .chain(self.save_at)
            .chain(self.extras.sending.map(|(due, _)| due))
            .min()
    }
}
