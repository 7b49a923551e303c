//! The real terminal: its modes, its input and the signals that concern it.

#[cfg(unix)]
mod decoder;
#[cfg(all(unix, any(test, fuzzing)))]
pub mod fuzz;
mod input;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::io;
use std::process::{Command, ExitStatus};
use std::task::Waker;
use std::time::{Duration, Instant};

pub use input::Input;
#[cfg(unix)]
use unix::Device;
#[cfg(windows)]
use windows::Device;

use crate::screen::Size;

/// The signal that stands for a terminal that has gone away.
pub const HANG_UP: i32 = 1;

/// How long the terminal's answers are waited for, where they matter. Typing never waits for them.
pub const ANSWER_WAIT: Duration = Duration::from_millis(150);

/// Saves the title, and turns on bracketed paste and focus reports.
const MODES_ON: &str = "\x1b[22;0t\x1b[?2004h\x1b[?1004h";
const MODES_OFF: &str = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1004l\x1b[?2004l\x1b[23;0t";
/// The kitty keyboard protocol, and xterm's counterpart for the terminals that lack it.
const KEYS_ON: &str = "\x1b[>4;1m\x1b[>5u";
const KEYS_OFF: &str = "\x1b[<u\x1b[>4m";
/// Asks for the background colour, then for something that every terminal answers, which marks the end.
const QUERIES: &str = "\x1b]11;?\x1b\\\x1b[c";

/// The terminal in raw mode. Dropping it puts every mode back.
pub struct Terminal {
    device: Device,
    extended_keys: bool,
    taken: bool,
    unanswered: bool,
}

impl Terminal {
    pub fn open(extended_keys: bool) -> io::Result<Self> {
        let mut terminal = Self { device: Device::open()?, extended_keys, taken: false, unanswered: true };
        terminal.take()?;
        terminal.write(QUERIES)?;
        Ok(terminal)
    }

    pub fn size(&self) -> Size {
        // A serial line or a fresh pseudo-terminal has no size.
        let known = self.device.size().filter(|size| size.width > 0 && size.height > 0);
        known.unwrap_or(Size { width: 80, height: 24 })
    }

    /// Makes a pending or the next [`Self::read`] return.
    pub fn waker(&self) -> Waker {
        self.device.waker()
    }

    pub fn write(&mut self, text: &str) -> io::Result<()> {
        self.device.write(text.as_bytes())
    }

    /// Waits for input, a signal, the waker or the deadline.
    pub fn read(&mut self, deadline: Option<Instant>) -> io::Result<Vec<Input>> {
        let (mut events, mut inputs) = (Vec::new(), Vec::new());
        self.device.read(deadline, &mut events, &mut inputs)?;
        // A paste that is not bracketed arrives in pieces.
        let mut seen = 0;
        while events.len() > seen && input::may_be_paste(&events) {
            seen = events.len();
            let pause = Instant::now() + Duration::from_millis(if seen > 256 { 50 } else { 5 });
            while events.len() == seen && Instant::now() < pause {
                self.device.read(Some(pause), &mut events, &mut inputs)?;
            }
        }
        inputs.splice(0..0, input::inputs(events));
        self.unanswered &= !inputs.contains(&Input::Answered);
        Ok(inputs)
    }

    /// Runs a program on the terminal as it was found. `None` means that a signal for this one ended it.
    pub fn lend(&mut self, mut command: Command) -> io::Result<Option<ExitStatus>> {
        self.release()?;
        let status = command.spawn().and_then(|child| self.device.wait_for(child));
        self.take().and(status)
    }

    /// Stops the process until the shell continues it.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.release()?;
        self.device.stop()?;
        self.take()
    }

    fn take(&mut self) -> io::Result<()> {
        self.device.enter_raw_mode()?;
        self.taken = true;
        self.write(&[MODES_ON, if self.extended_keys { KEYS_ON } else { "" }].concat())
    }

    fn release(&mut self) -> io::Result<()> {
        if !std::mem::take(&mut self.taken) {
            return Ok(());
        }
        let written = self.write(&[if self.extended_keys { KEYS_OFF } else { "" }, MODES_OFF].concat());
        // An answer that came later would be typed into the shell.
        let deadline = Instant::now() + ANSWER_WAIT;
        while self.unanswered && Instant::now() < deadline && self.read(Some(deadline)).is_ok() {}
        self.unanswered = false;
        self.device.leave_raw_mode().and(written)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // This fails only if the terminal is gone, and then nothing is left to restore.
        let _ = self.release();
    }
}
