//! A session's log: version 4 JSON lines, and the tree that they describe.
//!
//! The log is the truth. A change is written before it takes effect, and whole lines are never rewritten.

mod claim;
mod jsonl;
mod line;
mod parsing;
mod recovery;
mod replay;
#[cfg(feature = "sqlite")]
mod sqlite;
mod storage;
mod tree;

use std::io;
use std::sync::Arc;

use rpi_agent::new_id;
use rpi_protocol::{Entry, EntryBody, Error, ErrorCode, Identity, MAX_FRAME_BYTES, now};
use serde_json::{Value, json};

pub(crate) use self::claim::Claim;
pub use self::jsonl::JsonlStorage;
pub use self::line::Header;
pub(crate) use self::line::{Carried, Line, NAME_MARK, NAME_REACH};
pub(crate) use self::recovery::Record;
use self::replay::Replay;
#[cfg(feature = "sqlite")]
pub use self::sqlite::SqliteStorage;
pub use self::storage::{MemoryStorage, Storage, SyncJob};
pub use self::tree::{Choices, Tree};

pub struct Log {
    header: Header,
    storage: Box<dyn Storage>,
    tree: Tree,
    binding_id: String,
    /// Lines that go out with the next write. Nothing is written until there is an entry.
    staged: Vec<u8>,
    /// Bytes written since the name last was.
    since_name: usize,
    unsynced: bool,
}

/// A log, and what opening it brought to light.
pub struct Opened {
    pub log: Log,
    pub warnings: Vec<String>,
    /// Messages that were still queued when the last process ended.
    pub(crate) queued: Vec<rpi_protocol::Queued>,
}

impl From<Log> for Opened {
    fn from(log: Log) -> Self {
        Self { log, warnings: Vec::new(), queued: Vec::new() }
    }
}

impl Log {
    /// A new session in empty storage, which is not touched before the first entry.
    pub fn create(header: Header, storage: impl Storage + 'static) -> Self {
        let mut log = Self::assemble(header, Box::new(storage), Tree::default());
        line::write(&mut log.staged, &log.header);
        log
    }

    /// Continues a stored session, and tidies up after a process that died in it. `fallback` stands in for a header
    /// that is missing or damaged.
    pub fn open(fallback: Header, mut storage: impl Storage + 'static) -> Result<Opened, Error> {
        let mut replay = Replay::recent(&mut storage).map_err(|error| failure("read", &storage, &error))?;
        let place = place(&storage);
        replay.check(&place)?;
        let mut warnings = replay.warnings(&place);
        warnings.extend(storage.repair().map_err(|error| failure("repair", &storage, &error))?);
        let mut log = match replay.lines {
            0 => Self::create(fallback, storage),
            _ => Self::assemble(replay.header.take().unwrap_or(fallback), Box::new(storage), replay.tree),
        };
        log.since_name = usize::MAX;
        let queued = replay.journal.recover(&mut log)?;
        Ok(Opened { log, warnings, queued })
    }

    /// Reads a whole session, and changes nothing.
    pub fn read(storage: &mut dyn Storage) -> Result<(Option<Header>, Tree), Error> {
        let replay = Replay::whole(storage).map_err(|error| failure("read", storage, &error))?;
        replay.check(&place(storage))?;
        Ok((replay.header, replay.tree))
    }

    fn assemble(header: Header, storage: Box<dyn Storage>, tree: Tree) -> Self {
        let binding_id = uuid::Uuid::new_v4().to_string();
        Self { header, storage, tree, binding_id, staged: Vec::new(), since_name: 0, unsynced: false }
    }

    /// Fills a new log with `entries` of `source`, parents first, and makes `leaf` the leaf.
    pub fn copy(&mut self, source: &Tree, entries: &[Arc<Entry>], leaf: Option<&str>) -> Result<(), Error> {
        for entry in entries {
            let entry = Entry { seq: self.tree.next_seq(), ..Entry::clone(entry) };
            line::write_entry(&mut self.staged, None, None, &entry);
            self.tree.add(None, entry);
        }
        self.move_leaf(leaf)?;
        for entry in entries.iter().filter(|entry| source.label(&entry.id).is_some()) {
            self.set_label(&entry.id, source.label(&entry.id))?;
        }
        source.name().map_or(Ok(()), |name| self.set_name(Some(name)))
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn location(&self) -> Option<String> {
        self.storage.location()
    }

    /// What is in memory: at least the current branch from its last compaction on.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// Every entry of the session, read now if it has not been.
    pub fn whole(&mut self) -> Result<&Tree, Error> {
        if self.tree.is_partial() {
            self.flush()?;
            self.tree = Self::read(&mut *self.storage)?.1;
        }
        Ok(&self.tree)
    }

    /// The run journal's records, as stored.
    pub fn journal(&mut self) -> Result<Vec<Value>, Error> {
        self.flush()?;
        let mut records = Vec::new();
        let mut keep = |text: &[u8]| {
            if let Ok(Line::Record { .. }) = Line::parse(text) {
                records.extend(serde_json::from_slice(text));
            }
        };
        self.storage.read(&mut keep).map_err(|error| failure("read", &*self.storage, &error))?;
        self.staged.split(|byte| *byte == b'\n').for_each(keep);
        Ok(records)
    }

    pub fn identity(&self) -> Result<Identity, Error> {
        if !self.storage.keeps_lane_moves() {
            return Err(Error::new(ErrorCode::Unsupported, "this session's storage cannot supply a lane generation"));
        }
        Ok(Identity {
            session_id: self.header.id.clone(),
            lane: line::MAIN.to_owned(),
            binding_id: self.binding_id.clone(),
            generation: self.tree.generation(),
            leaf_id: self.tree.leaf_id().map(str::to_owned),
        })
    }

    /// Writes an entry at the leaf, and makes it the leaf.
    pub fn append(&mut self, id: String, body: EntryBody) -> Result<Arc<Entry>, Error> {
        self.append_carrying(id, body, None)
    }

    /// With `carried`, the entry also holds all that a later process needs in order to skip what is before it.
    pub(crate) fn append_carrying(
        &mut self,
        id: String,
        body: EntryBody,
        carried: Option<&Carried>,
    ) -> Result<Arc<Entry>, Error> {
        let parent_id = self.tree.leaf_id().map(str::to_owned);
        let entry = Entry { id, seq: self.tree.next_seq(), parent_id, timestamp: now(), body };
        let start = self.staged.len();
        line::write_entry(&mut self.staged, Some(line::MAIN), carried, &entry);
        if self.staged.len() - start > MAX_FRAME_BYTES {
            self.staged.truncate(start);
            return Err(Error::new(ErrorCode::Invalid, "the message is larger than the limit of 64 MiB"));
        }
        self.write().inspect_err(|_| self.staged.truncate(start))?;
        Ok(self.tree.add(Some(line::MAIN), entry))
    }

    /// `None` is before the root.
    pub fn move_leaf(&mut self, target: Option<&str>) -> Result<(), Error> {
        self.require(target)?;
        let seq = self.tree.next_seq();
        self.commit(&json!({ "kind": "lane", "seq": seq, "lane": line::MAIN, "leafId": target }))?;
        self.tree.move_lane(line::MAIN, target, seq);
        Ok(())
    }

    pub fn set_name(&mut self, name: Option<&str>) -> Result<(), Error> {
        // Set first, so that the write cannot repeat the old name after the new.
        let old = std::mem::replace(&mut self.tree.name, name.map(str::to_owned));
        let fact = line::name_fact(self.tree.next_seq(), name);
        self.commit(&fact).inspect_err(|_| self.tree.name = old)
    }

    pub fn set_label(&mut self, target: &str, label: Option<&str>) -> Result<(), Error> {
        self.require(Some(target))?;
        let seq = self.tree.next_seq();
        self.commit(&json!({ "kind": "fact", "seq": seq, "fact": "label", "targetId": target, "label": label }))?;
        self.tree.set_label(target.to_owned(), label.map(str::to_owned));
        Ok(())
    }

    /// Stages a record of the run journal. It is written with the next entry, or by [`Self::flush`].
    pub(crate) fn record(&mut self, record: &Record<'_>) {
        let mut id = new_id();
        if let Record::OperationStarted { run_id, intent, .. } = record {
            (*run_id).clone_into(&mut id);
            *self.tree.operations.entry(intent["kind"].as_str().unwrap_or_default().to_owned()).or_default() += 1;
        }
        line::write_record(&mut self.staged, &id, self.tree.next_seq(), record);
    }

    /// Writes the staged lines, unless the session is still empty.
    pub fn flush(&mut self) -> Result<(), Error> {
        if self.staged.is_empty() || self.tree.is_empty() { Ok(()) } else { self.write() }
    }

    /// Lets go of the storage, and so of its lock.
    pub(crate) fn into_tree(self) -> Tree {
        self.tree
    }

    pub fn is_unsynced(&self) -> bool {
        self.unsynced
    }

    /// The blocking work that makes all that was written durable, if there is any.
    pub fn sync(&mut self) -> Option<impl FnOnce() -> Result<(), Error> + Send + use<>> {
        let job = std::mem::take(&mut self.unsynced).then(|| self.storage.sync()).flatten()?;
        let place = place(&*self.storage);
        Some(move || job().map_err(|error| Error::new(ErrorCode::Storage, format!("cannot save {place}: {error}"))))
    }

    fn require(&mut self, id: Option<&str>) -> Result<(), Error> {
        self.whole()?.path_to(id).map(drop)
    }

    fn commit(&mut self, line: &Value) -> Result<(), Error> {
        let start = self.staged.len();
        line::write(&mut self.staged, line);
        self.flush().inspect_err(|_| self.staged.truncate(start))
    }

    fn write(&mut self) -> Result<(), Error> {
        // A listing reads only the end of a file for its name, so the name is repeated to stay within reach.
        let mut since_name = self.since_name.saturating_add(self.staged.len());
        if since_name > NAME_REACH && self.tree.name().is_some() {
            let fact = line::name_fact(self.tree.next_seq(), self.tree.name());
            line::write(&mut self.staged, &fact);
            since_name = 0;
        }
        self.storage.append(&self.staged).map_err(|error| failure("save", &*self.storage, &error))?;
        self.staged.clear();
        self.staged.shrink_to(1 << 16);
        (self.since_name, self.unsynced) = (since_name, true);
        Ok(())
    }
}

fn place(storage: &dyn Storage) -> String {
    storage.location().unwrap_or_else(|| "the session".to_owned())
}

fn failure(action: &str, storage: &dyn Storage, error: &io::Error) -> Error {
    let next_step = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ". Free some space, then continue the session",
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => ". Use --session-dir or --no-session",
        _ => "",
    };
    Error::new(ErrorCode::Storage, format!("cannot {action} {}: {error}{next_step}", place(storage)))
}
