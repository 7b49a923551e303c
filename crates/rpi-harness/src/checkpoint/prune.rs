//! Keeps the stores within their limits. The oldest changes go first.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::change::Change;
use super::record::{HEAD, RUN_PREFIX, Recording};
use super::store::{self, Hash, Store};
use super::tree::{self, State};
use super::{Limits, platform};

const CHANGES: &str = "changes";
const PRUNED: &str = "pruned";
/// The newest changes stay whatever their size. One restore makes up to this many.
const ALWAYS_KEPT: usize = 3;
const DAY: Duration = Duration::from_hours(24);

/// The state of the store when it was last pruned.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Pruned {
    time: i64,
    bytes: u64,
}

/// Adds a change to those that the store keeps.
pub fn keep(store: &mut Store, id: Hash, time: i64) -> io::Result<()> {
    let mut changes: Vec<(Hash, i64)> = store.record(CHANGES).unwrap_or_default();
    changes.push((id, time));
    store.set_record(CHANGES, &changes)
}

/// Prunes once a day, or sooner if the store has grown by a quarter of its cap.
pub fn if_due(store: &mut Store, limits: &Limits) -> io::Result<()> {
    let now = platform::now();
    if let Some(Pruned { time, bytes }) = store.record(PRUNED) {
        if now - time < DAY.min(limits.age).as_nanos() as i64 && store.pack_bytes() < bytes + limits.store / 4 {
            return Ok(());
        }
        prune(store, limits)?;
    }
    store.set_record(PRUNED, &Pruned { time: now, bytes: store.pack_bytes() })?;
    store.dir().parent().map_or(Ok(()), |stores| sweep(stores, limits))
}

fn prune(store: &mut Store, limits: &Limits) -> io::Result<()> {
    let oldest = platform::now() - limits.age.as_nanos() as i64;
    let mut live = Live::default();
    let head = store.record(HEAD);
    live.add_listing(store, head);
    for name in fs::read_dir(store.dir())?.flatten().filter_map(|entry| entry.file_name().into_string().ok()) {
        match name.starts_with(RUN_PREFIX).then(|| store.record::<Recording>(&name)) {
            Some(Some(run)) if run.started > platform::now() - Limits::default().age.as_nanos() as i64 => {
                live.add_listing(store, run.baseline);
                let states = run.touched.values().map(|(state, _)| state).chain(run.saved_by_user.values());
                states.for_each(|state| live.add_state(store, state));
            }
            Some(_) => fs::remove_file(store.dir().join(name))?,
            None => {}
        }
    }

    let mut kept = Vec::new();
    for (id, time) in store.record::<Vec<(Hash, i64)>>(CHANGES).unwrap_or_default().into_iter().rev() {
        if kept.len() >= ALWAYS_KEPT && (time < oldest || live.bytes > limits.store / 2) {
            break;
        }
        let Ok(change) = store.get_value::<Change>(&id) else { continue };
        live.add_object(store, &id);
        change
            .steps
            .values()
            .flat_map(|step| [&step.before, &step.after].into_iter().chain(&step.original))
            .for_each(|state| live.add_state(store, state));
        kept.push((id, time));
    }
    kept.reverse();
    store.set_record(CHANGES, &kept)?;

    for link in fs::read_dir(store.links_dir()).into_iter().flatten().flatten() {
        if !link.file_name().to_str().and_then(store::parse_hex).is_some_and(|name| live.links.contains(&name)) {
            fs::remove_file(link.path())?;
        }
    }
    // Copying a large pack is not worth it for a few bytes.
    if live.bytes < store.pack_bytes() / 4 * 3 { store.retain(live.objects.iter()) } else { Ok(()) }
}

/// What is still needed.
#[derive(Default)]
struct Live {
    objects: HashSet<Hash>,
    links: HashSet<Hash>,
    /// Listings whose content has been added. A file may happen to hold the same bytes as a listing.
    listings: HashSet<Hash>,
    bytes: u64,
}

impl Live {
    fn add_object(&mut self, store: &Store, hash: &Hash) {
        if self.objects.insert(*hash) {
            self.bytes += store.length_of(hash).unwrap_or(0);
        }
    }

    fn add_listing(&mut self, store: &mut Store, listing: Option<Hash>) {
        let Some(hash) = listing.filter(|hash| self.listings.insert(*hash)) else { return };
        self.add_object(store, &hash);
        // What only a damaged listing names is lost already.
        for node in tree::listing(store, listing).unwrap_or_default() {
            self.add_state(store, &node.state);
            self.add_listing(store, node.children);
        }
    }

    fn add_state(&mut self, store: &mut Store, state: &State) {
        match state {
            State::File { content, .. } => self.add_object(store, content),
            State::Git { listing } => self.add_listing(store, Some(*listing)),
            State::Linked(name) => _ = self.links.insert(*name),
            State::Absent | State::Symlink(_) | State::Folder { .. } | State::Uncovered(_) => {}
        }
    }
}

/// Empties other projects' stores that have long been unused, or that take the total over its cap.
fn sweep(stores: &Path, limits: &Limits) -> io::Result<()> {
    let last_used = |dir: &Path| fs::metadata(dir.join("lock")).and_then(|lock| lock.modified()).ok();
    let mut dirs: Vec<_> =
        fs::read_dir(stores)?.flatten().filter_map(|entry| Some((last_used(&entry.path())?, entry.path()))).collect();
    dirs.sort_by(|a, b| b.cmp(a));
    let mut total = 0;
    for (used, dir) in dirs {
        total += own_bytes(&dir);
        let is_unwanted = used < SystemTime::now() - limits.age || total > limits.all_stores;
        // This also spares the caller's own store.
        if let Some(_lock) =
            is_unwanted.then(|| store::lock_file(&dir).ok()).flatten().filter(|lock| lock.try_lock().is_ok())
        {
            // The lock stays, since somebody may be waiting for it.
            for path in fs::read_dir(&dir)?.flatten().map(|entry| entry.path()).filter(|path| !path.ends_with("lock")) {
                if path.is_dir() { fs::remove_dir_all(path)? } else { fs::remove_file(path)? }
            }
        }
    }
    Ok(())
}

/// The room that removing `dir` would free.
fn own_bytes(dir: &Path) -> u64 {
    let bytes = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => own_bytes(&entry.path()),
        Ok(metadata) if !platform::has_other_names(&metadata) => metadata.len(),
        _ => 0,
    };
    fs::read_dir(dir).into_iter().flatten().flatten().map(bytes).sum()
}
