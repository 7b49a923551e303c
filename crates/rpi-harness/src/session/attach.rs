//! Takes up a log, and the settings and resources of its folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::stream::FuturesUnordered;
use rpi_protocol::{Error, ErrorCode, Event};
use rpi_tools::Workspace;
use tokio::sync::mpsc;

use super::queue::Queue;
use super::{Input, Options, Session, WeakSessionHandle};
use crate::context::Context;
use crate::log::Opened;
use crate::task::Task;
use crate::{Host, Moment, Store};

impl Session {
    pub(super) fn new(
        mut host: Box<dyn Host>,
        opened: Opened,
        cwd: PathBuf,
        options: Options,
        inbox: mpsc::UnboundedReceiver<Input>,
        handle: WeakSessionHandle,
    ) -> Result<Self, Error> {
        let settings = host.settings(&cwd)?;
        let mut session = Self {
            workspace: Workspace::new(settings.workspace.clone()),
            job_change: Box::pin(std::future::pending()),
            thinking: settings.thinking,
            host,
            handle,
            parent: None,
            share: None,
            extensions: Vec::new(),
            inherited: Vec::new(),
            decor: Default::default(),
            system_override: None,
            settings,
            resources: Default::default(),
            cwd,
            git_branch: None,
            log: opened.log,
            saver: Default::default(),
            context: Context::default(),
            model: Err(Error::new(ErrorCode::NoCredential, "no model is set up")),
            tools: Default::default(),
            preamble: Arc::default(),
            preamble_tokens: 0,
            queue: Queue::holding(opened.queued),
            run: None,
            retries: 0,
            undo: Default::default(),
            attended: options.attended,
            owns_process: options.owns_process,
            clients: Default::default(),
            inbox,
            postponed: Default::default(),
            tasks: FuturesUnordered::new(),
            closing: None,
        };
        session.restore_model(options.model.as_deref())?;
        session.thinking = options.thinking.unwrap_or(session.thinking);
        session.tools.chosen = options.tools.or_else(|| session.log.tree().choices().tools);
        if let Some(name) = options.name {
            session.set_name(Some(name))?;
        }
        session.settle_in();
        session.report(opened.warnings);
        Ok(session)
    }

    /// Leaves this log for another. On failure nothing has changed.
    pub(super) async fn switch_to(&mut self, opened: Opened) -> Result<(), Error> {
        self.reach(Moment::Switch { to: &opened.log.header().id }).await;
        self.save_now().await?;
        let cwd = self.settings.store.folder_of(&opened.log);
        self.settings = self.host.settings(&cwd)?;
        self.workspace.shutdown().await;
        self.workspace = Workspace::new(self.settings.workspace.clone());
        (self.cwd, self.log, self.queue) = (cwd, opened.log, Queue::holding(opened.queued));
        (self.undo, self.retries) = Default::default();
        self.tools.chosen = self.log.tree().choices().tools.or(self.tools.chosen.take());
        let restored = self.restore_model(None);
        self.settle_in();
        self.clients.send(Event::Snapshot(Box::new(self.snapshot())));
        self.report(opened.warnings.into_iter().chain(restored.err().map(|error| error.message)).collect());
        Ok(())
    }

    pub(super) async fn open(&mut self, reference: &str) -> Result<(), Error> {
        let path = self
            .settings
            .store
            .find(&self.resolve(reference).to_string_lossy())
            .or_else(|_| self.settings.store.find(reference))?;
        let is_this =
            self.log.location().is_some_and(|own| Path::new(&own).canonicalize().ok() == path.canonicalize().ok());
        if is_this {
            self.branch_changed();
            return Ok(());
        }
        self.switch_to(self.settings.store.open(&path)?).await
    }

    pub(super) async fn fork(&mut self, reference: Option<&str>, entry_id: Option<&str>) -> Result<(), Error> {
        self.reach(Moment::Fork { entry_id }).await;
        let store = &self.settings.store;
        let log = match reference {
            Some(reference) => {
                let (header, tree) = Store::read(&store.find(reference)?)?;
                store.fork(header.as_ref(), &tree, entry_id)?
            }
            None => store.fork(Some(&self.log.header().clone()), self.log.whole()?, entry_id)?,
        };
        self.switch_to(log.into()).await
    }

    /// Reads the settings again. Resources stay as they are, and with them the prompt cache.
    pub(super) fn reload_settings(&mut self) -> Result<(), Error> {
        self.settings = self.host.settings(&self.cwd)?;
        self.workspace.set_sandbox(self.settings.workspace.sandbox.clone());
        self.rebuild_preamble();
        Ok(())
    }

    pub(super) fn reload(&mut self) -> Result<(), Error> {
        self.reload_settings()?;
        self.resources = self.host.resources(&self.cwd);
        self.load_extensions();
        self.rebuild_preamble();
        self.reconnect(None);
        self.announce_state();
        self.report(Vec::new());
        Ok(())
    }

    /// After the leaf has moved.
    pub(super) fn branch_changed(&mut self) {
        self.context = Context::of(self.log.tree());
        self.saver.arm();
        self.clients.send(Event::Snapshot(Box::new(self.snapshot())));
    }

    /// A path as the user typed it.
    pub(super) fn resolve(&self, path: &str) -> PathBuf {
        let in_home = path.strip_prefix("~/").zip(self.settings.workspace.home.as_ref());
        in_home.map_or_else(|| self.cwd.join(path), |(rest, home)| home.join(rest))
    }

    /// Returns whether it changed. Only an attended session shows it, so no other pays for it.
    pub(super) fn refresh_git_branch(&mut self) -> bool {
        let branch = self.attended.then(|| git_branch(&self.cwd)).flatten();
        std::mem::replace(&mut self.git_branch, branch) != self.git_branch
    }

    fn settle_in(&mut self) {
        self.resources = self.host.resources(&self.cwd);
        self.context = Context::of(self.log.tree());
        self.job_change = super::jobs::next_change(&self.workspace);
        self.tools.built_in = self.workspace.tools();
        self.tools.built_in.push(Arc::new(Task::new(self.handle.clone())));
        self.load_extensions();
        if let Some(access) = self.tools.file_access.clone() {
            self.workspace.set_file_access(access);
        }
        self.rebuild_preamble();
        self.refresh_git_branch();
        if self.log.is_unsynced() {
            self.saver.arm();
        }
    }

    /// Passes on these warnings, and those of the settings and resources.
    fn report(&mut self, mut warnings: Vec<String>) {
        warnings.append(&mut self.settings.warnings);
        warnings.append(&mut self.resources.warnings);
        warnings.into_iter().for_each(|warning| self.warn(warning));
    }
}

fn git_branch(cwd: &Path) -> Option<String> {
    let read = |path: PathBuf| crate::files::read_text(&path).ok();
    let folder = cwd.ancestors().find(|folder| folder.join(".git").exists())?;
    let pointer = read(folder.join(".git"));
    let git = folder.join(pointer.as_deref().and_then(|text| text.trim().strip_prefix("gitdir: ")).unwrap_or(".git"));
    let head = read(git.join("HEAD"))?;
    Some(
        head.trim()
            .strip_prefix("ref: refs/heads/")
            .map_or_else(|| head.trim().chars().take(8).collect(), str::to_owned),
    )
}
