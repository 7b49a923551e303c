//! Spreads a recursive walk over a few threads, which exist only while there is work for them.

use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

/// More would mostly wait for the disk or for the store.
const MAX_THREADS: usize = 6;

static HELPERS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS) - 1);

#[derive(Default)]
pub struct Crew {
    /// Threads at work, besides the first.
    busy: AtomicUsize,
}

impl Crew {
    /// The results for all `items`, in no order. Helpers join in when they are free, once `worthwhile` says so.
    pub fn map<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> R + Sync,
        worthwhile: impl Fn() -> bool,
    ) -> Vec<R> {
        let taken = AtomicUsize::new(0);
        let next = || items.get(taken.fetch_add(1, Relaxed));
        let help = || {
            let results: Vec<_> = std::iter::from_fn(next).map(&work).collect();
            self.busy.fetch_sub(1, Relaxed);
            results
        };
        let hire = || self.busy.try_update(Relaxed, Relaxed, |busy| (busy < *HELPERS).then_some(busy + 1)).is_ok();
        thread::scope(|scope| {
            let (mut results, mut helpers) = (Vec::new(), Vec::new());
            while let Some(item) = next() {
                while taken.load(Relaxed) + helpers.len() < items.len() && worthwhile() && hire() {
                    // A thread that cannot start leaves its share to the others.
                    helpers.extend(thread::Builder::new().spawn_scoped(scope, help));
                }
                results.push(work(item));
            }
            for helper in helpers {
                results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            results
        })
    }
}
