//! Parses stored lines. That is most of the cost of opening a long session, so there it is spread over the cores.

use std::collections::VecDeque;
use std::convert::identity;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::line::Line;

/// A session that is smaller than this starts no thread.
const BATCH_BYTES: usize = 192 << 10;
const MAX_THREADS: usize = 6;

/// What could be made of one stored line.
pub(super) struct Parsed {
    pub line: Option<Line>,
    pub is_damaged: bool,
}

/// Calls `take`, in order, for each line that `read` passes to its argument.
pub(super) fn each<T>(read: impl FnOnce(&mut dyn FnMut(&[u8])) -> T, mut take: impl FnMut(Parsed)) -> T {
    let (mut batch, mut under_way, mut threads) = (Vec::new(), VecDeque::new(), None);
    let result = read(&mut |text| {
        batch.extend_from_slice(text);
        batch.push(b'\n');
        if batch.len() >= BATCH_BYTES {
            let most = threads.get_or_insert_with(|| thread::available_parallelism().map_or(1, usize::from));
            if under_way.len() == MAX_THREADS.min(*most) {
                under_way.pop_front().into_iter().flat_map(finish).for_each(&mut take);
            }
            under_way.push_back(start(std::mem::replace(&mut batch, Vec::with_capacity(BATCH_BYTES * 5 / 4))));
        }
    });
    let last = parse(&batch);
    under_way.into_iter().flat_map(finish).chain(last).for_each(take);
    result
}

/// A thread at work, or where none can be started, the work already done.
type Job = Result<JoinHandle<Vec<Parsed>>, Vec<Parsed>>;

fn start(batch: Vec<u8>) -> Job {
    let batch = Arc::new(batch);
    let shared = batch.clone();
    thread::Builder::new().spawn(move || parse(&shared)).map_err(|_| parse(&batch))
}

fn finish(job: Job) -> Vec<Parsed> {
    job.map_or_else(identity, |thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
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
