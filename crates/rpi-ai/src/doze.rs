//! Fewer wake-ups for a fast stream. Waking for each of its packets costs more than all that is done with them.

use std::cell::Cell;
use std::time::{Duration, Instant};

const NAP: Duration = Duration::from_millis(8);

thread_local! {
    static FAST_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Sleeps for 8 ms if this thread is receiving an answer at 500 packets a second or more, and otherwise returns at once.
///
/// It is for Tokio's `on_thread_park`, on a current-thread runtime whose other work can wait that long.
pub fn doze() {
    if FAST_UNTIL.get().is_some_and(|until| Instant::now() < until) {
        std::thread::sleep(NAP);
    }
}

/// Says for how long a fast stream can be expected to go on, or that there is none.
pub(crate) fn expect_packets(period: Option<Duration>) {
    FAST_UNTIL.set(period.map(|period| Instant::now() + period));
}
