//! `write`.

use rpi_agent::{Call, ToolResult, blocking};
use rpi_protocol::ToolOutput;
use serde::Deserialize;

use super::refuse_mask;
use crate::files::{Purpose, Target};
use crate::{Diff, Workspace, arguments};

#[derive(Deserialize)]
pub struct Arguments {
    path: String,
    content: String,
    #[serde(default, deserialize_with = "arguments::text")]
    unsandboxed: Option<String>,
}

pub async fn write(workspace: &Workspace, arguments: Arguments, call: &Call) -> ToolResult {
    let Arguments { path, content, unsandboxed } = arguments;
    refuse_mask(&content)?;
    if path.ends_with(std::path::is_separator) {
        return Err(format!("Cannot write {path}: it names a folder.").into());
    }
    let target = Target::open(workspace, &path, Purpose::Write, call).await?;
    if target.is_stale() {
        return Err(format!("{path} has changed since you read it. Read it again before you overwrite it.").into());
    }

    let lines = content.lines().count();
    let output = ToolOutput::text(format!("Wrote {lines} line{} to {path}.", if lines == 1 { "" } else { "s" }));
    let (content, details) = match target.content.clone().filter(|old| !old.contains(&0)) {
        Some(old) => {
            let path = path.clone();
            blocking(move || {
                let details = Diff::new(&old, content.as_bytes()).details(&path);
                (content, Some(details))
            })
            .await
        }
        None => (content, None),
    };
    let known = details.as_ref().and_then(|details| details.diff.as_ref());
    let diff = |content: &[u8]| known.cloned().unwrap_or_else(|| Diff::new(b"", content).numbered());
    target.save(content.into_bytes(), diff, unsandboxed.as_deref(), call).await?;
    Ok(output.with_details(details))
}
