//! A log in a private file, which one process at a time may write.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rpi_protocol::MAX_FRAME_BYTES;
use serde::de::IgnoredAny;

use super::{Claim, Storage, SyncJob};
use crate::files::{create_private_folder, private_file};

const BLOCK: usize = 64 << 10;

pub struct JsonlStorage {
    path: PathBuf,
    /// `None` until a new session's first write.
    file: Option<Arc<File>>,
    /// Held for as long as the file may be written.
    lock: Option<File>,
    claim: Option<Claim>,
    /// Where the last whole line ends.
    length: u64,
    /// The last line is whole but for its line break.
    unended: bool,
    /// Makes a new file's entry in its folder durable. It starts at once, so that the first run does not end with it.
    folder_sync: Option<JoinHandle<io::Result<()>>>,
}

impl JsonlStorage {
    /// A file that will be made, with its folders, at the first write.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self::claimed(path.into(), None)
    }

    pub(crate) fn claimed(path: PathBuf, claim: Option<Claim>) -> Self {
        Self { path, file: None, lock: None, claim, length: 0, unended: false, folder_sync: None }
    }

    /// Opens a file to continue it. Fails with [`io::ErrorKind::WouldBlock`] if another process has it open.
    pub fn open(path: impl Into<PathBuf>) -> io::Result<Self> {
        let mut storage = Self::existing(path.into(), OpenOptions::new().read(true).append(true))?;
        storage.lock = Some(lock(&storage.path)?);
        Ok(storage)
    }

    /// Opens the file if it exists, and otherwise makes it at the first write.
    pub fn open_or_new(path: impl Into<PathBuf>) -> io::Result<Self> {
        let path = std::path::absolute(path.into())?;
        if path.exists() { Self::open(path) } else { Ok(Self::new(path)) }
    }

    /// Opens a file only to read it, whoever else has it open.
    pub fn read_only(path: impl Into<PathBuf>) -> io::Result<Self> {
        Self::existing(path.into(), OpenOptions::new().read(true))
    }

    /// Whether some process has the session at `path` open.
    pub fn is_open(path: &Path) -> bool {
        let held = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        File::open(beside(path, "lock")).is_ok_and(held)
    }

    fn existing(path: PathBuf, options: &OpenOptions) -> io::Result<Self> {
        // Resolved, so that two names for one file share one lock.
        let path = path.canonicalize()?;
        if !path.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        Ok(Self { file: Some(Arc::new(options.open(&path)?)), ..Self::new(path) })
    }

    fn create(&mut self) -> io::Result<Arc<File>> {
        let folder = std::path::absolute(&self.path)?.parent().map(Path::to_owned).unwrap_or_default();
        create_private_folder(&folder)?;
        self.lock.take();
        self.lock = Some(lock(&self.path)?);
        let file = private_file().read(true).append(true).create_new(true).open(&self.path)?;
        let file = self.file.insert(Arc::new(file)).clone();
        if let Some(claim) = self.claim.take() {
            claim.remove();
        }
        if cfg!(unix) {
            self.folder_sync = Some(thread::Builder::new().spawn(|| File::open(folder)?.sync_all())?);
        }
        Ok(file)
    }

    /// Reads up to `most` lines from `start`, and notes where the last whole one ends.
    fn read_lines(&mut self, start: u64, most: usize, visit: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let Some(mut file) = self.file.as_deref() else { return Ok(()) };
        self.length = file.seek(SeekFrom::Start(start))?;
        let (mut reader, mut line) = (BufReader::with_capacity(BLOCK, file), Vec::new());
        for _ in 0..most {
            line.clear();
            // Most lines need no copy.
            let buffered = reader.fill_buf()?;
            if let Some(end) = memchr::memchr(b'\n', buffered) {
                visit(&buffered[..end]);
                reader.consume(end + 1);
                (self.length, self.unended) = (self.length + end as u64 + 1, false);
                continue;
            }
            let mut size = reader.by_ref().take(MAX_FRAME_BYTES as u64).read_until(b'\n', &mut line)?;
            let ended = line.pop_if(|last| *last == b'\n').is_some();
            if !ended && size == MAX_FRAME_BYTES {
                size += reader.skip_until(b'\n')?;
                let mut last = [0];
                reader.seek_relative(-1)?;
                reader.read_exact(&mut last)?;
                if last != *b"\n" {
                    break;
                }
                // What was read of it is no JSON, so it counts as one damaged line.
            } else if !ended && serde_json::from_slice::<IgnoredAny>(&line).is_err() {
                break;
            } else {
                self.unended = !ended;
            }
            self.length += size as u64;
            visit(&line);
        }
        if self.length == 0
            && !line.iter().zip(br#"{"kind":"header""#).all(|(byte, wanted)| [0, *wanted].contains(byte))
        {
            // Not a torn header, so some other kind of file, which must not be repaired.
            visit(&line);
        }
        Ok(())
    }
}

impl Storage for JsonlStorage {
    fn read(&mut self, line: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        self.read_lines(0, usize::MAX, line)
    }

    fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        let file = self.file.clone().map_or_else(|| self.create(), Ok)?;
        let line_break = if self.unended { &b"\n"[..] } else { b"" };
        if let Err(error) = (&*file).write_all(line_break).and_then(|()| (&*file).write_all(lines)) {
            // If half a line cannot be taken back, a line break keeps it from spoiling the next.
            self.unended |= file.set_len(self.length).is_err();
            return Err(error);
        }
        self.length += (line_break.len() + lines.len()) as u64;
        self.unended = false;
        Ok(())
    }

    fn read_from_last(&mut self, mark: &[u8], line: &mut dyn FnMut(&[u8])) -> io::Result<bool> {
        let Some(mut file) = self.file.as_deref() else { return Ok(false) };
        let needle = [b"\n", mark].concat();
        let length = file.metadata()?.len();
        let (mut end, mut block) = (length, Vec::new());
        while end > 0 {
            let start = file.seek(SeekFrom::Start(end.saturating_sub(BLOCK as u64)))?;
            block.resize((length - start).min((BLOCK + needle.len()) as u64) as usize, 0);
            file.read_exact(&mut block)?;
            // Only the search forwards uses vector instructions.
            if let Some(found) = memchr::memmem::find_iter(&block, &needle).last() {
                self.read_lines(0, 1, line)?;
                return self.read_lines(start + found as u64 + 1, usize::MAX, line).map(|()| true);
            }
            end = start;
        }
        Ok(false)
    }

    fn repair(&mut self) -> io::Result<Option<String>> {
        let Some(mut file) = self.file.as_deref() else { return Ok(None) };
        if file.metadata()?.len() == self.length {
            return Ok(None);
        }
        let aside = beside(&self.path, "torn");
        file.seek(SeekFrom::Start(self.length))?;
        io::copy(&mut file, &mut private_file().append(true).create(true).open(&aside)?)?;
        // Through a handle of its own: on Windows one that appends cannot truncate.
        OpenOptions::new().write(true).open(&self.path)?.set_len(self.length)?;
        Ok(Some(format!(
            "{}: its last line was cut short, and is set aside in {}",
            self.path.display(),
            aside.display()
        )))
    }

    fn sync(&mut self) -> Option<SyncJob> {
        let (file, folder_sync) = (self.file.clone()?, self.folder_sync.take());
        Some(Box::new(move || {
            file.sync_data()?;
            folder_sync.map_or(Ok(()), |thread| thread.join().expect("a sync does not panic"))
        }))
    }

    fn keeps_lane_moves(&self) -> bool {
        true
    }

    fn location(&self) -> Option<String> {
        Some(self.path.display().to_string())
    }
}

/// Takes the lock that rpi 0.16 takes too.
pub(super) fn lock(path: &Path) -> io::Result<File> {
    let file = private_file().write(true).create(true).truncate(false).open(beside(path, "lock"))?;
    // A listing holds it for an instant, and so does a dead process's child until it has started its program.
    for _ in 0..20 {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(5)),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Err(io::ErrorKind::WouldBlock.into())
}

pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(format!(".{suffix}"));
    name.into()
}
