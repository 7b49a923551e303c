//! What an extension can do with its session, from any thread and without keeping it alive.

use rpi_agent::Unanswered;
use rpi_protocol::{Answer, Client, Command, Error, ErrorCode, Event, Question, State};
use tokio::sync::oneshot;

use super::{Session, WeakSessionHandle};

impl WeakSessionHandle {
    pub async fn state(&self) -> Result<State, Error> {
        let (sender, state) = oneshot::channel();
        self.act(|session| _ = sender.send(session.state()));
        state.await.map_err(|_| Error::new(ErrorCode::Closed, "the session has ended"))
    }

    /// Puts a question to the user, also between runs. Dropping the future takes it back.
    pub async fn ask(&self, question: Question) -> Result<Answer, Unanswered> {
        struct Tidy<'a>(&'a WeakSessionHandle);
        impl Drop for Tidy<'_> {
            fn drop(&mut self) {
                self.0.act(|session| session.clients.close_abandoned_questions());
            }
        }
        let _tidy = Tidy(self);
        let (answer, answered) = oneshot::channel();
        self.act(|session| rpi_agent::Conversation::ask(session, question, answer));
        answered.await.map_err(|_| Unanswered::NobodyToAsk)?.ok_or(Unanswered::Dismissed)
    }

    /// Sends the clients an [`Event::Decor`] or an [`Event::Show`].
    pub fn publish(&self, event: Event) {
        self.act(|session| {
            if let Event::Decor(decor) = &event {
                session.decor.clone_from(decor);
            }
            session.clients.send(event);
        });
    }

    /// Says that an extension's commands have changed, and with `resources` also what the host finds through it.
    pub fn extension_changed(&self, resources: bool) {
        self.act(move |session| {
            if resources {
                session.resources = session.host.resources(&session.cwd);
                session.rebuild_preamble();
            }
            session.announce_state();
        });
    }

    /// Reloads, after the run that is under way if there is one.
    pub async fn reload_when_idle(&self) {
        let Client { commands, mut events } = self.client();
        commands.send(Command::Reload);
        while let Some(event) = events.next().await {
            match event {
                Event::Reply { result: Err(error), .. } if error.code == ErrorCode::Busy => {}
                Event::Reply { result, .. } => {
                    return result.err().into_iter().for_each(|error| self.act(|session| session.warn(error.message)));
                }
                Event::RunEnd(_) | Event::Snapshot(_) => _ = commands.send(Command::Reload),
                _ => {}
            }
        }
    }

    pub(super) fn act(&self, action: impl FnOnce(&mut Session) + Send + 'static) {
        if let Some(handle) = self.upgrade() {
            handle.act(action);
        }
    }
}
