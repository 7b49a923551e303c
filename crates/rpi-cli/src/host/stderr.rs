//! Keeps what plugins write to stderr from landing in the middle of the interface.

use std::fs::File;
use std::path::PathBuf;

use crate::console;

/// While it lives, the process's stderr is a file.
// Only Unix diverts stderr, so elsewhere none is made.
#[cfg_attr(not(unix), allow(dead_code))]
pub(super) struct Diversion {
    terminal: File,
    log: File,
    path: PathBuf,
    length_before: u64,
}

impl Diversion {
    /// `None` if stderr is no terminal, or cannot be moved.
    #[cfg(unix)]
    pub fn start(path: PathBuf) -> Option<Self> {
        use std::io::IsTerminal;
        use std::os::fd::AsFd;
        use std::os::unix::fs::OpenOptionsExt;

        const MAX_LOG_BYTES: u64 = 1 << 20;
        let terminal = File::from(std::io::stderr().as_fd().try_clone_to_owned().ok().filter(|it| it.is_terminal())?);
        std::fs::create_dir_all(path.parent()?).ok()?;
        let log = File::options().create(true).append(true).mode(0o600).open(&path).ok()?;
        if log.metadata().ok()?.len() > MAX_LOG_BYTES {
            log.set_len(0).ok()?;
        }
        let length_before = log.metadata().ok()?.len();
        rustix::stdio::dup2_stderr(&log).ok()?;
        Some(Self { terminal, log, path, length_before })
    }

    #[cfg(not(unix))]
    pub fn start(_: PathBuf) -> Option<Self> {
        None
    }
}

impl Drop for Diversion {
    fn drop(&mut self) {
        // If this fails, there is nowhere to say so.
        #[cfg(unix)]
        let _ = rustix::stdio::dup2_stderr(&self.terminal);
        if self.log.metadata().is_ok_and(|log| log.len() > self.length_before) {
            console::note(&format!("What was written to stderr is in {}", self.path.display()));
        }
    }
}
