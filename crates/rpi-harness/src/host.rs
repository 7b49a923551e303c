//! What a session needs from the program around it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::{Context, Poll};

use rpi_agent::{BoxFuture, Rules};
use rpi_ai::Provider;
use rpi_protocol::{Error, ErrorCode, HostCommand, ModelInfo, Preferences, Reply, ThinkingLevel, Trust};

use crate::resources::Resources;
use crate::{CompactionSettings, Extension, Store, WeakSessionHandle};

/// Owns configuration and credentials, which a session never reads for itself.
pub trait Host: Send + 'static {
    /// The settings for work in `cwd`. Asked again whenever they may have changed.
    fn settings(&mut self, cwd: &Path) -> Result<Settings, Error>;

    /// Asked after `settings`, when a session is attached or reloaded.
    fn resources(&mut self, _cwd: &Path) -> Resources {
        Resources::default()
    }

    /// Asked after `resources`. One that was given before and is given again goes on running; any other is closed.
    fn extensions(&mut self, _session: &WeakSessionHandle) -> Vec<Arc<dyn Extension>> {
        Vec::new()
    }

    /// Connects to the model that `pattern` names, or to the default one.
    fn connect(&mut self, pattern: Option<&str>) -> Result<Connection, Error>;

    /// Whether a session whose model cannot be had may take the default one of another provider. That needs a person
    /// who sees the warning before anything is sent.
    fn may_change_provider(&self) -> bool {
        false
    }

    fn models(&mut self) -> Vec<ModelInfo> {
        Vec::new()
    }

    fn handle(&mut self, _command: HostCommand) -> BoxFuture<'static, Result<HostReply, Error>> {
        Box::pin(async { Err(Error::new(ErrorCode::Unsupported, "this program has no settings to change")) })
    }

    /// Ready when the preferences change by themselves, as when a theme file is edited.
    fn poll_preferences(&mut self, _context: &mut Context<'_>) -> Poll<Preferences> {
        Poll::Pending
    }
}

pub struct Connection {
    pub provider: Box<dyn Provider>,
    /// The level that the pattern named.
    pub thinking: Option<ThinkingLevel>,
    pub warning: Option<String>,
}

/// The outcome of a host command, and what the session must do about it.
pub enum HostReply {
    Reply(Reply),
    SettingsChanged,
    /// Resources may have changed too.
    TrustChanged,
    /// The session connects again. If it has no usable model, it tries this one.
    CredentialsChanged {
        model: Option<String>,
    },
}

#[derive(Clone)]
pub struct Settings {
    pub store: Store,
    pub workspace: rpi_tools::Config,
    /// rpi's own folder, for checkpoints. Without it there is no undo.
    pub data_dir: Option<PathBuf>,
    pub rules: Rules,
    pub compaction: CompactionSettings,
    pub thinking: ThinkingLevel,
    pub thinking_budgets: BTreeMap<ThinkingLevel, u64>,
    /// The built-in tools that are active until the user chooses others. Added tools are active too.
    pub default_tools: Vec<String>,
    /// Never active.
    pub excluded_tools: Vec<String>,
    /// Whether all steering messages go out with the next request, or one with each.
    pub steer_all: bool,
    pub follow_up_all: bool,
    pub trust: Trust,
    pub preferences: Preferences,
    pub warnings: Vec<String>,
}

impl Settings {
    pub const DEFAULT_TOOLS: [&str; 4] = ["read", "write", "edit", "bash"];

    /// The defaults for work in `cwd`: the four main tools in a sandbox, and sessions in memory.
    pub fn new(cwd: &Path) -> Self {
        let workspace = rpi_tools::Config::new(cwd);
        Self {
            store: Store { cwd: workspace.cwd.clone(), ..Store::default() },
            data_dir: None,
            rules: Rules { secrets: workspace.secrets.clone(), ..Rules::default() },
            workspace,
            compaction: CompactionSettings::default(),
            thinking: ThinkingLevel::default(),
            thinking_budgets: BTreeMap::new(),
            default_tools: Self::DEFAULT_TOOLS.map(str::to_owned).into(),
            excluded_tools: Vec::new(),
            steer_all: false,
            follow_up_all: false,
            trust: Trust::default(),
            preferences: Preferences::default(),
            warnings: Vec::new(),
        }
    }
}
