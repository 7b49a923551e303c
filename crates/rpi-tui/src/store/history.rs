//! Earlier prompts, one to a line of `history.jsonl`. The file is read when it is first needed.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::private_file_in;
use crate::editor::Draft;

const FILE: &str = "history.jsonl";
/// When the file outgrows this, it replaces the one before it.
const FILE_BYTES: u64 = 4 << 20;
const OLDER_FILE: &str = "history.1.jsonl";

#[derive(Default)]
pub struct History {
    folder: Option<PathBuf>,
    /// This run's prompts, and once `loaded`, the stored ones before them. Oldest first.
    prompts: Vec<Draft>,
    loaded: bool,
    /// How many steps back the editor is. At 0 it has the user's own draft.
    steps: usize,
    /// What the editor held when each step was left, edits included.
    left: HashMap<usize, Draft>,
}

impl History {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, ..Self::default() }
    }

    pub fn add(&mut self, draft: &Draft) -> io::Result<()> {
        if self.prompts.last() == Some(draft) {
            return Ok(());
        }
        self.prompts.push(draft.clone());
        self.folder.as_deref().map_or(Ok(()), |folder| append(folder, &without_images(draft)))
    }

    /// Oldest first.
    pub fn prompts(&mut self) -> &[Draft] {
        if let (false, Some(folder)) = (std::mem::replace(&mut self.loaded, true), &self.folder) {
            // A missing file is an empty history, and a line torn by a crash costs only itself.
            let bytes = [OLDER_FILE, FILE].map(|name| fs::read(folder.join(name)).unwrap_or_default()).concat();
            let lines = bytes.split(|byte| *byte == b'\n');
            let mut stored: Vec<Draft> = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
            let own: Vec<_> = self.prompts.iter().map(without_images).collect();
            stored.retain(|draft| !own.contains(draft));
            stored.dedup();
            self.prompts.splice(0..0, stored);
        }
        &self.prompts
    }

    /// Steps from `current`, which is there again on the way back.
    pub fn step(&mut self, older: bool, current: Draft) -> Option<Draft> {
        let steps = self.steps.checked_add_signed(if older { 1 } else { -1 })?;
        let index = self.prompts().len().checked_sub(steps)?;
        self.left.insert(std::mem::replace(&mut self.steps, steps), current);
        self.left.remove(&steps).or_else(|| self.prompts.get(index).cloned())
    }

    /// The user's own draft, while an earlier prompt has its place.
    pub fn set_aside(&self) -> Option<&Draft> {
        self.left.get(&0)
    }

    /// Stops stepping, and returns the draft that was set aside.
    pub fn leave(&mut self) -> Option<Draft> {
        self.steps = 0;
        std::mem::take(&mut self.left).remove(&0)
    }
}

fn without_images(draft: &Draft) -> Draft {
    Draft(draft.0.iter().filter(|part| part.text().is_some()).cloned().collect())
}

fn append(folder: &Path, draft: &Draft) -> io::Result<()> {
    if draft.is_blank() {
        return Ok(());
    }
    let path = folder.join(FILE);
    if fs::metadata(&path).is_ok_and(|file| file.len() > FILE_BYTES) {
        fs::rename(&path, folder.join(OLDER_FILE))?;
    }
    // One write, so that the lines of two processes cannot mix.
    let line = serde_json::to_string(draft)? + "\n";
    private_file_in(folder)?.append(true).open(path)?.write_all(line.as_bytes())
}
