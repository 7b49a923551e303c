//! Which places tools may write.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rpi_protocol::SandboxMode;
use tempfile::TempDir;

use super::{SandboxConfig, caches};
use crate::{Config, Project, paths};

/// All paths are real ones, and existed when the policy was made.
#[derive(Default)]
pub struct Policy {
    /// Folders, and a few files.
    pub writable: Vec<PathBuf>,
    /// Files that may not be read.
    pub hidden: Vec<PathBuf>,
    /// Not writable, even inside a folder that is.
    pub own_dir: Option<PathBuf>,
    /// The writable folders on the way to `own_dir`. Commands may not rename them, which would free its name.
    pub above_own_dir: Vec<PathBuf>,
    /// Takes the place of a temp folder in which commands can create nothing.
    pub temp_dir: Option<PathBuf>,
    /// The rule in a few words, for the model.
    pub summary: String,
    home: Option<PathBuf>,
    /// A jail holds on to the files that it was made from, so a change to any of these calls for a new one.
    basis: HashMap<(PathBuf, Watch), Option<Stamp>>,
}

/// What a session's policies share.
#[derive(Default)]
pub struct Lasting {
    /// Where each wanted path first led. Some lie in writable folders, where a command could put a symlink in their place.
    targets: HashMap<PathBuf, Option<PathBuf>>,
    pub temp_dir: Option<TempDir>,
}

/// Landlock can only grant, and a grant covers all that is below. So on the way to rpi's own folder, commands get what
/// each folder holds, and cannot add to it or take from it.
const ONLY_GRANTS: bool = cfg!(target_os = "linux");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Watch {
    Identity,
    Entries,
}

type Stamp = (u64, Option<SystemTime>);

impl Policy {
    pub fn new(config: &Config, sandbox: &SandboxConfig, project: Option<&Project>, lasting: &mut Lasting) -> Self {
        let allowed: Vec<_> = sandbox.allow_write.iter().map(|folder| config.cwd.join(folder)).collect();
        let mut wanted = allowed.clone();
        if sandbox.mode == SandboxMode::Workspace {
            wanted.extend(
                project.into_iter().flat_map(|project| project.outer_git_dir.iter().chain([&project.root])).cloned(),
            );
            wanted.extend(temp_folders(config));
            wanted.extend(caches::all(config));
        }
        let mut policy = Self {
            own_dir: sandbox.own_dir.as_ref().and_then(|folder| paths::real(folder).ok()),
            summary: summary(sandbox.mode, &config.cwd, project, &allowed),
            home: config.home.as_deref().and_then(existing),
            ..Self::default()
        };
        for path in wanted {
            if let Some(target) = lasting.targets.entry(path).or_insert_with_key(|path| paths::real(path).ok())
                && policy.watch(target, Watch::Identity)
                && existing(target).as_ref() == Some(target)
                && !is_inside(target, policy.own_dir.as_deref())
            {
                policy.writable.push(target.clone());
            }
        }
        for file in &sandbox.credential_files {
            if policy.watch(file, Watch::Identity) {
                policy.hidden.extend(existing(file));
            }
        }
        if let Some(own_dir) = &sandbox.own_dir {
            policy.close_way_to(own_dir, &config.temp_dir, lasting);
        }
        for folder in [policy.folders_above_hidden(), policy.above_own_dir.clone()].concat() {
            policy.watch(&folder, Watch::Entries);
        }
        policy
    }

    fn close_way_to(&mut self, own_dir: &Path, temp_dir: &Path, lasting: &mut Lasting) {
        // The folders that hold a symlink on the way count too.
        let stops: Vec<_> = own_dir.ancestors().skip(1).filter_map(existing).chain(self.own_dir.clone()).collect();
        let way: BTreeSet<_> = stops.iter().flat_map(|stop| stop.ancestors()).collect();
        self.above_own_dir = way.iter().filter(|folder| self.allows(folder)).map(PathBuf::from).collect();
        if !ONLY_GRANTS {
            return;
        }
        if existing(temp_dir).is_some_and(|folder| way.contains(&*folder)) {
            let make = || tempfile::Builder::new().prefix("rpi-temp-").tempdir_in(temp_dir).ok();
            lasting.temp_dir = lasting.temp_dir.take().filter(|folder| folder.path().exists()).or_else(make);
            self.temp_dir = lasting.temp_dir.as_ref().map(|folder| folder.path().to_owned());
        }
        if !self.above_own_dir.is_empty() {
            self.summary += &format!(
                "; commands cannot create or delete directly in {}, because rpi's own folder lies below{}",
                listed(self.above_own_dir.iter().map(|folder| folder.display().to_string())),
                if self.temp_dir.is_some() { " ($TMPDIR is open)" } else { "" }
            );
        }
    }

    /// Whether a jail would stop a file from being made at `real`, although that is allowed.
    pub fn is_beyond_jail(&self, real: &Path) -> bool {
        let folder = real.ancestors().skip(1).find(|folder| folder.exists());
        folder.is_some_and(|folder| self.above_own_dir.iter().any(|closed| closed == folder))
    }

    pub fn allows(&self, real: &Path) -> bool {
        self.writable.iter().any(|folder| real.starts_with(folder)) && !is_inside(real, self.own_dir.as_deref())
    }

    /// Whether the user may be offered to allow this folder for good. One key press must not open the home folder.
    pub fn may_add(&self, folder: &Path) -> bool {
        let holds = |path: &Option<PathBuf>| path.as_ref().is_some_and(|path| path.starts_with(folder));
        let too_wide = folder.parent().is_none() || holds(&self.home) || holds(&self.own_dir);
        !too_wide && !is_inside(folder, self.own_dir.as_deref()) && !self.allows(folder) && !folder.is_file()
    }

    /// The folders on the way to the hidden files. A file that may be written is left out: a system that can only
    /// grant could not hide it without also hiding what a command creates beside it.
    pub fn folders_above_hidden(&self) -> Vec<PathBuf> {
        let files = self.hidden.iter().filter(|file| !self.allows(file));
        let mut folders: Vec<_> = files.flat_map(|file| file.ancestors().skip(1)).map(Path::to_owned).collect();
        folders.sort();
        folders.dedup();
        folders
    }

    pub fn is_outdated(&self) -> bool {
        self.basis.iter().any(|((path, watch), then)| stamp(path, *watch) != *then)
    }

    /// Returns whether `path` exists. If not, its folder is watched instead, which does for many at once.
    fn watch(&mut self, path: &Path, watch: Watch) -> bool {
        let stamp = stamp(path, watch);
        match (stamp, path.parent()) {
            (None, Some(folder)) => _ = self.watch(folder, Watch::Entries),
            _ => _ = self.basis.insert((path.to_owned(), watch), stamp),
        }
        stamp.is_some()
    }
}

fn existing(path: &Path) -> Option<PathBuf> {
    dunce::canonicalize(path).ok()
}

fn listed(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn is_inside(path: &Path, folder: Option<&Path>) -> bool {
    folder.is_some_and(|folder| path.starts_with(folder))
}

fn stamp(path: &Path, watch: Watch) -> Option<Stamp> {
    let metadata = fs::metadata(path).ok()?;
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(&metadata);
    #[cfg(not(unix))]
    let inode = 0;
    // Inode numbers are used again, so the time of creation is part of the identity.
    Some((inode, if watch == Watch::Entries { metadata.modified().ok() } else { metadata.created().ok() }))
}

fn temp_folders(config: &Config) -> impl Iterator<Item = PathBuf> {
    let mut folders = vec![config.temp_dir.clone()];
    folders.extend(config.variable("TMPDIR").map(PathBuf::from));
    // A variable that names the home folder must not open it.
    folders.retain(|folder| folder.is_absolute() && !config.home.as_ref().is_some_and(|home| home.starts_with(folder)));
    if cfg!(target_os = "macos") && config.temp_dir.ends_with("T") {
        // Compilers keep their caches beside the user's temp folder.
        folders.push(config.temp_dir.with_file_name("C"));
    }
    let shared = ["/tmp", "/var/tmp", "/dev/shm"].into_iter().filter(|_| cfg!(unix));
    folders.into_iter().chain(shared.map(PathBuf::from))
}

fn summary(mode: SandboxMode, cwd: &Path, project: Option<&Project>, allowed: &[PathBuf]) -> String {
    let rule = match (mode, project) {
        (SandboxMode::ReadOnly, _) => "rpi runs with --sandbox read-only, so tools may not write".to_owned(),
        _ if !project.map_or(cwd, |project| &project.root).exists() => {
            format!("the working folder {} no longer exists, and tools cannot bring it back", cwd.display())
        }
        (_, Some(project)) => {
            format!("tools may write only in {}, temp folders and build caches", project.root.display())
        }
        (_, None) => "the home folder and those above it are not a project, so tools may write only in temp folders \
                      and build caches"
            .to_owned(),
    };
    let name =
        |folder: &PathBuf| format!("{}{}", folder.display(), if folder.exists() { "" } else { " once it exists" });
    if allowed.is_empty() { rule } else { format!("{rule} (also allowed: {})", listed(allowed.iter().map(name))) }
}
