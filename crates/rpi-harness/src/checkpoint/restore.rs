//! Takes a change back, without losing a byte.
//!
//! Whatever is about to be replaced is copied to the store first, and what cannot be copied is renamed, never deleted.
//! Each file is replaced in one step, unless it has other names. After a crash, the same restore carries on where it
//! stopped.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use rpi_protocol::RestorePlan;
use rpi_tools::with_slashes;

use super::change::{self, Change, Step, Steps};
use super::record::is_usable_repository;
use super::scan::{observe, obstacle};
use super::store::{Hash, Store};
use super::tree::{self, Gap, State};
use super::{Scope, platform};
use crate::files::private_file;

/// The record of the latest restore: what identifies it, and the change that it set out to make.
const JOURNAL: &str = "restoring";
/// Under the store's lock one name is enough, and what a crash left behind is then easy to find.
const TEMP_NAME: &str = ".rpi-restore";
const MAX_COUNTED_FILES: usize = 200;

/// What a restore will do.
pub struct Plan<'a> {
    scope: &'a Scope,
    key: Hash,
    /// From what is there now to what will be.
    steps: Steps,
    /// What an interrupted attempt found at the paths that it got to.
    interrupted: Steps,
    conflicts: Vec<PathBuf>,
    report: RestorePlan,
}

/// The ids of the changes that a restore made.
pub struct Applied {
    pub all: Hash,
    /// Just the conflicts that were overwritten, if any.
    pub overwritten: Option<Hash>,
}

impl<'a> Plan<'a> {
    /// Plans to take back `wanted`. `key` is the same for each attempt at one restore, and for no other.
    pub fn new(store: &mut Store, scope: &'a Scope, wanted: Change, key: Hash, overwrite: bool) -> io::Result<Self> {
        let report = RestorePlan { title: wanted.title, ..RestorePlan::default() };
        let mut plan =
            Self { scope, key, steps: Steps::new(), interrupted: Steps::new(), conflicts: Vec::new(), report };
        if let Some((_, id)) = store.record::<(Hash, Hash)>(JOURNAL).filter(|(earlier, _)| *earlier == key) {
            plan.interrupted = store.get_value::<Change>(&id)?.steps;
            plan.report.notes.push("An earlier attempt was interrupted. This completes it.".to_owned());
        }
        for (path, step) in wanted.steps.into_iter().filter(|(_, step)| !step.is_empty() && !step.is_by_product()) {
            plan.add(store, path, step, overwrite)?;
        }
        plan.keep_used_folders(overwrite);
        Ok(plan)
    }

    fn add(&mut self, store: &mut Store, path: PathBuf, wanted: Step, overwrite: bool) -> io::Result<()> {
        let Step { before, after: expected, contested, shared, original } = wanted;
        let is_users_version = original.is_some() && !overwrite;
        let (full, target) = (self.scope.root.join(&path), original.filter(|_| overwrite).unwrap_or(before));
        let now = observe(store, self.scope, &full)?;
        let attempted = self.interrupted.get(&path).is_some_and(|step| match &now {
            State::Absent | State::Folder { .. } => true,
            State::Uncovered(Gap::Repository) => step.before == State::Absent,
            now => [&step.before, &step.after].contains(&now),
        });
        if !attempted {
            self.interrupted.remove(&path);
        }

        let gap = match (&target, &now, &expected) {
            _ if path.parent().is_some_and(|folder| folder.iter().any(|name| name == ".git")) => Some(Gap::Repository),
            (State::Uncovered(gap), ..)
            | (State::Absent, State::Uncovered(gap), _)
            | (State::Absent, State::Folder { .. }, State::Uncovered(gap)) => Some(*gap),
            _ => None,
        };
        if let Some(gap) = gap {
            self.skip(&path, gap.reason());
            return Ok(());
        }
        if now == target || (attempted && matches!(now, State::Uncovered(Gap::Repository))) {
            return Ok(());
        }
        let stays = |above: &&Path| {
            !self.steps.get(self.scope.relative(above)).is_some_and(|step| matches!(step.after, State::Folder { .. }))
        };
        if let Some(above) = obstacle(&full).filter(stays) {
            self.skip(&path, &format!("{} is no longer a folder", with_slashes(self.scope.relative(above))));
            return Ok(());
        }

        let is_conflict = match (&now, &expected) {
            (State::Uncovered(Gap::Repository), _) => is_usable_repository(&full),
            // Whether it holds the user's files is seen later.
            (State::Folder { .. }, State::Folder { .. }) if !matches!(target, State::Folder { .. }) => false,
            (State::Uncovered(_), State::Uncovered(_)) => contested,
            _ => contested || now != expected,
        };
        if is_conflict && !attempted {
            self.conflicts.push(path.clone());
            if !overwrite {
                return Ok(());
            }
        }
        if is_users_version {
            let note = format!("{} goes back to the version that you saved during the run.", with_slashes(&path));
            self.report.notes.push(note);
        }
        if matches!(target, State::Git { .. }) {
            self.report.notes.push(format!("{} comes back, with its history as it was before.", with_slashes(&path)));
        }
        if matches!(now, State::Uncovered(_)) {
            self.note_set_aside(&path);
        }
        self.steps.insert(path, Step::new(now, target).in_file(shared, &full));
        Ok(())
    }

    /// A folder can go only if everything in it does.
    fn keep_used_folders(&mut self, overwrite: bool) {
        let leaving = self.steps.iter().rev().filter(|(_, step)| replaces_folder(step));
        for path in leaving.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            let goes = |entry: fs::DirEntry| {
                entry.file_name() == TEMP_NAME
                    || self.steps.get(&path.join(entry.file_name())).is_some_and(|step| step.after == State::Absent)
            };
            if fs::read_dir(self.scope.root.join(&path)).is_ok_and(|entries| entries.flatten().all(goes)) {
                continue;
            }
            let is_in_the_way = self.steps[&path].after != State::Absent;
            if is_in_the_way && !self.conflicts.contains(&path) {
                self.conflicts.push(path.clone());
            }
            if is_in_the_way && overwrite {
                self.note_set_aside(&path);
            } else {
                self.steps.remove(&path);
            }
        }
    }

    /// Whether conflicts are all that there is to it.
    pub fn is_blocked(&self) -> bool {
        self.steps.is_empty() && self.interrupted.is_empty() && !self.conflicts.is_empty()
    }

    fn skip(&mut self, path: &Path, reason: &str) {
        self.report.skipped.push(format!("{}: {reason}", with_slashes(path)));
    }

    fn note_set_aside(&mut self, path: &Path) {
        let aside = aside(&self.scope.root.join(path));
        self.report.notes.push(format!(
            "What is now at {} is kept as {}.",
            with_slashes(path),
            with_slashes(self.scope.relative(&aside))
        ));
    }

    pub fn report(&self, store: &mut Store) -> RestorePlan {
        let listed = change::listed(self.steps.iter()).into_iter().enumerate();
        RestorePlan {
            files: listed
                .map(|(index, (path, step))| step.summary(path, (index < MAX_COUNTED_FILES).then_some(store)))
                .collect(),
            conflicts: self.conflicts.iter().map(|path| with_slashes(path)).collect(),
            ..self.report.clone()
        }
    }

    /// A file that cannot be restored is reported, and the others still are.
    pub fn apply(&mut self, store: &mut Store) -> io::Result<Applied> {
        let journal = Change::save(store, &self.report.title, self.whole_change())?;
        store.set_record(JOURNAL, &(self.key, journal))?;
        store.sync()?;
        for path in self.interrupted.keys() {
            remove_temp(&self.scope.root.join(path).with_file_name(TEMP_NAME));
        }

        let mut failed = Vec::new();
        let mut pass = |steps: &mut dyn Iterator<Item = (&PathBuf, &Step)>,
                        act: &mut dyn FnMut(&Path, &Step) -> io::Result<()>| {
            failed.extend(
                steps.filter_map(|(path, step)| Some((path.clone(), act(&self.scope.root.join(path), step).err()?))),
            );
        };
        pass(&mut self.steps.iter(), &mut open_folder);
        pass(&mut self.steps.iter().rev(), &mut clear);
        pass(&mut self.steps.iter(), &mut |path, step| create(store, path, step));
        pass(&mut self.steps.iter().rev(), &mut |path, step| close_folder(path, &step.after));

        let complete = failed.is_empty();
        for (path, error) in failed {
            if self.steps.remove(&path).is_some() {
                self.skip(&path, &error.to_string());
            }
        }
        let mut made = self.whole_change();
        let all = if complete { journal } else { Change::save(store, &self.report.title, made.clone())? };
        // Of an interrupted attempt's steps, any may have been a conflict.
        let conflicts: HashSet<_> = self.conflicts.iter().chain(self.interrupted.keys()).collect();
        made.retain(|path, _| conflicts.contains(path));
        let overwritten = (!made.is_empty()).then(|| Change::save(store, &self.report.title, made)).transpose()?;
        Ok(Applied { all, overwritten })
    }

    /// The steps of this attempt and of the interrupted one.
    fn whole_change(&self) -> Steps {
        let mut steps = self.steps.clone();
        steps.extend(self.interrupted.clone());
        steps
    }
}

fn replaces_folder(step: &Step) -> bool {
    matches!(step.before, State::Folder { .. }) && !matches!(step.after, State::Folder { .. })
}

/// A folder must be writable while its content is restored.
fn open_folder(path: &Path, step: &Step) -> io::Result<()> {
    match step.before {
        State::Folder { mode } if mode & 0o700 != 0o700 => platform::set_mode(path, mode | 0o700),
        _ => Ok(()),
    }
}

fn close_folder(path: &Path, state: &State) -> io::Result<()> {
    match state {
        State::Folder { mode } if fs::symlink_metadata(path)?.is_dir() => platform::set_mode(path, *mode),
        _ => Ok(()),
    }
}

/// Removes what a rename cannot replace.
fn clear(path: &Path, step: &Step) -> io::Result<()> {
    match (&step.before, &step.after) {
        (State::Uncovered(_), _) => fs::rename(path, aside(path)),
        (State::Folder { .. }, State::Absent) => fs::remove_dir(path),
        _ if replaces_folder(step) => fs::remove_dir(path).or_else(|_| fs::rename(path, aside(path))),
        (State::File { .. } | State::Symlink(_), State::Absent | State::Folder { .. } | State::Git { .. }) => {
            fs::remove_file(path)
        }
        _ => Ok(()),
    }
}

/// A free name beside `path`.
fn aside(path: &Path) -> PathBuf {
    let numbered = |number: u32| {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".replaced-{number}"));
        PathBuf::from(name)
    };
    (1..).map(numbered).find(|path| fs::symlink_metadata(path).is_err()).expect("a folder is finite")
}

fn create(store: &mut Store, path: &Path, Step { after: state, shared, .. }: &Step) -> io::Result<()> {
    let Some(folder) = path.parent().filter(|_| *state != State::Absent) else { return Ok(()) };
    // Nothing is ever written through a symlink.
    if obstacle(path).is_some() {
        return Err(ErrorKind::NotADirectory.into());
    }
    match state {
        State::Folder { .. } => return fs::create_dir_all(path),
        State::File { content, mode } if shared.is_some() => {
            let content = store.get(content)?;
            platform::set_mode(path, mode | 0o200)?;
            return fs::write(path, content).and_then(|()| platform::set_mode(path, *mode));
        }
        _ => {}
    }
    fs::create_dir_all(folder)?;
    let temp = folder.join(TEMP_NAME);
    let built = build(store, &temp, state, None).and_then(|()| {
        let owner = fs::symlink_metadata(path).or_else(|_| fs::metadata(folder))?;
        platform::copy_owner(&owner, &temp);
        // Again, since a change of owner clears the set-id bits.
        if let State::File { mode, .. } = state {
            platform::set_mode(&temp, *mode)?;
        }
        fs::rename(&temp, path)
    });
    built.inspect_err(|_| remove_temp(&temp))
}

/// Makes something new at `path`, with all that it holds.
fn build(store: &mut Store, path: &Path, state: &State, children: Option<Hash>) -> io::Result<()> {
    match state {
        State::File { content, mode } => {
            private_file().write(true).create_new(true).open(path)?.write_all(&store.get(content)?)?;
            platform::set_mode(path, *mode)
        }
        State::Symlink(target) => platform::symlink(target, path),
        State::Linked(name) => fs::hard_link(store.link_path(name), path),
        State::Git { listing } => build(store, path, &State::Folder { mode: 0o755 }, Some(*listing)),
        State::Folder { mode } => {
            fs::create_dir(path)?;
            // A lock that git held at the time would block it now.
            for node in
                tree::listing(store, children)?.iter().filter(|node| !node.name.as_encoded_bytes().ends_with(b".lock"))
            {
                build(store, &path.join(&node.name), &node.state, node.children)?;
            }
            platform::set_mode(path, *mode)
        }
        State::Absent | State::Uncovered(Gap::Special) => Ok(()),
        State::Uncovered(gap) => Err(io::Error::other(format!("part of it is missing: {}", gap.reason()))),
    }
}

fn remove_temp(temp: &Path) {
    // Mostly there is none.
    _ = fs::remove_file(temp).or_else(|_| fs::remove_dir_all(temp));
}
