//! Requests from rpi to the program that drives it, and their answers.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

pub(crate) const MAX_PENDING: usize = 64;

/// The program at the other end, as something that tools can put requests to.
pub(crate) struct Peer {
    lines: mpsc::UnboundedSender<Value>,
    /// `None` once it can no longer answer.
    pending: Mutex<Option<HashMap<String, oneshot::Sender<Value>>>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum NoAnswer {
    #[error("disconnected: the client has gone")]
    Disconnected,
    #[error("{MAX_PENDING} requests to the client are open already")]
    TooMany,
}

impl Peer {
    /// The receiver yields the lines that the front end must write.
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Value>) {
        let (lines, receiver) = mpsc::unbounded_channel();
        (Self { lines, pending: Mutex::new(Some(HashMap::new())) }, receiver)
    }

    pub fn send(&self, line: impl Serialize) {
        // The front end has ended, so nobody would read it.
        let _ = self.lines.send(serde_json::json!(line));
    }

    /// Sends `request`, and waits for the answer with this id. However that ends, even by being dropped, `closed` is
    /// called once.
    pub async fn request(&self, id: &str, request: impl Serialize, closed: impl FnOnce()) -> Result<Value, NoAnswer> {
        let (sender, answer) = oneshot::channel();
        match &mut *self.pending() {
            None => return Err(NoAnswer::Disconnected),
            Some(pending) if pending.len() >= MAX_PENDING => return Err(NoAnswer::TooMany),
            Some(pending) => pending.insert(id.to_owned(), sender),
        };
        self.send(request);
        let _open = scopeguard::guard((), |()| {
            self.take(id);
            closed();
        });
        answer.await.map_err(|_| NoAnswer::Disconnected)
    }

    /// Returns whether a request was waiting for it.
    pub fn answer(&self, id: &str, answer: Value) -> bool {
        self.take(id).is_some_and(|asker| asker.send(answer).is_ok())
    }

    pub fn disconnect(&self) {
        self.pending().take();
    }

    fn take(&self, id: &str) -> Option<oneshot::Sender<Value>> {
        self.pending().as_mut()?.remove(id)
    }

    fn pending(&self) -> MutexGuard<'_, Option<HashMap<String, oneshot::Sender<Value>>>> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
