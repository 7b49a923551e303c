//! Serves commands: most at once, slow ones alongside, and some only when no run is under way.

use rpi_agent::{blocking, new_id};
use rpi_protocol::{
    Command, EntryBody, Error, ErrorCode, ExportFormat, Message, Page, Prompt, Reply, Restore, nests_too_deep,
};

use super::Session;
use super::clients::ReplyTo;
use super::run::Work;
use crate::resources::first_word;
use crate::{HostReply, Moment, export, export_name, start_of};

/// A command that needs the session to itself.
pub(super) enum Idle {
    Run(Work),
    Continue,
    Navigate(Option<String>),
    New,
    Open(String),
    Fork { reference: Option<String>, entry_id: Option<String> },
    Reload,
    PreviewRestore(Restore),
    Restore { restore: Restore, overwrite: bool },
}

enum Served {
    Now(Reply),
    /// A task will send the reply.
    Later,
    WhenIdle(Idle),
}

impl Session {
    /// Serves `command`, or hands it back if it needs the session to be idle.
    pub(super) async fn serve(&mut self, reply_to: ReplyTo, command: Command) -> Option<Idle> {
        match self.dispatch(reply_to, command).await {
            Ok(Served::WhenIdle(idle)) => return Some(idle),
            Ok(Served::Later) => {}
            Ok(Served::Now(reply)) => self.clients.reply(reply_to, Ok(reply)),
            Err(error) => self.clients.reply(reply_to, Err(error)),
        }
        None
    }

    pub(super) async fn serve_idle(&mut self, reply_to: ReplyTo, command: Idle) {
        let done = |result: Result<(), Error>| result.map(|()| Reply::Done);
        if let Idle::Navigate(target) | Idle::Run(Work::Navigate { target, .. }) = &command {
            self.reach(Moment::Navigate { target: target.as_deref() }).await;
        }
        let result = match command {
            Idle::Run(work) => return self.perform(reply_to, work).await,
            Idle::Continue if self.context.is_unanswered() || self.queue.has_input() => {
                return self.perform(reply_to, Work::Prompt(None)).await;
            }
            Idle::Continue => Ok(Reply::Done),
            Idle::Navigate(target) => done(self.log.move_leaf(target.as_deref()).map(|()| self.branch_changed())),
            Idle::New => match self.settings.store.create(None) {
                Ok(log) => done(self.switch_to(log.into()).await),
                Err(error) => Err(error),
            },
            Idle::Open(reference) => done(self.open(&reference).await),
            Idle::Fork { reference, entry_id } => done(self.fork(reference.as_deref(), entry_id.as_deref()).await),
            Idle::Reload => match self.reload() {
                Ok(()) => return self.reply_when_settled(reply_to),
                Err(error) => Err(error),
            },
            Idle::PreviewRestore(restore) => self.preview_restore(restore).await,
            Idle::Restore { restore, overwrite } => self.restore(restore, overwrite).await,
        };
        self.clients.reply(reply_to, result);
    }

    async fn dispatch(&mut self, reply_to: ReplyTo, command: Command) -> Result<Served, Error> {
        use Served::{Later, Now, WhenIdle};
        let done = |()| Now(Reply::Done);
        Ok(match command {
            Command::Prompt(prompt) => self.prompt(reply_to, prompt).await?,
            Command::RunCommand { name, arguments } => {
                self.run_extension_command(reply_to, &name, &arguments, false).map(|()| Later)?
            }
            Command::Queue { message, delivery } => {
                Now(Reply::Queued { id: self.enqueue(self.masked(storable(*message)?), delivery)? })
            }
            Command::Dequeue { id } => Now(Reply::Dequeued(self.dequeue(id.as_deref())?)),
            Command::Continue => WhenIdle(Idle::Continue),
            Command::Compact { instructions } => WhenIdle(Idle::Run(Work::Compact { focus: instructions })),
            Command::Shell { command, share } => WhenIdle(Idle::Run(Work::Shell { command, share })),
            Command::Abort => {
                let run = self.run.as_ref().ok_or_else(|| Error::new(ErrorCode::Idle, "No active run to abort"))?;
                run.cancel.cancel();
                Now(Reply::Done)
            }
            Command::Answer { id, answer } => self.clients.answer(&id, answer).map(done)?,

            Command::SetModel { pattern } => {
                self.connect(Some(&pattern)).and_then(|()| self.choice_changed()).map(done)?
            }
            Command::SetThinking { level } => {
                self.thinking = level;
                self.choice_changed().map(done)?
            }
            Command::SetTools { names } => {
                self.tools.chosen = Some(names);
                self.choice_changed().map(done)?
            }
            Command::SetName { name } => self.set_name(name).map(|()| self.announce_state()).map(done)?,
            Command::SetLabel { entry_id, label } => {
                self.saver.arm();
                self.log.set_label(&entry_id, self.tidy(label).as_deref()).map(done)?
            }
            Command::AppendEntry { custom_type, data } => Now(self.append_custom(custom_type, data)?),
            Command::AppendMessage { message } => {
                Now(Reply::Appended { id: self.append_message(storable(*message)?)? })
            }
            Command::Gesture(gesture) => {
                self.extensions.iter().for_each(|extension| extension.reach(&Moment::Gesture(&gesture)));
                Now(Reply::Done)
            }

            Command::Navigate { target, summarize: false, .. } => WhenIdle(Idle::Navigate(target)),
            Command::Navigate { target, instructions, .. } => {
                WhenIdle(Idle::Run(Work::Navigate { target, focus: instructions }))
            }
            Command::NewSession => WhenIdle(Idle::New),
            Command::OpenSession { reference } => WhenIdle(Idle::Open(reference)),
            Command::Fork { reference, entry_id } => WhenIdle(Idle::Fork { reference, entry_id }),
            Command::Export { format, path } => Now(self.export(format, path)?),
            Command::Reload => WhenIdle(Idle::Reload),
            Command::Close => {
                self.close(Some(reply_to));
                Later
            }

            Command::PreviewRestore { restore } => WhenIdle(Idle::PreviewRestore(restore)),
            Command::Restore { restore, overwrite } => WhenIdle(Idle::Restore { restore, overwrite }),
            Command::GetDiff { all } => Now(self.diff(all).await?),
            Command::Background => self.send_to_background().map(done)?,
            Command::StopJob { id } => self.stop_job(id).map(done)?,

            Command::Expand { text } => Now(Reply::Text(self.expand(&text)?.unwrap_or(text))),
            Command::CheckModel => self.model().map(drop).map(done)?,
            Command::GetSystemPrompt => Now(Reply::Text(self.preamble.system.clone())),
            Command::GetSnapshot => Now(Reply::Snapshot(Box::new(self.snapshot()))),
            Command::GetEntries { before, limit } => Now(Reply::Entries(self.entries(before.as_deref(), limit)?)),
            Command::GetCustomEntries(query) => Now(Reply::Entries(self.custom_entries(&query)?)),
            Command::GetLog => {
                Now(Reply::Entries(Page { entries: self.log.whole()?.entries().to_vec(), has_older: false }))
            }
            Command::GetIdentity => Now(Reply::Identity(self.log.identity()?)),
            Command::GetJournal => Now(Reply::Journal(self.log.journal()?)),
            Command::GetTree => Now(self.tree()?),
            Command::GetContext if self.run.is_some() => Now(Reply::Context(self.context_report())),
            Command::GetContext => {
                self.with_tools_gathered(move |session| {
                    session.clients.reply(reply_to, Ok(Reply::Context(session.context_report())));
                });
                Later
            }
            Command::GetStats => Now(Reply::Stats(self.stats()?)),
            Command::ListModels => Now(Reply::Models(self.host.models())),
            Command::ListSessions { all, search } => {
                let store = self.settings.store.clone();
                self.reply_later(reply_to, blocking(move || Reply::Sessions(store.list(all, search.as_deref()))))
            }
            Command::FindFiles { query, limit } => {
                let workspace = self.workspace.clone();
                self.reply_later(reply_to, async move { Reply::Paths(workspace.find_files(&query, limit).await) })
            }
            Command::CompletePath { prefix } => Now(Reply::Paths(self.workspace.complete_path(&prefix))),
            Command::Host(command) => {
                let handling = self.host.handle(command);
                self.later(handling, move |session, result| {
                    let result = result.and_then(|reply| session.host_replied(reply));
                    session.clients.reply(reply_to, result);
                });
                Later
            }
        })
    }

    async fn prompt(
        &mut self,
        reply_to: ReplyTo,
        Prompt { content, delivery, expand }: Prompt,
    ) -> Result<Served, Error> {
        if let Some((name, arguments)) = content.text().strip_prefix('/').filter(|_| expand).map(first_word)
            && self.run_extension_command(reply_to, name, arguments, true).is_ok()
        {
            return Ok(Served::Later);
        }
        let delivery = self.run.as_ref().map(|_| delivery.ok_or_else(busy)).transpose()?;
        self.model()?;
        let message = self.compose(content, expand).await?;
        let Some(delivery) = delivery else { return Ok(Served::WhenIdle(Idle::Run(Work::Prompt(Some(message))))) };
        self.queue.wants_run = true;
        Ok(Served::Now(Reply::Queued { id: self.enqueue(message, delivery)? }))
    }

    fn reply_later(&mut self, reply_to: ReplyTo, work: impl Future<Output = Reply> + Send + 'static) -> Served {
        self.later(work, move |session, reply| session.clients.reply(reply_to, Ok(reply)));
        Served::Later
    }

    fn host_replied(&mut self, reply: HostReply) -> Result<Reply, Error> {
        match reply {
            HostReply::Reply(reply) => return Ok(reply),
            HostReply::TrustChanged => return self.reload().map(|()| Reply::Done),
            HostReply::SettingsChanged => self.reload_settings()?,
            HostReply::CredentialsChanged { model } => {
                self.reload_settings()?;
                self.reconnect(model.as_deref());
            }
        }
        self.announce_state();
        Ok(Reply::Done)
    }

    pub(super) fn set_name(&mut self, name: Option<String>) -> Result<(), Error> {
        self.saver.arm();
        self.log.set_name(self.tidy(name).as_deref())
    }

    /// A name or label as one short line, or `None` if it is blank.
    fn tidy(&self, text: Option<String>) -> Option<String> {
        let mut text = text?;
        self.settings.rules.secrets.mask(&mut text);
        Some(start_of(&text)).filter(|line| !line.is_empty())
    }

    pub(super) fn append_custom(
        &mut self,
        custom_type: String,
        mut data: Option<serde_json::Value>,
    ) -> Result<Reply, Error> {
        if custom_type.trim().is_empty() {
            return Err(Error::new(ErrorCode::Invalid, "append_entry requires a non-empty string `customType`"));
        }
        if data.as_ref().is_some_and(nests_too_deep) {
            return Err(Error::new(ErrorCode::Invalid, "data is nested more than 100 levels deep"));
        }
        data.iter_mut().for_each(|data| self.settings.rules.secrets.mask_json(data));
        Ok(Reply::Appended { id: self.append(new_id(), EntryBody::Custom { custom_type, data })?.id.clone() })
    }

    fn export(&mut self, format: ExportFormat, path: Option<String>) -> Result<Reply, Error> {
        let header = self.log.header().clone();
        let path = self.resolve(&path.unwrap_or_else(|| export_name(&header.id, format)));
        export(&header, self.log.whole()?, format, &self.settings.rules.secrets, &path)?;
        Ok(Reply::Path(path.display().to_string()))
    }
}

/// A line that is nested too deeply could be written, but never read again.
fn storable(message: Message) -> Result<Message, Error> {
    if nests_too_deep(&serde_json::json!(message)) {
        return Err(Error::new(ErrorCode::Invalid, "the message is nested more than 100 levels deep"));
    }
    Ok(message)
}

pub(super) fn busy() -> Error {
    Error::new(ErrorCode::Busy, "a run is already active")
}
