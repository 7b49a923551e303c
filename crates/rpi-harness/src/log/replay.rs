//! Builds a tree from stored lines. A damaged line costs that line only.

use std::io;

use rpi_protocol::{Error, ErrorCode};

use super::line::{CARRIED_MARK, Header, Line, MAIN, VERSION};
use super::parsing::{self, Parsed};
use super::recovery::{Journal, StoredRecord};
use super::{Storage, Tree};

#[derive(Default)]
pub(super) struct Replay {
    pub header: Option<Header>,
    pub tree: Tree,
    pub journal: Journal,
    pub lines: usize,
    other_version: Option<u64>,
    /// Line numbers, from 1.
    damaged: Vec<usize>,
    /// Only the lines from the last compaction on are being read.
    skipping: bool,
    /// A line refers to an entry that has not been read.
    reaches_back: bool,
}

impl Replay {
    pub fn whole(storage: &mut dyn Storage) -> io::Result<Self> {
        let mut replay = Self::default();
        parsing::each(|line| storage.read(line), |parsed| replay.take(parsed))?;
        replay.tree.default_to_last();
        Ok(replay)
    }

    /// Reads from the last compaction where that is enough, so that the cost follows the live context.
    pub fn recent(storage: &mut dyn Storage) -> io::Result<Self> {
        let mut replay = Self { skipping: true, ..Self::default() };
        let found = parsing::each(|line| storage.read_from_last(CARRIED_MARK, line), |parsed| replay.take(parsed))?;
        let enough = found && replay.tree.is_partial() && replay.damaged.is_empty() && !replay.reaches_back;
        if enough { Ok(replay) } else { Self::whole(storage) }
    }

    /// Refuses what is not a session that this program may continue.
    pub fn check(&self, place: &str) -> Result<(), Error> {
        let problem = match self.other_version {
            Some(version) => format!("is a version {version} session, and this rpi reads version {VERSION}"),
            None if self.lines > 0 && self.header.is_none() && self.tree.is_empty() => "is not a session".to_owned(),
            None => return Ok(()),
        };
        Err(Error::new(ErrorCode::Storage, format!("{place} {problem}")))
    }

    pub fn warnings(&self, place: &str) -> Vec<String> {
        match self.damaged[..] {
            [] => Vec::new(),
            [only] => vec![format!("{place}: line {only} is damaged, and was skipped")],
            [first, ..] => {
                vec![format!("{place}: {} damaged lines were skipped, from line {first}", self.damaged.len())]
            }
        }
    }

    fn take(&mut self, Parsed { line, is_damaged }: Parsed) {
        self.lines += 1;
        self.damaged.extend(is_damaged.then_some(self.lines));
        if let Some(line) = line {
            self.apply(line);
        }
    }

    fn apply(&mut self, line: Line) {
        let seq = match line {
            Line::Header(header) => {
                self.header.get_or_insert(header);
                0
            }
            Line::OtherVersion(version) => {
                self.other_version = Some(version);
                0
            }
            Line::Entry { lane, carried, entry } => {
                if let Some(mut carried) = carried.filter(|_| self.skipping && self.tree.is_empty()) {
                    self.journal.open_runs.extend(carried.open_run.take());
                    self.tree = Tree::after(*carried);
                }
                self.reaches_back |= lane.as_deref() != Some(MAIN);
                let seq = entry.seq;
                // A repeated line changes nothing.
                if self.tree.get(&entry.id).is_none() {
                    self.tree.add(lane.as_deref(), *entry);
                }
                seq
            }
            Line::Record { seq, record } => {
                if let StoredRecord::Started { kind, .. } = &record {
                    *self.tree.operations.entry(kind.clone()).or_default() += 1;
                }
                self.journal.take(record);
                seq
            }
            Line::Lane { seq, lane, leaf_id } => {
                self.reaches_back |= leaf_id.as_deref().is_none_or(|id| self.tree.get(id).is_none());
                self.tree.move_lane(&lane, leaf_id.as_deref(), seq);
                seq
            }
            Line::Name { seq, name } => {
                self.tree.set_name(name);
                seq
            }
            Line::Label { seq, target_id, label } => {
                self.tree.set_label(target_id, label);
                seq
            }
            Line::Unknown { seq } => seq,
        };
        self.tree.saw_seq(seq);
    }
}
