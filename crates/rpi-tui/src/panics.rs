//! Keeps panic messages off a terminal that is in raw mode.

use std::panic::{self, PanicHookInfo};
use std::sync::mpsc::{self, Receiver};
use std::task::Waker;

type Hook = Box<dyn Fn(&PanicHookInfo<'_>) + Send + Sync>;

/// While this lives, the messages of every thread's panics are collected and not printed.
pub struct Panics {
    messages: Receiver<String>,
    previous: Option<Hook>,
}

impl Panics {
    pub fn collect(waker: Waker) -> Self {
        let (sender, messages) = mpsc::channel();
        let previous = Some(panic::take_hook());
        panic::set_hook(Box::new(move |panic| {
            if sender.send(panic.to_string().replace('\n', " ")).is_ok() {
                waker.wake_by_ref();
            }
        }));
        Self { messages, previous }
    }

    /// The messages since the last call.
    pub fn take(&self) -> impl Iterator<Item = String> {
        self.messages.try_iter()
    }
}

impl Drop for Panics {
    fn drop(&mut self) {
        if let Some(hook) = self.previous.take().filter(|_| !std::thread::panicking()) {
            panic::set_hook(hook);
        }
    }
}
