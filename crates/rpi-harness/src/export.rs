//! A branch as a document for people: one self-contained HTML page, or Markdown.

mod document;
mod html;
mod markdown;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use rpi_ai::Secrets;
use rpi_protocol::{EntryBody, Error, ErrorCode, ExportFormat};

use self::document::Document;
pub use self::markdown::fenced;
use crate::Store;
use crate::log::{Header, Log, MemoryStorage, Storage, Tree};

/// Writes the current branch of `tree` to a private file, with known keys masked.
pub fn export(header: &Header, tree: &Tree, format: ExportFormat, secrets: &Secrets, path: &Path) -> Result<(), Error> {
    // Masked as messages too, since escaping and markup could hide a key from the pass over the finished text.
    let mut branch: Vec<_> = tree.branch().cloned().collect();
    branch.reverse();
    for entry in &mut branch {
        if let EntryBody::Message { message } = &mut Arc::make_mut(entry).body {
            secrets.mask_message(Arc::make_mut(message));
        }
    }
    let document = || Document::new(header, tree, branch.iter().map(|entry| &entry.body));
    let mut text = match format {
        ExportFormat::Html => html::render(&document()),
        ExportFormat::Markdown => markdown::render(&document()),
        ExportFormat::Jsonl => {
            let (mut storage, mut text) = (MemoryStorage::default(), String::new());
            Log::create(header.clone(), storage.clone()).copy(tree, &branch, tree.leaf_id())?;
            // Memory cannot fail to be read.
            let _ = storage.read(&mut |line| text.extend([&*String::from_utf8_lossy(line), "\n"]));
            text
        }
    };
    secrets.mask(&mut text);
    let write = || {
        let folder = path.parent().unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        std::io::Result::Ok(file.persist(path)?)
    };
    if Store::is_session(path) {
        return Err(Error::new(
            ErrorCode::Invalid,
            format!("{} holds a session; export to another file", path.display()),
        ));
    }
    write()
        .map(drop)
        .map_err(|error| Error::new(ErrorCode::Storage, format!("cannot write {}: {error}", path.display())))
}

/// The name of an export for which the user gave none.
pub fn export_name(stem: &str, format: ExportFormat) -> String {
    let extension = match format {
        ExportFormat::Html => "html",
        ExportFormat::Markdown => "md",
        ExportFormat::Jsonl => "jsonl",
    };
    format!("rpi-session-{}.{extension}", stem.replace(['/', '\\'], "-"))
}
