//! Runs: the work that has a start, an end and an outcome, of which a session does one at a time.

use std::sync::Arc;

use rpi_agent::{Call, CancellationToken, Conversation, Halt, Rules, Signal, Tool, new_id};
use rpi_ai::{AnswerStream, Draft, ProviderError, Request, Stored};
use rpi_protocol::{
    Answer, CustomMessage, Delivery, EntryBody, Error, Event, Message, Outcome, Question, Reply, Run, RunEnd, RunKind,
    ShellRun, ToolCall, now,
};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use super::Session;
use super::child::Tally;
use super::clients::ReplyTo;
use super::saving::Partial;
use crate::Moment;
use crate::log::Record;

pub(super) enum Work {
    /// Without a message, the model answers the conversation as it stands.
    Prompt(Option<Arc<Message>>),
    Compact {
        focus: Option<String>,
    },
    Navigate {
        target: Option<String>,
        focus: Option<String>,
    },
    Shell {
        command: String,
        share: bool,
    },
}

pub(super) struct ActiveRun {
    pub info: Run,
    pub cancel: CancellationToken,
    pub partial: Option<Partial>,
    pub running_calls: Vec<Arc<ToolCall>>,
    /// What the session had cost when it started.
    cost_before: f64,
    /// Shared with the children that the latest answer's calls have started.
    pub tally: Option<Tally>,
    answers: u64,
    /// Why it was stopped from outside the loop.
    failure: Option<Error>,
}

impl ActiveRun {
    pub fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
        self.cancel.cancel();
    }
}

impl Session {
    /// Does `work`, and then answers any prompt that came while no model was listening.
    pub(super) async fn perform(&mut self, reply_to: ReplyTo, work: Work) {
        let id = new_id();
        self.clients.reply(reply_to, Ok(Reply::Started { run_id: id.clone() }));
        let mut outcome = self.run_once(id, work).await;
        while std::mem::take(&mut self.queue.wants_run) && self.queue.has_input() && outcome != Outcome::Aborted {
            outcome = self.run_once(new_id(), Work::Prompt(None)).await;
        }
    }

    async fn run_once(&mut self, id: String, work: Work) -> Outcome {
        let compaction_id = new_id();
        let (kind, intent) = match &work {
            // The prompt is stored once, as an entry.
            Work::Prompt(_) => {
                (RunKind::Prompt, Some(json!({ "kind": "run", "originalPrompt": [], "initialMessages": [] })))
            }
            Work::Compact { .. } => {
                (RunKind::Compaction, Some(json!({ "kind": "compaction", "resultEntryId": compaction_id })))
            }
            Work::Navigate { .. } => (RunKind::Navigation, None),
            Work::Shell { command, share } => (RunKind::Shell { command: command.clone(), share: *share }, None),
        };
        let journaled = intent.is_some();
        if let Some(intent) = intent {
            let source_leaf_id = self.log.tree().leaf_id().map(str::to_owned);
            self.log.record(&Record::OperationStarted { run_id: &id, source_leaf_id, intent });
        }
        let (info, cancel) = (Run { id: id.clone(), kind, started_at: now() }, CancellationToken::new());
        if self.closing.is_some() {
            cancel.cancel();
        }
        self.clients.send(Event::RunStart(info.clone()));
        self.run = Some(ActiveRun {
            info,
            cancel: cancel.clone(),
            partial: None,
            running_calls: Vec::new(),
            cost_before: self.cost(),
            tally: None,
            answers: 0,
            failure: None,
        });

        let result = match work {
            Work::Prompt(message) => self.answer_prompt(message, &cancel).await,
            Work::Compact { focus } => self.compact_on_demand(compaction_id, focus.as_deref()).await,
            Work::Navigate { target, focus } => self.navigate_with_summary(target.as_deref(), focus.as_deref()).await,
            Work::Shell { command, share } => self.run_shell(&id, &command, share, &cancel).await,
        };

        // From here on no command is served, so a prompt that comes now starts a run of its own.
        self.end_partial();
        self.clients.close_abandoned_questions();
        let failure = self.run.take().and_then(|run| run.failure).or(self.deliver_notes().err());
        let mut outcome = failure.map_or_else(|| result.unwrap_or_else(Outcome::from), Outcome::Failed);
        if journaled {
            let error = if let Outcome::Failed(error) = &outcome {
                Some(json!({ "code": error.code, "message": error.message }))
            } else {
                None
            };
            self.log.record(&Record::OperationFinished { run_id: &id, outcome: outcome.name(), error });
        }
        if let (Err(error), false) = (self.save_now().await, matches!(outcome, Outcome::Failed(_))) {
            outcome = Outcome::Failed(error);
        }
        if self.refresh_git_branch() {
            self.announce_state();
        }
        let leaf_id = self.log.tree().leaf_id().map(str::to_owned);
        self.clients.send(Event::RunEnd(RunEnd { id, outcome: outcome.clone(), leaf_id }));
        outcome
    }

    async fn answer_prompt(
        &mut self,
        prompt: Option<Arc<Message>>,
        cancel: &CancellationToken,
    ) -> Result<Outcome, Halt> {
        self.model()?;
        self.record_choices()?;
        self.deliver(Delivery::NextRun)?;
        let prompted = prompt.is_some();
        if let Some(message) = prompt.clone() {
            self.append(new_id(), EntryBody::Message { message })?;
        }
        self.take_queued(!prompted)?;
        self.gather_tools().await?;
        self.warn_of_missing_tools();
        if let Some(prompt) = &prompt {
            self.adapt_system_prompt(prompt).await?;
        }
        self.undo_run_started();
        let result = rpi_agent::run(self, cancel).await;
        self.queue.wants_run = false;
        let checkpoint = self.undo_run_ended().await;
        result?;
        checkpoint?;
        Ok(Outcome::Completed)
    }

    async fn run_shell(
        &mut self,
        id: &str,
        command: &str,
        share: bool,
        cancel: &CancellationToken,
    ) -> Result<Outcome, Halt> {
        let (workspace, (sender, mut signals)) = (self.workspace.clone(), mpsc::unbounded_channel());
        let call = Call::new(id.to_owned(), cancel.clone(), sender);
        let mut running = std::pin::pin!(workspace.run_user_command(command, &call));
        let run = loop {
            let next = async {
                tokio::select! {
                    run = &mut running => Ok(run),
                    Some(signal) = signals.recv() => Err(signal),
                }
            };
            match self.serving(next).await {
                Ok(run) => break ShellRun { exclude_from_context: !share, ..run },
                Err(Signal::Progress { call_id, mut output }) => {
                    self.settings.rules.secrets.mask_blocks(&mut output.content);
                    self.clients.send(Event::ToolProgress { call_id, output: Arc::new(output) });
                }
                Err(Signal::Ask { question, answer }) => self.ask(question, answer),
            }
        };
        let message = self.masked(Message::Custom(CustomMessage::shell(&run)));
        self.append(new_id(), EntryBody::Message { message })?;
        Ok(if run.cancelled { Outcome::Aborted } else { Outcome::Completed })
    }

    fn cost(&self) -> f64 {
        self.log.tree().usage().cost.total
    }

    pub(super) fn cancel_token(&self) -> CancellationToken {
        self.run.as_ref().map(|run| run.cancel.clone()).unwrap_or_default()
    }

    /// Keeps track of what a client that attaches in the middle of a run needs to know.
    fn observe(&mut self, event: &Event) {
        let Some(run) = &mut self.run else { return };
        match event {
            Event::AnswerStart { id, message } => {
                run.partial = Some(Partial {
                    id: id.clone(),
                    message: (**message).clone(),
                    number: run.answers,
                    saved: Vec::new(),
                });
                run.answers += 1;
                run.tally = None;
            }
            Event::Delta(delta) => {
                run.partial.iter_mut().for_each(|partial| partial.message.apply(delta));
                self.saver.arm();
            }
            Event::AnswerDiscarded { .. } => self.end_partial(),
            Event::Retry(_) => self.retries += 1,
            Event::ToolStart(call) => run.running_calls.push(call.clone()),
            Event::ToolEnd { call_id, .. } => {
                run.running_calls.retain(|call| call.id != *call_id);
                self.clients.close_abandoned_questions();
            }
            _ => {}
        }
    }
}

impl Conversation for Session {
    fn rules(&self) -> &Rules {
        &self.settings.rules
    }

    fn tools(&self) -> &[Arc<dyn Tool>] {
        &self.tools.active
    }

    fn request(&mut self) -> Result<(Draft, Box<dyn AnswerStream>), Error> {
        let (used, estimated) = self.context.tokens(self.preamble_tokens);
        let thinking = self.effective_thinking();
        let model = self.model.as_mut().map_err(|error| error.clone())?;
        let request = Request {
            preamble: &self.preamble,
            messages: Stored::new(self.context.messages()),
            thinking,
            thinking_budget: self.settings.thinking_budgets.get(&thinking).copied(),
            room: model.window.saturating_sub(used).saturating_sub(estimated / 8 + 64),
            cache_key: Some(&self.log.header().id),
        };
        let moment = Moment::Request { model: model.provider.model(), thinking, messages: self.context.messages() };
        self.extensions.iter().for_each(|extension| extension.reach(&moment));
        Ok((Draft::new(model.provider.model()), model.provider.stream(&request)))
    }

    fn record(&mut self, id: String, message: Arc<Message>) -> Result<(), Error> {
        self.append(id, EntryBody::Message { message })?;
        self.end_partial();
        Ok(())
    }

    fn spent(&self) -> f64 {
        match &self.share {
            Some(share) => share.total(),
            None => self.run.as_ref().map_or(0.0, |run| self.cost() - run.cost_before),
        }
    }

    fn emit(&mut self, event: Event) {
        self.undo_observe(&event);
        self.observe(&event);
        self.clients.send(event);
    }

    fn wait<F: Future<Output: Send> + Send>(&mut self, future: F) -> impl Future<Output = F::Output> + Send {
        self.serving(future)
    }

    async fn prepare(&mut self) -> Result<(), Halt> {
        self.make_room().await
    }

    async fn recover(&mut self, error: &ProviderError) -> Result<bool, Halt> {
        self.mend(error).await
    }

    async fn admit(&mut self, call: &ToolCall, tool: &dyn Tool) -> Result<(), String> {
        self.ask_extensions_about(call).await?;
        if tool.read_only() || self.cancel_token().is_cancelled() { Ok(()) } else { self.before_change(call).await }
    }

    async fn after_turn(&mut self) {
        self.let_extensions_settle().await;
    }

    fn take_queued(&mut self, finished: bool) -> Result<bool, Error> {
        self.deliver_notes()?;
        Ok(self.deliver(Delivery::Steer)? || finished && self.deliver(Delivery::FollowUp)?)
    }

    fn ask(&mut self, question: Question, answer: oneshot::Sender<Option<Answer>>) {
        if self.attended {
            self.clients.ask(question, answer);
        }
    }
}
