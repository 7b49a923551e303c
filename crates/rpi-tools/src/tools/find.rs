//! `find`.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use globset::{GlobBuilder, GlobSet};
use ignore::WalkState;
use rpi_agent::{Call, ToolError, ToolResult, blocking};
use serde::Deserialize;

use super::INTERRUPTED;
use crate::files::disk::failed;
use crate::{Workspace, arguments, lock, output, paths, walk};

#[derive(Deserialize)]
pub struct Arguments {
    pattern: String,
    #[serde(default, deserialize_with = "arguments::text")]
    path: Option<String>,
    #[serde(default, deserialize_with = "arguments::count")]
    limit: Option<usize>,
}

pub async fn find(workspace: &Workspace, arguments: Arguments, call: &Call) -> ToolResult {
    let root = search_root(workspace, arguments.path.as_deref())?;
    let only_folders = arguments.pattern.ends_with('/');
    let (glob, cancel) = (glob(arguments.pattern.trim_end_matches('/'), &root)?, call.cancel.clone());
    blocking(move || {
        let found = Mutex::new(Vec::new());
        walk::walker(&root).build_parallel().run(|| {
            Box::new(|entry| {
                // What cannot be read cannot match.
                if let Ok(entry) = entry
                    && (entry.depth() > 0 || !walk::is_folder(&entry))
                    && (walk::is_folder(&entry) || !only_folders)
                    && glob.is_match(walk::relative(&entry, &root))
                {
                    let path = walk::listed(&entry, &root);
                    lock(&found).push(path);
                }
                if cancel.is_cancelled() { WalkState::Quit } else { WalkState::Continue }
            })
        });
        if cancel.is_cancelled() {
            return Err(INTERRUPTED.into());
        }
        let mut found = lock(&found);
        found.sort_unstable();
        Ok(output::listing(
            &found,
            arguments.limit.unwrap_or(1000),
            "No files match.",
            "Narrow the pattern or the path.",
        ))
    })
    .await
}

/// The real path of what `grep` or `find` is to search.
pub fn search_root(workspace: &Workspace, path: Option<&str>) -> Result<PathBuf, ToolError> {
    let path = path.unwrap_or(".");
    dunce::canonicalize(paths::resolve_existing(&workspace.config, path)?).map_err(failed("search", path))
}

/// Matches relative paths at any depth, or only from the top if `pattern` starts with `./`, `/` or `root`.
pub fn glob(pattern: &str, root: &Path) -> Result<GlobSet, ToolError> {
    let below_root = pattern.strip_prefix(&paths::with_slashes(root)).filter(|rest| rest.starts_with('/'));
    let pattern = below_root.unwrap_or(pattern);
    let anchored = pattern.strip_prefix("./").or_else(|| pattern.strip_prefix('/'));
    let pattern = anchored.map_or_else(|| format!("**/{pattern}"), str::to_owned);
    // A set, even of one, matches the usual globs without a regular expression.
    Ok(GlobSet::new([GlobBuilder::new(&pattern).literal_separator(true).build()?])?)
}
