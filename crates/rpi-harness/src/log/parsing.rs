//! Parses stored lines. That is most of the cost of opening a long session, so there it is spread over the cores.

use std::collections::VecDeque;
use std::sync::{Barrier, Mutex};
use std::thread;

use super::line::Line;
use crate::lock;

const BATCH_BYTES: usize = 32 << 10;
/// With more batches than this waiting for each helper, the reader hires another, or else does one itself.
const BACKLOG: usize = 2;
const MAX_THREADS: usize = 6;

/// What could be made of one stored line.
pub(super) struct Parsed {
    pub line: Option<Line>,
    pub is_damaged: bool,
}

#[derive(Default)]
struct Batches {
    /// Each with its place in `parsed`.
    waiting: VecDeque<(usize, Vec<u8>)>,
    parsed: Vec<Option<Vec<Parsed>>>,
}

impl Batches {
    /// Returns how many now wait.
    fn add(&mut self, text: Vec<u8>) -> usize {
        self.waiting.push_back((self.parsed.len(), text));
        self.parsed.push(None);
        self.waiting.len()
    }
}

/// Calls `take`, in order, for each line that `read` passes to its argument.
pub(super) fn each<T>(read: impl FnOnce(&mut dyn FnMut(&[u8])) -> T, mut take: impl FnMut(Parsed)) -> T {
    let (batches, mut taken) = (Mutex::<Batches>::default(), 0);
    let parse_one = || {
        let (place, text) = lock(&batches).waiting.pop_front()?;
        let lines = parse(&text);
        lock(&batches).parsed[place] = Some(lines);
        Some(())
    };
    let parse_all = || while parse_one().is_some() {};
    // A new thread often waits on its parent's core. If both stop once, each wakes on a free one.
    let started = Barrier::new(2);
    let help = || {
        started.wait();
        parse_all();
    };
    let mut take_ready = || {
        let ready = |place| lock(&batches).parsed.get_mut(place).and_then(Option::take);
        while let Some(lines) = ready(taken) {
            lines.into_iter().for_each(&mut take);
            taken += 1;
        }
    };
    let result = thread::scope(|scope| {
        let (mut text, mut helpers, mut cores) = (Vec::new(), Vec::<thread::ScopedJoinHandle<'_, ()>>::new(), None);
        let result = read(&mut |line| {
            text.extend_from_slice(line);
            text.push(b'\n');
            if text.len() < BATCH_BYTES {
                return;
            }
            let waiting = lock(&batches).add(std::mem::replace(&mut text, Vec::with_capacity(BATCH_BYTES * 2)));
            helpers.retain(|helper| !helper.is_finished());
            if waiting > BACKLOG * helpers.len().max(1) {
                let cores = *cores.get_or_insert_with(|| thread::available_parallelism().map_or(1, usize::from));
                let is_core_free = helpers.len() + 1 < cores.min(MAX_THREADS);
                match is_core_free.then(|| thread::Builder::new().spawn_scoped(scope, help)) {
                    Some(Ok(helper)) => {
                        helpers.push(helper);
                        started.wait();
                    }
                    _ => _ = parse_one(),
                }
            }
            take_ready();
        });
        lock(&batches).add(text);
        parse_all();
        result
    });
    take_ready();
    result
}

fn parse(batch: &[u8]) -> Vec<Parsed> {
    let mut start = 0;
    let one = |end| {
        let text = &batch[std::mem::replace(&mut start, end + 1)..end];
        let line = Line::parse(text).ok();
        let is_damaged = if line.is_some() { memchr::memchr(0, text).is_some() } else { !text.trim_ascii().is_empty() };
        Parsed { line, is_damaged }
    };
    memchr::memchr_iter(b'\n', batch).map(one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_many_batches_come_in_order() {
        let (filler, mut seen) = ("x".repeat(BATCH_BYTES / 10), Vec::new());
        let text = |seq| if seq == 77 { "{".to_owned() } else { format!(r#"{{"kind":"{filler}","seq":{seq}}}"#) };
        let note = |parsed: Parsed| match parsed.line {
            Some(Line::Unknown { seq }) => seen.push((seq, parsed.is_damaged)),
            _ => seen.push((77, parsed.is_damaged)),
        };
        each(|line| (0..105).for_each(|seq| line(text(seq).as_bytes())), note);
        assert_eq!(seen, (0..105).map(|seq| (seq, seq == 77)).collect::<Vec<_>>());
    }
}
