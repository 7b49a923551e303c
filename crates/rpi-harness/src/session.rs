//! The task that owns a session. Commands go in, events come out, and nothing else touches its state.
//!
//! A run borrows the whole session and does its waiting in [`Session::serving`], so commands are served during a run
//! without locks.

mod attach;
mod child;
mod clients;
mod commands;
mod compact;
mod extensions;
mod handle;
mod jobs;
mod model;
mod outside;
mod prompt;
mod queries;
mod queue;
mod run;
mod saving;
mod toolset;
mod undo;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rpi_agent::BoxFuture;
use rpi_ai::Preamble;
use rpi_protocol::{Decor, Entry, EntryBody, Error, Event, Message, Notice, Request, ThinkingLevel, ToolCall};
use rpi_tools::{JobChange, Workspace};
use tokio::sync::{mpsc, oneshot};

pub use self::child::{ChildJob, ChildReport};
use self::clients::{Clients, ReplyTo};
pub use self::handle::{SessionHandle, WeakSessionHandle};
use self::model::ActiveModel;
use self::queue::Queue;
use self::run::ActiveRun;
use self::saving::Saver;
use self::toolset::Toolset;
use crate::context::Context;
use crate::log::{Log, Opened};
use crate::resources::Resources;
use crate::{Extension, Host, Settings};

/// With more entries than this, an ended session is freed on another thread, for which an exit does not wait.
const SLOW_TO_FREE: usize = 100;

/// How a session starts. A choice that is left out is restored from the log, or else is the host's default.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub model: Option<String>,
    pub thinking: Option<ThinkingLevel>,
    pub tools: Option<Vec<String>>,
    pub name: Option<String>,
    /// Whether there is somebody to answer questions. If not, a tool that asks is told so at once.
    pub attended: bool,
    /// Whether the process does nothing but this session, and ends with it. Then it waits for the disk on its own
    /// thread, which is quicker than starting another, and leaves its history for the system to free.
    pub owns_process: bool,
}

pub struct Session {
    host: Box<dyn Host>,
    handle: WeakSessionHandle,
    /// Set in a child agent.
    parent: Option<WeakSessionHandle>,
    /// Set in a child agent.
    share: Option<child::Share>,
    extensions: Vec<Arc<dyn Extension>>,
    /// In a child agent, its parent's extensions, which must admit its calls too.
    inherited: Vec<Arc<dyn Extension>>,
    decor: Decor,
    /// What an extension made of the system prompt, for the latest prompt.
    system_override: Option<String>,
    settings: Settings,
    resources: Resources,
    cwd: PathBuf,
    git_branch: Option<String>,
    log: Log,
    saver: Saver,
    context: Context,
    /// Or why there is none yet.
    model: Result<ActiveModel, Error>,
    thinking: ThinkingLevel,
    workspace: Arc<Workspace>,
    job_change: BoxFuture<'static, JobChange>,
    tools: Toolset,
    preamble: Arc<Preamble>,
    preamble_tokens: u64,
    queue: Queue,
    run: Option<ActiveRun>,
    retries: u64,
    undo: undo::Undo,
    attended: bool,
    owns_process: bool,
    clients: Clients,
    inbox: mpsc::UnboundedReceiver<Input>,
    /// Commands that need the session to themselves, and came when no run was under way.
    postponed: VecDeque<(ReplyTo, commands::Idle)>,
    /// Slow work that commands started. Each ends with what to do about its result.
    tasks: FuturesUnordered<BoxFuture<'static, Action>>,
    /// Set once the session is to end: the clients that wait to hear that it has.
    closing: Option<Vec<ReplyTo>>,
}

type Action = Box<dyn FnOnce(&mut Session) + Send>;

enum Input {
    Request(u64, Request),
    Action(Action),
    /// A child waits to run a call that may change files.
    ChildChange(Box<ToolCall>, oneshot::Sender<Result<(), String>>),
}

impl Session {
    /// Starts the session's task on the current Tokio runtime. It ends on `Command::Close`, or when its handles and
    /// clients are all gone.
    pub fn start(
        host: impl Host,
        opened: impl Into<Opened>,
        cwd: PathBuf,
        options: Options,
    ) -> Result<SessionHandle, Error> {
        let (sender, inbox) = mpsc::unbounded_channel();
        let handle = SessionHandle::new(sender);
        let session = Self::new(Box::new(host), opened.into(), cwd, options, inbox, handle.downgrade())?;
        // Boxed, since Tokio would copy all its state across the stack several times.
        tokio::spawn(Box::pin(session.live()));
        Ok(handle)
    }

    async fn live(mut self) {
        while self.closing.is_none() {
            if let Some((reply_to, command)) = self.postponed.pop_front() {
                self.serve_idle(reply_to, command).await;
            } else {
                let input = self.next_input().await;
                let command = self.take(input).await;
                self.postponed.extend(command);
            }
        }
        self.workspace.shutdown().await;
        self.close_extensions().await;
        let saved = self.save_now().await;
        let waiting = self.closing.take().unwrap_or_default();
        // The log's lock is let go before anyone hears that the session has ended.
        let Self { mut clients, log, context, model, owns_process, .. } = self;
        let tree = log.into_tree();
        if owns_process {
            std::mem::forget((tree, context, model));
        } else if tree.entries().len() > SLOW_TO_FREE {
            tokio::task::spawn_blocking(move || drop((tree, context, model)));
        }
        for reply_to in waiting {
            clients.reply(reply_to, saved.clone().map(|()| rpi_protocol::Reply::Done));
        }
    }

    /// Waits for `future`, and serves commands meanwhile.
    async fn serving<F: Future>(&mut self, future: F) -> F::Output {
        let mut future = pin!(future);
        loop {
            let input = tokio::select! {
                biased;
                input = self.next_input() => input,
                output = &mut future => return output,
            };
            match self.take(input).await {
                Some(command) if self.run.is_none() && self.closing.is_none() => self.postponed.push_back(command),
                Some((reply_to, _)) => self.clients.reply(reply_to, Err(commands::busy())),
                None => {}
            }
        }
    }

    async fn next_input(&mut self) -> Input {
        let action = |action: Action| Poll::Ready(Input::Action(action));
        poll_fn(|context| {
            match self.inbox.poll_recv(context) {
                Poll::Ready(Some(input)) => return Poll::Ready(input),
                Poll::Ready(None) if self.closing.is_none() => return action(Box::new(|session| session.close(None))),
                Poll::Ready(None) | Poll::Pending => {}
            }
            if let Poll::Ready(Some(finish)) = self.tasks.poll_next_unpin(context) {
                return action(finish);
            }
            if let Poll::Ready(change) = self.job_change.as_mut().poll(context) {
                self.job_change = jobs::next_change(&self.workspace);
                return action(Box::new(|session| session.jobs_changed(change)));
            }
            if self.saver.poll_due(context).is_ready() {
                return action(Box::new(Self::save_in_background));
            }
            self.host.poll_preferences(context).map(|preferences| {
                Input::Action(Box::new(|session| {
                    session.settings.preferences = preferences;
                    session.announce_state();
                }))
            })
        })
        .await
    }

    /// Handles `input`, unless it is a command that needs the session to be idle.
    async fn take(&mut self, input: Input) -> Option<(ReplyTo, commands::Idle)> {
        match input {
            Input::Action(action) => action(self),
            // Once the run is over, so is its checkpoint, and the child is about to be stopped.
            Input::ChildChange(call, reply) if self.run.is_some() => _ = reply.send(self.before_change(&call).await),
            Input::ChildChange(..) => {}
            Input::Request(client, Request { id, command }) => {
                let reply_to = ReplyTo { client, id };
                return self.serve(reply_to, command).await.map(|idle| (reply_to, idle));
            }
        }
        None
    }

    /// Runs `work` alongside everything else, and then `finish` with its result.
    fn later<T: Send + 'static>(
        &mut self,
        work: impl Future<Output = T> + Send + 'static,
        finish: impl FnOnce(&mut Self, T) + Send + 'static,
    ) {
        self.tasks.push(Box::pin(async move {
            let result = work.await;
            Box::new(move |session: &mut Self| finish(session, result)) as Action
        }));
    }

    fn close(&mut self, reply_to: Option<ReplyTo>) {
        self.closing.get_or_insert_default().extend(reply_to);
        self.run.iter().for_each(|run| run.cancel.cancel());
    }

    /// Writes an entry at the leaf, and then tells the context and the clients.
    fn append(&mut self, id: String, body: EntryBody) -> Result<Arc<Entry>, Error> {
        let entry = self.log.append(id, body)?;
        self.appended(&entry);
        Ok(entry)
    }

    fn appended(&mut self, entry: &Arc<Entry>) {
        self.context.push(entry);
        if let Some(share) = &mut self.share {
            share.raise_to(self.log.tree().usage().cost.total);
        }
        self.saver.arm();
        self.clients.send(Event::Entry(entry.clone()));
        if matches!(entry.body, EntryBody::Message { .. } | EntryBody::Compaction(_) | EntryBody::BranchSummary { .. })
        {
            self.clients.send(Event::Meter(self.meter()));
        }
    }

    /// A message from outside the loop, with known keys masked.
    fn masked(&self, mut message: Message) -> Arc<Message> {
        self.settings.rules.secrets.mask_message(&mut message);
        Arc::new(message)
    }

    fn warn(&mut self, text: String) {
        self.notify(Notice::Warning(text));
    }

    fn notify(&mut self, mut notice: Notice) {
        let (Notice::Info(text) | Notice::Warning(text)) = &mut notice;
        self.settings.rules.secrets.mask(text);
        self.clients.notify(notice);
    }

    fn announce_state(&mut self) {
        self.clients.send(Event::State(Box::new(self.state())));
        self.clients.send(Event::Meter(self.meter()));
    }
}
