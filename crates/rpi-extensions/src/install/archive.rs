//! Takes the one declared file out of an archive, in memory. No path from an archive is ever used on disk.

use std::io::{self, Cursor, Read};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::Kind;

pub(super) const MAX_ARCHIVE_BYTES: u64 = 256 << 20;
const MAX_FILE_BYTES: u64 = 128 << 20;
const MAX_ENTRIES: usize = 128;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Format {
    #[serde(rename = "tar.gz")]
    TarGz,
    #[serde(rename = "zip")]
    Zip,
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn pack(name: &str, content: &[u8]) -> io::Result<Vec<u8>> {
    let (mut archive, mut header) =
        (tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default())), tar::Header::new_gnu());
    header.set_size(content.len() as u64);
    header.set_mode(0o755);
    archive.append_data(&mut header, name, content)?;
    archive.into_inner()?.finish()
}

/// An archive with any entry that could do harm is refused whole.
pub(super) fn extract(format: Format, archive: &[u8], wanted: &str) -> io::Result<Vec<u8>> {
    let (mut found, mut count) = (None, 0);
    let mut visit = |name: &[u8], is_plain: bool, content: &mut dyn Read| {
        let name = String::from_utf8_lossy(name);
        let escapes = name.starts_with('/') || name.contains(['\\', ':']) || name.split('/').any(|part| part == "..");
        count += 1;
        if escapes || !is_plain || count > MAX_ENTRIES {
            return Err(io::Error::other(format!(
                "its entry `{name}` leads outside it, is no plain file, or is one too many"
            )));
        }
        if name.trim_start_matches("./") == wanted {
            let mut bytes = Vec::new();
            if content.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES
                || found.replace(bytes).is_some()
            {
                return Err(io::Error::other(format!("`{wanted}` is over 128 MiB, or is in it twice")));
            }
        }
        Ok(())
    };
    match format {
        Format::TarGz => {
            for entry in tar::Archive::new(GzDecoder::new(archive).take(MAX_ARCHIVE_BYTES)).entries()? {
                let mut entry = entry?;
                let (name, kind) = (entry.path_bytes().into_owned(), entry.header().entry_type());
                visit(&name, kind.is_file() || kind.is_dir(), &mut entry)?;
            }
        }
        Format::Zip => {
            let mut zip = zip::ZipArchive::new(Cursor::new(archive))?;
            for index in 0..zip.len() {
                let mut entry = zip.by_index(index)?;
                let (name, is_link) = (entry.name_raw().to_vec(), entry.is_symlink());
                visit(&name, !is_link, &mut entry)?;
            }
        }
    }
    found.ok_or_else(|| io::Error::other(format!("`{wanted}` is not in it")))
}

/// Whether the header of `file` is that of a 64-bit library, or program, for this system and processor.
pub(super) fn is_for_this_system(file: &[u8], kind: Kind) -> bool {
    let word =
        |at: usize| file.get(at..at + 2).map_or(0, |bytes| usize::from(u16::from_le_bytes([bytes[0], bytes[1]])));
    let (on_arm, is_library) = (cfg!(target_arch = "aarch64"), kind == Kind::Plugin);
    if cfg!(target_os = "macos") {
        let is_kind = if is_library { matches!(word(12), 6 | 8) } else { word(12) == 2 };
        file.starts_with(&[0xcf, 0xfa, 0xed, 0xfe]) && word(4) == if on_arm { 12 } else { 7 } && is_kind
    } else if cfg!(windows) {
        let header = word(0x3c);
        let is_machine = word(header + 4) == if on_arm { 0xaa64 } else { 0x8664 };
        file.starts_with(b"MZ") && is_machine && (word(header + 22) & 0x2000 != 0) == is_library
    } else {
        // A position-independent program has a library's type.
        file.starts_with(b"\x7fELF\x02")
            && word(18) == if on_arm { 183 } else { 62 }
            && (word(16) == 3 || word(16) == 2 && !is_library)
    }
}
