//! Spells an edit's new text the way that the file would.

use std::cell::OnceCell;
use std::ops::Range;

use similar::DiffTag;

use super::Edit;
use crate::diff::{compare, split_lines};
use crate::fold::{Fold, Folded, lines};

/// How a file is written.
pub struct Style<'a> {
    text: &'a [u8],
    charset: OnceCell<Charset>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Charset {
    Utf8,
    /// UTF-8 with a few stray bytes.
    Damaged,
    /// Something else, such as Latin-1 or GBK. Only ASCII can be added to it without a guess.
    Unknown,
}

impl<'a> Style<'a> {
    pub fn of(text: &'a [u8]) -> Self {
        Self { text, charset: OnceCell::new() }
    }

    /// The bytes to put in place of `range`, which `edit.old_text` matched line for line. A line that the edit only
    /// repeats keeps its bytes. An error goes on from the words "newText".
    pub fn rewrite(&self, range: Range<usize>, edit: &Edit) -> Result<Vec<u8>, String> {
        let matched = &self.text[range.clone()];
        let (original, new): (Vec<_>, Vec<_>) = (lines(matched).collect(), lines(edit.new_text.as_bytes()).collect());
        let folded = [&edit.old_text, &edit.new_text].map(|text| Folded::new(text.as_bytes(), Fold::LineEnds));
        let [before, after] = folded.each_ref().map(|folded| split_lines(folded.text()));
        let usual_ending = self.ending_at(range.end);

        let mut bytes = Vec::new();
        for op in compare(&before, &after) {
            for (position, (content, ending)) in new[op.new_range()].iter().enumerate() {
                // The line that this one replaces, or else the nearest.
                let counterpart = (op.old_range().start + position).min(op.old_range().end.saturating_sub(1));
                let (old_content, old_ending) = original[counterpart];
                if op.tag() == DiffTag::Equal {
                    bytes.extend_from_slice(old_content);
                    bytes.extend_from_slice(old_ending);
                    continue;
                }
                self.encode(content, matched, &mut bytes)?;
                bytes.extend_from_slice(match (*ending, old_ending) {
                    (b"" | b"\r", _) => ending,
                    // A CR in a file of LFs is data, not the way that its lines end.
                    (_, b"" | b"\r") => usual_ending,
                    _ => old_ending,
                });
            }
        }
        Ok(bytes)
    }

    /// The ending of the line around `offset`, or of the one before it.
    fn ending_at(&self, offset: usize) -> &'static [u8] {
        let (before, after) = self.text.split_at(offset);
        match memchr::memchr(b'\n', after).map(|end| offset + end).or_else(|| memchr::memrchr(b'\n', before)) {
            Some(end) if self.text[..end].ends_with(b"\r") => b"\r\n",
            None if self.text.contains(&b'\r') => b"\r",
            _ => b"\n",
        }
    }

    /// The model sees bytes that are not UTF-8 as U+FFFD. A word that it copies from the match gets its bytes back.
    fn encode(&self, line: &[u8], matched: &[u8], bytes: &mut Vec<u8>) -> Result<(), String> {
        if line.is_ascii() || self.charset() == Charset::Utf8 {
            bytes.extend_from_slice(line);
            return Ok(());
        }
        for word in words(line) {
            let text = String::from_utf8_lossy(word);
            if word.is_ascii() || (self.charset() == Charset::Damaged && !text.contains(char::REPLACEMENT_CHARACTER)) {
                bytes.extend_from_slice(word);
                continue;
            }
            let mut sources = words(matched).filter(|source| String::from_utf8_lossy(source) == text);
            let source = sources.next().filter(|first| sources.all(|other| other == *first)).ok_or_else(|| {
                format!(
                    "has `{text}`, which cannot be written faithfully: the file is not valid UTF-8. Keep to ASCII and \
                     edit around other characters, or convert the file with a command."
                )
            })?;
            bytes.extend_from_slice(source);
        }
        Ok(())
    }

    fn charset(&self) -> Charset {
        *self.charset.get_or_init(|| {
            let (mut wide, mut invalid) = (0, 0);
            for chunk in self.text.utf8_chunks() {
                wide += chunk.valid().bytes().filter(|byte| *byte >= 0xc0).count();
                invalid += usize::from(!chunk.invalid().is_empty());
            }
            // Other charsets form valid sequences by chance, but seldom.
            match invalid {
                0 => Charset::Utf8,
                _ if wide > invalid * 2 => Charset::Damaged,
                _ => Charset::Unknown,
            }
        })
    }
}

/// Runs of letters, digits and bytes beyond ASCII, and the single bytes between them.
fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
    text.chunk_by(move |left, right| in_word(left) && in_word(right))
}
