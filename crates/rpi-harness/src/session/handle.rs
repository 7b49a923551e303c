//! The way in to a running session.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rpi_agent::Tool;
use rpi_protocol::{Client, Event, Notice};
use rpi_tools::FileAccess;
use tokio::sync::mpsc;

use super::{Input, Session};

/// Clones refer to the same session. What is sent through a handle and its clients arrives in the order sent.
#[derive(Clone)]
pub struct SessionHandle {
    inbox: mpsc::UnboundedSender<Input>,
    clients: Arc<AtomicU64>,
}

impl SessionHandle {
    pub(super) fn new(inbox: mpsc::UnboundedSender<Input>) -> Self {
        Self { inbox, clients: Arc::default() }
    }

    /// A new client. Its first event is a snapshot.
    pub fn attach(&self) -> Client {
        let (id, inbox) = (self.clients.fetch_add(1, Ordering::Relaxed), self.inbox.clone());
        // A session that has ended takes nothing, and the client learns of it from the end of its events.
        let (client, sink) = Client::new(move |request| _ = inbox.send(Input::Request(id, request)));
        self.act(move |session| {
            sink.send(Event::Snapshot(Box::new(session.snapshot())));
            session.clients.add(id, sink);
        });
        client
    }

    /// Replaces the tools that `source` added before. They are active, and take the place of any of the same name.
    pub fn provide_tools(&self, source: &str, tools: Vec<Arc<dyn Tool>>) {
        let source = source.to_owned();
        self.act(move |session| {
            session.tools.provide(source, tools);
            session.rebuild_preamble();
            session.announce_state();
        });
    }

    /// Says where `read`, `write` and `edit` find files from now on.
    pub fn set_file_access(&self, access: FileAccess) {
        self.act(move |session| {
            session.workspace.set_file_access(access.clone());
            session.tools.file_access = Some(access);
        });
    }

    pub fn downgrade(&self) -> WeakSessionHandle {
        WeakSessionHandle { inbox: self.inbox.downgrade(), clients: self.clients.clone() }
    }

    pub(super) fn act(&self, action: impl FnOnce(&mut Session) + Send + 'static) {
        self.send(Input::Action(Box::new(action)));
    }

    pub(super) fn send(&self, input: Input) {
        let _ = self.inbox.send(input);
    }
}

/// A handle that does not keep its session alive.
#[derive(Clone)]
pub struct WeakSessionHandle {
    inbox: mpsc::WeakUnboundedSender<Input>,
    clients: Arc<AtomicU64>,
}

impl WeakSessionHandle {
    /// Tells the session's clients something, if it is still there.
    pub fn notify(&self, notice: Notice) {
        self.act(|session| session.notify(notice));
    }

    /// A client that gets no first snapshot, and does not keep the session alive.
    pub fn client(&self) -> Client {
        let (id, session) = (self.clients.fetch_add(1, Ordering::Relaxed), self.clone());
        let (client, sink) = Client::new(move |request| {
            session.upgrade().into_iter().zip([request]).for_each(|(it, request)| it.send(Input::Request(id, request)));
        });
        self.act(move |session| session.clients.add_quiet(id, sink));
        client
    }

    /// `None` once the session has ended, or is ending for want of clients.
    pub fn upgrade(&self) -> Option<SessionHandle> {
        let inbox = self.inbox.upgrade().filter(|inbox| !inbox.is_closed())?;
        Some(SessionHandle { inbox, clients: self.clients.clone() })
    }
}
