//! The host of native plugins.
//!
//! A call into a plugin may block, so none is made on the session's thread. One worker loads a session's plugins and
//! tells them its events, in order. Each call of a tool, command, gate or prompt hook has a thread of its own.

mod actions;
mod caller;
mod children;
mod dialogs;
mod events;
mod ffi;
mod hub;
mod panels;
mod provider;
mod registry;
mod tool;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, mpsc};
use std::time::Duration;

use rpi_agent::{BoxFuture, Tool, blocking};
use rpi_ai::{Model, Provider};
use rpi_harness::{Extension, Moment, WeakSessionHandle};
use rpi_plugin_sdk::Tag;
use rpi_protocol::{Block, CommandInfo, Error, ErrorCode, Event, Gesture, Message, Show, ToolCall};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};

use self::events::Teller;
pub use self::hub::Discovered;
use self::hub::{Hub, Payload};
pub use self::provider::DeclaredProvider;
use self::provider::PluginProvider;
pub use self::registry::libraries_in;
use self::tool::PluginTool;

/// How long a session waits for one handler or entry point. It then goes on, and the plugins catch up later.
const PATIENCE: Duration = Duration::from_secs(10);
const START_PATIENCE: Duration = Duration::from_secs(5);
/// A gate may be asking the user.
const GATE_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Default)]
pub struct Setup {
    /// The flags that rpi does not know, each with its text or `true`.
    pub flags: BTreeMap<String, Value>,
    /// There is somebody to answer questions.
    pub attended: bool,
    /// There is a screen, for renderers to draw on.
    pub drawn: bool,
}

/// The plugins of one session.
pub struct Plugins {
    hub: Arc<Hub>,
    jobs: mpsc::Sender<Job>,
    /// The start of the slow call that the user was last told about.
    reported: Mutex<Option<Instant>>,
}

type Job = Box<dyn FnOnce(&mut Worker) + Send>;

struct Worker {
    hub: Arc<Hub>,
    teller: Teller,
    /// Between `SessionStart` and `SessionShutdown`.
    started: bool,
}

impl Worker {
    fn start(&mut self) {
        let Some(link) = self.hub.link.get().filter(|_| !std::mem::replace(&mut self.started, true)) else { return };
        let Ok(state) = link.runtime.block_on(link.session.state()) else { return };
        if state.trust.decision == Some(true) {
            self.hub.signal(Tag::ProjectTrust);
        }
        ffi::export_session_id(&state.session_id);
        self.teller.state.get_or_insert(state);
        self.hub.signal(Tag::SessionStart);
    }

    fn stop(&mut self) {
        if std::mem::take(&mut self.started) {
            self.hub.signal(Tag::SessionShutdown);
        }
    }
}

impl Plugins {
    /// Starts the worker. There are no plugins until [`Self::load`].
    pub fn new(setup: Setup) -> Self {
        static RESERVED: Once = Once::new();
        RESERVED.call_once(|| ffi::export_session_id(""));
        let (hub, (jobs, inbox)) = (Hub::new(setup), mpsc::channel::<Job>());
        let mut worker = Worker { hub: hub.clone(), teller: Teller::default(), started: false };
        std::thread::spawn(move || {
            worker.hub.worker.get_or_init(|| std::thread::current().id());
            inbox.into_iter().for_each(|job| job(&mut worker));
        });
        Self { hub, jobs, reported: Mutex::default() }
    }

    /// Has these libraries take the place of any loaded before. Of two with one name, the first is loaded.
    /// [`Extension::settled`] waits for it.
    pub fn load(&self, files: Vec<PathBuf>, cwd: PathBuf) {
        let is_attached = self.hub.session().is_some();
        self.later(move |worker| {
            worker.stop();
            let before = lock(&worker.hub.discovered).clone();
            worker.hub.load(&files, &cwd);
            let found_more = before != *lock(&worker.hub.discovered);
            worker.hub.session().inspect(|session| session.extension_changed(found_more));
            if is_attached {
                worker.start();
            }
        });
    }

    /// Gives the plugins their session. It must be called on that session's runtime.
    pub fn attach(&self, session: &WeakSessionHandle) {
        self.hub.attach(session);
    }

    /// Tells the plugins that the session has begun. If somebody is there to use it, they may refuse that.
    pub async fn begin(&self) -> Result<(), Error> {
        if self.hub.setup.attended && self.hub.listens_for(Tag::BeforeTuiStart) {
            let hub = self.hub.clone();
            if let Ok(Some(name)) = timeout(START_PATIENCE, blocking(move || hub.signal(Tag::BeforeTuiStart))).await {
                return Err(Error::new(ErrorCode::Vetoed, format!("the plugin {name} refused to let rpi start")));
            }
        }
        self.later(Worker::start);
        Ok(())
    }

    pub fn has_flag(&self, name: &str) -> bool {
        self.hub.plugins().iter().any(|plugin| plugin.flags.iter().any(|flag| flag == name))
    }

    /// What went wrong before there was a session to tell.
    pub fn early_warnings(&self) -> Vec<String> {
        self.hub.unheard()
    }

    pub fn discovered(&self) -> Discovered {
        lock(&self.hub.discovered).clone()
    }

    pub fn providers(&self) -> Vec<DeclaredProvider> {
        let plugins = self.hub.plugins();
        let served =
            plugins.iter().flat_map(|it| it.declared.providers.iter().filter(|own| it.backends.contains_key(&own.id)));
        served.cloned().collect()
    }

    /// `None` if no plugin answers for the model's provider.
    pub fn connect(&self, model: &Model, key: Option<String>) -> Option<Box<dyn Provider>> {
        let is_served = self.hub.plugins().iter().any(|plugin| plugin.backends.contains_key(&model.provider));
        is_served.then(|| Box::new(PluginProvider { hub: self.hub.clone(), model: model.clone(), key }) as _)
    }

    fn later(&self, job: impl FnOnce(&mut Worker) + Send + 'static) {
        // The worker ends only when this sender is gone.
        let _ = self.jobs.send(Box::new(job));
    }

    fn tell(&self, tag: Tag, data: Value) {
        self.later(move |worker| _ = worker.hub.send(tag, || data));
    }

    async fn catch_up(&self) {
        let (sender, mut done) = oneshot::channel();
        self.later(|_| _ = sender.send(()));
        loop {
            let busy = lock(&self.hub.busy).clone();
            match busy {
                Some((name, since)) if since.elapsed() >= PATIENCE => {
                    if lock(&self.reported).replace(since) != Some(since) {
                        self.hub.warn(format!("The plugin {name} is slow to answer, so rpi is going on without it."));
                    }
                    return;
                }
                _ => {
                    let deadline = busy.map_or_else(Instant::now, |(_, since)| since) + PATIENCE;
                    if timeout_at(deadline, &mut done).await.is_ok() {
                        return;
                    }
                }
            }
        }
    }

    async fn call_command(&self, name: &str, arguments: &str) -> Result<Value, Error> {
        self.catch_up().await;
        let plugins = self.hub.plugins();
        let found = plugins.iter().find_map(|plugin| {
            plugin.commands.iter().find(|(info, _)| info.name == name).map(|(_, run)| (plugin.caller.clone(), *run))
        });
        let (caller, run) = found.ok_or_else(|| Error::new(ErrorCode::NotFound, format!("unknown command: {name}")))?;
        let input = json!({ "args": arguments, "command": format!("/{name}") });
        let output = blocking(move || caller.calling(|| run.call(&input))).await;
        output.map_err(|why| Error::new(ErrorCode::Invalid, format!("/{name} failed: {why}")))
    }
}

impl Extension for Plugins {
    fn name(&self) -> &str {
        "plugins"
    }

    fn tools(&self) -> BoxFuture<'_, Vec<Arc<dyn Tool>>> {
        Box::pin(async {
            self.catch_up().await;
            self.hub.session().map(|session| self.tools_in(session)).unwrap_or_default()
        })
    }

    fn tools_in(&self, session: &WeakSessionHandle) -> Vec<Arc<dyn Tool>> {
        let plugins = self.hub.plugins();
        let all = plugins
            .iter()
            .flat_map(|plugin| plugin.tools.iter().map(move |tool| (plugin.caller.clone(), tool.clone())));
        all.map(|(plugin, definition)| Arc::new(PluginTool { definition, plugin, session: session.clone() }) as _)
            .collect()
    }

    fn commands(&self) -> Vec<CommandInfo> {
        let mut commands: Vec<CommandInfo> = Vec::new();
        for (command, _) in self.hub.plugins().iter().flat_map(|plugin| &plugin.commands) {
            if commands.iter().all(|earlier| earlier.name != command.name) {
                commands.push(command.clone());
            }
        }
        commands
    }

    fn run_command<'a>(&'a self, name: &'a str, arguments: &'a str) -> BoxFuture<'a, Result<Value, Error>> {
        Box::pin(self.call_command(name, arguments))
    }

    fn run_typed_command<'a>(&'a self, name: &'a str, arguments: &'a str) -> BoxFuture<'a, Result<Value, Error>> {
        Box::pin(async move {
            let mut output = self.call_command(name, arguments).await?;
            while let Some(session) = self.hub.session()
                && let Some(answer) = dialogs::follow_up(session, name, &output).await
            {
                output = self.call_command(name, &answer.to_string()).await?;
                // A command that does not expect a dismissal would ask again for ever.
                if answer["action"] == "cancel" && output["kind"].as_str().is_some_and(|kind| kind != "message") {
                    return Ok(Value::Null);
                }
            }
            if let Some(text) = output["text"].as_str().filter(|_| self.hub.setup.drawn && output["markdown"] == true) {
                self.hub.show(Show::Markdown(text.to_owned()));
                return Ok(Value::Null);
            }
            Ok(output)
        })
    }

    fn observe(&self, event: &Event) {
        if !matches!(event, Event::Delta(_)) || self.hub.listens_for(Tag::MessageUpdate) {
            let event = event.clone();
            self.later(move |worker| worker.teller.tell(&worker.hub, event));
        }
    }

    fn reach(&self, moment: &Moment<'_>) {
        match *moment {
            Moment::Request { model, thinking, messages } => {
                let tags = [Tag::Context, Tag::BeforeProviderRequest, Tag::BeforeProviderHeaders];
                if tags.into_iter().any(|tag| self.hub.listens_for(tag)) {
                    let (model, messages) = (model.clone(), messages.to_vec());
                    self.later(move |worker| events::tell_of_request(&worker.hub, &model, thinking, &messages));
                }
            }
            Moment::Fork { entry_id } => self.tell(Tag::SessionBeforeFork, json!({ "entryId": entry_id })),
            Moment::Navigate { target } => self.tell(Tag::SessionBeforeTree, json!({ "targetId": target })),
            Moment::Switch { to } => {
                self.tell(Tag::SessionBeforeSwitch, json!({ "sessionId": to }));
                self.later(Worker::stop);
            }
            Moment::Gesture(Gesture::Shortcut { key, ctrl, alt, shift }) => self.tell(
                Tag::Input,
                json!({ "type": "key", "key": key, "kind": "press", "ctrl": ctrl, "alt": alt, "shift": shift }),
            ),
            Moment::Gesture(Gesture::Edit { chars, by_user }) => {
                let source = if *by_user { "user" } else { "extension" };
                self.tell(Tag::EditorChange, json!({ "chars": chars, "empty": *chars == 0, "source": source }));
            }
        }
    }

    fn settled(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.catch_up())
    }

    fn system_prompt<'a>(&'a self, prompt: &'a Message, system: &'a str) -> BoxFuture<'a, Option<String>> {
        Box::pin(async move {
            let hub = self.hub.clone();
            if !hub.listens_for(Tag::BeforeAgentStart) && hub.plugins().iter().all(|it| it.prompt_hooks.is_empty()) {
                return None;
            }
            let mut input = json!({
                "prompt": prompt.text(),
                "imageCount": prompt.blocks().iter().filter(|block| matches!(block, Block::Image(_))).count(),
                "systemPrompt": system,
                "sessionId": hub.session()?.state().await.ok()?.session_id,
                "host": { "name": "rpi", "version": env!("CARGO_PKG_VERSION") },
            });
            let input = blocking(move || {
                for plugin in hub.plugins().iter() {
                    for hook in &plugin.prompt_hooks {
                        let output = plugin.caller.calling(|| hook.call(&input)).unwrap_or_default();
                        output["systemPrompt"].as_str().into_iter().for_each(|new| input["systemPrompt"] = new.into());
                    }
                }
                input
            });
            let input = input.await;
            let changed = input["systemPrompt"].as_str().filter(|new| *new != system).map(str::to_owned);
            self.tell(Tag::BeforeAgentStart, input);
            changed
        })
    }

    fn admit<'a>(&'a self, call: &'a ToolCall) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            self.catch_up().await;
            if !self.hub.listens_for(Tag::ToolCall) {
                return Ok(());
            }
            let (hub, payload) = (self.hub.clone(), Payload::of_call(call, &call.arguments));
            match timeout(GATE_PATIENCE, blocking(move || hub.send(Tag::ToolCall, || payload))).await {
                Ok(None) => Ok(()),
                Ok(Some(name)) => Err(format!("The plugin {name} refused this call.")),
                Err(_) => Err("A plugin that must approve this call did not answer.".to_owned()),
            }
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.later(|worker| {
            worker.stop();
            for plugin in worker.hub.plugins().iter() {
                for lifecycle in &plugin.lifecycles {
                    worker.hub.calling(&plugin.caller, || (lifecycle.begin(), lifecycle.finish()));
                }
            }
        });
        Box::pin(self.catch_up())
    }
}

/// Nothing here is left half changed by a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
