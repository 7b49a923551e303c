//! Holds a session's id until the session has a file, and with that a lock of its own.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::jsonl::{beside, lock};
use crate::files::create_private_folder;

pub(crate) struct Claim {
    path: PathBuf,
    _lock: File,
}

impl Claim {
    /// Fails with [`io::ErrorKind::WouldBlock`] if another process holds it.
    pub fn take(root: &Path, id: &str) -> io::Result<Self> {
        create_private_folder(root)?;
        let path = root.join(format!(".rpi-{id}"));
        Ok(Self { _lock: lock(&path)?, path })
    }

    /// Only once the session's file exists: two processes may then hold a claim at once, and both will find the file.
    pub fn remove(self) {
        let _ = fs::remove_file(beside(&self.path, "lock"));
    }
}
