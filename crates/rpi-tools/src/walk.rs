//! The one way in which `grep`, `find` and `@` see a folder tree.

use std::path::Path;

use ignore::{DirEntry, WalkBuilder};

use crate::paths::with_slashes;

/// Honours ignore files, also outside a repository. Takes in hidden files, but not `.git`, and follows no symlinks.
pub fn walker(root: &Path) -> WalkBuilder {
    let mut builder = WalkBuilder::new(root);
    // Inside a repository, ignore files above its top must not apply.
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    builder.hidden(false).require_git(in_repository).current_dir(root);
    builder.filter_entry(|entry| entry.file_name() != ".git");
    builder
}

pub fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

/// The entry's path below `root`, or its name if it is the root.
pub fn relative<'a>(entry: &'a DirEntry, root: &Path) -> &'a Path {
    entry.path().strip_prefix(root).ok().filter(|_| entry.depth() > 0).unwrap_or(Path::new(entry.file_name()))
}

/// The entry as results list it: relative, and ending in `/` if it is a folder.
pub fn listed(entry: &DirEntry, root: &Path) -> String {
    with_slashes(relative(entry, root)) + if is_folder(entry) { "/" } else { "" }
}
