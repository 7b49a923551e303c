//! Finds theme files and watches the one in use. What their colours mean is the interface's business.

use std::path::{Path, PathBuf};
use std::task::{Context, Poll};

use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use rpi_protocol::{Error, Theme, ThemeFile};
use tokio::sync::mpsc;

use super::jsonc;

/// The theme of this name in the first of `folders` that has it, or at this path; else a preset's name.
pub(crate) fn find(name: &str, folders: &[PathBuf], cwd: &Path) -> Result<Theme, Error> {
    let by_path = name.ends_with(".json").then(|| cwd.join(name));
    let by_name = || folders.iter().map(|folder| folder.join(format!("{name}.json"))).find(|path| path.exists());
    by_path
        .filter(|path| path.exists())
        .or_else(by_name)
        .map_or_else(|| Ok(Theme { name: name.to_owned(), file: None }), |path| read(&path))
}

/// The theme files in `folders`. One that cannot be read is reported when it is chosen.
pub(crate) fn list(folders: &[PathBuf]) -> Vec<Theme> {
    let files = folders.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten().map(|it| it.path()));
    let files = files.filter(|path| path.extension().is_some_and(|end| end == "json"));
    let mut themes: Vec<_> = files.filter_map(|path| read(&path).ok()).collect();
    themes.sort_by(|one, other| one.name.cmp(&other.name));
    themes.dedup_by(|later, first| later.name == first.name);
    themes
}

fn read(path: &Path) -> Result<Theme, Error> {
    let file = ThemeFile { path: path.display().to_string(), json: jsonc::read_json(path)? };
    Ok(Theme { name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), file: Some(file) })
}

pub(crate) struct ThemeWatch {
    _watcher: RecommendedWatcher,
    changes: mpsc::UnboundedReceiver<Theme>,
}

impl ThemeWatch {
    /// `None` if the system cannot watch it, which leaves `/reload`.
    pub fn start(file: &ThemeFile) -> Option<Self> {
        let (path, (sender, changes)) = (PathBuf::from(&file.path), mpsc::unbounded_channel());
        // The folder is watched, since editors replace a file when they save it.
        let real = path.canonicalize().ok()?;
        let folder = real.parent()?.to_owned();
        let on_event = move |event: notify::Result<notify::Event>| {
            let changed =
                event.is_ok_and(|event| !matches!(event.kind, EventKind::Access(_)) && event.paths.contains(&real));
            // A file that is half saved is skipped; its next event brings the rest.
            let theme = changed.then(|| read(&path).ok()).flatten();
            if let Some(theme) = theme.filter(|theme| theme.file.as_ref().is_some_and(|file| !file.json.is_null())) {
                let _ = sender.send(theme);
            }
        };
        let mut watcher = notify::recommended_watcher(on_event).ok()?;
        watcher.watch(&folder, RecursiveMode::NonRecursive).ok()?;
        Some(Self { _watcher: watcher, changes })
    }

    pub fn poll_change(&mut self, context: &mut Context<'_>) -> Poll<Theme> {
        match self.changes.poll_recv(context) {
            Poll::Ready(Some(theme)) => Poll::Ready(theme),
            Poll::Ready(None) | Poll::Pending => Poll::Pending,
        }
    }
}
