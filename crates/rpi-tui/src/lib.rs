//! The terminal interface: a client of one session, which may be local or remote.
//!
//! `event_loop` joins the `terminal`, the session's events and the `app`, a state machine that does no terminal I/O.
//! The app draws with `text`, `markdown`, `transcript`, `editor`, `dialog` and `reader`, and `screen` turns each frame
//! into the fewest bytes. `commands` and `keys` each hold one table that feeds dispatch, help and the manual.

mod app;
mod clipboard;
mod commands;
mod completion;
mod dialog;
mod editor;
mod event_loop;
mod external_editor;
mod highlight;
mod keys;
mod markdown;
mod options;
mod panics;
mod reader;
mod screen;
mod store;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod theme;
mod transcript;

use std::io::{self, IsTerminal};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use options::*;
use rpi_protocol::Client;
#[cfg(fuzzing)]
pub use {markdown::fuzz::markdown as fuzz_markdown, terminal::fuzz::keys as fuzz_keys};

use crate::app::App;
use crate::event_loop::EventLoop;
use crate::panics::Panics;
use crate::screen::Surface;
use crate::terminal::{HANG_UP, Terminal};

/// Runs the interface on this thread until the user quits, a signal arrives or the session ends.
///
/// Standard input and output must be a terminal. However this returns, the terminal is as it was found, with the
/// conversation left on it. A panic in the interface comes back as an error.
pub fn run(client: Client, options: Options) -> io::Result<Exit> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(io::Error::other("the interactive interface needs a terminal"));
    }
    let mut terminal = Terminal::open(options.terminal.extended_keys)?;
    let panics = Panics::collect(terminal.waker());
    let mut app = App::new(client.commands, options, terminal.size());
    let event_loop = EventLoop { terminal: &mut terminal, app: &mut app, events: client.events, panics: &panics };
    let ended = catch_unwind(AssertUnwindSafe(|| event_loop.run()));
    let closing = catch_unwind(AssertUnwindSafe(|| app.close()));
    // What made the loop panic may make closing panic too.
    let written = terminal.write(&closing.unwrap_or_else(|_| Surface::Pane.switches()[1].to_owned() + "\r\n"));
    let reason = match (ended, written) {
        (Err(_), _) => {
            let message = panics.take().next().unwrap_or_default();
            return Err(io::Error::other(format!("a bug stopped the interface: {message}")));
        }
        (Ok(Ok(reason)), _) => reason,
        (Ok(Err(error)), Ok(())) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
        (Ok(Err(_)), _) => ExitReason::Signal(HANG_UP),
    };
    Ok(Exit { reason, resumable: app.resumable() })
}
