//! `ls`.

use std::path::Path;
use std::{fs, io};

use rpi_agent::{Call, ToolResult, blocking};
use serde::Deserialize;

use crate::files::disk::failed;
use crate::{Workspace, arguments, output, paths};

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(default, deserialize_with = "arguments::text")]
    path: Option<String>,
    #[serde(default, deserialize_with = "arguments::count")]
    limit: Option<usize>,
}

pub async fn ls(workspace: &Workspace, arguments: Arguments, _: &Call) -> ToolResult {
    let path = arguments.path.as_deref().unwrap_or(".");
    let folder = paths::resolve_existing(&workspace.config, path)?;
    let names = blocking(move || folder_entries(&folder)).await.map_err(failed("list", path))?;
    Ok(output::listing(
        &names,
        arguments.limit.unwrap_or(500),
        "(empty folder)",
        "Raise the limit, or search for names.",
    ))
}

/// The names in a folder, sorted without regard to case. Folders, and links to them, end in `/`.
pub fn folder_entries(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_folder =
            entry.file_type().is_ok_and(|kind| kind.is_dir() || (kind.is_symlink() && entry.path().is_dir()));
        names.push(entry.file_name().to_string_lossy().into_owned() + if is_folder { "/" } else { "" });
    }
    names.sort_by_cached_key(|name| (name.to_lowercase(), name.clone()));
    Ok(names)
}
