//! What one session's tools share.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rpi_agent::{Call, Secrets, Tool};
use rpi_protocol::{ShellRun, ToolCall};

use crate::completion::{self, FileIndex};
use crate::files::{FileAccess, Files};
use crate::project::Project;
use crate::sandbox::{self, Sandbox, SandboxConfig};
use crate::shell::{self, Jobs, Shell};
use crate::{paths, tools};

/// Everything that the tools know about their surroundings.
#[derive(Clone)]
pub struct Config {
    /// Absolute. Commands start here, and relative paths count from here.
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    /// Where long output and the logs of jobs are saved.
    pub temp_dir: PathBuf,
    /// The whole environment of commands.
    pub env: Vec<(OsString, OsString)>,
    /// A line that runs before each `bash` command.
    pub shell_prefix: Option<String>,
    /// For commands that name no timeout and are not jobs.
    pub bash_timeout: Option<Duration>,
    pub secrets: Secrets,
    pub sandbox: SandboxConfig,
    /// What the `docs` tool serves: topics and their Markdown.
    pub manual: &'static [(&'static str, &'static str)],
}

impl Config {
    /// Tools that work in `cwd` with the sandbox on. Of this process's environment, commands get only what locates
    /// programs and the user, so no key can leak through it.
    pub fn new(cwd: impl Into<PathBuf>) -> Self {
        const PASSED: [&str; 9] =
            ["PATH", "HOME", "USER", "LANG", "TMPDIR", "SYSTEMROOT", "USERPROFILE", "PATHEXT", "TEMP"];
        let cwd = cwd.into();
        Self {
            cwd: std::path::absolute(&cwd).unwrap_or(cwd),
            home: std::env::home_dir(),
            temp_dir: std::env::temp_dir(),
            env: PASSED.into_iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?))).collect(),
            shell_prefix: None,
            bash_timeout: None,
            secrets: Secrets::default(),
            sandbox: SandboxConfig::default(),
            manual: &[],
        }
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&OsStr> {
        let named = |key: &OsString| if cfg!(windows) { key.eq_ignore_ascii_case(name) } else { key == name };
        self.env.iter().find(|(key, value)| named(key) && !value.is_empty()).map(|(_, value)| &**value)
    }

    /// Looks a program up in the commands' `PATH`. Relative entries are skipped: the project could fill them.
    pub(crate) fn find_program(&self, name: &str) -> Option<PathBuf> {
        let name = format!("{name}{}", std::env::consts::EXE_SUFFIX);
        let folders = std::env::split_paths(self.variable("PATH")?).filter(|folder| folder.is_absolute());
        folders.map(|folder| folder.join(&name)).find(|program| program.is_file())
    }
}

/// One session's tools, with their sandbox, processes and jobs. Making one does no I/O.
pub struct Workspace {
    pub(crate) config: Config,
    pub(crate) files: Files,
    pub(crate) sandbox: Sandbox,
    pub(crate) shell: Shell,
    index: FileIndex,
    project: OnceLock<Option<Project>>,
}

impl Workspace {
    pub fn new(config: Config) -> Arc<Self> {
        Arc::new(Self {
            files: Files::default(),
            sandbox: Sandbox::new(config.sandbox.clone()),
            shell: Shell::default(),
            index: FileIndex::default(),
            project: OnceLock::new(),
            config,
        })
    }

    /// Every tool that works here: `read`, `write`, `edit`, `bash`, `grep`, `find`, `ls`, and, given a manual and
    /// PowerShell, `docs` and `powershell`.
    pub fn tools(self: &Arc<Self>) -> Vec<Arc<dyn Tool>> {
        tools::available(self)
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The project that the working folder belongs to. `None` in the home folder or above it.
    pub fn project(&self) -> Option<&Project> {
        if self.project.get().is_none() && !self.config.cwd.exists() {
            // Not remembered, since the folder may come back.
            return None;
        }
        self.project.get_or_init(|| Project::around(&self.config.cwd, self.config.home.as_deref())).as_ref()
    }

    /// The file on disk that a call of `write` or `edit` would change, with symlinks resolved. Never a
    /// credential file, which must not be copied to where tools can read it.
    pub fn file_changed_by(&self, call: &ToolCall) -> Option<PathBuf> {
        let path = call.arguments.get("path")?.as_str()?;
        let path = match call.name.as_str() {
            "write" => paths::resolve(&self.config, path),
            "edit" => paths::resolve_existing(&self.config, path),
            _ => return None,
        };
        paths::real(&path.ok()?).ok().filter(|real| sandbox::check_read(self, real).is_ok())
    }

    /// Applies from the next call. Commands that already run keep the sandbox that they started in.
    pub fn set_sandbox(&self, config: SandboxConfig) {
        self.sandbox.reconfigure(config);
    }

    /// The sandbox's rule in a few words, or why this system cannot enforce it on commands.
    pub fn sandbox_status(&self) -> Result<String, String> {
        sandbox::status(self)
    }

    /// Says where `read`, `write` and `edit` find files from now on.
    pub fn set_file_access(&self, access: FileAccess) {
        self.files.set_access(access);
    }

    /// Runs a command that the user typed. It is not sandboxed, and has no timeout.
    pub async fn run_user_command(&self, command: &str, call: &Call) -> ShellRun {
        shell::run_for_user(self, command, call).await
    }

    pub fn jobs(&self) -> &Jobs {
        &self.shell.jobs
    }

    /// The best fuzzy matches among the files and folders below the working folder that are not ignored.
    pub async fn find_files(&self, query: &str, limit: usize) -> Vec<String> {
        self.index.find(&self.config.cwd, query, limit).await
    }

    /// The paths that start with `prefix`, spelled as it is. Folders end in `/`.
    pub fn complete_path(&self, prefix: &str) -> Vec<String> {
        completion::complete_path(&self.config, prefix)
    }

    /// Ends the jobs, and every process that the model's commands left running.
    pub async fn shutdown(&self) {
        self.shell.shutdown().await;
        self.sandbox.shutdown();
    }
}
