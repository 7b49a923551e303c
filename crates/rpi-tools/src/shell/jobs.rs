//! Commands that run in the background.

use std::sync::{Arc, Mutex};

use rpi_agent::{CancellationToken, ToolError};
use rpi_protocol::Job;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::{Ending, GRACE, Running};
use crate::lock;
use crate::output::clip;

/// How much of its last output the model gets with the news that a job has ended.
const LAST_LINES: usize = 20;
const MAX_LINE_BYTES: usize = 300;

/// A session's jobs. Dropping this kills them.
#[derive(Default)]
pub struct Jobs {
    board: Arc<Board>,
    tasks: Mutex<JoinSet<()>>,
    /// Commands in the foreground listen to this.
    pub(super) detach: watch::Sender<()>,
}

/// What the jobs' tasks report to.
#[derive(Default)]
struct Board {
    /// Each job, and what stops it. A job's id is its position, from 1.
    jobs: Mutex<Vec<(Job, CancellationToken)>>,
    notes: Mutex<Vec<String>>,
    changed: Notify,
}

/// What has happened since the last [`Jobs::changed`].
#[derive(Clone, Debug, PartialEq)]
pub struct JobChange {
    pub jobs: Vec<Job>,
    /// For the model: one for each job that has ended.
    pub notes: Vec<String>,
}

impl Jobs {
    /// Those that run and those that ran, oldest first.
    pub fn list(&self) -> Vec<Job> {
        lock(&self.board.jobs).iter().map(|(job, _)| job.clone()).collect()
    }

    /// Waits until a job starts or ends. It is meant for one caller, who loses nothing by dropping the future.
    pub async fn changed(&self) -> JobChange {
        self.board.changed.notified().await;
        JobChange { jobs: self.list(), notes: std::mem::take(&mut lock(&self.board.notes)) }
    }

    /// Starts to end a job and its processes. Returns whether it was running.
    pub fn stop(&self, id: u32) -> bool {
        let jobs = lock(&self.board.jobs);
        jobs.iter().find(|(job, _)| job.id == id && job.ended.is_none()).map(|(_, stop)| stop.cancel()).is_some()
    }

    /// Makes a job of the command in the foreground, whose call then returns. Returns whether there was one.
    pub fn send_to_background(&self) -> bool {
        self.detach.send(()).is_ok()
    }

    pub(super) async fn stop_all(&self) {
        lock(&self.board.jobs).iter().for_each(|(_, stop)| stop.cancel());
        let mut tasks = std::mem::take(&mut *lock(&self.tasks));
        while tasks.join_next().await.is_some() {}
    }

    pub(super) fn adopt(&self, command: &str, mut running: Running) -> Result<Ending, ToolError> {
        let log_path = running.capture.start_log().map_err(|error| format!("Cannot create the job's log: {error}"))?;
        let (log_path, pid, stop) = (log_path.to_owned(), running.child.id(), CancellationToken::new());
        running.child.end_with_rpi();
        let mut jobs = lock(&self.board.jobs);
        let id = jobs.len() as u32 + 1;
        let job = Job {
            id,
            command: command.to_owned(),
            log_path: log_path.clone(),
            started_at: rpi_protocol::now(),
            ended: None,
        };
        jobs.push((job, stop.clone()));
        lock(&self.tasks).spawn(self.board.clone().follow(id, running, stop));
        self.board.changed.notify_one();
        Ok(Ending::Job { id, pid, log_path })
    }
}

impl Board {
    async fn follow(self: Arc<Self>, id: u32, mut running: Running, stop: CancellationToken) {
        let ended = match running.follow(&stop, GRACE, None).await {
            Ok(Ending::Interrupted) => "was stopped".to_owned(),
            Ok(ending) => ending.to_string(),
            Err(error) => format!("was lost: {error}"),
        };
        let text = running.finish().text;
        let lines = text.lines().skip(text.lines().count().saturating_sub(LAST_LINES));
        // The tail is masked already.
        let short = |line: &str| clip(line.as_bytes(), MAX_LINE_BYTES, &Default::default());
        let last = lines.map(short).collect::<Vec<_>>().join("\n");

        let job = &mut lock(&self.jobs)[id as usize - 1].0;
        let output = if last.is_empty() {
            "It printed nothing.".to_owned()
        } else {
            format!("Its log, {}, ends:\n{last}", job.log_path)
        };
        lock(&self.notes).push(format!("Background job {id} {ended}. {output}"));
        job.ended = Some(ended);
        self.changed.notify_one();
    }
}
