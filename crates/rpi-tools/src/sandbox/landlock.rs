//! The jail on Linux: one thread that Landlock has restricted, and that starts the commands, which inherit that.
//!
//! The rest of rpi stays free, starting a command needs no `fork`, and commands can inspect each other as usual.

use std::collections::HashSet;
use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, RulesetStatus,
};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::process::DumpableBehavior;
use rustix::thread::CapabilitySet;

use super::Policy;

/// Terminals that a command opens for itself, and accelerators, besides the usual sinks.
const DEVICES: [&str; 15] = [
    "null",
    "zero",
    "full",
    "random",
    "urandom",
    "tty",
    "ptmx",
    "pts",
    "dri",
    "kfd",
    "dxg",
    "nvidiactl",
    "nvidia-uvm",
    "nvidia0",
    "kvm",
];

type Task = Box<dyn FnOnce() + Send>;

/// Its thread ends when it is dropped.
pub struct Jail(mpsc::Sender<Task>);

impl Jail {
    pub fn new(policy: &Policy) -> Result<Self, String> {
        let ruleset = ruleset(policy).map_err(|_| "it needs Landlock, which Linux has from 5.19".to_owned())?;
        // Commands may inspect whatever shares their restriction. That takes in the thread, and so all of rpi's memory
        // and environment, unless rpi cannot be dumped and they lack the capabilities that override this.
        rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable).map_err(|error| error.to_string())?;

        let ((tasks, inbox), (report, reported)) = (mpsc::channel::<Task>(), mpsc::channel());
        let work = move || {
            for capability in [CapabilitySet::SYS_PTRACE, CapabilitySet::PERFMON, CapabilitySet::SYS_ADMIN] {
                // Only root has them, and only root may drop them.
                _ = rustix::thread::remove_capability_from_bounding_set(capability);
            }
            let status = ruleset.restrict_self().map(|status| status.ruleset);
            if report.send(status).is_ok() {
                inbox.into_iter().for_each(|task| task());
            }
        };
        std::thread::Builder::new().name("sandbox".to_owned()).spawn(work).map_err(|error| error.to_string())?;
        match reported.recv() {
            Ok(Ok(RulesetStatus::FullyEnforced | RulesetStatus::PartiallyEnforced)) => Ok(Self(tasks)),
            Ok(Err(error)) => Err(format!("Landlock failed: {error}")),
            _ => Err("Landlock is not enforced".to_owned()),
        }
    }

    /// Runs `work` under the restriction. A panic carries on in the caller.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let (done, result) = tokio::sync::oneshot::channel();
        // A caller that has gone needs no result.
        let task = move || _ = done.send(catch_unwind(AssertUnwindSafe(work)));
        self.0.send(Box::new(task)).expect("the thread lives as long as the jail");
        result.await.expect("every task is run").unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// What goes before a command's own arguments.
    pub fn wrapper(&self) -> &[OsString] {
        &[]
    }
}

fn ruleset(policy: &Policy) -> Result<RulesetCreated, RulesetError> {
    // Landlock only grants. To hide a file, everything beside the way to it is granted instead.
    let closed = policy.folders_above_hidden();
    let read = if closed.is_empty() { BitFlags::empty() } else { AccessFs::ReadFile.into() };
    let write = AccessFs::from_write(ABI::V3);
    let mut ruleset = Ruleset::default()
        // Before version 2 no file could move between folders, which builds need.
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(ABI::V2))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(write | read)?
        .create()?;

    let writable = policy.writable.iter().cloned().chain(entries(&policy.above_own_dir));
    let writable: HashSet<_> =
        writable.filter(|path| policy.allows(path) && !policy.above_own_dir.contains(path)).collect();
    for path in &writable {
        // A device node of its own would let root write any disk.
        grant(&mut ruleset, path, (write | read) & !(AccessFs::MakeBlock | AccessFs::MakeChar))?;
    }
    for device in DEVICES {
        grant(&mut ruleset, &Path::new("/dev").join(device), AccessFs::WriteFile | AccessFs::Truncate)?;
    }
    let beside = |path: &PathBuf| !closed.contains(path) && !policy.hidden.contains(path) && !writable.contains(path);
    for path in entries(&closed).filter(beside) {
        grant(&mut ruleset, &path, read)?;
    }
    Ok(ruleset)
}

fn entries(folders: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten().map(|entry| entry.path())
}

/// What is missing needs no rule, and a symlink gets none: its target decides.
fn grant(ruleset: &mut RulesetCreated, path: &Path, access: BitFlags<AccessFs>) -> Result<(), RulesetError> {
    if let Ok(file) = rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
        && rustix::fs::fstat(&file).is_ok_and(|status| FileType::from_raw_mode(status.st_mode) != FileType::Symlink)
    {
        ruleset.add_rule(PathBeneath::new(file, access))?;
    }
    Ok(())
}
