//! A session for a program that has one model and no configuration files.

use std::path::Path;
use std::sync::Arc;

use rpi_agent::{Tool, new_id};
use rpi_ai::Provider;
use rpi_protocol::Error;

use crate::log::{Header, Log, MemoryStorage, Opened, Storage};
use crate::resources::Resources;
use crate::{Connection, Host, Options, Session, SessionHandle, Settings};

/// Starts with the four main tools, in a sandbox, and a log in memory.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), rpi_protocol::Error> {
/// let provider = rpi_ai::ScriptedProvider::new().say("Hello.");
/// let session = rpi_harness::Builder::new(provider, ".").start()?;
/// assert_eq!(session.attach().prompt("Hi").await?, "Hello.");
/// # Ok(()) }
/// ```
pub struct Builder<P> {
    host: FixedHost<P>,
    tools: Vec<Arc<dyn Tool>>,
    options: Options,
    opened: Result<Opened, Error>,
}

impl<P: Provider + Clone + 'static> Builder<P> {
    /// The tools work in `cwd`.
    pub fn new(provider: P, cwd: impl AsRef<Path>) -> Self {
        let settings = Settings::new(cwd.as_ref());
        let opened = Ok(Log::create(Header::new(new_id(), &settings.workspace.cwd), MemoryStorage::default()).into());
        Self {
            host: FixedHost { provider, settings, resources: Resources::default() },
            tools: Vec::new(),
            options: Options::default(),
            opened,
        }
    }

    /// Keeps the session in `storage`, and continues the one that is there already.
    pub fn storage(self, storage: impl Storage + 'static) -> Self {
        Self { opened: Log::open(Header::new(new_id(), &self.host.settings.workspace.cwd), storage), ..self }
    }

    pub fn system_prompt(mut self, prompt: impl Into<String>) -> Self {
        self.host.resources.system_prompt = Some(prompt.into());
        self
    }

    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Changes anything else: the built-in tools, the sandbox, limits, compaction, or the folder for undo.
    pub fn settings(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.host.settings);
        self
    }

    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Needs a Tokio runtime with I/O and time enabled.
    pub fn start(self) -> Result<SessionHandle, Error> {
        let cwd = self.host.settings.workspace.cwd.clone();
        let session = Session::start(self.host, self.opened?, cwd, self.options)?;
        session.provide_tools("program", self.tools);
        Ok(session)
    }
}

struct FixedHost<P> {
    provider: P,
    settings: Settings,
    resources: Resources,
}

impl<P: Provider + Clone + 'static> Host for FixedHost<P> {
    fn settings(&mut self, _: &Path) -> Result<Settings, Error> {
        Ok(self.settings.clone())
    }

    fn resources(&mut self, _: &Path) -> Resources {
        self.resources.clone()
    }

    fn connect(&mut self, _: Option<&str>) -> Result<Connection, Error> {
        Ok(Connection { provider: Box::new(self.provider.clone()), thinking: None, warning: None })
    }
}
