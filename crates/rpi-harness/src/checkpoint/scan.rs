//! Copies a project's files into the store. A file whose stamp is as in the previous snapshot is not read.

use std::fs::{self, DirEntry, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Instant;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::store::{self, Hash, Store};
use super::tree::{self, Gap, Node, Stamp, State, clock_lag};
use super::{Limits, Scope, platform};
use crate::files::create_private_folder;

/// Deeper than any real project, and shallow enough for the stack.
const MAX_DEPTH: usize = 200;

/// How a scan decides what to cover.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    /// By today's ignore files.
    Fresh,
    /// As the previous snapshot did, so that comparing the two shows only real changes, even if `.gitignore` changed.
    AsBefore,
}

pub struct Snapshot {
    pub root: Hash,
    /// The first few paths that the limits left out.
    pub left_out: Vec<PathBuf>,
}

pub fn scan(store: &mut Store, scope: &Scope, previous: Option<Hash>, coverage: Coverage) -> io::Result<Snapshot> {
    let mut scan = Scan {
        store,
        scope,
        coverage,
        started: Instant::now(),
        now: platform::now(),
        ignores: Vec::new(),
        entries: 0,
        bytes: [0; 2],
        left_out: Vec::new(),
    };
    let entries = match read_folder(&scope.root, usize::MAX) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries?,
    };
    let root = scan.folder(&scope.root, entries, previous, Place { depth: 0, ignores_from: 0, in_git: false })?;
    Ok(Snapshot { root, left_out: scan.left_out })
}

struct Scan<'a> {
    store: &'a mut Store,
    scope: &'a Scope,
    coverage: Coverage,
    started: Instant,
    now: i64,
    /// Those of the folders on the way here, outermost first.
    ignores: Vec<Gitignore>,
    entries: usize,
    /// Of small files and of large ones. Each kind has its own allowance, so that data cannot crowd out source.
    bytes: [u64; 2],
    left_out: Vec<PathBuf>,
}

#[derive(Clone, Copy)]
struct Place {
    depth: usize,
    /// Ignore files from outside a repository do not apply in it.
    ignores_from: usize,
    in_git: bool,
}

/// A name in a folder. It does not hold the folder open, as a `DirEntry` would.
struct Found {
    name: std::ffi::OsString,
    metadata: io::Result<Metadata>,
}

/// Stops after `limit` entries and one more.
fn read_folder(path: &Path, limit: usize) -> io::Result<Vec<Found>> {
    let found = |entry: DirEntry| Found { name: entry.file_name(), metadata: entry.metadata() };
    fs::read_dir(path)?.take(limit.saturating_add(1)).map(|entry| entry.map(found)).collect()
}

impl Scan<'_> {
    fn folder(
        &mut self,
        path: &Path,
        mut found: Vec<Found>,
        previous: Option<Hash>,
        mut place: Place,
    ) -> io::Result<Hash> {
        let known = match (tree::listing(self.store, previous), self.coverage) {
            // It would only have saved work.
            (Err(_), Coverage::Fresh) => None,
            (known, _) => Some(known?),
        };
        self.entries += found.len();
        let outer_ignores = self.ignores.len();
        for (name, file) in [(".git", ".git/info/exclude"), (".gitignore", ".gitignore")] {
            if found.iter().any(|found| found.name == name) {
                place.ignores_from = if name == ".git" { outer_ignores } else { place.ignores_from };
                self.read_ignores(path, file);
            }
        }

        // If the limits are reached, it is files near the top that matter most, and `.git` least.
        let is_folder = |found: &Found| found.metadata.as_ref().is_ok_and(Metadata::is_dir);
        found.sort_unstable_by(|a, b| {
            (is_folder(a), a.name == ".git", &a.name).cmp(&(is_folder(b), b.name == ".git", &b.name))
        });
        let (mut nodes, mut child) = (Vec::with_capacity(found.len()), path.to_owned());
        for Found { name, metadata } in found {
            child.push(&name);
            let before = known.as_deref().and_then(|known| tree::find(known, &name));
            let mut node = Node { name, state: State::Uncovered(Gap::Unreadable), children: None, stamp: None };
            match metadata {
                _ if self.scope.skip.iter().any(|skipped| skipped.as_os_str() == child.as_os_str()) => {
                    node.state = State::Absent
                }
                Ok(metadata) if metadata.is_dir() => self.subfolder(&child, &metadata, before, place, &mut node)?,
                Ok(metadata) => self.leaf(&child, &metadata, before, place, &mut node)?,
                Err(error) if error.kind() == ErrorKind::NotFound => node.state = State::Absent,
                // The folder has lost its search permission. Its content is taken to be as it was.
                Err(_) => node = before.cloned().unwrap_or(node),
            }
            if matches!(node.state, State::Uncovered(Gap::OverLimit)) && self.left_out.len() < 3 {
                self.left_out.push(child.clone());
            }
            nodes.extend((node.state != State::Absent).then_some(node));
            child.pop();
        }
        self.ignores.truncate(outer_ignores);
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        match previous {
            Some(previous) if known.is_some_and(|known| known == nodes) => Ok(previous),
            _ => self.store.put_value(&nodes),
        }
    }

    fn subfolder(
        &mut self,
        path: &Path,
        metadata: &Metadata,
        before: Option<&Node>,
        place: Place,
        node: &mut Node,
    ) -> io::Result<()> {
        let is_git = node.name == ".git";
        let previous = before
            .and_then(|before| if let State::Git { listing } = before.state { Some(listing) } else { before.children });
        let room = if previous.is_some() { usize::MAX } else { self.scope.limits.entries.saturating_sub(self.entries) };
        let gap = match (self.coverage, before.map(|before| &before.state)) {
            (Coverage::AsBefore, Some(State::Uncovered(gap))) => Some(*gap),
            (Coverage::AsBefore, _) if previous.is_some() => None,
            _ if [".jj", ".hg", ".svn"].iter().any(|name| node.name == *name) => Some(Gap::Repository),
            _ if !is_git && self.is_ignored(path, true, place) => Some(Gap::Ignored),
            _ => (previous.is_none() && (self.is_late(false) || place.depth > MAX_DEPTH)).then_some(Gap::OverLimit),
        };
        let listing = match gap.map_or_else(|| Ok(read_folder(path, room)), Err) {
            Err(gap) => Err(gap),
            Ok(Ok(found)) if found.len() > room => Err(Gap::OverLimit),
            Ok(Ok(found)) => {
                let inner = Place { depth: place.depth + 1, in_git: place.in_git || is_git, ..place };
                Ok(self.folder(path, found, previous, inner)?)
            }
            // A folder that was closed since is taken to hold what it did.
            Ok(Err(_)) => previous.ok_or(Gap::Unreadable),
        };
        match listing {
            Ok(listing) if is_git => {
                (node.state, node.stamp) = (State::Git { listing }, Some(Stamp::identity(metadata)))
            }
            Ok(listing) => {
                (node.state, node.children) = (State::Folder { mode: platform::mode(metadata) }, Some(listing))
            }
            Err(gap) => node.state = State::Uncovered(gap),
        }
        Ok(())
    }

    fn leaf(
        &mut self,
        path: &Path,
        metadata: &Metadata,
        before: Option<&Node>,
        place: Place,
        node: &mut Node,
    ) -> io::Result<()> {
        let limits = &self.scope.limits;
        if !metadata.is_file() {
            node.state = copy(self.store, path, metadata, limits)?;
            return Ok(());
        }
        if let Some(linked) = place.in_git.then(|| self.link(path, before)).flatten() {
            node.state = linked;
            return Ok(());
        }
        let (stamp, length, is_large) = (Stamp::of(metadata), metadata.len(), metadata.len() > limits.small_file);
        let was_covered = before.is_some_and(|before| matches!(before.state, State::File { .. }));
        let obliged = was_covered && self.coverage == Coverage::AsBefore;
        let is_current = |before: &&Node| match &before.state {
            State::File { content, .. } => before.stamp == Some(stamp) && self.store.length_of(content).is_some(),
            _ => before.stamp == Some(stamp) && self.coverage == Coverage::AsBefore,
        };
        node.state = if let Some(before) = before.filter(is_current) {
            before.state.clone()
        } else if is_large && !obliged && self.is_ignored(path, false, place) {
            State::Uncovered(Gap::Ignored)
        } else if !was_covered
            && length <= limits.file
            && (self.bytes[usize::from(is_large)] + length > limits.bytes || self.is_late(is_large))
        {
            State::Uncovered(Gap::OverLimit)
        } else {
            copy(self.store, path, metadata, limits)?
        };

        let is_covered = matches!(node.state, State::File { .. });
        self.bytes[usize::from(is_large)] += if is_covered { length } else { 0 };
        // A file that has only just changed may change again without a new stamp.
        let changed = platform::changed(metadata);
        node.stamp = (!is_covered || changed + clock_lag(changed) < self.now).then_some(stamp);
        Ok(())
    }

    /// Git never changes an object file, and names it by its content. So a hard link is as good as a copy.
    fn link(&mut self, path: &Path, before: Option<&Node>) -> Option<State> {
        if let Some(state @ State::Linked(_)) = before.map(|before| &before.state) {
            return Some(state.clone());
        }
        let (name, folder) = (path.file_name()?.to_str()?, path.parent()?);
        let is_named_by_hash = name.bytes().filter(u8::is_ascii_hexdigit).count() >= 38;
        let in_objects = folder.ancestors().take(3).any(|folder| folder.ends_with("objects"));
        let key = store::hash(&[folder.file_name()?.as_encoded_bytes(), name.as_bytes()].concat());
        let link = || {
            create_private_folder(&self.store.links_dir())
                .and_then(|()| fs::hard_link(path, self.store.link_path(&key)))
        };
        // Across file systems there are no links, and the file is copied like any other.
        (is_named_by_hash && in_objects && link().err().is_none_or(|error| error.kind() == ErrorKind::AlreadyExists))
            .then_some(State::Linked(key))
    }

    fn read_ignores(&mut self, folder: &Path, name: &str) {
        let (mut builder, file) = (GitignoreBuilder::new(folder), folder.join(name));
        // A pattern that cannot be read only means that more is covered.
        if file.is_file() {
            builder.add(file);
            self.ignores.extend(builder.build());
        }
    }

    fn is_ignored(&self, path: &Path, is_folder: bool, place: Place) -> bool {
        let mut verdicts =
            self.ignores[place.ignores_from..].iter().rev().map(|ignore| ignore.matched(path, is_folder));
        !place.in_git && verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    /// Whether it is too late to take in something new. A later scan will.
    fn is_late(&self, is_large: bool) -> bool {
        self.started.elapsed() > self.scope.limits.time / if is_large { 2 } else { 1 }
    }
}

/// What is at one path now, with a file's content put into the store. No symlink is followed on the way there.
pub fn observe(store: &mut Store, scope: &Scope, path: &Path) -> io::Result<State> {
    if obstacle(path).is_some() {
        return Ok(State::Absent);
    }
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() && path.ends_with(".git") => Ok(State::Uncovered(Gap::Repository)),
        Ok(metadata) if metadata.is_dir() => Ok(State::Folder { mode: platform::mode(&metadata) }),
        Ok(metadata) => copy(store, path, &metadata, &scope.limits),
        Err(error) => Ok(after_failure(&error)),
    }
}

/// The file or symlink that stands where one of the folders above `path` should be.
pub fn obstacle(path: &Path) -> Option<&Path> {
    let is_obstacle = |above: &&Path| fs::symlink_metadata(above).is_ok_and(|metadata| !metadata.is_dir());
    path.ancestors().skip(1).filter(is_obstacle).last()
}

/// Only a failure of the store is an error.
fn copy(store: &mut Store, path: &Path, metadata: &Metadata, limits: &Limits) -> io::Result<State> {
    if metadata.is_symlink() {
        return Ok(
            fs::read_link(path).map_or_else(|error| after_failure(&error), |target| State::Symlink(target.into()))
        );
    } else if !metadata.is_file() {
        return Ok(State::Uncovered(Gap::Special));
    } else if metadata.len() > limits.file {
        return Ok(State::Uncovered(Gap::TooLarge));
    }
    let mut content = Vec::with_capacity(metadata.len() as usize + 1);
    Ok(match File::open(path).and_then(|file| file.take(limits.file + 1).read_to_end(&mut content)) {
        Ok(length) if length as u64 > limits.file => State::Uncovered(Gap::TooLarge),
        Ok(_) => State::File { content: store.put(&content)?, mode: platform::mode(metadata) },
        Err(error) => after_failure(&error),
    })
}

fn after_failure(error: &io::Error) -> State {
    if error.kind() == ErrorKind::NotFound { State::Absent } else { State::Uncovered(Gap::Unreadable) }
}
