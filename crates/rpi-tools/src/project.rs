//! Which folder counts as the project.

use std::fs;
use std::path::{Path, PathBuf};

const REPOSITORIES: [&str; 3] = [".git", ".jj", ".hg"];
const MANIFESTS: [&str; 4] = ["Cargo.toml", "package.json", "pyproject.toml", "go.mod"];

/// The folder that tools may change, and that checkpoints cover.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    /// The top of the repository around the working folder, else of the package, else the working folder itself.
    /// Symlinks are resolved.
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
        let nearest = |names: &[&str]| {
            let mut folders = cwd.ancestors().take_while(|folder| eligible(folder) && !is_shared(folder));
            folders.find(|folder| names.iter().any(|name| folder.join(name).exists()))
        };
        let root = nearest(&REPOSITORIES).or_else(|| nearest(&MANIFESTS)).or(Some(&*cwd).filter(eligible))?;
        Some(Self { outer_git_dir: outer_git_dir(root).filter(|folder| eligible(&&**folder)), root: root.to_owned() })
    }
}

/// What lies about in a folder such as `/tmp` says nothing about the folders in it.
fn is_shared(folder: &Path) -> bool {
    #[cfg(unix)]
    return folder.metadata().is_ok_and(|metadata| std::os::unix::fs::MetadataExt::mode(&metadata) & 0o1000 != 0);
    #[cfg(not(unix))]
    return folder == std::env::temp_dir();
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
