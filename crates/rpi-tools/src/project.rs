//! Which folder counts as the project.

use std::fs;
use std::path::{Path, PathBuf};

/// The folder that tools may change, and that checkpoints cover.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    /// The top of the repository around the working folder, else the working folder. Symlinks are resolved.
    pub root: PathBuf,
    /// The git folder of a worktree or submodule, which lies outside `root`.
    pub outer_git_dir: Option<PathBuf>,
}

impl Project {
    /// The home folder and its ancestors are never a project, even if they hold a repository.
    pub fn around(cwd: &Path, home: Option<&Path>) -> Option<Self> {
        let cwd = dunce::canonicalize(cwd).ok()?;
        let home = home.map(|home| dunce::canonicalize(home).unwrap_or_else(|_| home.to_owned()));
        let eligible =
            |folder: &&Path| folder.parent().is_some() && !home.as_ref().is_some_and(|home| home.starts_with(folder));
        let is_repository = |folder: &&Path| [".git", ".jj", ".hg"].iter().any(|name| folder.join(name).exists());
        let root = cwd.ancestors().take_while(eligible).find(is_repository).or(Some(&*cwd).filter(eligible))?;
        Some(Self { outer_git_dir: outer_git_dir(root).filter(|folder| eligible(&&**folder)), root: root.to_owned() })
    }
}

/// Follows a `.git` file. Tools can write that file, so the folder counts only if it points back at `root`.
fn outer_git_dir(root: &Path) -> Option<PathBuf> {
    let follow = |from: &Path, link: &str| dunce::canonicalize(from.join(link.trim())).ok();
    let read = |file: PathBuf| file.is_file().then(|| fs::read_to_string(file).ok()).flatten();

    let git_dir = follow(root, read(root.join(".git"))?.strip_prefix("gitdir:")?)?;
    let (common, points_back) = if let Some(link) = read(git_dir.join("gitdir")) {
        let worktrees = git_dir.parent().filter(|folder| folder.ends_with("worktrees"))?;
        (worktrees.parent()?, follow(&git_dir, &link)? == root.join(".git"))
    } else {
        let config = read(git_dir.join("config"))?;
        let link = config.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?;
        (&*git_dir, follow(&git_dir, link)? == root)
    };
    (points_back && !git_dir.starts_with(root) && common.join("objects").is_dir()).then(|| common.to_owned())
}
