//! The session's side of its extensions.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use rpi_agent::Halt;
use rpi_protocol::{CommandInfo, Error, ErrorCode, Message, Notice, Reply, ToolCall};

use super::Session;
use super::clients::ReplyTo;
use crate::{Extension, Moment};

impl Session {
    /// Takes up the host's extensions, and closes those that it no longer lists.
    pub(super) fn load_extensions(&mut self) {
        let new = self.host.extensions(&self.handle);
        self.clients.observers.clone_from(&new);
        self.system_override = None;
        for old in std::mem::replace(&mut self.extensions, new) {
            if !self.extensions.iter().any(|kept| Arc::ptr_eq(kept, &old)) {
                self.tools.provide(old.name().to_owned(), Vec::new());
                self.later(async move { old.close().await }, |_, ()| {});
            }
        }
        // So that clients see the tools before the first prompt, if they are there by then.
        if self.attended && !self.extensions.is_empty() {
            self.with_tools_gathered(|_| {});
        }
    }

    /// Calls `then` once the extensions have listed their tools. A run that has begun meanwhile keeps its own.
    pub(super) fn with_tools_gathered(&mut self, then: impl FnOnce(&mut Self) + Send + 'static) {
        self.later(tools_of(self.extensions.clone()), |session, found| {
            if session.run.is_none() {
                session.take_tools(found);
            }
            then(session);
        });
    }

    /// Before a prompt's first request.
    pub(super) async fn gather_tools(&mut self) -> Result<(), Halt> {
        if !self.extensions.is_empty() {
            let cancel = self.cancel_token();
            let found = self.serving(cancel.run_until_cancelled(tools_of(self.extensions.clone()))).await;
            self.take_tools(found.ok_or(Halt::Aborted)?);
        }
        Ok(())
    }

    fn take_tools(&mut self, found: Found) {
        let before = (self.preamble.clone(), self.tools.describe());
        for (extension, tools) in found {
            if self.extensions.iter().any(|current| Arc::ptr_eq(current, &extension)) {
                for name in self.tools.displaced_by(&tools) {
                    self.warn(format!("One of your {} replaces the built-in tool `{name}`.", extension.name()));
                }
                self.tools.provide(extension.name().to_owned(), tools);
            }
        }
        self.rebuild_preamble();
        if !Arc::ptr_eq(&before.0, &self.preamble) || before.1 != self.tools.describe() {
            self.announce_state();
        }
    }

    /// Lets each extension in turn change the system prompt, for the run that `prompt` starts.
    pub(super) async fn adapt_system_prompt(&mut self, prompt: &Message) -> Result<(), Halt> {
        if self.extensions.is_empty() {
            return Ok(());
        }
        let (usual, mut changed, cancel) = (self.usual_system_prompt(), None::<String>, self.cancel_token());
        for extension in self.extensions.clone() {
            let asking = extension.system_prompt(prompt, changed.as_ref().unwrap_or(&usual));
            changed = self.serving(cancel.run_until_cancelled(asking)).await.ok_or(Halt::Aborted)?.or(changed);
        }
        self.system_override = changed;
        self.rebuild_preamble();
        Ok(())
    }

    pub(super) async fn ask_extensions_about(&mut self, call: &ToolCall) -> Result<(), String> {
        let cancel = self.cancel_token();
        for extension in [&self.extensions[..], &self.inherited].concat() {
            // After an interruption the loop does not run the call.
            self.serving(cancel.run_until_cancelled(extension.admit(call))).await.unwrap_or(Ok(()))?;
        }
        Ok(())
    }

    /// Tells the extensions, and gives them time to act on it.
    pub(super) async fn reach(&mut self, moment: Moment<'_>) {
        self.extensions.iter().for_each(|extension| extension.reach(&moment));
        self.let_extensions_settle().await;
    }

    pub(super) async fn let_extensions_settle(&mut self) {
        let cancel = self.cancel_token();
        for extension in self.extensions.clone() {
            let mut settled = extension.settled();
            // Without a real wait, no later command should overtake the one being served.
            if (&mut settled).now_or_never().is_none() {
                self.serving(cancel.run_until_cancelled(settled)).await;
            }
        }
    }

    pub(super) fn reply_when_settled(&mut self, reply_to: ReplyTo) {
        let extensions = self.extensions.clone();
        let settled = async move { _ = join_all(extensions.iter().map(|extension| extension.settled())).await };
        self.later(settled, move |session, ()| session.clients.reply(reply_to, Ok(Reply::Done)));
    }

    pub(super) fn extension_commands(&self) -> impl Iterator<Item = CommandInfo> {
        self.extensions.iter().flat_map(|extension| extension.commands())
    }

    /// Runs an extension's command alongside whatever else is going on. With `shown`, its text becomes a notice.
    pub(super) fn run_extension_command(
        &mut self,
        reply_to: ReplyTo,
        name: &str,
        arguments: &str,
        shown: bool,
    ) -> Result<(), Error> {
        let (name, arguments) = (name.trim_start_matches('/').to_owned(), arguments.to_owned());
        let owner =
            self.extensions.iter().find(|extension| extension.commands().iter().any(|command| command.name == name));
        let owner =
            owner.cloned().ok_or_else(|| Error::new(ErrorCode::NotFound, format!("unknown command: {name}")))?;
        let running = async move {
            if shown { owner.run_typed_command(&name, &arguments) } else { owner.run_command(&name, &arguments) }.await
        };
        self.later(running, move |session, mut result| {
            result.iter_mut().for_each(|output| session.settings.rules.secrets.mask_json(output));
            if let Some(text) = result.as_ref().ok().and_then(|output| output["text"].as_str()).filter(|_| shown) {
                session.clients.notify(Notice::Info(text.to_owned()));
            }
            session.clients.reply(reply_to, result.map(Reply::Json));
        });
        Ok(())
    }

    pub(super) async fn close_extensions(&mut self) {
        let extensions = self.extensions.clone();
        if !extensions.is_empty() {
            self.serving(join_all(extensions.iter().map(|extension| extension.close()))).await;
        }
    }
}

type Found = Vec<(Arc<dyn Extension>, Vec<Arc<dyn rpi_agent::Tool>>)>;

async fn tools_of(extensions: Vec<Arc<dyn Extension>>) -> Found {
    let tools = join_all(extensions.iter().map(|extension| extension.tools())).await;
    extensions.into_iter().zip(tools).collect()
}
