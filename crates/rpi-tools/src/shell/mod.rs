//! Runs commands, in the foreground or as jobs.

mod capture;
mod jobs;
mod launch;
#[cfg_attr(unix, path = "process/unix.rs")]
#[cfg_attr(windows, path = "process/windows.rs")]
mod process;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use rpi_agent::{Call, CancellationToken, ToolError};
use rpi_protocol::{ShellRun, ToolDetails, ToolOutput};
use tokio::time::{Instant, sleep_until, timeout_at};

use self::capture::{Capture, Tail};
pub use self::jobs::{JobChange, Jobs};
use self::launch::Launch;
pub use self::launch::{Dialect, find_powershell};
use self::process::{Child, Family, Output};
use crate::Workspace;
use crate::sandbox::Jail;

/// How often new output is shown.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// A command that is silent this long after what looks like a prompt seems to be waiting for an answer.
const PROMPT_SILENCE: Duration = Duration::from_secs(2);
/// How long output may trail the shell's exit, as that of a process substitution does.
const LINGER: Duration = Duration::from_millis(100);
/// How long processes get to clean up, such as git's removing its lock, before they are killed.
const GRACE: Duration = Duration::from_millis(500);
/// An interrupted call must return at once.
const INTERRUPT_GRACE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Shell {
    pub jobs: Jobs,
    family: Arc<Family>,
}

impl Shell {
    pub async fn shutdown(&self) {
        self.jobs.stop_all().await;
        self.family.end_all(GRACE).await;
    }
}

pub struct Request<'a> {
    pub command: &'a str,
    pub dialect: Dialect,
    pub jail: Option<Arc<Jail>>,
    pub timeout: Option<Duration>,
    pub background: bool,
    /// What the user's own command leaves running, such as an editor, may outlive rpi.
    pub by_user: bool,
}

pub struct Outcome {
    pub tail: Tail,
    pub ending: Ending,
}

/// Its text goes on from the word "Command".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    #[cfg_attr(windows, expect(dead_code))]
    Signalled(i32),
    TimedOut(Duration),
    Interrupted,
    /// It has not ended: it goes on as a job.
    Job {
        id: u32,
        pid: u32,
        log_path: String,
    },
}

impl Ending {
    /// As a shell would report it.
    pub fn exit_code(&self) -> Option<i32> {
        match self {
            Self::Exited(code) => Some(*code),
            Self::Signalled(signal) => Some(128 + signal),
            Self::TimedOut(_) | Self::Interrupted | Self::Job { .. } => None,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(formatter, "exited with code {code}"),
            Self::Signalled(signal) => {
                write!(formatter, "was killed by signal {signal}{}", process::signal_name(*signal))
            }
            Self::TimedOut(timeout) => write!(formatter, "timed out after {}s", timeout.as_secs_f64()),
            Self::Interrupted => write!(formatter, "was interrupted"),
            Self::Job { id, pid, log_path } => write!(
                formatter,
                "runs in the background as job {id}, and you will be told when it ends. Its output goes to \
                 {log_path}. To stop it: {}",
                process::stop_command(*pid)
            ),
        }
    }
}

/// Runs a command until it ends or becomes a job. Dropping the future kills it.
pub async fn run(workspace: &Workspace, request: Request<'_>, call: &Call) -> Result<Outcome, ToolError> {
    let (launch, script) = Launch::new(workspace, &request)?;
    let family = workspace.shell.family.clone();
    let spawn = move || Child::spawn(&launch, family);
    let spawned = match &request.jail {
        Some(jail) => jail.run(spawn).await,
        None => spawn(),
    };
    let cwd = workspace.config.cwd.display();
    let (child, pipe) = spawned.map_err(|error| format!("Cannot start the shell in {cwd}: {error}."))?;
    let mut running = Running {
        child,
        output: Some(Output::new(pipe)?),
        capture: Capture::new(&workspace.config),
        deadline: request.timeout.and_then(|timeout| Some((Instant::now().checked_add(timeout)?, timeout))),
        _script: script,
    };

    let jobs = &workspace.shell.jobs;
    if !request.background {
        let mut detach = jobs.detach.subscribe();
        tokio::select! {
            ending = running.follow(&call.cancel, INTERRUPT_GRACE, Some(call)) => {
                return Ok(Outcome { ending: ending?, tail: running.finish() });
            }
            _ = detach.changed() => {}
        }
    }
    let tail = running.capture.tail();
    Ok(Outcome { tail, ending: jobs.adopt(request.command, running)? })
}

pub async fn run_for_user(workspace: &Workspace, command: &str, call: &Call) -> ShellRun {
    let request =
        Request { command, dialect: Dialect::Bash, jail: None, timeout: None, background: false, by_user: true };
    let started = ShellRun { command: command.to_owned(), ..ShellRun::default() };
    match run(workspace, request, call).await {
        Ok(Outcome { tail, ending }) => ShellRun {
            exit_code: ending.exit_code(),
            cancelled: ending == Ending::Interrupted,
            truncated: tail.truncation.is_some(),
            full_output_path: tail.log_path,
            output: match ending {
                Ending::Job { .. } => crate::output::with_paragraph(tail.text, &format!("Command {ending}")),
                _ => tail.text,
            },
            ..started
        },
        // The code that a shell gives to a command that it cannot start.
        Err(error) => ShellRun { output: error.to_string(), exit_code: Some(126), ..started },
    }
}

/// A command under way.
struct Running {
    child: Child,
    /// `None` once every process has closed it.
    output: Option<Output>,
    capture: Capture,
    deadline: Option<(Instant, Duration)>,
    _script: Option<tempfile::TempPath>,
}

impl Running {
    /// Collects output until the shell exits, the time is up or `stop` fires, and shows it through `call`. It may be
    /// dropped and called again.
    async fn follow(&mut self, stop: &CancellationToken, grace: Duration, call: Option<&Call>) -> io::Result<Ending> {
        // When to show progress next, and how much output had come when it was last shown.
        let (mut next_show, mut shown) = (call.map(|_| Instant::now() + PROGRESS_INTERVAL), 0);
        let (ending, grace) = loop {
            let deadline = self.deadline.map(|(deadline, _)| deadline);
            tokio::select! {
                biased;
                () = stop.cancelled() => break (Ending::Interrupted, grace),
                ending = self.child.wait() => {
                    self.drain(LINGER).await;
                    return ending;
                }
                () = sleep_until_some(next_show.into_iter().chain(deadline).min()) => {
                    if let Some((_, timeout)) = self.deadline.filter(|(deadline, _)| *deadline <= Instant::now()) {
                        break (Ending::TimedOut(timeout), GRACE);
                    }
                    self.child.end_with_rpi();
                    let is_new = std::mem::replace(&mut shown, self.capture.total_bytes()) != shown;
                    next_show = call.and_then(|call| self.show(call, is_new));
                }
                () = read_some(&mut self.output, &mut self.capture), if self.output.is_some() => {
                    let soon = call.map(|_| Instant::now() + PROGRESS_INTERVAL);
                    next_show = next_show.into_iter().chain(soon).min();
                }
            }
        };
        self.child.terminate();
        self.drain(grace).await;
        self.child.kill();
        Ok(ending)
    }

    /// Shows the output so far, and returns when to look again if no more comes.
    fn show(&self, call: &Call, is_new: bool) -> Option<Instant> {
        let text = self.capture.tail().text;
        let last_line = text.rsplit('\n').next().unwrap_or_default();
        let prompting = last_line.trim_end().ends_with([':', '?', '>', ']', ')']);
        if is_new || prompting {
            let details = ToolDetails { waiting_for_input: !is_new, ..ToolDetails::default() };
            call.progress(ToolOutput::text(text).with_details(details));
        }
        (is_new && prompting).then(|| Instant::now() + PROMPT_SILENCE)
    }

    /// Reads until the pipe is closed. Whoever still holds it gets `patience`, and little more than a pipe's worth.
    async fn drain(&mut self, patience: Duration) {
        let (deadline, enough) = (Instant::now() + patience, self.capture.total_bytes() + (4 << 20));
        while self.output.is_some()
            && self.capture.total_bytes() < enough
            && timeout_at(deadline, read_some(&mut self.output, &mut self.capture)).await.is_ok()
        {}
    }

    /// A process that the command left behind would die of writing to a closed pipe, so its output is read and dropped.
    fn finish(self) -> Tail {
        if let Some(mut output) = self.output {
            tokio::spawn(async move { while output.read(&mut Vec::with_capacity(16 << 10)).await > 0 {} });
        }
        self.capture.tail()
    }
}

async fn read_some(output: &mut Option<Output>, capture: &mut Capture) {
    let Some(pipe) = output else { return };
    match pipe.read(capture.buffer()).await {
        0 => *output = None,
        length => capture.took(length),
    }
}

async fn sleep_until_some(instant: Option<Instant>) {
    match instant {
        Some(instant) => sleep_until(instant).await,
        None => std::future::pending().await,
    }
}
