//! JSON lines on stdin and stdout, for the front ends that programs talk to.
//!
//! Waking another thread takes longer than serving most commands, so only what may block leaves the runtime's thread.

#[cfg(unix)]
mod polled;

use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use rpi_protocol::{MAX_FRAME_BYTES, without_lone_surrogates};
use serde::Serialize;
use serde_json::Value;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::console;
use crate::failure::Failure;

const SIGPIPE: i32 = 13;
/// What a pipe usually holds.
const BATCH_BYTES: usize = 64 << 10;

/// Lines on their way to stdout.
#[derive(Default)]
pub(crate) struct Output {
    lines: Vec<u8>,
    /// A write on another thread. It outlives a flush that is dropped, and nothing may overtake it.
    writing: Option<JoinHandle<io::Result<()>>>,
}

impl Output {
    pub fn line(&mut self, line: &impl Serialize) {
        serde_json::to_writer(&mut self.lines, line).expect("a line's keys are strings");
        self.lines.push(b'\n');
    }

    pub fn is_large(&self) -> bool {
        self.lines.len() > BATCH_BYTES
    }

    /// For the way out after a failure or a signal, when a reader that has stopped is not waited for.
    pub async fn flush_briefly(&mut self) -> Result<(), Failure> {
        tokio::time::timeout(Duration::from_secs(1), self.flush()).await.unwrap_or(Ok(()))
    }

    /// Waits for the reader. Deltas that come meanwhile are merged, so a slow one costs no memory.
    pub async fn flush(&mut self) -> Result<(), Failure> {
        self.finish_writing().await?;
        #[cfg(unix)]
        self.lines.drain(..polled::write(&self.lines));
        if !self.lines.is_empty() {
            let (lines, mut out) = (std::mem::take(&mut self.lines), io::stdout());
            self.writing = Some(tokio::task::spawn_blocking(move || out.write_all(&lines).and_then(|()| out.flush())));
        }
        self.finish_writing().await
    }

    async fn finish_writing(&mut self) -> Result<(), Failure> {
        let Some(writing) = &mut self.writing else { return Ok(()) };
        let written = writing.await.unwrap_or_else(|error| Err(error.into()));
        self.writing = None;
        written.map_err(|error| match error.kind() {
            ErrorKind::BrokenPipe => Failure::signal(SIGPIPE),
            _ => console::cannot_write(&error),
        })
    }
}

/// The JSON lines of stdin, or for each bad one what is wrong with it. A few are read ahead, so that a client which
/// writes before it reads is not left waiting for us while we wait for it.
pub(crate) fn input() -> mpsc::Receiver<Result<Value, String>> {
    let (sender, receiver) = mpsc::channel(4);
    let mut reader = BufReader::with_capacity(BATCH_BYTES, stdin());
    tokio::spawn(async move {
        while let Some(line) = read_line(&mut reader).await
            && sender.send(line).await.is_ok()
        {}
    });
    receiver
}

fn stdin() -> Box<dyn AsyncRead + Send + Unpin> {
    #[cfg(unix)]
    if let Some(pipe) = polled::Stdin::new() {
        return Box::new(pipe);
    }
    Box::new(tokio::io::stdin())
}

pub(crate) async fn read_line(reader: &mut (impl AsyncBufRead + Unpin)) -> Option<Result<Value, String>> {
    let (mut line, mut too_long) = (Vec::new(), false);
    loop {
        line.clear();
        let size = reader.take(MAX_FRAME_BYTES as u64).read_until(b'\n', &mut line).await.ok()?;
        if size == MAX_FRAME_BYTES && !line.ends_with(b"\n") {
            too_long = true;
        } else if too_long {
            return Some(Err("the line is longer than the limit of 64 MiB".to_owned()));
        } else if size == 0 {
            return None;
        } else if !line.trim_ascii().is_empty() {
            return Some(parse(&line));
        }
    }
}

fn parse(line: &[u8]) -> Result<Value, String> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let mended = |error| without_lone_surrogates(line).map_or(Err(error), |line| serde_json::from_slice(&line));
    serde_json::from_slice(line).or_else(mended).map_err(|error| format!("invalid json: {error}"))
}
