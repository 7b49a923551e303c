//! A change to some files: what a checkpoint or a restore did. Its layout is part of the format, as in `tree`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use rpi_protocol::{ChangeKind, FileChange, FileDiff};
use rpi_tools::{Diff, with_slashes};
use serde::{Deserialize, Serialize};

use super::store::{self, Hash, Store};
use super::tree::{Gap, State};
use super::{platform, prune};

/// Larger files are not compared line by line.
const MAX_COMPARED_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub title: String,
    pub time: i64,
    #[serde(with = "os_paths")]
    pub steps: Steps,
}

/// By path, which is relative to the project where it lies inside. A folder comes right before what it holds.
pub type Steps = BTreeMap<PathBuf, Step>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub before: State,
    pub after: State,
    /// Going back to `before` may drop somebody else's work, even if the file is still as `after`.
    pub contested: bool,
    /// The inode of a file with several names that was changed in place, and is restored in place for their sake.
    pub shared: Option<u64>,
    /// Where `before` is a version that the user saved during the run: what was there when the run began.
    pub original: Option<State>,
}

impl Change {
    /// Stores a change for as long as the store's limits allow, and returns its id.
    pub fn save(store: &mut Store, title: &str, steps: Steps) -> io::Result<Hash> {
        let time = platform::now();
        let id = store.put_value(&Self { title: title.to_owned(), time, steps })?;
        prune::keep(store, id, time)?;
        Ok(id)
    }

    pub fn load(store: &mut Store, id: &str) -> io::Result<Self> {
        store.get_value(&store::parse_hex(id).unwrap_or_default())
    }

    /// Consecutive changes as one.
    pub fn load_all(store: &mut Store, ids: &[String]) -> io::Result<Self> {
        let mut all = Self::default();
        for id in ids {
            let change = Self::load(store, id)?;
            for (path, step) in change.steps {
                let earlier =
                    all.steps.entry(path).or_insert_with(|| Step { after: step.before.clone(), ..step.clone() });
                earlier.contested |= step.contested || earlier.after != step.before;
                earlier.shared = earlier.shared.filter(|_| earlier.shared == step.shared);
                earlier.after = step.after;
            }
            all.title = change.title;
        }
        Ok(all)
    }
}

impl Step {
    pub fn new(before: State, after: State) -> Self {
        Self { before, after, contested: false, shared: None, original: None }
    }

    /// Notes whether the file at `path` has several names, and is still the one with this inode.
    pub fn in_file(self, inode: Option<u64>, path: &Path) -> Self {
        let is_shared = |inode: &u64| {
            matches!((&self.before, &self.after), (State::File { .. }, State::File { .. }))
                && path
                    .symlink_metadata()
                    .is_ok_and(|now| platform::has_other_names(&now) && platform::inode(&now) == *inode)
        };
        Self { shared: inode.filter(is_shared), ..self }
    }

    /// Whether it is known to change nothing, as when one change took back another.
    pub fn is_empty(&self) -> bool {
        self.before == self.after && !matches!(self.before, State::Uncovered(_))
    }

    /// Build output that appears, or a cache that comes or goes. Nobody misses it, so it is never mentioned.
    pub fn is_by_product(&self) -> bool {
        matches!(
            (&self.before, &self.after),
            (State::Absent, State::Uncovered(Gap::Ignored | Gap::Special | Gap::Cache))
                | (State::Uncovered(Gap::Cache), State::Absent | State::Uncovered(_))
        )
    }

    /// Without a diff's text. Lines are counted only if `store` is given.
    pub fn summary(&self, path: &Path, store: Option<&mut Store>) -> FileChange {
        let kind = match (&self.before, &self.after) {
            (State::Absent, _) => ChangeKind::Added,
            (_, State::Absent) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        let lines = store.and_then(|store| self.texts(store)).map(|(old, new)| Diff::new(&old, &new).counts());
        FileChange { path: with_slashes(path) + if self.is_of_folder() { "/" } else { "" }, kind, lines }
    }

    pub fn diff(&self, path: &Path, store: &mut Store) -> FileDiff {
        let texts = self.texts(store);
        let diff = texts.as_ref().map(|(old, new)| Diff::new(old, new));
        let change = FileChange { lines: diff.as_ref().map(Diff::counts), ..self.summary(path, None) };
        FileDiff { change, diff: diff.map(|diff| diff.numbered()).unwrap_or_default() }
    }

    fn texts(&self, store: &mut Store) -> Option<(Vec<u8>, Vec<u8>)> {
        let mut text = |state: &State| match state {
            State::Absent => Some(Vec::new()),
            State::File { content, .. } if store.length_of(content)? <= MAX_COMPARED_BYTES => {
                store.get(content).ok().filter(|bytes| !bytes.contains(&0))
            }
            _ => None,
        };
        Some((text(&self.before)?, text(&self.after)?))
    }

    fn is_of_folder(&self) -> bool {
        [&self.before, &self.after]
            .iter()
            .all(|state| matches!(state, State::Absent | State::Folder { .. } | State::Git { .. }))
    }
}

/// The steps worth listing: a folder that came or went is left out if something in it is listed.
pub fn listed<'a>(steps: impl Iterator<Item = (&'a PathBuf, &'a Step)>) -> Vec<(&'a PathBuf, &'a Step)> {
    let mut listed: Vec<(&PathBuf, &Step)> = Vec::new();
    for (path, step) in steps {
        let came_or_went = |step: &Step| step.is_of_folder() && [&step.before, &step.after].contains(&&State::Absent);
        listed.pop_if(|(folder, step)| came_or_went(step) && path.starts_with(folder));
        listed.push((path, step));
    }
    listed
}

/// For `serde(with)`: a map by paths, which need not be Unicode.
pub mod os_paths {
    use serde::{Deserializer, Serializer};

    use super::{BTreeMap, Deserialize, OsString, PathBuf, Serialize};

    pub fn serialize<S: Serializer, T: Serialize>(
        map: &BTreeMap<PathBuf, T>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map.iter().map(|(path, value)| (path.as_os_str(), value)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<PathBuf, T>, D::Error> {
        let (pairs, mut map) = (Vec::<(OsString, T)>::deserialize(deserializer)?, BTreeMap::new());
        // `collect` would bring a copy of the sorting code for each `T`.
        map.extend(pairs.into_iter().map(|(path, value)| (path.into(), value)));
        Ok(map)
    }
}
