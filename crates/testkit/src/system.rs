//! What tests of processes and of the sandbox need from the system.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// A new folder outside the temp folders, where the sandbox would let any write through. It lies in `preferred` if that
/// will do, and else in the user's cache folder.
pub fn scratch_outside_temp(preferred: impl AsRef<Path>) -> TempDir {
    let temps = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()];
    let temps: Vec<_> = temps.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
    let candidates = [
        Some(preferred.as_ref().into()),
        std::env::home_dir().map(|home| home.join(".cache")),
        Some("/var/cache".into()),
    ];
    let make = |parent: PathBuf| {
        std::fs::create_dir_all(&parent).ok()?;
        let parent = parent.canonicalize().ok().filter(|parent| !temps.iter().any(|temp| parent.starts_with(temp)))?;
        tempfile::Builder::new().prefix("rpi-test-").tempdir_in(parent).ok()
    };
    candidates.into_iter().flatten().find_map(make).expect("a writable folder outside the temp folders")
}

/// A process that has ended but has not been reaped is not running.
pub fn is_running(pid: u32) -> bool {
    let state = if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        status.rsplit(") ").next().unwrap_or_default().to_owned()
    } else {
        String::from_utf8(Command::new("ps").args(["-o", "state=", "-p", &pid.to_string()]).output().unwrap().stdout)
            .unwrap()
    };
    !state.is_empty() && !state.starts_with(['Z', 'X'])
}

/// Makes the kernel seem to lack Landlock, for this thread and whatever it starts.
#[cfg(target_os = "linux")]
pub fn hide_landlock() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    const LANDLOCK_CREATE_RULESET: i64 = 444;
    const ENOSYS: u32 = 38;

    let (rules, arch) = ([(LANDLOCK_CREATE_RULESET, Vec::new())].into(), std::env::consts::ARCH.try_into().unwrap());
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(ENOSYS), arch).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}
