//! Where a log's lines are kept.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

/// Blocking work that makes earlier appends durable. It runs on another thread while the session goes on.
pub type SyncJob = Box<dyn FnOnce() -> io::Result<()> + Send>;

/// An append-only list of lines, each one JSON object. A backend need not understand them.
pub trait Storage: Send {
    /// Calls `line` with each stored line, oldest first, without its line break.
    fn read(&mut self, line: &mut dyn FnMut(&[u8])) -> io::Result<()>;

    /// Stores one or more lines, each with its line break: all of them, or on failure none.
    fn append(&mut self, lines: &[u8]) -> io::Result<()>;

    /// Like `read`, but skips from the first line to the last one that starts with `mark`. Returns `false`, having
    /// read nothing, if there is no such line or the backend cannot find it cheaply.
    fn read_from_last(&mut self, _mark: &[u8], _line: &mut dyn FnMut(&[u8])) -> io::Result<bool> {
        Ok(false)
    }

    /// Called once the lines are known to be a session's, before any append. Returns a warning if it found damage.
    fn repair(&mut self) -> io::Result<Option<String>> {
        Ok(None)
    }

    fn sync(&mut self) -> Option<SyncJob> {
        None
    }

    /// Whether every `lane` line comes back with its `seq`. Without that, the branch's identity cannot be read.
    fn keeps_lane_moves(&self) -> bool {
        false
    }

    /// The path of its file, if it has one.
    fn location(&self) -> Option<String> {
        None
    }
}

/// Keeps a session for as long as any clone of it lives.
#[derive(Clone, Default)]
pub struct MemoryStorage(Arc<Mutex<Vec<u8>>>);

impl Storage for MemoryStorage {
    fn read(&mut self, line: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let lines = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        lines.split(|byte| *byte == b'\n').filter(|text| !text.is_empty()).for_each(line);
        Ok(())
    }

    fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).extend_from_slice(lines);
        Ok(())
    }

    fn keeps_lane_moves(&self) -> bool {
        true
    }
}
