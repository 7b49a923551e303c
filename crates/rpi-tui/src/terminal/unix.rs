//! A Unix terminal on standard input and output.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid, Signal};
use rustix::termios::{self, OptionalActions, Termios};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;
use termina::Event;

use super::Input;
use super::decoder::Decoder;
use crate::screen::Size;

pub struct Device {
    input: File,
    output: File,
    original: Termios,
    decoder: Decoder,
    /// How many of the bytes still to be read were typed in line mode, which turned each Enter into a line feed.
    typed_ahead: usize,
    /// Its pipe also carries the waker's calls.
    signals: SignalDelivery<UnixStream, SignalOnly>,
    /// Signals that the next read reports.
    held: Vec<i32>,
    alarm: Arc<Alarm>,
    /// While it is set, Ctrl+Z stops this process along with the one that has the terminal.
    cooked: Arc<AtomicBool>,
}

struct Alarm(UnixStream);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        // A full pipe wakes the reader just as well.
        let _ = (&self.0).write(&[0]);
    }
}

impl Device {
    pub fn open() -> io::Result<Self> {
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let original = termios::tcgetattr(&input)?;
        let (read, write) = UnixStream::pair()?;
        write.set_nonblocking(true)?;
        let alarm = Arc::new(Alarm(write.try_clone()?));
        let wanted = [SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH];
        let signals = SignalDelivery::with_pipe(read, write, SignalOnly, wanted)?;
        let cooked = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register_conditional_default(SIGTSTP, cooked.clone())?;
        Ok(Self {
            input,
            output,
            original,
            decoder: Decoder::default(),
            typed_ahead: 0,
            signals,
            held: Vec::new(),
            alarm,
            cooked,
        })
    }

    pub fn enter_raw_mode(&mut self) -> io::Result<()> {
        if self.cooked.swap(false, Ordering::Relaxed) {
            self.hold_signals();
        }
        let mut raw = self.original.clone();
        raw.make_raw();
        // `Now` keeps the keys that were typed ahead.
        termios::tcsetattr(&self.input, OptionalActions::Now, &raw)?;
        self.typed_ahead = rustix::io::ioctl_fionread(&self.input)? as usize;
        Ok(())
    }

    pub fn leave_raw_mode(&mut self) -> io::Result<()> {
        self.cooked.store(true, Ordering::Relaxed);
        Ok(termios::tcsetattr(&self.input, OptionalActions::Now, &self.original)?)
    }

    pub fn size(&self) -> Option<Size> {
        let size = termios::tcgetwinsize(&self.output).ok()?;
        Some(Size { width: size.ws_col.into(), height: size.ws_row.into() })
    }

    pub fn waker(&self) -> Waker {
        self.alarm.clone().into()
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.output.write_all(bytes)
    }

    pub fn read(&mut self, until: Option<Instant>, events: &mut Vec<Event>, other: &mut Vec<Input>) -> io::Result<()> {
        if let Some(signal) = self.held.pop() {
            other.push(Input::Signal(signal));
            return Ok(());
        }
        // A long paste comes a few kilobytes at a time, and there is nothing to draw in between.
        while self.read_once(until, events, other)? && events.is_empty() && self.decoder.is_pasting() {}
        Ok(())
    }

    /// Returns whether there was input, and nothing else.
    fn read_once(
        &mut self,
        until: Option<Instant>,
        events: &mut Vec<Event>,
        other: &mut Vec<Input>,
    ) -> io::Result<bool> {
        let until = until.into_iter().chain(self.decoder.deadline()).min();
        let mut sources =
            [PollFd::new(&self.input, PollFlags::IN), PollFd::new(self.signals.get_read(), PollFlags::IN)];
        wait(&mut sources, until)?;
        let [typed, signalled] = sources.map(|source| !source.revents().is_empty());
        if signalled {
            for signal in self.signals.pending() {
                other.push(match signal {
                    SIGWINCH => Input::Resized,
                    SIGTSTP => Input::Suspend,
                    // After a stop that could not be caught, the shell has set its own line mode.
                    SIGCONT => self.enter_raw_mode().map(|()| Input::Resized)?,
                    _ => Input::Signal(signal),
                });
            }
        }
        if typed {
            let mut buffer = [0; 16_384];
            let length = self.input.read(&mut buffer)?;
            if length == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let early = buffer.iter_mut().take(std::mem::take(&mut self.typed_ahead));
            early.filter(|byte| **byte == b'\n').for_each(|byte| *byte = b'\r');
            self.decoder.feed(&buffer[..length], events);
        } else if self.decoder.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
            self.decoder.time_out(events);
        }
        Ok(typed && !signalled)
    }

    /// Waits for a program that has the terminal. A signal that ends this one ends it first, and gives `None`.
    pub fn wait_for(&mut self, mut child: Child) -> io::Result<Option<ExitStatus>> {
        let (id, waker, (sender, ended)) = (Pid::from_child(&child), self.waker(), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            if sender.send(child.wait()).is_ok() {
                waker.wake();
            }
        })?;
        loop {
            self.hold_signals();
            if let Ok(status) = ended.try_recv() {
                return status.map(|status| self.held.is_empty().then_some(status));
            }
            if !self.held.is_empty() {
                // It gets a moment to give the terminal back.
                let _ = process::kill_process(id, Signal::TERM);
                if ended.recv_timeout(Duration::from_secs(1)).is_err() {
                    let _ = process::kill_process(id, Signal::KILL);
                }
                return Ok(None);
            }
            self.wait_for_signal()?;
        }
    }

    /// Stops the whole job, unless it leads the terminal's session, where no shell could continue it.
    pub fn stop(&mut self) -> io::Result<()> {
        if process::getsid(None)? != process::getpgrp() {
            process::kill_current_process_group(Signal::STOP)?;
            // Another thread may take the signal, and this one runs on meanwhile.
            while !self.hold_signals().contains(&SIGCONT) {
                self.wait_for_signal()?;
            }
        }
        Ok(())
    }

    fn wait_for_signal(&self) -> io::Result<()> {
        wait(&mut [PollFd::new(self.signals.get_read(), PollFlags::IN)], None)
    }

    /// Takes the signals that came while another program had the terminal, and keeps those that end this one too.
    fn hold_signals(&mut self) -> Vec<i32> {
        let signals: Vec<_> = self.signals.pending().collect();
        self.held.extend(signals.iter().filter(|signal| [SIGHUP, SIGTERM].contains(signal)));
        signals
    }
}

fn wait(sources: &mut [PollFd<'_>], until: Option<Instant>) -> io::Result<()> {
    let timeout = until.and_then(|until| until.saturating_duration_since(Instant::now()).try_into().ok());
    rustix::io::retry_on_intr(|| poll(sources, timeout.as_ref()))?;
    Ok(())
}
