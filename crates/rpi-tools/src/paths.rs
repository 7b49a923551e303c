//! From the paths that a model writes to places on disk.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use rpi_agent::ToolError;

use crate::Config;
use crate::fold::{Fold, Folded};

/// Expands `~`, and counts a relative path from the working folder. A leading `@` is taken for the mark of a mention
/// only if that finds a file and the literal name does not, because `@types` is a good name too.
pub fn resolve(config: &Config, path: &str) -> Result<PathBuf, ToolError> {
    if path.is_empty() {
        return Err("The path is empty.".into());
    }
    let literal = expand(config, path);
    let mentioned = path.strip_prefix('@').map(|path| expand(config, path));
    Ok(mentioned.filter(|mentioned| mentioned.exists() && !literal.exists()).unwrap_or(literal))
}

/// Like [`resolve`], but a missing file is also sought under look-alike names, such as those of macOS screenshots.
pub fn resolve_existing(config: &Config, path: &str) -> Result<PathBuf, ToolError> {
    let path = resolve(config, path)?;
    Ok(if path.exists() { path } else { look_alike(&path).unwrap_or(path) })
}

pub fn expand(config: &Config, path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), &config.home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => config.cwd.join(path),
    }
}

fn look_alike(path: &Path) -> Option<PathBuf> {
    let wanted = Folded::new(path.file_name()?.as_encoded_bytes(), Fold::Loose);
    let mut alike = fs::read_dir(path.parent()?)
        .ok()?
        .flatten()
        .filter(|entry| Folded::new(entry.file_name().as_encoded_bytes(), Fold::Loose).text() == wanted.text());
    let found = alike.next()?;
    alike.next().is_none().then(|| found.path())
}

/// Where a write to `path` would land: symlinks are followed, even dangling ones, and the end may not exist yet.
pub fn real(path: &Path) -> io::Result<PathBuf> {
    let is_missing = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
    let Some((parent, name)) = path.parent().zip(path.file_name()) else { return dunce::canonicalize(path) };
    // With a slash at its end, a link would be followed rather than read.
    match fs::read_link(parent.join(name)) {
        Err(error) if is_missing(&error) => Ok(real(parent)?.join(name)),
        // Too long a path, which would otherwise overflow the stack.
        Err(error) if error.kind() == io::ErrorKind::InvalidFilename => Err(error),
        link => match (dunce::canonicalize(path), link) {
            (Err(error), Ok(target)) if is_missing(&error) => real(&parent.join(target)),
            (result, _) => result,
        },
    }
}

/// The absolute path that a client knows a file by. It is made from text alone, since the client's disk may not be ours.
pub fn for_client(cwd: &Path, path: &str) -> Result<String, ToolError> {
    let path = path.strip_prefix('@').unwrap_or(path);
    let foreign =
        if cfg!(windows) { path.starts_with(r"\\.\") || path.starts_with(r"\\?\") } else { path.contains('\\') };
    if path.is_empty() || path.contains('\0') || Path::new(path).starts_with("~") || foreign {
        return Err(format!("invalid_path: {path:?} cannot name a file of the client. Use an absolute path.").into());
    }
    let mut folded = PathBuf::new();
    for component in cwd.join(path).components() {
        if component == Component::ParentDir {
            folded.pop();
        } else {
            folded.push(component);
        }
    }
    Ok(with_slashes(&folded))
}

/// A path as results spell it on every system.
pub fn with_slashes(path: &Path) -> String {
    let text = path.to_string_lossy();
    if cfg!(windows) { text.replace('\\', "/") } else { text.into_owned() }
}
