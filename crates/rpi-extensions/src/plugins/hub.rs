//! What the threads that serve one session's plugins share. No lock is held during a call into a plugin.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::ThreadId;

use rpi_harness::WeakSessionHandle;
use rpi_plugin_sdk::abi::{self, Tag};
use rpi_protocol::{Event, Notice, Show};
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::caller::Caller;
use super::dialogs::Dialogs;
use super::panels::Board;
use super::registry::Plugin;
use super::{Setup, lock};

#[derive(Default)]
pub(super) struct Hub {
    pub setup: Setup,
    pub link: OnceLock<Link>,
    pub dialogs: Dialogs,
    pub worker: OnceLock<ThreadId>,
    /// The plugin that the worker is in, and since when.
    pub busy: Mutex<Option<(String, Instant)>>,
    pub discovered: Mutex<Discovered>,
    plugins: Mutex<Arc<Vec<Plugin>>>,
    /// Kept for as long as the session, so that handles outlive a reload.
    callers: Mutex<Vec<Arc<Caller>>>,
    board: Mutex<Board>,
    /// Warnings from before there was a session.
    unheard: Mutex<Vec<String>>,
}

pub(super) struct Link {
    pub session: WeakSessionHandle,
    pub runtime: Handle,
}

/// The resources that plugins point to.
#[derive(Clone, Default, PartialEq)]
pub struct Discovered {
    pub skills: Vec<PathBuf>,
    pub templates: Vec<PathBuf>,
    pub themes: Vec<PathBuf>,
}

/// An event's strings.
#[derive(Default)]
pub(super) struct Payload {
    pub strings: [String; 3],
    pub is_error: bool,
}

impl From<Value> for Payload {
    fn from(data: Value) -> Self {
        Self { strings: [data.to_string(), String::new(), String::new()], is_error: false }
    }
}

impl Payload {
    pub fn of_call(call: &rpi_protocol::ToolCall, data: &Value) -> Self {
        Self { strings: [call.id.clone(), call.name.clone(), data.to_string()], is_error: false }
    }
}

impl Hub {
    pub fn new(setup: Setup) -> Arc<Self> {
        Arc::new(Self { setup, ..Self::default() })
    }

    pub fn attach(&self, session: &WeakSessionHandle) {
        let mut unheard = lock(&self.unheard);
        self.link.get_or_init(|| Link { session: session.clone(), runtime: Handle::current() });
        unheard.drain(..).for_each(|text| session.notify(Notice::Warning(text)));
        session.publish(Event::Decor(lock(&self.board).decor()));
    }

    pub fn session(&self) -> Option<&WeakSessionHandle> {
        self.link.get().map(|link| &link.session)
    }

    pub fn warn(&self, text: String) {
        let mut unheard = lock(&self.unheard);
        match self.session() {
            Some(session) => session.notify(Notice::Warning(text)),
            None => unheard.push(text),
        }
    }

    pub fn unheard(&self) -> Vec<String> {
        lock(&self.unheard).clone()
    }

    pub fn show(&self, show: Show) {
        self.session().into_iter().for_each(|session| session.publish(Event::Show(show.clone())));
    }

    /// Also returns whether anything on screen changed.
    pub fn change_board<T>(&self, change: impl FnOnce(&mut Board) -> T) -> (T, bool) {
        let mut board = lock(&self.board);
        let before = board.decor();
        let result = change(&mut board);
        let changed = board.decor() != before;
        self.session().filter(|_| changed).inspect(|session| session.publish(Event::Decor(board.decor())));
        (result, changed)
    }

    /// In the order of loading.
    pub fn plugins(&self) -> Arc<Vec<Plugin>> {
        lock(&self.plugins).clone()
    }

    pub fn is_on_worker(&self) -> bool {
        self.worker.get() == Some(&std::thread::current().id())
    }

    /// Makes a call into a plugin.
    pub fn calling<T>(&self, caller: &Arc<Caller>, call: impl FnOnce() -> T) -> T {
        if !self.is_on_worker() {
            return caller.calling(call);
        }
        *lock(&self.busy) = Some((caller.plugin.clone(), Instant::now()));
        let _done = scopeguard::guard((), |()| *lock(&self.busy) = None);
        caller.calling(call)
    }

    pub fn listens_for(&self, tag: Tag) -> bool {
        self.plugins().iter().any(|plugin| plugin.handlers_of(tag).next().is_some())
    }

    /// Runs an event's handlers by priority. Returns the name of the plugin that refused it, if one did.
    pub fn send<P: Into<Payload>>(&self, tag: Tag, payload: impl FnOnce() -> P) -> Option<String> {
        self.listens_for(tag).then(|| self.deliver(tag, payload().into()))?
    }

    fn deliver(&self, tag: Tag, Payload { strings, is_error }: Payload) -> Option<String> {
        let plugins = self.plugins();
        let mut handlers: Vec<_> =
            plugins.iter().flat_map(|plugin| plugin.handlers_of(tag).map(move |handler| (plugin, handler))).collect();
        handlers.sort_by_key(|(plugin, _)| plugin.priority());
        let stops = |code| match tag {
            Tag::ToolCall => code != 0,
            Tag::SessionStart | Tag::SessionShutdown | Tag::BeforeTuiStart => code == abi::VETO,
            Tag::Input => code == 3,
            _ => false,
        };
        let strings = strings.each_ref().map(String::as_str);
        let refusing = handlers
            .into_iter()
            .find(|(plugin, handler)| stops(self.calling(&plugin.caller, || handler.call(tag, strings, is_error))));
        refusing.map(|(plugin, _)| plugin.name().to_owned())
    }

    /// Sends an event that has no payload.
    pub fn signal(&self, tag: Tag) -> Option<String> {
        self.send(tag, Payload::default)
    }

    /// Runs the entry point of each file, in place of what was registered before.
    pub fn load(self: &Arc<Self>, files: &[PathBuf], cwd: &Path) {
        self.change_board(|board| *board = Board::default());
        let mut plugins: Vec<Plugin> = Vec::new();
        for file in files {
            let caller = self.caller_for(file);
            if plugins.iter().any(|plugin| plugin.name() == caller.plugin) {
                continue;
            }
            match self.calling(&caller, || Plugin::load(file, caller.clone())) {
                Ok(plugin) => {
                    self.report_clashes(&plugin, &plugins);
                    plugins.push(plugin);
                }
                Err(why) => {
                    let why = why.strip_prefix(&format!("{}: ", file.display())).unwrap_or(&why);
                    self.warn(format!("The plugin {} was not loaded: {why}", file.display()));
                }
            }
        }
        let shortcuts = plugins.iter().flat_map(|plugin| plugin.shortcuts.clone()).collect();
        let old = std::mem::replace(&mut *lock(&self.plugins), Arc::new(plugins));
        let watches_editor = self.listens_for(Tag::EditorChange);
        self.change_board(|board| (board.shortcuts, board.watches_editor) = (shortcuts, watches_editor));
        let retired: Vec<_> = old.iter().flat_map(|plugin| plugin.lifecycles.clone()).collect();
        retired.iter().for_each(|lifecycle| lifecycle.begin());
        self.discover(cwd);
        if !retired.is_empty() {
            std::thread::spawn(move || retired.into_iter().for_each(|lifecycle| lifecycle.finish()));
        }
    }

    fn caller_for(self: &Arc<Self>, file: &Path) -> Arc<Caller> {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let name = stem.strip_prefix(std::env::consts::DLL_PREFIX).unwrap_or(&stem);
        let mut callers = lock(&self.callers);
        callers.iter().find(|caller| caller.plugin == name).cloned().unwrap_or_else(|| {
            callers.push(Caller::new(name.to_owned(), Arc::downgrade(self), None));
            callers[callers.len() - 1].clone()
        })
    }

    fn report_clashes(&self, plugin: &Plugin, earlier: &[Plugin]) {
        let name = plugin.name();
        plugin.refusals.iter().for_each(|why| self.warn(format!("Part of the plugin {name} was refused: {why}")));
        for tool in plugin.tools.iter().map(|tool| &tool.spec.name) {
            if let Some(first) = earlier.iter().find(|other| other.tools.iter().any(|it| it.spec.name == *tool)) {
                self.warn(format!("The tool `{tool}` of {name} is left out, because {} has one.", first.name()));
            }
        }
    }

    fn discover(&self, cwd: &Path) {
        self.signal(Tag::ResourcesDiscover);
        let (reason, mut found) = (if self.session().is_some() { "reload" } else { "startup" }, Discovered::default());
        for plugin in self.plugins().iter() {
            for hook in &plugin.discoverers {
                let output = self.calling(&plugin.caller, || hook.call(&cwd.to_string_lossy(), reason));
                let output = output.unwrap_or_default();
                let Discovered { skills, templates, themes } = &mut found;
                for (key, list) in [("skillPaths", skills), ("promptPaths", templates), ("themePaths", themes)] {
                    list.extend(
                        output[key].as_array().into_iter().flatten().filter_map(|it| Some(cwd.join(it.as_str()?))),
                    );
                }
            }
        }
        *lock(&self.discovered) = found;
    }
}
