//! Works out what one run changed.
//!
//! A file that `write` or `edit` is about to change is copied by itself. Before any other tool runs, the project is
//! scanned, and again when the run ends. File times then tell the run's changes from those that the user made meanwhile.
//! A version that the user saves between two calls is copied too, before the second can destroy it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rpi_protocol::Checkpoint;
use rpi_tools::with_slashes;
use serde::{Deserialize, Serialize};

use super::change::{self, Change, Step, Steps, os_paths};
use super::scan::{self, Coverage, Snapshot};
use super::store::{self, Hash, Store};
use super::tree::{self, Gap, Node, State, clock_lag};
use super::{Scope, platform};

/// The record that names the latest snapshot.
pub const HEAD: &str = "head";
/// What the names of the records of runs under way start with.
pub const RUN_PREFIX: &str = "run-";

const MAX_LISTED_FILES: usize = 50;
const MAX_WARNINGS: usize = 5;

/// What the files were before a run. It is saved as it grows, so that a run which crashed can still be undone.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Recording {
    pub title: String,
    pub started: i64,
    pub baseline: Option<Hash>,
    /// The hooks and configuration of a git folder outside the project.
    outer_git: Option<Hash>,
    /// What was at each path that `write` or `edit` touched, and its inode.
    #[serde(with = "os_paths")]
    pub touched: BTreeMap<PathBuf, (State, Option<u64>)>,
    /// The latest version of each file that was saved while no tool was at work.
    #[serde(with = "os_paths")]
    pub saved_by_user: BTreeMap<PathBuf, State>,
    /// The run's checkpoint as JSON, from when it is made until the session has logged it.
    pub result: Option<String>,
}

/// When a run's tools were at work.
#[derive(Clone, Default)]
pub struct Activity(pub Vec<Range<i64>>);

impl Activity {
    /// Whether the file was last changed since `since`, at a time when no tool was at work.
    pub fn rules_out(&self, path: &Path, since: i64) -> bool {
        fs::symlink_metadata(path).is_ok_and(|metadata| {
            let changed = platform::changed(&metadata);
            let within = |span: &Range<i64>| (span.start - clock_lag(changed)..=span.end).contains(&changed);
            changed > since && !self.0.iter().any(within)
        })
    }
}

/// Scans the project, starting from the latest snapshot.
pub fn snapshot(store: &mut Store, scope: &Scope, coverage: Coverage) -> io::Result<Snapshot> {
    let head = store.record(HEAD);
    let snapshot = scan::scan(store, scope, head, coverage)?;
    if head != Some(snapshot.root) {
        store.set_record(HEAD, &snapshot.root)?;
    }
    Ok(snapshot)
}

impl Recording {
    pub fn new(title: String) -> Self {
        Self { title, started: platform::now(), ..Self::default() }
    }

    pub fn set_baseline(&mut self, scope: &Scope, baseline: Hash) {
        (self.baseline, self.outer_git) = (Some(baseline), scope.outer_git_dir.as_deref().map(hooks_and_config));
    }

    /// Copies a file that is about to be written, and notes which of its folders are still missing.
    pub fn touch(&mut self, store: &mut Store, scope: &Scope, file: &Path, activity: &Activity) -> io::Result<()> {
        for path in file.ancestors().take_while(|path| *path == file || !path.exists()) {
            let key = scope.relative(path);
            // A command may have changed it already.
            let in_baseline = match self.baseline.filter(|_| key.is_relative()) {
                Some(baseline) => tree::lookup(store, baseline, key)?,
                None => None,
            };
            let state = in_baseline.map_or_else(|| scan::observe(store, scope, path), Ok)?;
            self.touched.entry(key.to_owned()).or_insert((state, path.metadata().ok().as_ref().map(platform::inode)));
        }
        self.keep_if_users(store, scope, file, activity)
    }

    /// Copies what the user has saved over files that `write` or `edit` touched. No scan shows that for a file that it
    /// does not cover, or for a save from before the baseline.
    pub fn keep_saves_over_touched(&mut self, store: &mut Store, scope: &Scope, activity: &Activity) -> io::Result<()> {
        let files: Vec<_> = self.touched.keys().map(|path| scope.root.join(path)).collect();
        files.iter().try_for_each(|file| self.keep_if_users(store, scope, file, activity))
    }

    fn keep_if_users(&mut self, store: &mut Store, scope: &Scope, file: &Path, activity: &Activity) -> io::Result<()> {
        if activity.rules_out(file, self.started) && !file.is_dir() {
            self.saved_by_user.insert(scope.relative(file).to_owned(), scan::observe(store, scope, file)?);
        }
        Ok(())
    }

    /// Copies what the user has saved since the baseline.
    pub fn keep_saves_in_project(&mut self, store: &mut Store, scope: &Scope, activity: &Activity) -> io::Result<()> {
        let now = snapshot(store, scope, Coverage::AsBefore)?.root;
        tree::compare(store, Path::new(""), [self.baseline, Some(now)], &mut |path, [_, node]| {
            if let Some(state @ State::File { .. }) = node.map(|node| &node.state)
                && activity.rules_out(&scope.root.join(path), self.started)
            {
                self.saved_by_user.insert(path.to_owned(), state.clone());
            }
        })
    }

    /// Saves what has changed, if anything has. For a run that `crashed`, doubtful changes count too.
    pub fn finish(
        &self,
        store: &mut Store,
        scope: &Scope,
        activity: &Activity,
        crashed: bool,
    ) -> io::Result<Option<Checkpoint>> {
        let mut warnings = Vec::new();
        let mut steps = self.steps(store, scope, &mut warnings)?;
        self.start_from_users_saves(store, scope, activity, &mut steps)?;

        let mut foreign = Vec::new();
        for (path, step) in steps.iter_mut().filter(|(_, step)| !matches!(step.after, State::Absent)) {
            // A folder's time follows what is done inside it.
            let is_folder = matches!(step.after, State::Folder { .. } | State::Git { .. });
            step.contested = !is_folder && activity.rules_out(&scope.root.join(path), self.started);
            if step.contested && !crashed && !self.touched.contains_key(path) {
                foreign.push(path.clone());
            }
        }
        self.contest_moved_in(scope, &mut steps);

        let mut own = change::listed(steps.iter().filter(|(_, step)| is_notable(step)));
        own.retain(|(path, _)| foreign.binary_search(path).is_err());
        for (path, step) in &own {
            match step.before {
                State::Uncovered(gap) => {
                    warnings.push(format!("{} cannot be restored: {}.", with_slashes(path), gap.reason()))
                }
                State::Git { .. } => {
                    warnings.push(format!("{} was destroyed. Undo can bring it back.", with_slashes(path)))
                }
                _ => {}
            }
        }
        if own.is_empty() && warnings.is_empty() {
            return Ok(None);
        }
        let files = own.iter().take(MAX_LISTED_FILES).map(|(path, step)| step.summary(path, Some(store))).collect();
        let total_files = own.len();
        let id = store::hex(&Change::save(store, &self.title, steps)?);
        Ok(Some(Checkpoint { id, files, total_files, warnings: shorten(warnings) }))
    }

    /// From the files as the run found them to the files as they are now.
    fn steps(&self, store: &mut Store, scope: &Scope, warnings: &mut Vec<String>) -> io::Result<Steps> {
        let mut steps = Steps::new();
        if let Some(baseline) = self.baseline {
            let now = scan::scan(store, scope, Some(baseline), Coverage::AsBefore)?.root;
            if now != baseline {
                store.set_record(HEAD, &now)?;
            }
            steps = compare(store, scope, [baseline, now], warnings)?;
        }
        let has_changed = |folder: &&Path| self.outer_git.is_some_and(|then| then != hooks_and_config(folder));
        warnings.extend(scope.outer_git_dir.as_deref().filter(has_changed).map(git_warning));
        for (path, (before, inode)) in &self.touched {
            let full = scope.root.join(path);
            let step = Step::new(before.clone(), scan::observe(store, scope, &full)?).in_file(*inode, &full);
            if step.is_empty() {
                steps.remove(path);
            } else {
                warnings.extend(steers_git(path).then(|| git_warning(path)));
                steps.insert(path.clone(), step);
            }
        }
        Ok(steps)
    }

    /// Where a version that the user saved has been replaced, that version is the one to come back to.
    fn start_from_users_saves(
        &self,
        store: &mut Store,
        scope: &Scope,
        activity: &Activity,
        steps: &mut Steps,
    ) -> io::Result<()> {
        for (path, saved) in &self.saved_by_user {
            let full = scope.root.join(path);
            let now = scan::observe(store, scope, &full)?;
            // Editors make files and remove them again. Only its folder's time tells when a file went.
            let was_temporary = now == State::Absent
                && !steps.contains_key(path)
                && full.parent().is_some_and(|folder| activity.rules_out(folder, self.started));
            if now != *saved && !was_temporary {
                let step = steps.entry(path.clone()).or_insert_with(|| Step::new(now.clone(), now));
                let original = std::mem::replace(&mut step.before, saved.clone());
                step.original = Some(original).filter(|original| original != saved && *original != State::Absent);
            }
        }
        Ok(())
    }

    /// A new file that is older than the run, and is no copy of a covered one, was moved in from where nothing is
    /// covered. Undo cannot move it back, so it must not simply delete it.
    fn contest_moved_in(&self, scope: &Scope, steps: &mut Steps) {
        let content = |state: &State| if let State::File { content, .. } = state { Some(*content) } else { None };
        let known: std::collections::HashSet<_> = steps.values().filter_map(|step| content(&step.before)).collect();
        for (path, step) in steps {
            if step.before == State::Absent && content(&step.after).is_some_and(|content| !known.contains(&content)) {
                let created = fs::symlink_metadata(scope.root.join(path)).ok().as_ref().and_then(platform::created);
                step.contested |=
                    created.is_some_and(|created| created > 0 && created + clock_lag(created) < self.started);
            }
        }
    }
}

/// The steps between two snapshots. What git does in its own folder is none, but some of it deserves a warning.
fn compare(store: &mut Store, scope: &Scope, snapshots: [Hash; 2], warnings: &mut Vec<String>) -> io::Result<Steps> {
    let (mut steps, mut repositories) = (Steps::new(), Vec::new());
    tree::compare(store, Path::new(""), snapshots.map(Some), &mut |path, nodes| {
        let [before, after] = nodes.map(|node| node.map_or(State::Absent, |node| node.state.clone()));
        let [old_stamp, new_stamp] = nodes.map(|node| node.and_then(|node| node.stamp));
        match (&before, &after) {
            (State::Git { listing: old }, State::Git { listing: new })
                if old_stamp == new_stamp && is_usable_repository(&scope.root.join(path)) =>
            {
                repositories.push((path.to_owned(), [Some(*old), Some(*new)]));
            }
            (State::Uncovered(_) | State::Git { .. }, _) => _ = steps.insert(path.to_owned(), Step::new(before, after)),
            _ if before != after => {
                let step = Step::new(before, after).in_file(old_stamp.map(|stamp| stamp.inode), &scope.root.join(path));
                steps.insert(path.to_owned(), step);
            }
            _ => {}
        }
    })?;
    for (git, listings) in repositories {
        tree::compare(store, &git, listings, &mut |path, [old, new]: [Option<&Node>; 2]| {
            let is_sample = path.extension() == Some(OsStr::new("sample"));
            if old.map(|node| &node.state) != new.map(|node| &node.state) && steers_git(path) && !is_sample {
                warnings.push(git_warning(path));
            }
        })?;
    }
    Ok(steps)
}

/// Build output that appears or changes is not worth a checkpoint, and neither is a new repository by itself.
pub fn is_notable(step: &Step) -> bool {
    !step.is_by_product()
        && !matches!(
            (&step.before, &step.after),
            (State::Absent | State::Uncovered(_), State::Uncovered(Gap::Ignored | Gap::Special | Gap::Repository))
                | (State::Absent, State::Git { .. })
        )
}

pub fn is_usable_repository(git: &Path) -> bool {
    let has_entries = |name: &str| fs::read_dir(git.join(name)).is_ok_and(|mut entries| entries.next().is_some());
    git.join("HEAD").is_file() && has_entries("objects") && git.join("refs").is_dir()
}

/// Whether this is a file through which git can be made to run a program, outside the sandbox.
fn steers_git(path: &Path) -> bool {
    let inside: Vec<_> = path.iter().skip_while(|name| *name != ".git").filter_map(OsStr::to_str).collect();
    let is_of_branch = inside.iter().any(|name| ["refs", "logs"].contains(name));
    !is_of_branch
        && matches!(inside[..], [.., "hooks", _] | [.., "config" | "config.worktree"] | [".git", "hooks" | "commondir"])
}

fn git_warning(path: &Path) -> String {
    format!(
        "Git's hooks or configuration changed: {}. Git runs them outside the sandbox, and undo leaves them alone.",
        with_slashes(path)
    )
}

fn hooks_and_config(git: &Path) -> Hash {
    let mut files: Vec<_> =
        fs::read_dir(git.join("hooks")).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.sort();
    files.push(git.join("config"));
    let stamp = |file: &PathBuf| Some((file.as_os_str().to_owned(), tree::Stamp::of(&fs::metadata(file).ok()?)));
    store::hash(&store::encode(&files.iter().map(stamp).collect::<Vec<_>>()))
}

fn shorten(mut warnings: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    warnings.retain(|warning| seen.insert(warning.clone()));
    if warnings.len() > MAX_WARNINGS {
        let more = warnings.drain(MAX_WARNINGS - 1..).count();
        warnings.push(format!("There are {more} more such warnings."));
    }
    warnings
}
