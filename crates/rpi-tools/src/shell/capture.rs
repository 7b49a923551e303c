//! Keeps the end of a command's output in constant memory, and all of it in a private file once it is long.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use rpi_agent::Secrets;
use rpi_protocol::Truncation;

use crate::Config;
use crate::output::{self, KEY_MARGIN, MAX_BYTES, MAX_LINES, count_newlines, size, with_notice};

/// What is kept of the output: more than the model gets, since escape sequences will be taken out.
const KEPT: usize = 128 << 10;
const WINDOW: usize = 2 * KEPT;
const LEAST_READ: usize = 16 << 10;
const MAX_SAVED: u64 = 256 << 20;

pub struct Capture {
    /// The latest output, which is read straight into it.
    window: Vec<u8>,
    total_bytes: u64,
    newlines: u64,
    /// The error says why there is none.
    log: Option<Result<Log, String>>,
    temp_dir: PathBuf,
    secrets: Secrets,
}

struct Log {
    file: File,
    path: String,
    saved: u64,
    /// Set after a failed write, so that the file has no gaps.
    failed: bool,
    secrets: Secrets,
    /// What may be the start of a key, and so is not written yet.
    held: Vec<u8>,
}

impl Log {
    fn append(&mut self, bytes: &[u8]) {
        let bytes = &bytes[..bytes.len().min((MAX_SAVED - self.saved) as usize)];
        self.failed = self.failed || self.file.write_all(&self.secrets.mask_piece(&mut self.held, bytes)).is_err();
        self.saved += if self.failed { 0 } else { bytes.len() as u64 };
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if !self.failed && self.saved < MAX_SAVED {
            // Nobody is left to tell, and the model has been shown these bytes.
            _ = self.file.write_all(&self.held);
        }
    }
}

/// The end of an output, as plain text with keys masked.
pub struct Tail {
    pub text: String,
    pub truncation: Option<Truncation>,
    /// Set if there is more than `text`.
    pub log_path: Option<String>,
    notice: Option<String>,
}

impl Tail {
    pub fn into_text_with_notice(self) -> String {
        match self.notice {
            Some(notice) => with_notice(self.text, &notice),
            None => self.text,
        }
    }
}

impl Capture {
    pub fn new(config: &Config) -> Self {
        let (temp_dir, secrets) = (config.temp_dir.clone(), config.secrets.clone());
        Self { window: Vec::new(), total_bytes: 0, newlines: 0, log: None, temp_dir, secrets }
    }

    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    /// Where to append new output, with room for some. [`Self::took`] must follow.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        if self.window.len() > WINDOW - LEAST_READ {
            self.window.drain(..self.window.len() - KEPT);
        }
        let room = if self.window.len() < 4 << 10 { 8 << 10 } else { WINDOW };
        self.window.reserve_exact(room - self.window.len());
        &mut self.window
    }

    pub fn took(&mut self, length: usize) {
        let new = &self.window[self.window.len() - length..];
        self.total_bytes += length as u64;
        self.newlines += count_newlines(new) as u64;
        match &mut self.log {
            Some(Ok(log)) => log.append(new),
            // A third of the cap, since a byte that is not UTF-8 becomes three.
            None if self.total_bytes > MAX_BYTES as u64 / 3 || self.newlines >= MAX_LINES as u64 => {
                if self.total_bytes > MAX_BYTES as u64 || self.tail().truncation.is_some() {
                    // The tail's notice will have the error.
                    _ = self.start_log();
                }
            }
            Some(Err(_)) | None => {}
        }
    }

    /// Saves the output from its start, if that is not yet being done, and returns where.
    pub fn start_log(&mut self) -> Result<&str, &str> {
        let create = || -> io::Result<Log> {
            let (file, path) =
                tempfile::Builder::new().prefix("rpi-output-").suffix(".log").tempfile_in(&self.temp_dir)?.keep()?;
            let (path, secrets) = (path.display().to_string(), self.secrets.clone());
            let mut log = Log { file, path, saved: 0, failed: false, secrets, held: Vec::new() };
            log.append(&self.window);
            Ok(log)
        };
        match self.log.get_or_insert_with(|| create().map_err(|error| error.to_string())) {
            Ok(log) => Ok(&log.path),
            Err(error) => Err(error),
        }
    }

    pub fn tail(&self) -> Tail {
        let raw = &self.window[self.window.len().saturating_sub(KEPT)..];
        let mut text = plain_text(raw);
        self.secrets.mask(&mut text);

        let mut start = text.len().saturating_sub(MAX_BYTES);
        if raw.len() as u64 != self.total_bytes {
            // The first line has lost its start, and may begin with the rest of a key.
            start = start.max(text.find('\n').map_or(text.len(), |end| end + 1).min(KEY_MARGIN));
        }
        let body = text.strip_suffix('\n').unwrap_or(&text).as_bytes();
        let by_lines = memchr::memrchr_iter(b'\n', body).nth(MAX_LINES - 1).filter(|end| *end >= start);
        if start == 0 && by_lines.is_none() {
            return Tail { text, truncation: None, log_path: None, notice: None };
        }
        // Start at a line, unless the last one alone is too long.
        let line_end = by_lines.or_else(|| Some(start - 1 + memchr::memchr(b'\n', body.get(start - 1..)?)?));
        text.drain(..line_end.map_or_else(|| text.ceil_char_boundary(start), |end| end + 1));

        let total_lines = self.newlines + u64::from(!raw.ends_with(b"\n"));
        let truncation = output::truncation(&text, by_lines.is_some(), total_lines, self.total_bytes);
        let shown = match line_end {
            Some(_) => format!("Showing the last {} of {total_lines} lines", truncation.output_lines),
            None => format!("Showing the last {} of {}", size(text.len() as u64), size(self.total_bytes)),
        };
        let notice = match &self.log {
            Some(Ok(log)) if log.saved == self.total_bytes => format!("{shown}. Full output: {}", log.path),
            Some(Ok(log)) => format!("{shown}. The first {} are in {}", size(log.saved), log.path),
            Some(Err(error)) => format!("{shown}. The rest could not be saved: {error}"),
            None => shown,
        };
        let log_path = self.log.iter().flatten().next().map(|log| log.path.clone());
        Tail { text, truncation: Some(truncation), log_path, notice: Some(notice) }
    }
}

/// Much as a terminal would show it: without escape sequences, and with only the last state of a progress line.
fn plain_text(raw: &[u8]) -> String {
    let mut text = String::with_capacity(raw.len());
    for line in String::from_utf8_lossy(raw).split_inclusive('\n') {
        let start = text.len();
        for state in line.trim_end_matches('\n').rsplit('\r') {
            // NUL separates the names of `find -print0`, so it must not vanish.
            text.extend(anstream::adapter::strip_str(&state.replace('\0', "␀")));
            if text.len() > start {
                break;
            }
        }
        text.extend(line.ends_with('\n').then_some('\n'));
    }
    text
}

#[cfg(test)]
mod tests {
    use rpi_agent::MASK;

    use super::*;

    #[test]
    fn the_saved_output_holds_no_key_wherever_reads_end() {
        let (key, folder) = ("sk-0123456789abcdefs", tempfile::tempdir().unwrap());
        let config = Config { temp_dir: folder.path().to_owned(), ..Config::new(folder.path()) };
        config.secrets.add(key);
        let output = format!("ask{key}{key} sk-01");
        for size in 1..=output.len() {
            let mut capture = Capture::new(&config);
            let path = capture.start_log().unwrap().to_owned();
            for piece in output.as_bytes().chunks(size) {
                capture.buffer().extend(piece);
                capture.took(piece.len());
            }
            drop(capture);
            assert_eq!(std::fs::read_to_string(path).unwrap(), format!("ask{MASK}{MASK} sk-01"));
        }
    }

    #[test]
    fn a_key_of_several_lines_is_masked_where_the_tail_starts() {
        let (key, folder) = ("secret\n".repeat(8), tempfile::tempdir().unwrap());
        let config = Config { temp_dir: folder.path().to_owned(), ..Config::new(folder.path()) };
        config.secrets.add(key.trim());
        let output = "before\n".repeat(50) + &key + &"a\n".repeat(MAX_LINES - 4);
        let mut capture = Capture::new(&config);
        capture.buffer().extend(output.as_bytes());
        capture.took(output.len());
        let text = capture.tail().text;
        assert!(text.contains(MASK) && !text.contains("secret"));
    }
}
