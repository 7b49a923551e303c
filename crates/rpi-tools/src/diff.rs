//! The difference between two versions of a text.

use std::fmt::Write;
use std::time::{Duration, Instant};

use rpi_protocol::ToolDetails;
use similar::{Algorithm, ChangeTag, DiffOp};

use crate::output::count_newlines;

const CONTEXT: usize = 4;
/// After this long the search for the smallest diff settles for a correct one.
const DEADLINE: Duration = Duration::from_millis(200);
/// Diffs are stored in sessions and drawn, so their text stops here.
const MAX_BYTES: usize = 256 << 10;

/// A comparison by lines. Its cost follows the changed part, not the whole text.
pub struct Diff<'a> {
    old: Vec<&'a [u8]>,
    new: Vec<&'a [u8]>,
    /// The equal lines that come before `old` and `new`.
    skipped: usize,
    hunks: Vec<Vec<DiffOp>>,
}

impl<'a> Diff<'a> {
    pub fn new(old: &'a [u8], new: &'a [u8]) -> Self {
        let prefix = equal_bytes(old.chunks(64), new.chunks(64));
        let suffix = equal_bytes(old[prefix..].rchunks(64), new[prefix..].rchunks(64));
        let start = memchr::memrchr_iter(b'\n', &old[..prefix]).nth(CONTEXT).map_or(0, |end| end + 1);
        let equal_end = &old[old.len() - suffix..];
        let dropped = memchr::memchr_iter(b'\n', equal_end).nth(CONTEXT).map_or(0, |end| suffix - end - 1);
        let lines = |text: &'a [u8]| split_lines(&text[start..text.len() - dropped]);
        let skipped = count_newlines(&old[..start]);
        let (old, new) = (lines(old), lines(new));
        let hunks = similar::group_diff_ops(compare(&old, &new), CONTEXT);
        Self { old, new, skipped, hunks }
    }

    /// How many lines were added and removed.
    pub fn counts(&self) -> (u64, u64) {
        self.changes().fold((0, 0), |(added, removed), change| {
            (added + change.new_range().len() as u64, removed + change.old_range().len() as u64)
        })
    }

    /// In the form of [`ToolDetails::diff`].
    pub fn numbered(&self) -> String {
        let width = (self.skipped + self.old.len().max(self.new.len())).to_string().len();
        let gap = format!(" {:width$} ...", "");
        let mut text = String::new();
        for hunk in &self.hunks {
            if !text.is_empty() {
                text = text + &gap + "\n";
            }
            for (sign, number, line) in self.lines(hunk) {
                if text.len() + line.len() > MAX_BYTES {
                    return text + &gap;
                }
                let line = String::from_utf8_lossy(line);
                _ = writeln!(text, "{sign}{number:>width$} {}", line.trim_end_matches(['\r', '\n']));
            }
        }
        text.pop();
        text
    }

    /// As `patch` reads it, unless it is too long.
    pub fn unified(&self, path: &str) -> Option<String> {
        let mut text = format!("--- {path}\n+++ {path}\n");
        for hunk in &self.hunks {
            let span = |range: fn(&DiffOp) -> std::ops::Range<usize>| {
                let length: usize = hunk.iter().map(|op| range(op).len()).sum();
                format!("{},{length}", self.skipped + range(&hunk[0]).start + usize::from(length > 0))
            };
            _ = writeln!(text, "@@ -{} +{} @@", span(DiffOp::old_range), span(DiffOp::new_range));
            for (sign, _, line) in self.lines(hunk) {
                if text.len() + line.len() > MAX_BYTES {
                    return None;
                }
                let end = if line.ends_with(b"\n") { "" } else { "\n\\ No newline at end of file\n" };
                _ = write!(text, "{sign}{}{end}", String::from_utf8_lossy(line));
            }
        }
        Some(text)
    }

    pub(crate) fn details(&self, path: &str) -> ToolDetails {
        ToolDetails {
            diff: Some(self.numbered()),
            patch: self.unified(path),
            first_changed_line: self.changes().next().map(|op| (self.skipped + op.new_range().start + 1) as u64),
            ..ToolDetails::default()
        }
    }

    fn changes(&self) -> impl Iterator<Item = &DiffOp> {
        self.hunks.iter().flatten().filter(|op| !matches!(op, DiffOp::Equal { .. }))
    }

    /// Each line of a hunk, with its sign and its number: the old one if it was removed, else the new one.
    fn lines(&self, hunk: &[DiffOp]) -> impl Iterator<Item = (char, usize, &'a [u8])> {
        hunk.iter().flat_map(|op| op.iter_changes(&self.old[..], &self.new[..])).map(|change| {
            let sign = match change.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            (sign, self.skipped + change.new_index().or(change.old_index()).unwrap_or(0) + 1, change.value())
        })
    }
}

pub(crate) fn split_lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}

pub(crate) fn compare(old: &[&[u8]], new: &[&[u8]]) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + DEADLINE))
}

/// The length of the leading chunks that are equal.
fn equal_bytes<'a>(old: impl Iterator<Item = &'a [u8]>, new: impl Iterator<Item = &'a [u8]>) -> usize {
    old.zip(new).take_while(|(old, new)| old == new).map(|(chunk, _)| chunk.len()).sum()
}
