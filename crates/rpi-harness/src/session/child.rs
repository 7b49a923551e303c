//! Child agents. A child is a session of its own, in memory, with its parent's model, sandbox and some of its tools.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rpi_agent::{BoxFuture, Call, Conversation, Rules, Tool, new_id};
use rpi_protocol::{Command, Error, ErrorCode, Event, Message, Outcome, Prompt, ToolCall, Usage};
use tokio::sync::oneshot;

use super::{Input, Options, Session, SessionHandle, WeakSessionHandle};
use crate::log::{Header, Log, MemoryStorage};
use crate::resources::Resources;
use crate::{Connection, Host, Settings};

const BRIEFING: &str = "Another agent has handed you one job, and sees only your last message. Do the job, then \
    report what it needs to know, with exact paths and findings.";

#[derive(Clone, Debug, Default)]
pub struct ChildJob {
    pub task: String,
    /// What the child is to be, such as `reviewer`.
    pub role: Option<String>,
    /// Narrows the parent's active tools.
    pub tools: Option<Vec<String>>,
    pub max_turns: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct ChildReport {
    pub outcome: Outcome,
    /// The text of its last answer that had any.
    pub text: String,
    pub turns: u32,
    pub usage: Usage,
}

impl WeakSessionHandle {
    /// Runs a child to its end, on behalf of `call`: the child stops when the call is cancelled or dropped, and its
    /// questions go to whoever the call's would. `watch` sees each of its events.
    pub async fn run_child(
        &self,
        job: ChildJob,
        call: &Call,
        mut watch: impl FnMut(&Event),
    ) -> Result<ChildReport, Error> {
        let ended = || Error::new(ErrorCode::Closed, "the session has ended");
        let (prompt, (sender, started)) = (Prompt::new(job.task.as_str()), oneshot::channel());
        self.upgrade().ok_or_else(ended)?.act(move |parent| _ = sender.send(parent.start_child(job)));
        let mut child = started.await.map_err(|_| ended())??.attach();
        child.call(Command::Prompt(prompt)).await?;
        let (mut report, mut interrupted) =
            (ChildReport { outcome: Outcome::Aborted, text: String::new(), turns: 0, usage: Usage::default() }, false);
        loop {
            let event = tokio::select! {
                () = call.cancel.cancelled(), if !interrupted => {
                    interrupted = true;
                    child.commands.send(Command::Abort);
                    continue;
                }
                event = child.events.next() => event.ok_or_else(ended)?,
            };
            watch(&event);
            match event {
                Event::Meter(meter) => report.usage = meter.usage,
                Event::Entry(entry) => {
                    if let Some(Message::Assistant(answer)) = entry.message().map(|message| &**message) {
                        report.turns += 1;
                        report.text = Some(answer.text()).filter(|text| !text.trim().is_empty()).unwrap_or(report.text);
                    }
                }
                Event::Question(question) => {
                    let (id, asking) = (question.id.clone(), call.cancel.run_until_cancelled(call.ask(question)));
                    child.commands.send(Command::Answer { id, answer: asking.await.and_then(Result::ok) });
                }
                Event::RunEnd(end) => return Ok(ChildReport { outcome: end.outcome, ..report }),
                _ => {}
            }
        }
    }
}

impl Session {
    fn start_child(&mut self, job: ChildJob) -> Result<SessionHandle, Error> {
        if self.parent.is_some() {
            return Err(Error::new(ErrorCode::Unsupported, "a child agent cannot start children"));
        }
        let offered: Vec<_> =
            self.tools.active.iter().filter(|tool| tool.spec().name != crate::task::NAME).cloned().collect();
        let names: Vec<_> = offered.iter().map(|tool| tool.spec().name.clone()).collect();
        if let Some(unknown) = job.tools.iter().flatten().find(|name| !names.contains(name)) {
            return Err(Error::new(
                ErrorCode::Invalid,
                format!("a child cannot have `{unknown}`; it can have {}", names.join(", ")),
            ));
        }
        let rules = Rules { max_turns: job.max_turns.or(self.settings.rules.max_turns), ..self.settings.rules.clone() };
        let mut resources = self.resources.clone();
        resources
            .appended
            .push(job.role.map_or_else(|| BRIEFING.to_owned(), |role| format!("{BRIEFING} Your role: {role}.")));
        let host = ChildHost {
            connection: Some(self.host.connect(self.model_id().as_deref())?),
            // Its changes belong to the parent's checkpoint.
            settings: Settings { data_dir: None, rules, ..self.settings.clone() },
            resources,
        };
        let options = Options {
            thinking: Some(self.thinking),
            tools: job.tools.or(Some(names)),
            attended: self.attended,
            ..Options::default()
        };
        let child = Session::start(
            host,
            Log::create(Header::new(new_id(), &self.cwd), MemoryStorage::default()),
            self.cwd.clone(),
            options,
        )?;
        let is_added = |tool: &Arc<dyn Tool>| !self.tools.built_in.iter().any(|own| Arc::ptr_eq(own, tool));
        let own: Vec<_> = self.extensions.iter().flat_map(|it| it.tools_in(&child.downgrade())).collect();
        let for_child = |tool: Arc<dyn Tool>| own.iter().find(|it| it.spec() == tool.spec()).cloned().unwrap_or(tool);
        child.provide_tools("parent", offered.into_iter().filter(is_added).map(for_child).collect());
        self.tools.file_access.iter().for_each(|access| child.set_file_access(access.clone()));
        let (parent, extensions) = (self.handle.clone(), self.extensions.clone());
        let share = Share { tally: self.tally(), own: 0.0 };
        child.act(|child| (child.parent, child.inherited, child.share) = (Some(parent), extensions, Some(share)));
        Ok(child)
    }

    fn tally(&mut self) -> Tally {
        let fresh = Arc::new(Mutex::new(self.spent()));
        match &mut self.run {
            Some(run) => run.tally.get_or_insert(fresh).clone(),
            None => fresh,
        }
    }

    /// A call that may change files is about to run, here or in a child. The session that keeps the checkpoints, which
    /// for a child is its parent, records what the files are now.
    pub(super) fn before_change<'a>(&'a mut self, call: &'a ToolCall) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            let Some(parent) = self.parent.as_ref().and_then(WeakSessionHandle::upgrade) else {
                return self.undo_before_change(call).await;
            };
            let (sender, recorded) = oneshot::channel();
            parent.send(Input::ChildChange(Box::new(call.clone()), sender));
            self.serving(recorded).await.unwrap_or_else(|_| Err("The parent agent has ended.".to_owned()))
        })
    }
}

/// What a run has cost so far. Its log learns of a child's cost only when the child ends, which is too late for the
/// children beside it, who are under the same limit.
pub(super) type Tally = Arc<Mutex<f64>>;

/// A child's part in its parent's [`Tally`].
pub(super) struct Share {
    tally: Tally,
    own: f64,
}

impl Share {
    pub fn raise_to(&mut self, own: f64) {
        *self.tally.lock().unwrap_or_else(PoisonError::into_inner) += own - std::mem::replace(&mut self.own, own);
    }

    pub fn total(&self) -> f64 {
        *self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct ChildHost {
    connection: Option<Connection>,
    settings: Settings,
    resources: Resources,
}

impl Host for ChildHost {
    fn settings(&mut self, _: &Path) -> Result<Settings, Error> {
        Ok(self.settings.clone())
    }

    fn resources(&mut self, _: &Path) -> Resources {
        self.resources.clone()
    }

    fn connect(&mut self, _: Option<&str>) -> Result<Connection, Error> {
        self.connection
            .take()
            .ok_or_else(|| Error::new(ErrorCode::Unsupported, "a child agent keeps its parent's model"))
    }
}
