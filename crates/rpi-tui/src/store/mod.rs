//! What is kept on the terminal's machine: earlier prompts and the unsent draft. Only the user can read either.

mod history;
mod saved_draft;

use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::path::Path;

pub use history::History;
pub use saved_draft::SavedDraft;

/// Makes `folder`, and returns the options that create a private file in it.
fn private_file_in(folder: &Path) -> io::Result<OpenOptions> {
    let (mut builder, mut options) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    builder.recursive(true).create(folder)?;
    options.create(true).write(true);
    Ok(options)
}
