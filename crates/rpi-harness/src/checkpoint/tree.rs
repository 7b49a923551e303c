//! Snapshots of a folder tree. A folder's listing is an object, so snapshots share all that is equal.
//!
//! These types are stored by the position of their fields and variants. Changing them makes a new format version.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::platform;
use super::store::{Hash, Store};

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Absent,
    File {
        content: Hash,
        mode: u32,
    },
    Symlink(OsString),
    Folder {
        mode: u32,
    },
    /// A `.git` folder, which is only ever restored whole.
    Git {
        listing: Hash,
    },
    /// One of git's object files, kept as a hard link under this name.
    Linked(Hash),
    /// Something of which there is no copy.
    Uncovered(Gap),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gap {
    Ignored,
    TooLarge,
    OverLimit,
    Unreadable,
    Special,
    Repository,
    Cache,
}

impl Gap {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Ignored => "it is ignored, so there is no copy",
            Self::TooLarge => "it is too large to keep a copy of",
            Self::OverLimit => "the project is too large to keep a copy of it",
            Self::Unreadable => "it could not be read",
            Self::Special => "it is not a regular file",
            Self::Repository => "undo leaves version control's own files alone",
            Self::Cache => "it is a cache, so there is no copy",
        }
    }
}

/// A listing is a list of these, sorted by name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub name: OsString,
    pub state: State,
    /// A folder's listing.
    pub children: Option<Hash>,
    /// While a file's stamp is the same, it need not be read again.
    pub stamp: Option<Stamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    length: u64,
    modified: i64,
    changed: i64,
    pub inode: u64,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().map_or(0, platform::nanoseconds);
        Self {
            length: metadata.len(),
            modified,
            changed: platform::changed(metadata),
            inode: platform::inode(metadata),
        }
    }

    /// One that no file will match.
    pub fn distrusted(self) -> Self {
        Self { length: u64::MAX, ..self }
    }

    /// Stays the same as long as a folder is not replaced by another.
    pub fn identity(metadata: &Metadata) -> Self {
        Self {
            length: 0,
            modified: 0,
            changed: platform::created(metadata).unwrap_or(0),
            inode: platform::inode(metadata),
        }
    }
}

/// How far a file's time may lag behind the clock. Whole seconds give away a file system that keeps no finer ones.
pub fn clock_lag(file_time: i64) -> i64 {
    if file_time % 1_000_000_000 == 0 { 2_000_000_000 } else { 20_000_000 }
}

pub fn listing(store: &mut Store, hash: Option<Hash>) -> io::Result<Vec<Node>> {
    hash.map_or(Ok(Vec::new()), |hash| store.get_value(&hash))
}

pub fn find<'a>(listing: &'a [Node], name: &OsStr) -> Option<&'a Node> {
    listing.binary_search_by(|node| node.name.as_os_str().cmp(name)).ok().map(|index| &listing[index])
}

/// What a snapshot has at a relative path. `None` if it does not cover the path.
pub fn lookup(store: &mut Store, snapshot: Hash, path: &Path) -> io::Result<Option<State>> {
    let (mut children, mut state) = (Some(snapshot), None);
    for name in path {
        match find(&listing(store, children)?, name) {
            None => return Ok(Some(State::Absent)),
            Some(Node { state: State::Uncovered(_) | State::Git { .. }, .. }) => return Ok(None),
            Some(node) => (children, state) = (node.children, Some(node.state.clone())),
        }
    }
    Ok(state)
}

/// Calls `visit` for each path whose node differs between two listings, parents first.
pub fn compare(
    store: &mut Store,
    folder: &Path,
    listings: [Option<Hash>; 2],
    visit: &mut impl FnMut(&Path, [Option<&Node>; 2]),
) -> io::Result<()> {
    if listings[0] == listings[1] {
        return Ok(());
    }
    let (old, new) = (listing(store, listings[0])?, listing(store, listings[1])?);
    let mut pairs = BTreeMap::<_, [Option<&Node>; 2]>::new();
    for (side, nodes) in [&old, &new].into_iter().enumerate() {
        nodes.iter().for_each(|node| pairs.entry(&node.name).or_default()[side] = Some(node));
    }
    for (name, pair) in pairs.into_iter().filter(|(_, [old, new])| old != new) {
        let path = folder.join(name);
        visit(&path, pair);
        compare(store, &path, pair.map(|node| node?.children), visit)?;
    }
    Ok(())
}
