//! Completes the paths that the user types.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Matcher, Utf32Str};
use rpi_agent::blocking;
use tokio::sync::watch;

use crate::tools::folder_entries;
use crate::{Config, lock, paths, walk};

/// A listing that is this old is made again.
const FRESH_FOR: Duration = Duration::from_secs(2);
/// How long a key waits for a new listing before it makes do with the one before.
const PATIENCE: Duration = Duration::from_millis(30);
/// A listing stops at these limits, so that a home folder or a slow disk cannot hold it up.
const MAX_PATHS: usize = 500_000;
const MAX_WALK: Duration = Duration::from_secs(3);

pub fn complete_path(config: &Config, prefix: &str) -> Vec<String> {
    let (folder, start) = prefix.split_at(prefix.rfind(std::path::is_separator).map_or(0, |slash| slash + 1));
    // What cannot be listed has no completions.
    let names = folder_entries(&paths::expand(config, folder)).unwrap_or_default();
    let offered = |name: &&String| name.starts_with(start) && (!start.is_empty() || !name.starts_with('.'));
    names.iter().filter(offered).map(|name| format!("{folder}{name}")).collect()
}

/// The paths below a folder, listed on first use and again when a search finds the list old.
#[derive(Default)]
pub struct FileIndex {
    listing: watch::Sender<Option<Arc<Listing>>>,
    walking: Arc<tokio::sync::Mutex<()>>,
}

struct Listing {
    /// Shallow ones first.
    paths: Vec<String>,
    made: Instant,
    /// The latest query and the paths that it matched. Typing on can only narrow those.
    latest: Mutex<Option<(String, Vec<usize>)>>,
}

impl FileIndex {
    pub async fn find(&self, root: &Path, query: &str, limit: usize) -> Vec<String> {
        let mut listings = self.listing.subscribe();
        if listings.borrow().as_ref().is_none_or(|listing| listing.made.elapsed() > FRESH_FOR)
            && let Ok(walking) = self.walking.clone().try_lock_owned()
        {
            let (root, listing) = (root.to_owned(), self.listing.clone());
            // Not on the runtime's threads, which would hold up the exit.
            std::thread::spawn(move || (listing.send_replace(Some(Arc::new(Listing::of(root)))), walking));
            _ = tokio::time::timeout(PATIENCE, listings.changed()).await;
        }
        let listing = listings.wait_for(Option::is_some).await.ok().and_then(|listing| listing.clone());
        let query = query.to_owned();
        blocking(move || listing.map(|listing| listing.find(query, limit)).unwrap_or_default()).await
    }
}

impl Listing {
    fn of(root: PathBuf) -> Self {
        let (started, found) = (Instant::now(), Mutex::new(Vec::new()));
        walk::walker(&root).build_parallel().run(|| {
            Box::new(|entry| {
                let path = entry.ok().filter(|entry| entry.depth() > 0);
                let path = path.map(|entry| (entry.depth(), walk::listed(&entry, &root)));
                let mut found = lock(&found);
                found.extend(path);
                if found.len() < MAX_PATHS && started.elapsed() < MAX_WALK {
                    ignore::WalkState::Continue
                } else {
                    ignore::WalkState::Quit
                }
            })
        });
        let mut found = std::mem::take(&mut *lock(&found));
        found.sort_unstable();
        let paths = found.into_iter().map(|(_, path)| path).collect();
        Self { paths, made: Instant::now(), latest: Mutex::default() }
    }

    fn find(&self, query: String, limit: usize) -> Vec<String> {
        if query.is_empty() {
            return self.paths.iter().take(limit).cloned().collect();
        }
        let kind = nucleo_matcher::pattern::AtomKind::Fuzzy;
        let pattern = Pattern::new(&query, CaseMatching::Smart, Normalization::Smart, kind);
        let (mut matcher, mut buffer) = (Matcher::new(nucleo_matcher::Config::DEFAULT.match_paths()), Vec::new());
        let mut latest = lock(&self.latest);
        let candidates = match latest.take() {
            Some((earlier, matched)) if query.starts_with(&earlier) && !earlier.ends_with('\\') => matched,
            _ => (0..self.paths.len()).collect(),
        };
        let mut ranked: Vec<_> = candidates
            .into_iter()
            .filter_map(|index| {
                let path = &self.paths[index];
                Some((Reverse(pattern.score(Utf32Str::new(path, &mut buffer), &mut matcher)?), path.len(), index))
            })
            .collect();
        *latest = Some((query, ranked.iter().map(|(.., index)| *index).collect()));
        if limit < ranked.len() {
            ranked.select_nth_unstable(limit);
            ranked.truncate(limit);
        }
        ranked.sort_unstable();
        ranked.into_iter().map(|(.., index)| self.paths[index].clone()).collect()
    }
}
