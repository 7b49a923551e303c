//! Which places tools may write.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rpi_protocol::SandboxMode;

use super::{SandboxConfig, caches};
use crate::{Config, Project, paths};

/// All paths are real ones, and existed when the policy was made.
pub struct Policy {
    /// Folders, and a few files.
    pub writable: Vec<PathBuf>,
    /// Files that may not be read.
    pub hidden: Vec<PathBuf>,
    /// Not writable, even inside a folder that is.
    pub own_dir: Option<PathBuf>,
    /// The rule in a few words, for the model.
    pub summary: String,
    home: Option<PathBuf>,
    /// A jail holds on to the files that it was made from, so a change to any of these calls for a new one.
    basis: HashMap<(PathBuf, Watch), Option<Stamp>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Watch {
    Identity,
    Entries,
}

type Stamp = (u64, Option<SystemTime>);

impl Policy {
    pub fn new(config: &Config, sandbox: &SandboxConfig, project: Option<&Project>) -> Self {
        let real = |path: &PathBuf| dunce::canonicalize(path).ok();
        let home = config.home.as_ref().and_then(real);
        let own_dir = sandbox.own_dir.as_ref().and_then(|folder| paths::real(folder).ok());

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
            writable: Vec::new(),
            hidden: Vec::new(),
            own_dir,
            summary: summary(sandbox.mode, project, &allowed),
            home,
            basis: HashMap::new(),
        };
        for path in wanted {
            if policy.watch(&path, Watch::Identity) {
                policy.writable.extend(real(&path).filter(|path| !is_inside(path, policy.own_dir.as_deref())));
            }
        }
        for file in &sandbox.credential_files {
            if policy.watch(file, Watch::Identity) {
                policy.hidden.extend(real(file));
            }
        }
        for folder in policy.folders_above_hidden() {
            policy.watch(&folder, Watch::Entries);
        }
        policy
    }

    pub fn allows(&self, real: &Path) -> bool {
        self.is_in_writable(real) && !is_inside(real, self.own_dir.as_deref())
    }

    /// Whether the user may be offered to allow this folder for good. One key press must not open the home folder.
    pub fn may_add(&self, folder: &Path) -> bool {
        let holds = |path: &Option<PathBuf>| path.as_ref().is_some_and(|path| path.starts_with(folder));
        let too_wide = folder.parent().is_none() || holds(&self.home) || holds(&self.own_dir);
        !too_wide && !is_inside(folder, self.own_dir.as_deref()) && !self.allows(folder) && !folder.is_file()
    }

    /// The folders on the way to the hidden files. A file inside a writable folder is left out: a system that can only
    /// grant could not hide it without also hiding what a command creates beside it.
    pub fn folders_above_hidden(&self) -> Vec<PathBuf> {
        let files = self.hidden.iter().filter(|file| !self.is_in_writable(file));
        let mut folders: Vec<_> = files.flat_map(|file| file.ancestors().skip(1)).map(Path::to_owned).collect();
        folders.sort();
        folders.dedup();
        folders
    }

    pub fn is_outdated(&self) -> bool {
        self.basis.iter().any(|((path, watch), then)| stamp(path, *watch) != *then)
    }

    fn is_in_writable(&self, real: &Path) -> bool {
        self.writable.iter().any(|folder| real.starts_with(folder))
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

fn summary(mode: SandboxMode, project: Option<&Project>, allowed: &[PathBuf]) -> String {
    let rule = match (mode, project) {
        (SandboxMode::ReadOnly, _) => "rpi runs with --sandbox read-only, so tools may not write".to_owned(),
        (_, Some(project)) => {
            format!("tools may write only in {}, temp folders and build caches", project.root.display())
        }
        (_, None) => "the home folder and those above it are not a project, so tools may write only in temp folders \
                      and build caches"
            .to_owned(),
    };
    let allowed: Vec<_> = allowed.iter().map(|folder| folder.to_string_lossy()).collect();
    if allowed.is_empty() { rule } else { format!("{rule} (also allowed: {})", allowed.join(", ")) }
}
