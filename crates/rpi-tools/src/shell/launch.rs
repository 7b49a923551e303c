//! The command line that runs a command.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use base64::Engine;
use rpi_agent::ToolError;
use tempfile::TempPath;

use super::Request;
use crate::{Config, Workspace};

/// A longer command may not fit into an argument, and goes through a file.
const MAX_INLINE_BYTES: usize = if cfg!(windows) { 8 << 10 } else { 32 << 10 };

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Bash,
    PowerShell,
}

pub struct Launch {
    /// The program's absolute path, then its arguments.
    pub arguments: Vec<OsString>,
    pub cwd: PathBuf,
    pub env: Vec<(OsString, OsString)>,
    #[cfg_attr(windows, expect(dead_code))]
    pub by_user: bool,
}

impl Launch {
    /// Also returns the file that holds a long command, which must be kept while it runs.
    pub fn new(workspace: &Workspace, request: &Request) -> Result<(Self, Option<TempPath>), ToolError> {
        let (config, temp_dir) = (&workspace.config, request.jail.as_ref().and_then(|_| workspace.sandbox.temp_dir()));
        if request.command.contains('\0') {
            return Err("The command contains a NUL character.".into());
        }
        let (program, prefix) = match request.dialect {
            Dialect::Bash => {
                (find_bash(config).ok_or("Neither bash nor sh is installed.")?, config.shell_prefix.as_deref())
            }
            Dialect::PowerShell => (
                find_powershell(config).ok_or("PowerShell is not installed.")?,
                Some(
                    "$ProgressPreference = 'SilentlyContinue'; [Console]::OutputEncoding = [Text.UTF8Encoding]::new()",
                ),
            ),
        };
        let mut script = prefix.map(|prefix| format!("{prefix}\n")).unwrap_or_default() + request.command;

        let mut file = None;
        if script.len() > MAX_INLINE_BYTES {
            let mut saved = tempfile::Builder::new()
                .prefix("rpi-command-")
                .tempfile_in(temp_dir.as_ref().unwrap_or(&config.temp_dir))?;
            saved.write_all(script.as_bytes())?;
            let path = crate::paths::with_slashes(saved.path());
            script = match request.dialect {
                Dialect::Bash => format!(". '{}'", path.replace('\'', r"'\''")),
                Dialect::PowerShell => {
                    format!("Invoke-Expression ([IO.File]::ReadAllText('{}'))", path.replace('\'', "''"))
                }
            };
            file = Some(saved.into_temp_path());
        }

        let mut arguments = request.jail.as_ref().map(|jail| jail.wrapper().to_vec()).unwrap_or_default();
        arguments.push(program.into());
        match request.dialect {
            Dialect::Bash => arguments.extend(["-c", "--", &script].map(OsString::from)),
            Dialect::PowerShell => {
                // Encoded, the command passes through Windows' quoting rules unchanged.
                let utf16: Vec<_> = script.encode_utf16().flat_map(u16::to_le_bytes).collect();
                let encoded = base64::prelude::BASE64_STANDARD.encode(utf16);
                let flags = ["-NoProfile", "-NonInteractive", "-OutputFormat", "Text", "-EncodedCommand", &encoded];
                arguments.extend(flags.map(OsString::from));
            }
        }
        let mut env = config.env.clone();
        if let Some(temp_dir) = temp_dir {
            env.retain(|(name, _)| name != "TMPDIR");
            env.push(("TMPDIR".into(), temp_dir.into()));
        }
        Ok((Self { arguments, cwd: config.cwd.clone(), env, by_user: request.by_user }, file))
    }
}

fn find_bash(config: &Config) -> Option<PathBuf> {
    let existing = |path: PathBuf| path.is_file().then_some(path);
    // On Windows the `bash` on the `PATH` is often the door to WSL, which sees other files. Git brings a native one.
    let usual = if cfg!(windows) {
        config.find_program("git").and_then(|git| Some(git.parent()?.parent()?.join(r"bin\bash.exe")))
    } else {
        Some("/bin/bash".into())
    };
    usual.and_then(existing).or_else(|| config.find_program("bash")).or_else(|| existing("/bin/sh".into()))
}

pub fn find_powershell(config: &Config) -> Option<PathBuf> {
    config.find_program("pwsh").or_else(|| cfg!(windows).then(|| config.find_program("powershell")).flatten())
}
