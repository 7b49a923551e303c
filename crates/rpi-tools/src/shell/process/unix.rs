//! Processes on Unix.
//!
//! Each command leads a session of its own, so it has no terminal and one signal reaches most of it. A process that
//! leaves the session is still known by its parents, or by a variable in its environment that marks the command.

#[path = "spawn.rs"]
mod spawn;
#[path = "table.rs"]
mod table;
#[path = "watchdog.rs"]
mod watchdog;

use std::collections::HashSet;
use std::io::{self, PipeReader};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, test_kill_process_group, waitpid};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::signal::unix::{self as signals, SignalKind};

use self::watchdog::Watchdog;
use super::{Ending, Launch};
use crate::lock;

/// The processes of one session's commands.
pub struct Family {
    /// The name of the variable that marks them. It is unique, so the marks of an outer rpi stay in place.
    variable: String,
    started: AtomicU64,
    watchdog: Mutex<Watchdog>,
}

impl Default for Family {
    fn default() -> Self {
        let variable = format!("RPI_COMMAND_{:016X}", fastrand::u64(..));
        Self { variable, started: AtomicU64::new(0), watchdog: Mutex::default() }
    }
}

impl Family {
    /// Ends whatever the model's commands left running. That gets `grace` to clean up.
    pub async fn end_all(&self, grace: Duration) {
        let (mark, deadline) = (self.tool_mark(), Instant::now() + grace);
        let doomed = if self.started.load(Ordering::Relaxed) > 0 {
            terminate_all(&mark, HashSet::new())
        } else {
            HashSet::new()
        };
        if !doomed.is_empty() {
            // They are not our children, so no signal tells of their end.
            while Instant::now() < deadline && !table::members(&mark, HashSet::new()).is_empty() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            kill_all(&mark, doomed);
        }
        lock(&self.watchdog).dismiss();
    }

    /// What the marks of all the model's commands start with.
    fn tool_mark(&self) -> String {
        format!("{}=tool", self.variable)
    }
}

/// A command's shell. Dropping it before it has exited kills the whole command.
pub struct Child {
    pid: Pid,
    /// Its variable and value.
    mark: String,
    family: Arc<Family>,
    exits: Option<signals::Signal>,
    /// Until the shell is reaped, no other process can get its id or its group's.
    ending: Option<Ending>,
    /// The processes that were asked to end. They stay known even if their parents obey.
    doomed: HashSet<Pid>,
    killed: bool,
}

impl Child {
    /// Also returns the pipe that has its stdout and stderr.
    pub fn spawn(launch: &Launch, family: Arc<Family>) -> io::Result<(Self, PipeReader)> {
        let number = family.started.fetch_add(1, Ordering::Relaxed);
        let mark = format!("{}={}-{number}.", family.variable, if launch.by_user { "user" } else { "tool" });
        let (reader, writer) = io::pipe()?;
        let pid = spawn::in_new_session(launch, &mark, writer.into())?;
        Ok((Self { pid, mark, family, exits: None, ending: None, doomed: HashSet::new(), killed: false }, reader))
    }

    pub fn id(&self) -> u32 {
        self.pid.as_raw_pid().unsigned_abs()
    }

    /// Waits for the shell alone. The future may be dropped.
    pub async fn wait(&mut self) -> io::Result<Ending> {
        loop {
            if let Some(ending) = &self.ending {
                return Ok(ending.clone());
            }
            match &mut self.exits {
                Some(exits) => _ = exits.recv().await,
                None => self.exits = Some(signals::signal(SignalKind::child())?),
            }
            if let Some((_, status)) = waitpid(Some(self.pid), WaitOptions::NOHANG)? {
                self.ending =
                    status.terminating_signal().map(Ending::Signalled).or(status.exit_status().map(Ending::Exited));
                if test_kill_process_group(self.pid).is_ok() {
                    // It has left something running, which the watchdog will know by its mark.
                    self.end_with_rpi();
                }
                lock(&self.family.watchdog).forget(self.pid);
            }
        }
    }

    /// Sees to it that the command ends even if rpi is killed. Commands that end at once never pay for this.
    pub fn end_with_rpi(&self) {
        lock(&self.family.watchdog).watch(self.pid, &self.family.tool_mark());
    }

    /// Asks every process of the command to end.
    pub fn terminate(&mut self) {
        self.doomed = terminate_all(&self.mark, self.roots());
    }

    pub fn kill(&mut self) {
        if !std::mem::replace(&mut self.killed, true) {
            kill_all(&self.mark, self.roots());
            if self.ending.is_none() {
                // Where processes cannot be listed, this is all that works.
                _ = kill_process_group(self.pid, Signal::KILL);
            }
        }
    }

    fn roots(&self) -> HashSet<Pid> {
        self.doomed.iter().copied().chain(self.ending.is_none().then_some(self.pid)).collect()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.ending.is_none() {
            self.kill();
            lock(&self.family.watchdog).forget(self.pid);
            // A process that is stuck in the kernel dies only when it comes out.
            let pid = self.pid;
            _ = std::thread::Builder::new().spawn(move || waitpid(Some(pid), WaitOptions::empty()));
        }
    }
}

/// Asks the processes of [`table::members`] to end, and returns them.
fn terminate_all(mark: &str, roots: HashSet<Pid>) -> HashSet<Pid> {
    let members = table::members(mark, roots);
    // Some may have ended already.
    members.iter().for_each(|pid| _ = kill_process(*pid, Signal::TERM));
    members
}

/// Kills the processes of [`table::members`], and any that they start meanwhile.
fn kill_all(mark: &str, mut known: HashSet<Pid>) {
    let mut killed = HashSet::new();
    // A killed process starts no more, so only a fork bomb needs more than a round or two.
    for _ in 0..20 {
        known = table::members(mark, known);
        if known.is_subset(&killed) {
            break;
        }
        for pid in known.iter().filter(|pid| killed.insert(**pid)) {
            // It may have ended already, or belong to root.
            _ = kill_process(*pid, Signal::KILL);
        }
    }
}

const FLOOD: usize = 1 << 20;

pub struct Output {
    pipe: pipe::Receiver,
    /// How much has come, up to [`FLOOD`].
    total: usize,
}

impl Output {
    pub fn new(pipe: PipeReader) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        Ok(Self { pipe: pipe::Receiver::from_owned_fd_unchecked(pipe.into())?, total: 0 })
    }

    /// Appends what has come to the spare room in `buffer`, and returns how much: 0 at the end, or after an error.
    pub async fn read(&mut self, buffer: &mut Vec<u8>) -> usize {
        let length = self.pipe.read_buf(buffer).await.unwrap_or(0);
        // A flood gets a larger pipe, so that it goes on while the last piece is saved. A refusal only costs time.
        #[cfg(target_os = "linux")]
        if self.total < FLOOD && self.total + length >= FLOOD {
            _ = rustix::pipe::fcntl_setpipe_size(&self.pipe, FLOOD);
        }
        self.total = FLOOD.min(self.total + length);
        length
    }
}

/// What follows a signal's number, such as ` (SIGKILL)`.
pub fn signal_name(signal: i32) -> &'static str {
    match signal {
        libc::SIGHUP => " (SIGHUP)",
        libc::SIGINT => " (SIGINT)",
        libc::SIGILL => " (SIGILL)",
        libc::SIGABRT => " (SIGABRT)",
        libc::SIGBUS => " (SIGBUS)",
        libc::SIGFPE => " (SIGFPE)",
        libc::SIGKILL => " (SIGKILL)",
        libc::SIGSEGV => " (SIGSEGV)",
        libc::SIGPIPE => " (SIGPIPE)",
        libc::SIGTERM => " (SIGTERM)",
        _ => "",
    }
}

pub fn stop_command(pid: u32) -> String {
    format!("kill -- -{pid}")
}
