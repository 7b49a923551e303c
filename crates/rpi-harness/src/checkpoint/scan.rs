//! Copies a project's files into the store. A file whose stamp is as in the previous snapshot is not read.

use std::ffi::OsString;
use std::fs::{self, DirEntry, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::crew::Crew;
use super::store::{self, Hash, Store};
use super::tree::{self, Gap, Node, Stamp, State, clock_lag};
use super::{Limits, Scope, platform};
use crate::files::create_private_folder;
use crate::lock;

/// Deeper than any real project, and shallow enough for the stack.
const MAX_DEPTH: usize = 100;
/// A smaller tree is done before another thread would have started.
const CREW_FROM_ENTRIES: usize = 500;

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
    pub entries: usize,
    /// A few of the paths that the limits left out.
    pub left_out: Vec<PathBuf>,
}

pub fn scan(store: &mut Store, scope: &Scope, previous: Option<Hash>, coverage: Coverage) -> io::Result<Snapshot> {
    let scan = Scan {
        store: Mutex::new(store),
        scope,
        coverage,
        started: Instant::now(),
        now: platform::now(),
        crew: Crew::default(),
        entries: AtomicUsize::new(0),
        bytes: Default::default(),
        left_out: Mutex::default(),
    };
    let entries = match read_folder(&scope.root, usize::MAX) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries?,
    };
    let top = Place { ignores: Vec::new(), outer: None, depth: 0, in_git: false };
    let root = scan.folder(&scope.root, entries, previous, top)?;
    Ok(Snapshot { root, entries: scan.entries.load(Relaxed), left_out: lock(&scan.left_out).clone() })
}

struct Scan<'a> {
    store: Mutex<&'a mut Store>,
    scope: &'a Scope,
    coverage: Coverage,
    started: Instant,
    now: i64,
    crew: Crew,
    entries: AtomicUsize,
    /// Of small files and of large ones. Each kind has its own allowance, so that data cannot crowd out source.
    bytes: [AtomicU64; 2],
    left_out: Mutex<Vec<PathBuf>>,
}

/// A folder that is being scanned.
struct Place<'a> {
    /// Its own ignore files, the stronger first.
    ignores: Vec<Gitignore>,
    /// The folder above, unless this is the top of a repository.
    outer: Option<&'a Place<'a>>,
    depth: usize,
    in_git: bool,
}

impl Place<'_> {
    fn read_ignores(&mut self, folder: &Path, found: &[Found]) {
        let has = |name: &str| found.iter().any(|found| found.name == name);
        self.outer.take_if(|_| has(".git"));
        for (name, file) in [(".gitignore", ".gitignore"), (".git", ".git/info/exclude")] {
            if has(name) && folder.join(file).is_file() {
                // A pattern that cannot be read only means that more is covered.
                let mut builder = GitignoreBuilder::new(folder);
                builder.add(folder.join(file));
                self.ignores.extend(builder.build());
            }
        }
    }

    fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let files = std::iter::successors(Some(self), |place| place.outer).flat_map(|place| &place.ignores);
        let verdict = files.map(|file| file.matched(path, is_folder)).find(|verdict| !verdict.is_none());
        !self.in_git && verdict.is_some_and(|verdict| verdict.is_ignore())
    }
}

/// A name in a folder. It does not hold the folder open, as a `DirEntry` would.
struct Found {
    name: OsString,
    metadata: io::Result<Metadata>,
}

/// Stops after `limit` entries and one more.
fn read_folder(path: &Path, limit: usize) -> io::Result<Vec<Found>> {
    let found = |entry: DirEntry| Found { name: entry.file_name(), metadata: entry.metadata() };
    fs::read_dir(path)?.take(limit.saturating_add(1)).map(|entry| entry.map(found)).collect()
}

/// A name in a folder, and what the previous snapshot had there.
struct Item<'a> {
    path: &'a Path,
    metadata: &'a Metadata,
    before: Option<&'a Node>,
    place: &'a Place<'a>,
}

impl Scan<'_> {
    fn folder(&self, path: &Path, mut found: Vec<Found>, previous: Option<Hash>, mut place: Place) -> io::Result<Hash> {
        let known = tree::listing(&mut lock(&self.store), previous);
        let known = match (known, self.coverage) {
            // It would only have saved work.
            (Err(_), Coverage::Fresh) => None,
            (known, _) => Some(known?),
        };
        self.entries.fetch_add(found.len(), Relaxed);
        place.read_ignores(path, &found);

        // If the limits are reached, it is files near the top that matter most, and `.git` least.
        let is_folder = |found: &Found| found.metadata.as_ref().is_ok_and(Metadata::is_dir);
        found.sort_by_key(|found| (is_folder(found), found.name == ".git"));
        let (files, folders) = found.split_at(found.partition_point(|found| !is_folder(found)));
        let visit = |found: &Found| self.node(path, found, known.as_deref().unwrap_or_default(), &place);
        let mut nodes = files.iter().map(visit).collect::<io::Result<Vec<_>>>()?;
        for node in self.crew.map(folders, visit, || self.entries.load(Relaxed) > CREW_FROM_ENTRIES) {
            nodes.push(node?);
        }
        nodes.retain(|node| node.state != State::Absent);
        nodes.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        match previous {
            Some(previous) if known.is_some_and(|known| known == nodes) => Ok(previous),
            _ => self.put(&store::encode(&nodes)),
        }
    }

    fn node(&self, folder: &Path, Found { name, metadata }: &Found, known: &[Node], place: &Place) -> io::Result<Node> {
        let (path, before) = (&folder.join(name), tree::find(known, name));
        let mut node = Node { name: name.clone(), state: State::Absent, children: None, stamp: None };
        match metadata {
            _ if self.scope.skip.iter().any(|skipped| skipped.as_os_str() == path.as_os_str()) => {}
            Ok(metadata) if metadata.is_dir() => self.subfolder(Item { path, metadata, before, place }, &mut node)?,
            Ok(metadata) => self.leaf(Item { path, metadata, before, place }, &mut node)?,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            // The folder has lost its search permission. Its content is taken to be as it was.
            Err(_) => node = before.cloned().unwrap_or(Node { state: State::Uncovered(Gap::Unreadable), ..node }),
        }
        if node.state == State::Uncovered(Gap::OverLimit) {
            let mut left_out = lock(&self.left_out);
            left_out.push(path.clone());
            left_out.truncate(3);
        }
        Ok(node)
    }

    fn subfolder(&self, Item { path, metadata, before, place }: Item, node: &mut Node) -> io::Result<()> {
        let is_git = node.name == ".git";
        let previous = before
            .and_then(|before| if let State::Git { listing } = before.state { Some(listing) } else { before.children });
        let gap = match (self.coverage, before.map(|before| &before.state)) {
            (Coverage::AsBefore, Some(State::Uncovered(gap))) => Some(*gap),
            (Coverage::AsBefore, _) if previous.is_some() => None,
            _ if [".jj", ".hg", ".svn"].iter().any(|name| node.name == *name) => Some(Gap::Repository),
            _ if !is_git && !place.in_git && previous.is_none() && is_cache(path) => Some(Gap::Cache),
            _ if !is_git && place.ignores(path, true) => Some(Gap::Ignored),
            _ => (previous.is_none() && (self.is_late(false) || place.depth > MAX_DEPTH)).then_some(Gap::OverLimit),
        };
        let room = previous
            .map_or_else(|| self.scope.limits.entries.saturating_sub(self.entries.load(Relaxed)), |_| usize::MAX);
        let listing = match gap.map_or_else(|| Ok(read_folder(path, room)), Err) {
            Err(gap) => Err(gap),
            Ok(Ok(found)) if found.len() > room => Err(Gap::OverLimit),
            Ok(Ok(found)) => {
                let (depth, in_git) = (place.depth + 1, place.in_git || is_git);
                Ok(self.folder(
                    path,
                    found,
                    previous,
                    Place { ignores: Vec::new(), outer: Some(place), depth, in_git },
                )?)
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

    fn leaf(&self, Item { path, metadata, before, place }: Item, node: &mut Node) -> io::Result<()> {
        let limits = &self.scope.limits;
        let copy = || copy(path, metadata, limits, |content| self.put(content));
        if !metadata.is_file() {
            node.state = copy()?;
            return Ok(());
        }
        if let Some(linked) = place.in_git.then(|| self.link(path, before)).flatten() {
            node.state = linked;
            return Ok(());
        }
        let (stamp, length, is_large) = (Stamp::of(metadata), metadata.len(), metadata.len() > limits.small_file);
        let was_covered = before.is_some_and(|before| matches!(before.state, State::File { .. }));
        let (follows, used) = (self.coverage == Coverage::AsBefore, &self.bytes[usize::from(is_large)]);
        node.state =
            if let Some(before) = before.filter(|before| before.stamp == Some(stamp) && (was_covered || follows)) {
                before.state.clone()
            } else if is_large && !(was_covered && follows) && place.ignores(path, false) {
                State::Uncovered(Gap::Ignored)
            } else if !was_covered
                && length <= limits.file
                && (used.load(Relaxed) + length > limits.bytes || self.is_late(is_large))
            {
                State::Uncovered(Gap::OverLimit)
            } else {
                copy()?
            };

        let is_covered = matches!(node.state, State::File { .. });
        used.fetch_add(if is_covered { length } else { 0 }, Relaxed);
        // A file that has only just changed may change again without a new stamp.
        let changed = platform::changed(metadata);
        node.stamp =
            Some(if is_covered && changed + clock_lag(changed) >= self.now { stamp.distrusted() } else { stamp });
        Ok(())
    }

    /// Git never changes an object file, and names it by its content. So a hard link is as good as a copy.
    fn link(&self, path: &Path, before: Option<&Node>) -> Option<State> {
        if let Some(state @ State::Linked(_)) = before.map(|before| &before.state) {
            return Some(state.clone());
        }
        let (name, folder) = (path.file_name()?.to_str()?, path.parent()?);
        let is_named_by_hash = name.bytes().filter(u8::is_ascii_hexdigit).count() >= 38;
        if !is_named_by_hash || !folder.ancestors().take(3).any(|folder| folder.ends_with("objects")) {
            return None;
        }
        let key = store::hash(&[folder.file_name()?.as_encoded_bytes(), name.as_bytes()].concat());
        let link = lock(&self.store).link_path(&key);
        let linked = create_private_folder(link.parent()?).and_then(|()| fs::hard_link(path, link));
        // Across file systems there are no links, and the file is copied like any other.
        linked.err().is_none_or(|error| error.kind() == ErrorKind::AlreadyExists).then_some(State::Linked(key))
    }

    /// The hash is worked out before the lock is taken.
    fn put(&self, bytes: &[u8]) -> io::Result<Hash> {
        let hash = store::hash(bytes);
        lock(&self.store).put_as(hash, bytes)
    }

    /// Whether it is too late to take in something new. A later scan will.
    fn is_late(&self, is_large: bool) -> bool {
        self.started.elapsed() > self.scope.limits.time / if is_large { 2 } else { 1 }
    }
}

/// Whether a folder holds only what its tool makes again. Most tools say so with a tag; Python does not.
fn is_cache(folder: &Path) -> bool {
    folder.ends_with("__pycache__") || folder.join("CACHEDIR.TAG").is_file()
}

/// What is at one path now, with a file's content put into the store. No symlink is followed on the way there.
pub fn observe(store: &mut Store, scope: &Scope, path: &Path) -> io::Result<State> {
    if obstacle(path).is_some() {
        return Ok(State::Absent);
    }
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() && path.ends_with(".git") => Ok(State::Uncovered(Gap::Repository)),
        Ok(metadata) if metadata.is_dir() => Ok(State::Folder { mode: platform::mode(&metadata) }),
        Ok(metadata) => copy(path, &metadata, &scope.limits, |content| store.put(content)),
        Err(error) => Ok(after_failure(&error)),
    }
}

/// The file or symlink that stands where one of the folders above `path` should be.
pub fn obstacle(path: &Path) -> Option<&Path> {
    let is_obstacle = |above: &&Path| fs::symlink_metadata(above).is_ok_and(|metadata| !metadata.is_dir());
    path.ancestors().skip(1).filter(is_obstacle).last()
}

/// Only a failure of `put` is an error.
fn copy(
    path: &Path,
    metadata: &Metadata,
    limits: &Limits,
    put: impl FnOnce(&[u8]) -> io::Result<Hash>,
) -> io::Result<State> {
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
        Ok(_) => State::File { content: put(&content)?, mode: platform::mode(metadata) },
        Err(error) => after_failure(&error),
    })
}

fn after_failure(error: &io::Error) -> State {
    if error.kind() == ErrorKind::NotFound { State::Absent } else { State::Uncovered(Gap::Unreadable) }
}
