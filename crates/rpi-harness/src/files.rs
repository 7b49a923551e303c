//! Files that are the user's own: private when rpi makes them, and text as their editor saved it.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Read};
use std::path::Path;

/// The largest settings, instructions, skill or template file.
pub const MAX_TEXT_BYTES: u64 = 8 << 20;

/// Reads a text file. A byte order mark names its encoding, which is UTF-8 otherwise. Line ends become LF.
pub fn read_text(path: &Path) -> io::Result<String> {
    // Checked first, because opening a FIFO would block.
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_TEXT_BYTES {
        return Err(io::Error::other(if metadata.is_file() { "it is larger than 8 MiB" } else { "it is not a file" }));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    File::open(path)?.take(MAX_TEXT_BYTES).read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Options for a file that only its owner can read.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.truncate(false);
    options
}

/// Makes a folder, and any above it, that only its owner can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}
