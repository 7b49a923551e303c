//! JSON lines on stdin and stdout, for the front ends that programs talk to.

use std::collections::HashMap;
use std::io::{self, BufRead, ErrorKind, Read};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rpi_protocol::{MAX_FRAME_BYTES, without_lone_surrogates};
use serde::Serialize;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};

use crate::console;
use crate::failure::Failure;

const SIGPIPE: i32 = 13;
pub(crate) const MAX_PENDING: usize = 64;

/// Lines on their way to stdout.
#[derive(Default)]
pub(crate) struct Output(Vec<u8>);

impl Output {
    pub fn line(&mut self, line: &impl Serialize) {
        serde_json::to_writer(&mut self.0, line).expect("a line's keys are strings");
        self.0.push(b'\n');
    }

    pub fn is_large(&self) -> bool {
        self.0.len() > 64 << 10
    }

    /// For the way out after a failure or a signal, when a reader that has stopped is not waited for.
    pub async fn flush_briefly(&mut self) -> Result<(), Failure> {
        tokio::time::timeout(std::time::Duration::from_secs(1), self.flush()).await.unwrap_or(Ok(()))
    }

    /// Waits for the reader on another thread. Deltas that come meanwhile are merged, so a slow one costs no memory.
    pub async fn flush(&mut self) -> Result<(), Failure> {
        if self.0.is_empty() {
            return Ok(());
        }
        let (lines, mut out) = (std::mem::take(&mut self.0), tokio::io::stdout());
        out.write_all(&lines).await.and(out.flush().await).map_err(|error| match error.kind() {
            ErrorKind::BrokenPipe => Failure::signal(SIGPIPE),
            _ => console::cannot_write(&error),
        })
    }
}

/// The JSON lines of stdin, or for each bad one what is wrong with it. Only a few are read ahead.
pub(crate) fn input() -> mpsc::Receiver<Result<Value, String>> {
    let (sender, receiver) = mpsc::channel(4);
    // A thread of its own, since a read that never returns must not hold up the exit.
    std::thread::spawn(move || {
        let mut stdin = io::stdin().lock();
        while let Some(line) = read_line(&mut stdin)
            && sender.blocking_send(line).is_ok()
        {}
    });
    receiver
}

pub(crate) fn read_line(reader: &mut impl BufRead) -> Option<Result<Value, String>> {
    let mut line = Vec::new();
    while line.trim_ascii().is_empty() {
        line.clear();
        let size = reader.take(MAX_FRAME_BYTES as u64).read_until(b'\n', &mut line).ok().filter(|size| *size > 0)?;
        if size == MAX_FRAME_BYTES && !line.ends_with(b"\n") {
            reader.skip_until(b'\n').ok()?;
            return Some(Err("the line is longer than the limit of 64 MiB".to_owned()));
        }
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
    let mended = |error| without_lone_surrogates(line).map_or(Err(error), |line| serde_json::from_slice(&line));
    Some(serde_json::from_slice(line).or_else(mended).map_err(|error| format!("invalid json: {error}")))
}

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
