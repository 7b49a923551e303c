//! Opens the full-screen reader and keeps its transcript up to date.
//!
//! The interface holds no transcript of its own. The reader's is fetched when it opens and dropped when it closes.

use std::collections::VecDeque;
use std::sync::Arc;

use rpi_protocol::{Command, Entry, Reply};

use super::App;
use crate::keys::{Key, Keymap};
use crate::reader::Reader;
use crate::screen::{Live, Size};
use crate::transcript::{Feed, Item, Ledger};

/// The first page is small, so that something shows at once.
const FIRST_PAGE: usize = 200;
const PAGE: usize = 2_000;
/// An unfinished answer is drawn whole, so one of more bytes is drawn again only once it has grown by a share.
const LONG_ANSWER: usize = 32_000;

pub struct Reading {
    reader: Reader,
    /// Set when the reader shows the conversation.
    source: Option<Source>,
}

#[derive(Default)]
struct Source {
    entries: VecDeque<Arc<Entry>>,
    ledger: Ledger,
    /// Whether the first page has come. It holds every entry that was announced before it.
    loaded: bool,
    /// The length of the unfinished answer that the reader has.
    unfinished: usize,
}

impl Reading {
    pub fn add(&mut self, entry: &Arc<Entry>) {
        if let Some(source) = self.source.as_mut().filter(|source| source.loaded) {
            source.entries.push_back(entry.clone());
            source.unfinished = 0;
            self.reader.document.append(source.ledger.items(entry));
        }
    }

    pub fn draw(&mut self, size: Size, feed: &Feed, keys: &Keymap, alert: Option<&str>) -> Live {
        if let Some(source) = self.source.as_mut().filter(|source| source.loaded) {
            let (shown, bytes) = (source.unfinished, feed.unfinished_bytes());
            if shown < LONG_ANSWER || !(shown..shown + shown / 16).contains(&bytes) {
                self.reader.document.set_unfinished(feed.unfinished_items());
                source.unfinished = bytes;
            }
        }
        self.reader.draw(size, &feed.look, keys, alert)
    }
}

impl App {
    pub fn open_diff(&mut self, items: Vec<Item>) {
        self.reading = Some(Reading { reader: Reader::diff(items), source: None });
    }

    pub(super) fn open_transcript(&mut self) {
        self.reading = Some(Reading { reader: Reader::transcript(), source: Some(Source::default()) });
        self.fetch_entries(None, FIRST_PAGE);
    }

    pub(super) fn toggle_transcript(&mut self) {
        if self.reading.take().is_none() {
            self.open_transcript();
        }
    }

    pub(super) fn search_transcript(&mut self) {
        self.open_transcript();
        self.reading.iter_mut().for_each(|reading| reading.reader.start_search());
    }

    fn fetch_entries(&mut self, before: Option<String>, limit: usize) {
        self.ask(Command::GetEntries { before: before.clone(), limit }, move |app, reply| {
            let (Reply::Entries(page), Some(Reading { reader, source: Some(source) })) = (reply, &mut app.reading)
            else {
                return;
            };
            // The reader may have been closed and opened again since this page was asked for.
            if source.entries.front().map(|entry| &entry.id) != before.as_ref() {
                return;
            }
            page.entries.into_iter().rev().for_each(|entry| source.entries.push_front(entry));
            // Items are made from the oldest entry on, so the pages in between wait for the last.
            if before.is_none() || !page.has_older {
                (source.ledger, source.loaded, source.unfinished) = (Ledger::default(), true, 0);
                let mut items: Vec<_> = source.entries.iter().flat_map(|entry| source.ledger.items(entry)).collect();
                if app.status.is_none() {
                    items.extend(source.ledger.close_with([]));
                }
                reader.reach_back(items);
            }
            if let Some(oldest) = source.entries.front().filter(|_| page.has_older).map(|entry| entry.id.clone()) {
                app.fetch_entries(Some(oldest), PAGE);
            }
        });
    }

    /// Returns whether the reader took the key. An empty one gives way to typing.
    pub(super) fn reader_key(&mut self, key: Key) -> bool {
        let Some(Reading { reader, source }) = &mut self.reading else { return false };
        let gives_way = source.is_some() && !self.has_conversation && !reader.is_typing() && key.char().is_some();
        if gives_way || !reader.key(key, &self.keys) {
            self.reading = None;
        }
        !gives_way
    }

    /// A paste that is not for the search closes the reader, so that it can be seen in the draft.
    pub(super) fn reader_paste(&mut self, text: &str) -> bool {
        self.reading.take_if(|reading| !reading.reader.is_typing());
        self.reading.as_mut().map(|reading| reading.reader.paste(text)).is_some()
    }
}
