//! Text with the differences taken out that a model cannot see, and the way back to the original bytes.

use std::borrow::Cow;
use std::iter::once;

use icu_normalizer::DecomposingNormalizerBorrowed;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    /// CRLF and a lone CR become LF.
    LineEnds,
    /// Also drops blanks at the ends of lines, makes quotes, dashes and spaces plain, decomposes as NFKD does, and
    /// reads bytes that are not UTF-8 as U+FFFD. Every line end stays one line end.
    Loose,
}

pub struct Folded<'a> {
    text: Cow<'a, [u8]>,
    /// In order. Between them, folded and original bytes correspond one to one.
    changes: Vec<Change>,
}

/// Original bytes that were folded as a unit.
struct Change {
    start: usize,
    end: usize,
    original_end: usize,
}

impl<'a> Folded<'a> {
    pub fn new(original: &'a [u8], fold: Fold) -> Self {
        if fold == Fold::LineEnds && memchr::memchr(b'\r', original).is_none() {
            return Self { text: Cow::Borrowed(original), changes: Vec::new() };
        }
        let mut builder = Builder { text: Vec::with_capacity(original.len()), changes: Vec::new(), read: 0 };
        for (content, ending) in lines(original) {
            let kept = if fold == Fold::Loose && !ending.is_empty() { content.trim_ascii_end() } else { content };
            if fold == Fold::Loose && !kept.is_ascii() {
                builder.push_plain(kept);
            } else {
                builder.keep(kept);
            }
            match content.len() - kept.len() + ending.len() {
                0 => {}
                1 => builder.keep(b"\n"),
                length => builder.replace(length, b"\n"),
            }
        }
        Self { text: Cow::Owned(builder.text), changes: builder.changes }
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// Where an offset of the folded text lies in the original. `None` in the middle of a character's expansion.
    pub fn original_offset(&self, offset: usize) -> Option<usize> {
        match self.changes[..self.changes.partition_point(|change| change.start < offset)].last() {
            None => Some(offset),
            Some(change) => offset.checked_sub(change.end).map(|past| change.original_end + past),
        }
    }
}

struct Builder {
    text: Vec<u8>,
    changes: Vec<Change>,
    /// How many original bytes have been folded.
    read: usize,
}

impl Builder {
    fn keep(&mut self, bytes: &[u8]) {
        self.text.extend_from_slice(bytes);
        self.read += bytes.len();
    }

    fn replace(&mut self, length: usize, with: &[u8]) {
        let start = self.text.len();
        self.text.extend_from_slice(with);
        self.read += length;
        self.changes.push(Change { start, end: self.text.len(), original_end: self.read });
    }

    fn push_plain(&mut self, bytes: &[u8]) {
        let mut folded = String::new();
        for chunk in bytes.utf8_chunks() {
            for character in chunk.valid().chars() {
                folded.clear();
                if character.is_ascii() {
                    folded.push(character);
                } else {
                    folded.extend(DecomposingNormalizerBorrowed::new_nfkd().normalize_iter(once(character)).map(plain));
                }
                if folded.chars().eq([character]) {
                    self.keep(folded.as_bytes());
                } else {
                    self.replace(character.len_utf8(), folded.as_bytes());
                }
            }
            if !chunk.invalid().is_empty() {
                self.replace(chunk.invalid().len(), "\u{fffd}".as_bytes());
            }
        }
    }
}

fn plain(character: char) -> char {
    match character {
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        other => other,
    }
}

/// Each line's content and its ending: LF, CRLF, a lone CR, or none at the end of the text.
pub fn lines(mut text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let (content, rest) = text.split_at(memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len()));
        let (ending, rest) = rest.split_at(if rest.starts_with(b"\r\n") { 2 } else { rest.len().min(1) });
        text = rest;
        (!content.is_empty() || !ending.is_empty()).then_some((content, ending))
    })
}
