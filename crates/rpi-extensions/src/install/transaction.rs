//! Changes several files together, or not at all.
//!
//! Before anything changes, a journal lists the files, and each old one gets a second name. Removing the journal is the
//! commit. If it is still there when the lock is next taken, the old files are put back.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use serde::de::DeserializeOwned;

use super::{Result, cannot};

/// The right to change what one record file lists.
pub(super) struct Lock {
    record: PathBuf,
    _file: File,
}

/// A path below the record's folder, and its new content or `None` to remove it.
pub(super) type Change = (PathBuf, Option<Vec<u8>>);

impl Lock {
    pub fn take(record: &Path) -> Result<Self> {
        let path = record.with_extension("lock");
        let open = || {
            fs::create_dir_all(folder_of(record)).and_then(|()| File::options().append(true).create(true).open(&path))
        };
        let file = open().map_err(cannot("write", &path))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err("another rpi is installing; try again when it has finished".to_owned());
            }
            other => other.map_err(cannot("lock", &path))?,
        }
        let lock = Self { record: record.to_owned(), _file: file };
        lock.roll_back().map_err(cannot("undo the unfinished install in", folder_of(record)))?;
        Ok(lock)
    }

    /// Makes `changes`, and gives the record this content or removes it.
    pub fn commit(&self, mut changes: Vec<Change>, record: Option<serde_json::Value>) -> Result<()> {
        changes.push((
            self.record.file_name().unwrap_or_default().into(),
            record.map(|json| format!("{json:#}\n").into_bytes()),
        ));
        let folder = folder_of(&self.record);
        if let Some((link, _)) = changes.iter().find(|(path, _)| folder.join(path).is_symlink()) {
            return Err(format!("{} is a link, which is never replaced", folder.join(link).display()));
        }
        self.apply(&changes).map_err(|error| {
            // If this fails too, the journal stays for the next attempt.
            let _ = self.roll_back();
            cannot("write in", folder)(error)
        })
    }

    fn apply(&self, changes: &[Change]) -> io::Result<()> {
        let folder = folder_of(&self.record);
        let journal: Vec<_> = changes.iter().map(|(path, _)| (path, folder.join(path).exists())).collect();
        // A backup that outlived an earlier commit must not pass for this one's.
        changes.iter().try_for_each(|(path, _)| remove(&beside(&folder.join(path), "backup")))?;
        replace(&self.journal(), &serde_json::to_vec(&journal)?)?;
        for (path, content) in changes.iter().map(|(path, content)| (folder.join(path), content)) {
            if path.exists() {
                // A second name keeps the file there for whoever loads it meanwhile. A loaded one can only be renamed.
                let backup = beside(&path, "backup");
                if cfg!(unix) {
                    fs::hard_link(&path, &backup).or_else(|_| fs::rename(&path, &backup))
                } else {
                    fs::rename(&path, &backup)
                }?;
            }
            content.as_ref().map_or_else(|| remove(&path), |content| replace(&path, content))?;
        }
        fs::remove_file(self.journal())?;
        // Committed. A backup that is still in use goes with the next change.
        changes.iter().for_each(|(path, _)| _ = remove(&beside(&folder.join(path), "backup")));
        Ok(())
    }

    fn roll_back(&self) -> io::Result<()> {
        let journal: Vec<(PathBuf, bool)> = read(&self.journal()).map_err(io::Error::other)?;
        let is_inside = |path: &Path| path.components().all(|part| matches!(part, std::path::Component::Normal(_)));
        for (path, existed) in journal.into_iter().filter(|(path, _)| is_inside(path)) {
            let path = folder_of(&self.record).join(path);
            match (existed, beside(&path, "backup")) {
                (false, _) => remove(&path)?,
                (true, backup) if backup.exists() => fs::rename(&backup, &path).and_then(|()| remove(&backup))?,
                (true, _) => {}
            }
            remove(&beside(&path, "stage"))?;
        }
        remove(&self.journal())
    }

    fn journal(&self) -> PathBuf {
        beside(&self.record, "journal")
    }
}

/// A record file's content, or the default if there is none. One that cannot be read stops everything.
pub(super) fn read<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    let text = match rpi_harness::files::read_text(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(T::default()),
        text => text.map_err(cannot("read", path))?,
    };
    let json = jsonc_parser::parse_to_serde_value(&text, &ParseOptions::default()).map_err(cannot("read", path))?;
    serde_json::from_value(json).map_err(cannot("read", path))
}

fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder_of(path))?;
    let stage = beside(path, "stage");
    remove(&stage)?;
    let mut file = File::create_new(&stage)?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(stage, path)
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| {
        if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) { Ok(()) } else { Err(error) }
    })
}

/// A hidden name that no scan for plugins takes for one.
fn beside(path: &Path, purpose: &str) -> PathBuf {
    path.with_file_name(format!(".{}.rpi-{purpose}", path.file_name().unwrap_or_default().to_string_lossy()))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}
