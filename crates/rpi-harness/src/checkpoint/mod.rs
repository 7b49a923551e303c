//! Checkpoints: what each run did to the project's files, kept so that it can be taken back.
//!
//! Everything here blocks, and belongs on a thread of its own. `docs/undo.md` describes the format on disk.

mod change;
mod crew;
mod history;
mod platform;
mod prune;
mod record;
mod restore;
mod scan;
mod store;
#[cfg(test)]
mod tests;
mod tree;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use rpi_protocol::{Checkpoint, FileDiff, RestorePlan};
use rpi_tools::{Project, with_slashes};

use self::change::Change;
pub use self::history::{History, Request, Restored};
pub use self::platform::now;
pub use self::record::Activity;
use self::record::{RUN_PREFIX, Recording};
use self::restore::Plan;
use self::scan::{Coverage, Snapshot};
use self::store::Store;

/// Each version of the format has its own folder.
const FORMAT: &str = "v1";
/// How often a run should show that it is alive.
pub const HEARTBEAT: Duration = Duration::from_secs(1);

/// Over ten times what a scan spends on an entry that has not changed.
const PAUSE_PER_ENTRY: Duration = Duration::from_micros(50);

pub struct Limits {
    /// The largest file that is covered.
    file: u64,
    /// Up to this size a file is small, and covered even if it is ignored.
    small_file: u64,
    /// For a project's small files together, and again for its large ones.
    bytes: u64,
    entries: usize,
    /// How long one scan goes on taking in what is new to it.
    time: Duration,
    /// The cap of one project's store, and of all together.
    store: u64,
    all_stores: u64,
    age: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            file: 64 << 20,
            small_file: 1 << 20,
            bytes: 512 << 20,
            entries: 200_000,
            time: Duration::from_secs(5),
            store: 4 << 30,
            all_stores: 10 << 30,
            age: Duration::from_hours(30 * 24),
        }
    }
}

/// What is covered. All paths are real ones.
pub struct Scope {
    root: PathBuf,
    /// If not, `root` is too wide to scan, and only what `write` and `edit` touch is covered.
    is_project: bool,
    outer_git_dir: Option<PathBuf>,
    skip: Vec<PathBuf>,
    limits: Limits,
}

impl Scope {
    /// `skip` names the folders and files that are rpi's own.
    pub fn new(project: Option<&Project>, cwd: &Path, temp_dir: &Path, skip: &[PathBuf]) -> Self {
        let real = |path: &Path| rpi_tools::real_path(path).unwrap_or_else(|_| path.to_owned());
        // Every program writes in the temp folder, so its changes are not a run's to take back.
        let project = project.filter(|project| project.root != real(temp_dir));
        Self {
            root: project.map_or_else(|| real(cwd), |project| project.root.clone()),
            is_project: project.is_some(),
            outer_git_dir: project.and_then(|project| project.outer_git_dir.clone()),
            skip: skip.iter().map(|path| real(path)).collect(),
            limits: Limits::default(),
        }
    }

    fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).ok().filter(|path| *path != Path::new("")).unwrap_or(path)
    }
}

/// One session's use of its project's store.
pub struct Checkpoints {
    scope: Scope,
    dir: PathBuf,
    /// The name of the record of this session's run.
    run_record: String,
    recording: Option<Recording>,
    /// A scan made ahead of need, and until when it can stand for the present.
    prepared: Option<(Snapshot, Instant)>,
    /// How many entries the latest snapshot had.
    entries: usize,
    has_told_of_gaps: bool,
}

impl Checkpoints {
    /// `stores` is the folder that holds every project's store.
    pub fn new(stores: &Path, scope: Scope, session_id: &str) -> Self {
        let short_name = |bytes: &[u8]| store::hex(&store::hash(bytes))[..32].to_owned();
        Self {
            dir: stores.join(FORMAT).join(short_name(scope.root.as_os_str().as_encoded_bytes())),
            run_record: format!("{RUN_PREFIX}{}", short_name(session_id.as_bytes())),
            scope,
            recording: None,
            prepared: None,
            entries: 0,
            has_told_of_gaps: false,
        }
    }

    /// Scans ahead of need, so that [`Self::before_any_change`] has little or nothing left to do.
    pub fn prepare(&mut self) -> io::Result<()> {
        if self.scope.is_project && self.recording.as_ref().is_none_or(|recording| recording.baseline.is_none()) {
            let mut store = Store::open(&self.dir)?;
            self.prepared = Some(self.snapshot(&mut store)?);
            prune::if_due(&mut store, &self.scope.limits)?;
        }
        Ok(())
    }

    /// The prepared snapshot if it is still good, else a new one.
    fn snapshot(&mut self, store: &mut Store) -> io::Result<(Snapshot, Instant)> {
        let coverage = match self.prepared.take() {
            Some((snapshot, until)) if Instant::now() < until && store.record(record::HEAD) == Some(snapshot.root) => {
                return Ok((snapshot, until));
            }
            // A tree that is too large has had its time for this run.
            Some((snapshot, _)) if !snapshot.left_out.is_empty() => Coverage::AsBefore,
            _ => Coverage::Fresh,
        };
        let snapshot = record::snapshot(store, &self.scope, coverage)?;
        self.entries = snapshot.entries;
        // An edit that the user makes after the scan would be missed, so it is trusted only as long as that pays:
        // not at all in a project of the usual size, and for at most a second.
        let trusted_for = Duration::from_millis(100) * (snapshot.entries / 5000).min(10) as u32;
        Ok((snapshot, Instant::now() + trusted_for))
    }

    /// Records the whole project, before a run's first call that may change any file. Returns what the user should
    /// know, once, about what is not covered.
    pub fn before_any_change(&mut self, title: &str) -> io::Result<Option<String>> {
        let gaps = if self.scope.is_project {
            let mut store = Store::open(&self.dir)?;
            let (Snapshot { root, left_out, .. }, _) = self.snapshot(&mut store)?;
            let recording = self.recording.get_or_insert_with(|| Recording::new(title.to_owned()));
            recording.set_baseline(&self.scope, root);
            store.set_record(&self.run_record, recording)?;
            let names: Vec<_> = left_out.iter().map(|path| with_slashes(self.scope.relative(path))).collect();
            (!names.is_empty()).then(|| {
                format!("This project is too large for undo to cover all that commands do. Among what is left out: {}. Add what needs no undo to .gitignore.", names.join(", "))
            })
        } else {
            Some(format!(
                "{} is not a project, so undo covers write and edit here, but not commands.",
                self.scope.root.display()
            ))
        };
        Ok(gaps.filter(|_| !std::mem::replace(&mut self.has_told_of_gaps, true)))
    }

    /// Before a call that may change any file, copies what the user has saved in the `pause` since the last call. A
    /// tree so large that a scan would slow the run is scanned only after a long pause.
    pub fn keep_users_saves(&mut self, activity: &Activity, pause: Duration) -> io::Result<()> {
        let Some(recording) = &mut self.recording else { return Ok(()) };
        let (mut store, known) = (Store::open(&self.dir)?, recording.saved_by_user.clone());
        recording.keep_saves_over_touched(&mut store, &self.scope, activity)?;
        if recording.baseline.is_some() && pause >= PAUSE_PER_ENTRY * self.entries as u32 {
            recording.keep_saves_in_project(&mut store, &self.scope, activity)?;
        }
        if recording.saved_by_user == known { Ok(()) } else { store.set_record(&self.run_record, recording) }
    }

    /// Records one file, by its real path, before a run first writes it, and again if the user has saved it since.
    pub fn before_change_to(&mut self, file: &Path, title: &str, activity: &Activity) -> io::Result<()> {
        let mut store = Store::open(&self.dir)?;
        let recording = self.recording.get_or_insert_with(|| Recording::new(title.to_owned()));
        recording.touch(&mut store, &self.scope, file, activity)?;
        store.set_record(&self.run_record, recording)
    }

    pub fn is_recording(&self) -> bool {
        self.recording.is_some()
    }

    /// Notes the time, so that after a crash the run's changes can be told from later ones.
    pub fn heartbeat(&self) {
        // If this fails, more files are flagged after a crash.
        _ = fs::File::options()
            .write(true)
            .open(self.dir.join(&self.run_record))
            .and_then(|file| file.set_modified(SystemTime::now()));
    }

    /// Ends the run, and returns its checkpoint if it changed anything.
    pub fn finish(&mut self, activity: &Activity) -> io::Result<Option<Checkpoint>> {
        self.prepared = None;
        self.recording.take().map_or(Ok(None), |recording| self.conclude(recording, activity, false))
    }

    /// The checkpoint of a run of this session that never finished, if there is one.
    pub fn recover(&mut self) -> io::Result<Option<Checkpoint>> {
        let last_sign = fs::metadata(self.dir.join(&self.run_record)).and_then(|record| record.modified());
        let (Ok(last_sign), None) = (last_sign, &self.recording) else { return Ok(None) };
        let Some(recording) = Store::open(&self.dir)?.record::<Recording>(&self.run_record) else { return Ok(None) };
        if let Some(result) = &recording.result {
            return Ok(serde_json::from_str(result)?);
        }
        let alive = 0..platform::nanoseconds(last_sign + HEARTBEAT * 2);
        self.conclude(recording, &Activity(vec![alive]), true)
    }

    fn conclude(&self, mut recording: Recording, activity: &Activity, crashed: bool) -> io::Result<Option<Checkpoint>> {
        let mut store = Store::open(&self.dir)?;
        let checkpoint = recording.finish(&mut store, &self.scope, activity, crashed)?;
        // Neither is worth the checkpoint: a record without its result yields another, and pruning is tried again.
        if checkpoint.is_some() {
            recording.result = Some(serde_json::to_string(&checkpoint)?);
            _ = store.set_record(&self.run_record, &recording);
        } else {
            self.forget_run();
        }
        _ = prune::if_due(&mut store, &self.scope.limits);
        Ok(checkpoint)
    }

    /// The run's checkpoint is in the session's log. Until then, [`Self::recover`] gives it again.
    pub fn forget_run(&self) {
        // A record that stays yields the same checkpoint, which the session does not add twice.
        _ = fs::remove_file(self.dir.join(&self.run_record));
    }

    /// What [`Self::restore`] would do without `overwrite`.
    pub fn preview(&self, request: &Request) -> io::Result<RestorePlan> {
        let mut store = Store::open(&self.dir)?;
        Ok(self.plan(&mut store, request, false)?.report(&mut store))
    }

    /// Also returns the entry for the session's log, unless everything was left as it was.
    pub fn restore(&self, request: &Request, overwrite: bool) -> io::Result<(RestorePlan, Option<Restored>)> {
        let mut store = Store::open(&self.dir)?;
        let mut plan = self.plan(&mut store, request, overwrite)?;
        // With only conflicts the change still stands, so that the user can try again and overwrite.
        let applied =
            (!request.changes.is_empty() && !plan.is_blocked()).then(|| plan.apply(&mut store)).transpose()?;
        let restored =
            applied.map(|applied| request.done(store::hex(&applied.all), applied.overwritten.as_ref().map(store::hex)));
        Ok((plan.report(&mut store), restored))
    }

    fn plan(&self, store: &mut Store, request: &Request, overwrite: bool) -> io::Result<Plan<'_>> {
        let mut wanted = Change::load_all(store, &request.changes)?;
        for id in &request.overlays {
            wanted.steps.extend(Change::load(store, id)?.steps);
        }
        if request.changes.len() > 1 {
            wanted.title += &format!(" (and {} more before it)", request.changes.len() - 1);
        }
        let key = store::hash(&store::encode(&(&request.changes, &request.latest_entry)));
        Plan::new(store, &self.scope, wanted, key, overwrite)
    }

    /// What these consecutive changes did together.
    pub fn diff(&self, changes: &[String]) -> io::Result<Vec<FileDiff>> {
        let mut store = Store::open(&self.dir)?;
        let steps = Change::load_all(&mut store, changes)?.steps;
        let listed = change::listed(steps.iter().filter(|(_, step)| record::is_notable(step) && !step.is_empty()));
        Ok(listed.into_iter().map(|(path, step)| step.diff(path, &mut store)).collect())
    }
}
