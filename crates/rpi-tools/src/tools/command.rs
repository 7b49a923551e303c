//! `bash` and `powershell`.

use std::time::Duration;

use rpi_agent::{Call, ToolResult};
use rpi_protocol::{ToolDetails, ToolOutput};
use serde::Deserialize;

use super::refuse_mask;
use crate::output::{with_notice, with_paragraph};
use crate::sandbox::{self, Exemption};
use crate::shell::{self, Dialect, Ending, Outcome, Request};
use crate::{Workspace, arguments, paths};

#[derive(Deserialize)]
pub struct Arguments {
    command: String,
    #[serde(default, deserialize_with = "arguments::number")]
    timeout: Option<f64>,
    #[serde(default, deserialize_with = "arguments::flag")]
    background: bool,
    #[serde(default, deserialize_with = "arguments::text")]
    unsandboxed: Option<String>,
    #[serde(default, deserialize_with = "arguments::text")]
    folder: Option<String>,
}

pub async fn bash(workspace: &Workspace, arguments: Arguments, call: &Call) -> ToolResult {
    run(workspace, Dialect::Bash, arguments, call).await
}

pub async fn powershell(workspace: &Workspace, arguments: Arguments, call: &Call) -> ToolResult {
    run(workspace, Dialect::PowerShell, arguments, call).await
}

async fn run(workspace: &Workspace, dialect: Dialect, arguments: Arguments, call: &Call) -> ToolResult {
    let Arguments { command, timeout, background, unsandboxed, folder } = arguments;
    refuse_mask(&command)?;
    let folder = folder.and_then(|folder| paths::real(&paths::expand(&workspace.config, &folder)).ok());
    let exemption = unsandboxed.as_deref().map(|reason| Exemption { reason, folder });
    let jail = sandbox::clear_command(workspace, &command, exemption, call).await?;
    let confined = jail.is_some();

    let timeout = match timeout.filter(|seconds| *seconds > 0.0) {
        Some(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        None => workspace.config.bash_timeout.filter(|_| !background),
    };
    let request = Request { command: &command, dialect, jail, timeout, background, by_user: false };
    let Outcome { tail, ending } = shell::run(workspace, request, call).await?;

    let mut details = ToolDetails { full_output_path: tail.log_path.clone(), ..ToolDetails::default() };
    let failed = !matches!(ending, Ending::Exited(0) | Ending::Job { .. });
    let hint = confined.then(|| sandbox::explain_denial(workspace, &tail.text, failed)).flatten();
    details.truncation = tail.truncation.clone();
    let mut text = tail.into_text_with_notice();
    match &ending {
        Ending::Exited(0) if text.is_empty() => text = "(no output)".to_owned(),
        Ending::Exited(0) => {}
        Ending::Job { id, .. } => details.job = Some(*id),
        Ending::Interrupted => details.interrupted = true,
        Ending::Exited(_) | Ending::Signalled(_) | Ending::TimedOut(_) => details.exit_code = ending.exit_code(),
    }
    if ending != Ending::Exited(0) {
        text = with_paragraph(text, &format!("Command {ending}"));
    }
    if let Some(hint) = hint {
        text = with_notice(text, &hint);
    }
    Ok(ToolOutput { is_error: failed, ..ToolOutput::text(text).with_details(details) })
}
