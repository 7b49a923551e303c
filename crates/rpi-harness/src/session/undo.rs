//! The points at which a session takes and restores checkpoints.
//!
//! The work is done on a thread that starts at first need and that nothing waits for at exit. A checkpoint that cannot
//! be taken costs a warning, not the run.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rpi_protocol::{
    Block, Checkpoint, CustomMessage, Delta, Error, ErrorCode, Event, Message, Reply, Restore, RestorePlan, ToolCall,
};
use serde_json::json;
use tokio::sync::oneshot;

use super::Session;
use crate::checkpoint::{self, Activity, Checkpoints, HEARTBEAT, History, Request, Restored, Scope};

/// A model that takes this long to answer leaves time to scan the project. A run that is over sooner pays nothing.
/// It is also the shortest pause between two commands in which the user's saves are looked for.
const PREPARE_AFTER: Duration = Duration::from_millis(200);
const MAX_FILES_IN_NOTE: usize = 40;

#[derive(Default)]
pub(super) struct Undo {
    worker: Option<mpsc::Sender<Task>>,
    run: Run,
}

type Task = Box<dyn FnOnce(&mut Checkpoints) + Send>;

/// What has been recorded of the run under way.
#[derive(Default)]
struct Run {
    whole_project: bool,
    files: HashSet<PathBuf>,
    activity: Activity,
    /// When the call under way started, if it may change files.
    call_started: Option<i64>,
    has_warned: bool,
}

impl Run {
    fn has_begun(&self) -> bool {
        self.whole_project || !self.files.is_empty()
    }
}

impl Session {
    /// The prompt is stored, and its first request is about to go out.
    pub(super) fn undo_run_started(&mut self) {
        self.undo.run = Run::default();
        let cancel = self.cancel_token();
        self.later(tokio::time::sleep(PREPARE_AFTER), move |session, ()| {
            let may_need_it = session.tools.active.iter().any(|tool| session.may_change_any_file(&tool.spec().name));
            if may_need_it && session.run.is_some() && !cancel.is_cancelled() {
                session.prepare_checkpoint();
            }
        });
    }

    /// Sees each event of the loop.
    pub(super) fn undo_observe(&mut self, event: &Event) {
        match event {
            // The scan then overlaps the streaming of the call's arguments.
            Event::Delta(Delta::Start { block: Block::ToolCall(call), .. }) if self.may_change_any_file(&call.name) => {
                self.prepare_checkpoint();
            }
            // Calls that run together count as one, from the first start to the last end.
            Event::ToolEnd { .. } if self.run.as_ref().is_none_or(|run| run.running_calls.len() <= 1) => {
                let run = &mut self.undo.run;
                run.activity.0.extend(run.call_started.take().map(|started| started..checkpoint::now()));
            }
            _ => {}
        }
    }

    fn may_change_any_file(&self, name: &str) -> bool {
        !matches!(name, "write" | "edit")
            && self.tools.active.iter().any(|tool| tool.spec().name == name && !tool.read_only())
    }

    fn prepare_checkpoint(&mut self) {
        if !self.undo.run.whole_project {
            // Nobody waits for this, and an error will come again when it matters.
            drop(self.with_checkpoints(Checkpoints::prepare));
        }
    }

    /// A call that may change files is about to run. An error becomes its result.
    pub(super) async fn undo_before_change(&mut self, call: &ToolCall) -> Result<(), String> {
        if self.settings.data_dir.is_none() {
            return Ok(());
        }
        let (run, activity) = (&self.undo.run, self.activity());
        let last_end = activity.0.iter().map(|span| span.end).max().unwrap_or(i64::MAX);
        let pause = Duration::from_nanos((checkpoint::now() - last_end).max(0) as u64);
        let recorded = match self.workspace.file_changed_by(call) {
            Some(file) if run.files.contains(&file) && !activity.rules_out(&file, 0) => Ok(()),
            None if run.whole_project && pause < PREPARE_AFTER => Ok(()),
            None if run.whole_project => {
                let (cancel, copying) =
                    (self.cancel_token(), self.with_checkpoints(move |it| it.keep_users_saves(&activity, pause)));
                self.serving(cancel.run_until_cancelled(copying)).await.unwrap_or(Ok(()))
            }
            file => self.record_before(file).await,
        };
        if let Err(error) = recorded
            && !std::mem::replace(&mut self.undo.run.has_warned, true)
        {
            self.warn(format!("This prompt's changes cannot all be undone: {error}"));
        }
        self.undo.run.call_started.get_or_insert_with(checkpoint::now);
        Ok(())
    }

    /// Records one file, or the whole project.
    async fn record_before(&mut self, file: Option<PathBuf>) -> Result<(), Error> {
        let is_first = !self.undo.run.has_begun();
        match &file {
            Some(file) => _ = self.undo.run.files.insert(file.clone()),
            None => self.undo.run.whole_project = true,
        }
        if is_first {
            let recovering = self.with_checkpoints(Checkpoints::recover);
            let recovered = self.serving(recovering).await?;
            self.append_recovered(recovered).await?;
        }
        let (title, activity, cancel) = (self.latest_prompt(), self.activity(), self.cancel_token());
        let recording = self.with_checkpoints(move |checkpoints| match file {
            Some(file) => checkpoints.before_change_to(&file, &title, &activity).map(|()| None),
            // A failure to keep them must not cost the record of everything else.
            None => checkpoints.keep_users_saves(&activity, Duration::ZERO).and(checkpoints.before_any_change(&title)),
        });
        let gaps = self.serving(cancel.run_until_cancelled(recording)).await.transpose()?;
        gaps.flatten().into_iter().for_each(|gaps| self.warn(gaps));
        Ok(())
    }

    /// When this run's tools have been at work. A call under way, or a job that the run started, may still be.
    fn activity(&self) -> Activity {
        let run_started = self.run.as_ref().map_or(0, |run| run.info.started_at);
        let first_job = self.workspace.jobs().list().into_iter().find(|job| job.started_at >= run_started);
        let ongoing =
            first_job.map(|job| job.started_at as i64 * 1_000_000).into_iter().chain(self.undo.run.call_started);
        Activity(self.undo.run.activity.0.iter().cloned().chain(ongoing.map(|started| started..i64::MAX)).collect())
    }

    fn latest_prompt(&self) -> String {
        let mut messages = self.log.tree().branch().filter_map(|entry| entry.message());
        let prompt = messages.find_map(|message| match &**message {
            Message::User(user) => Some(user.as_typed()),
            _ => None,
        });
        crate::start_of(&prompt.unwrap_or_default())
    }

    /// The loop has ended, in whatever way. No command may be served from here.
    pub(super) async fn undo_run_ended(&mut self) -> Result<(), Error> {
        let (activity, run) = (self.activity(), std::mem::take(&mut self.undo.run));
        if !run.has_begun() {
            return Ok(());
        }
        match self.with_checkpoints(move |checkpoints| checkpoints.finish(&activity)).await {
            Ok(checkpoint) => return self.append_checkpoint(checkpoint).await,
            Err(_) if run.has_warned => {}
            Err(error) => self.warn(format!("This prompt's changes cannot be undone: {error}")),
        }
        Ok(())
    }

    async fn append_checkpoint(&mut self, checkpoint: Option<Checkpoint>) -> Result<(), Error> {
        let Some(checkpoint) = checkpoint else { return Ok(()) };
        self.append_custom(Checkpoint::CUSTOM_TYPE.to_owned(), Some(json!(checkpoint)))?;
        self.forget_run().await
    }

    /// The process may have died just after it had logged the checkpoint.
    async fn append_recovered(&mut self, checkpoint: Option<Checkpoint>) -> Result<(), Error> {
        let Some(Checkpoint { id, .. }) = &checkpoint else { return Ok(()) };
        let is_logged = History::of(self.log.whole()?.entries()).standing().next_back() == Some(id);
        if is_logged { self.forget_run().await } else { self.append_checkpoint(checkpoint).await }
    }

    async fn forget_run(&mut self) -> Result<(), Error> {
        self.with_checkpoints(|checkpoints| {
            checkpoints.forget_run();
            Ok(())
        })
        .await
    }

    pub(super) async fn preview_restore(&mut self, restore: Restore) -> Result<Reply, Error> {
        let request = self.restore_request(&restore).await?;
        self.with_checkpoints(move |checkpoints| checkpoints.preview(&request)).await.map(Reply::RestorePlan)
    }

    pub(super) async fn restore(&mut self, restore: Restore, overwrite: bool) -> Result<Reply, Error> {
        let request = self.restore_request(&restore).await?;
        let (plan, restored) =
            self.with_checkpoints(move |checkpoints| checkpoints.restore(&request, overwrite)).await?;
        if let Some(restored) = restored {
            self.append_custom(Restored::CUSTOM_TYPE.to_owned(), Some(json!(restored)))?;
            if !plan.files.is_empty() {
                self.tell(Message::Custom(CustomMessage::note(Restored::CUSTOM_TYPE, note(&restore, &plan), false)))?;
            }
            self.save_now().await?;
        }
        Ok(Reply::RestorePlan(plan))
    }

    async fn restore_request(&mut self, restore: &Restore) -> Result<Request, Error> {
        self.recover_checkpoint().await?;
        History::request(self.log.whole()?.entries(), restore).map_err(|none| Error::new(ErrorCode::NotFound, none))
    }

    /// Adds the checkpoint of a run that crashed.
    async fn recover_checkpoint(&mut self) -> Result<(), Error> {
        let recovered = self.with_checkpoints(Checkpoints::recover).await?;
        self.append_recovered(recovered).await
    }

    /// May be asked during a run.
    pub(super) async fn diff(&mut self, all: bool) -> Result<Reply, Error> {
        if self.run.is_none() {
            self.recover_checkpoint().await?;
        }
        let tree = self.log.whole()?;
        let history = History::of(tree.entries());
        let changes: Vec<_> = if all {
            let checkpoints = tree.branch().filter_map(|entry| entry.custom::<Checkpoint>(Checkpoint::CUSTOM_TYPE));
            let on_branch: HashSet<_> = checkpoints.map(|checkpoint| checkpoint.id).collect();
            history.standing().filter(|id| on_branch.contains(*id)).cloned().collect()
        } else {
            history.standing().next_back().cloned().into_iter().collect()
        };
        if changes.is_empty() {
            return Ok(Reply::Diff(Vec::new()));
        }
        let mut diffs = self.with_checkpoints(move |checkpoints| checkpoints.diff(&changes)).await?;
        diffs.iter_mut().for_each(|file| self.settings.rules.secrets.mask(&mut file.diff));
        Ok(Reply::Diff(diffs))
    }

    /// Queues `work` for the worker. It is done even if the future is dropped.
    fn with_checkpoints<T: Send + 'static, F: FnOnce(&mut Checkpoints) -> io::Result<T> + Send + 'static>(
        &mut self,
        work: F,
    ) -> impl Future<Output = Result<T, Error>> + use<T, F> {
        let (done, result) = oneshot::channel();
        // If the worker has gone, so has `done`.
        let queued =
            self.worker().map(|worker| _ = worker.send(Box::new(move |checkpoints| _ = done.send(work(checkpoints)))));
        async move {
            queued?;
            let result = result.await.unwrap_or_else(|_| Err(io::Error::other("its thread has crashed")));
            result.map_err(|error| Error::new(ErrorCode::Storage, format!("the checkpoint cannot be used: {error}")))
        }
    }

    fn worker(&mut self) -> Result<&mpsc::Sender<Task>, Error> {
        let unsupported = || Error::new(ErrorCode::Unsupported, "this session keeps no checkpoints");
        let (data_dir, id) = (self.settings.data_dir.as_ref().ok_or_else(unsupported)?, &self.log.header().id);
        let worker = self.undo.worker.get_or_insert_with(|| {
            let (stores, workspace, session) = (data_dir.join("checkpoints"), self.workspace.clone(), id.clone());
            let mut skip = vec![stores.clone(), self.cwd.join(".rpi/sessions")];
            skip.extend(
                [&workspace.config().sandbox.own_dir, &self.settings.store.root].into_iter().flatten().cloned(),
            );
            skip.extend(self.log.location().map(PathBuf::from));
            let (worker, tasks) = mpsc::channel();
            // If it cannot start, each task fails as after a crash.
            _ = std::thread::Builder::new().name("checkpoints".to_owned()).spawn(move || {
                let config = workspace.config();
                let scope = Scope::new(workspace.project(), &config.cwd, &config.temp_dir, &skip);
                drop(workspace);
                work(Checkpoints::new(&stores, scope, &session), &tasks);
            });
            worker
        });
        Ok(worker)
    }
}

fn work(mut checkpoints: Checkpoints, tasks: &mpsc::Receiver<Task>) {
    loop {
        match tasks.recv_timeout(if checkpoints.is_recording() { HEARTBEAT } else { Duration::MAX }) {
            Ok(task) => task(&mut checkpoints),
            Err(RecvTimeoutError::Timeout) => checkpoints.heartbeat(),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// Tells the model of a restore.
fn note(restore: &Restore, plan: &RestorePlan) -> String {
    let what = match restore {
        Restore::Undo => format!("undid the file changes made for the prompt \"{}\"", plan.title),
        Restore::Redo => "took back their last restore of files".to_owned(),
        Restore::To(_) => "restored files to their state at another point of the session".to_owned(),
    };
    let mut names: Vec<_> = plan.files.iter().take(MAX_FILES_IN_NOTE).map(|file| file.path.clone()).collect();
    names.extend(plan.files.len().checked_sub(MAX_FILES_IN_NOTE + 1).map(|more| format!("and {} more", more + 1)));
    format!("The user {what}. These are no longer as you last saw them: {}.", names.join(", "))
}
