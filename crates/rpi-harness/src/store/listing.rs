//! Describes session files by their two ends, so that the cost does not grow with their length.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use memchr::memmem;
use rpi_protocol::{MAX_FRAME_BYTES, Message, SessionInfo};

use crate::log::{Header, JsonlStorage, Line, NAME_MARK, NAME_REACH};
use crate::start_of;

/// How far into a file its first prompt is sought.
const HEAD_LINES: usize = 50;

pub(super) struct Candidate {
    pub path: PathBuf,
    pub modified: SystemTime,
    bytes: u64,
}

pub(super) fn folders(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The session files in `folder`. One that cannot be read has none.
pub(super) fn candidates(folder: &Path) -> impl Iterator<Item = Candidate> + use<> {
    folders(folder).filter(|path| path.extension().is_some_and(|end| end == "jsonl")).filter_map(|path| {
        let metadata = path.metadata().ok().filter(fs::Metadata::is_file)?;
        Some(Candidate { path, modified: metadata.modified().ok()?, bytes: metadata.len() })
    })
}

/// The id in a name of the usual form, else the whole stem.
pub(super) fn id_in_name(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    stem.split_once("Z_").map_or(&*stem, |(_, id)| id).to_owned()
}

/// A file of the usual name need not be opened for its id.
pub(super) fn id_of(path: &Path) -> String {
    let renamed = !path.file_name().unwrap_or_default().to_string_lossy().contains("Z_");
    renamed.then(|| header(path)).flatten().map_or_else(|| id_in_name(path), |header| header.id)
}

pub(super) fn header(path: &Path) -> Option<Header> {
    if let Ok(Line::Header(header)) = Line::parse(&first_line(path)?) { Some(header) } else { None }
}

pub(super) fn first_line(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| lines(File::open(path).ok()?).next())?
}

/// `None` for a file that holds no entry.
pub(super) fn describe(candidate: &Candidate) -> Option<SessionInfo> {
    let file = File::open(&candidate.path).ok()?;
    let (mut header, mut first_prompt) = (None::<Header>, None);
    for line in lines(&file).take(HEAD_LINES).filter_map(|text| Line::parse(&text).ok()) {
        match line {
            Line::Header(found) => header = Some(found),
            Line::OtherVersion(_) => return None,
            Line::Entry { entry, .. } => match entry.message().map(|message| &**message) {
                Some(Message::User(user)) => {
                    first_prompt = Some(start_of(&user.as_typed()));
                    break;
                }
                _ => first_prompt = Some(String::new()),
            },
            Line::Record { .. } | Line::Lane { .. } | Line::Name { .. } | Line::Label { .. } | Line::Unknown { .. } => {
            }
        }
    }
    let modified_at = candidate.modified.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64);
    let ours = header.as_ref().is_some_and(|header| header.writer.is_some());
    let (id, cwd, created_at) = match header {
        Some(header) => (header.id, header.cwd, header.created_at),
        None => (id_in_name(&candidate.path), String::new(), modified_at),
    };
    Some(SessionInfo {
        id,
        path: candidate.path.display().to_string(),
        cwd,
        first_prompt: first_prompt?,
        name: name(&file, if ours { candidate.bytes.saturating_sub(2 * NAME_REACH as u64) } else { 0 }),
        created_at,
        modified_at,
        bytes: candidate.bytes,
        open: JsonlStorage::is_open(&candidate.path),
    })
}

/// Whether the name, or anything that the user or the model said, holds `wanted` in any letter case.
pub(super) fn mentions(path: &Path, wanted: &str) -> bool {
    let wanted = wanted.to_lowercase();
    let Ok(file) = File::open(path) else { return false };
    let skipped = [&br#""kind":"record""#[..], br#""kind":"tool_result""#].map(memmem::Finder::new);
    let spoken =
        lines(file).filter(|text| skipped.iter().all(|mark| mark.find(&text[..text.len().min(300)]).is_none()));
    let mut texts = spoken.filter_map(|text| match Line::parse(&text).ok()? {
        Line::Entry { entry, .. } => Some(entry.message()?.text()),
        Line::Name { name, .. } => name,
        _ => None,
    });
    texts.any(|text| text.to_lowercase().contains(&wanted))
}

/// The last name that is set after `start`.
fn name(mut file: &File, start: u64) -> Option<String> {
    file.seek(SeekFrom::Start(start)).ok()?;
    let mark = memmem::Finder::new(NAME_MARK);
    let names = lines(file).filter(|text| mark.find(&text[..text.len().min(100)]).is_some());
    names
        .filter_map(|text| if let Ok(Line::Name { name, .. }) = Line::parse(&text) { Some(name) } else { None })
        .last()?
}

/// An over-long line comes in pieces, none of which is JSON.
pub(super) fn lines(file: impl Read) -> impl Iterator<Item = Vec<u8>> {
    let mut reader = BufReader::with_capacity(4 * NAME_REACH, file);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let size = reader.by_ref().take(MAX_FRAME_BYTES as u64).read_until(b'\n', &mut line).ok()?;
        (size > 0).then_some(line)
    })
}
