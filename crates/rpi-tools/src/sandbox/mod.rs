//! Decides what a call may do, and asks the user about the exceptions.
//!
//! A [`Policy`] lists the places that may be written. The file tools are checked against it here; commands run in a
//! [`Jail`], where the system enforces it.

mod caches;
#[cfg_attr(target_os = "linux", path = "landlock.rs")]
#[cfg_attr(target_os = "macos", path = "seatbelt.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "macos")), path = "unsupported.rs")]
mod jail;
mod permission;
mod policy;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rpi_agent::{Call, ToolError};
use rpi_protocol::{Permission, QuestionDetail, SandboxMode};

pub use self::jail::Jail;
use self::permission::Ask;
use self::policy::{Lasting, Policy};
use crate::{Workspace, lock, paths};

/// The user's choices about the sandbox. The default confines tools to the project and asks nothing.
#[derive(Clone, Default)]
pub struct SandboxConfig {
    pub mode: SandboxMode,
    /// More folders that may be written, in either mode.
    pub allow_write: Vec<PathBuf>,
    /// Files that tools may not read.
    pub credential_files: Vec<PathBuf>,
    /// rpi's own folder, which tools may not write, since its settings could turn the sandbox off.
    pub own_dir: Option<PathBuf>,
    /// Ask before every command and file change.
    pub permission_gate: bool,
    /// Without it, a folder that the user allows from now on stays allowed for this session.
    pub save_folder: Option<SaveFolder>,
}

/// Remembers that the user allowed writes in a folder from now on.
pub type SaveFolder = Arc<dyn Fn(&Path) + Send + Sync>;

pub struct Sandbox(Mutex<State>);

#[derive(Default)]
struct State {
    config: SandboxConfig,
    /// The real paths of the credential files.
    hidden: Option<Vec<PathBuf>>,
    confinement: Option<Confinement>,
    lasting: Lasting,
    /// The system has no sandbox, and the user has stopped the questions for this session.
    commands_allowed: bool,
}

#[derive(Clone)]
struct Confinement {
    policy: Arc<Policy>,
    /// The error says why the system offers none.
    jail: Result<Arc<Jail>, String>,
}

impl Sandbox {
    pub fn new(config: SandboxConfig) -> Self {
        Self(Mutex::new(State { config, ..State::default() }))
    }

    pub fn reconfigure(&self, config: SandboxConfig) {
        let mut state = lock(&self.0);
        (state.config, state.hidden, state.confinement) = (config, None, None);
    }

    /// The `TMPDIR` of confined commands, where the usual one is closed to them.
    pub fn temp_dir(&self) -> Option<PathBuf> {
        lock(&self.0).confinement.as_ref()?.policy.temp_dir.clone()
    }

    /// Removes that folder.
    pub fn shutdown(&self) {
        lock(&self.0).lasting.temp_dir = None;
    }

    fn allow_from_now_on(&self, folder: &Path) {
        let mut config = lock(&self.0).config.clone();
        config.allow_write.push(folder.to_owned());
        let save = config.save_folder.clone();
        self.reconfigure(config);
        if let Some(save) = save {
            save(folder);
        }
    }
}

/// What confines the next call, unless the sandbox is off.
fn confinement(workspace: &Workspace) -> Option<Confinement> {
    let State { config, confinement, lasting, .. } = &mut *lock(&workspace.sandbox.0);
    if config.mode == SandboxMode::Off {
        return None;
    }
    confinement.take_if(|confinement| confinement.policy.is_outdated());
    let confinement = confinement.get_or_insert_with(|| {
        let policy = Arc::new(Policy::new(&workspace.config, config, workspace.project(), lasting));
        Confinement { jail: Jail::new(&policy).map(Arc::new), policy }
    });
    Some(confinement.clone())
}

pub fn status(workspace: &Workspace) -> Result<String, String> {
    confinement(workspace).map_or(Ok("off".to_owned()), |it| it.jail.map(|_| it.policy.summary.clone()))
}

/// The real paths of the files that tools may not read.
pub fn hidden_files(workspace: &Workspace) -> Vec<PathBuf> {
    let State { config, hidden, .. } = &mut *lock(&workspace.sandbox.0);
    let files = config.credential_files.iter().filter(|_| config.mode != SandboxMode::Off);
    hidden.get_or_insert_with(|| files.filter_map(|file| paths::real(file).ok()).collect()).clone()
}

pub fn check_read(workspace: &Workspace, real: &Path) -> Result<(), ToolError> {
    if hidden_files(workspace).iter().any(|hidden| hidden == real) {
        return Err(format!("{} holds rpi's credentials, which the sandbox keeps from tools.", real.display()).into());
    }
    Ok(())
}

/// The model's request to run one call outside the sandbox.
pub struct Exemption<'a> {
    pub reason: &'a str,
    /// The real path of the folder that the call needs, which the user may allow instead.
    pub folder: Option<PathBuf>,
}

/// Lets a command go ahead, in the jail that is returned, or says why not.
pub async fn clear_command(
    workspace: &Workspace,
    command: &str,
    exemption: Option<Exemption<'_>>,
    call: &Call,
) -> Result<Option<Arc<Jail>>, ToolError> {
    let (mode, gate, commands_allowed) = {
        let state = lock(&workspace.sandbox.0);
        (state.config.mode, state.config.permission_gate, state.commands_allowed)
    };
    if mode == SandboxMode::Workspace && caches::create_for(&workspace.config, command) {
        lock(&workspace.sandbox.0).confinement = None;
    }
    let shown = || vec![QuestionDetail::Command(command.to_owned())];
    let jail = match (confinement(workspace), exemption) {
        (Some(Confinement { jail: Err(cause), .. }), _) if !commands_allowed => {
            if Ask::unconfined(shown(), &cause).put(call).await? == Permission::AllowAlways {
                lock(&workspace.sandbox.0).commands_allowed = true;
            }
            return Ok(None);
        }
        (Some(Confinement { jail: Ok(_), policy }), Some(exemption)) => {
            return exempt(workspace, &policy, "Run this command outside the sandbox?", shown(), exemption, call).await;
        }
        (confinement, _) => confinement.and_then(|confinement| confinement.jail.ok()),
    };
    if gate {
        Ask::gate("Run this command?", shown()).put(call).await?;
    }
    Ok(jail)
}

/// Lets a change to the file at `real` go ahead, in the jail that is returned, or says why not. `reason` is the
/// model's for asking to write outside the sandbox.
pub async fn clear_change(
    workspace: &Workspace,
    real: &Path,
    diff: impl FnOnce() -> String,
    reason: Option<&str>,
    call: &Call,
) -> Result<Option<Arc<Jail>>, ToolError> {
    let shown = || vec![QuestionDetail::Text(real.display().to_string()), QuestionDetail::Diff(diff())];
    let confinement = confinement(workspace);
    if let Some(Confinement { policy, .. }) = confinement.as_ref().filter(|confined| !confined.policy.allows(real)) {
        let Some(reason) = reason else {
            let (file, rule) = (real.display(), &policy.summary);
            return Err(format!(
                "The sandbox blocked writing {file}: {rule}. If the task needs this, repeat the call with \
                 `unsandboxed` set to the reason, and the user will be asked."
            )
            .into());
        };
        let exemption = Exemption { reason, folder: real.parent().map(Path::to_owned) };
        return exempt(workspace, policy, "Change this file outside the sandbox?", shown(), exemption, call).await;
    }
    if lock(&workspace.sandbox.0).config.permission_gate {
        Ask::gate("Change this file?", shown()).put(call).await?;
    }
    Ok(confinement.filter(|it| !it.policy.is_beyond_jail(real)).and_then(|it| it.jail.ok()))
}

/// Asks for an exemption. If the user allows the folder instead, the call stays in the sandbox, which has grown.
async fn exempt(
    workspace: &Workspace,
    policy: &Policy,
    title: &str,
    shown: Vec<QuestionDetail>,
    Exemption { reason, folder }: Exemption<'_>,
    call: &Call,
) -> Result<Option<Arc<Jail>>, ToolError> {
    let folder = folder.filter(|folder| policy.may_add(folder));
    let permission = Ask::exemption(title, shown, reason, folder.as_deref()).put(call).await?;
    let Some(folder) = folder.filter(|_| permission == Permission::AllowAlways) else { return Ok(None) };
    std::fs::create_dir_all(&folder).map_err(|error| format!("Cannot create {}: {error}.", folder.display()))?;
    workspace.sandbox.allow_from_now_on(&folder);
    Ok(confinement(workspace).map(|confinement| confinement.jail).transpose().ok().flatten())
}

/// What to tell the model if a confined command's output suggests that the sandbox stopped it.
pub fn explain_denial(workspace: &Workspace, output: &str, failed: bool) -> Option<String> {
    const SIGNS: [&str; 6] =
        ["ermission denied", "peration not permitted", "EACCES", "EPERM", "no new privileges", "' is denied"];
    // A command that succeeded may only be showing such words, so there they must look like an error message.
    let denied = if failed {
        SIGNS.iter().any(|sign| output.contains(sign))
    } else {
        output.lines().any(|line| line.ends_with(": Permission denied") || line.ends_with(": Operation not permitted"))
    };
    let policy = denied.then(|| confinement(workspace)).flatten()?.policy;
    Some(format!(
        "The sandbox may have blocked this: {}. If the task needs more, repeat the call with `unsandboxed` set to the \
         reason and `folder` to where it must write, and the user will be asked.",
        policy.summary
    ))
}
