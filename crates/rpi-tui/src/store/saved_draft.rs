//! The unsent draft, kept against a crash.
//!
//! Each process has a file of its own, and holds a lock on it. A file that nobody holds was left by a process that has
//! ended, and goes to the next one that works in the same folder.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::private_file_in;
use crate::editor::Draft;

pub struct SavedDraft {
    folder: PathBuf,
    file: Option<(PathBuf, File)>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    cwd: String,
    draft: Draft,
}

impl SavedDraft {
    pub fn new(state_dir: &Path) -> Self {
        Self { folder: state_dir.join("drafts"), file: None }
    }

    /// Takes over a draft that was left for `cwd`.
    pub fn recover(&mut self, cwd: &str) -> Option<Draft> {
        let (path, file, draft) = fs::read_dir(&self.folder).ok()?.flatten().find_map(|entry| {
            let file = OpenOptions::new().read(true).write(true).open(entry.path()).ok()?;
            file.try_lock().ok()?;
            // A crash between writing and cutting the file leaves old bytes after the record.
            let record = Record::deserialize(&mut serde_json::Deserializer::from_reader(BufReader::new(&file))).ok()?;
            (record.cwd == cwd).then(|| (entry.path(), file, record.draft))
        })?;
        self.file = Some((path, file));
        Some(draft)
    }

    pub fn save(&mut self, cwd: &str, draft: Draft) -> io::Result<()> {
        if draft.is_blank() {
            return self.file.take().map_or(Ok(()), |(path, _)| fs::remove_file(path));
        }
        let (_, file) = match &mut self.file {
            Some(open) => open,
            none => {
                let path = self.folder.join(format!("{}-{}.json", rpi_protocol::now(), std::process::id()));
                let file = private_file_in(&self.folder)?.open(&path)?;
                file.lock()?;
                none.insert((path, file))
            }
        };
        let bytes = serde_json::to_vec(&Record { cwd: cwd.to_owned(), draft })?;
        file.rewind()?;
        file.write_all(&bytes)?;
        file.set_len(bytes.len() as u64)
    }
}
