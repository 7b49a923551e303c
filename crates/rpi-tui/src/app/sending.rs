//! A draft's way to the session, and back to the editor if it does not get there.

use std::time::{Duration, Instant};

use rpi_protocol::{Command, CommandSource, Delivery, Prompt, Reply};

use super::{App, Scroll};
use crate::commands;
use crate::editor::{Draft, Part};

/// The longest that typing goes unsaved.
const SAVE_DELAY: Duration = Duration::from_millis(400);

impl App {
    pub(super) fn submit(&mut self, delivery: Delivery) {
        if self.editor.draft().is_blank() {
            return;
        }
        let draft = self.editor.take();
        self.scroll(Scroll::End);
        if let Some(set_aside) = self.history.leave() {
            self.editor.set(set_aside);
        }
        if !commands::holds_secret(&draft.text())
            && let Err(error) = self.history.add(&draft)
        {
            self.flash = Some(format!("This prompt could not be added to the history: {error}"));
        }
        if self.attached { self.dispatch(draft, delivery) } else { self.outbox.push_back(draft) }
    }

    fn dispatch(&mut self, draft: Draft, delivery: Delivery) {
        let text = draft.text();
        if let Some(line) = text.strip_prefix('!').filter(|line| draft.starts_with('!') && !line.trim().is_empty()) {
            let (command, share) = line.strip_prefix('!').map_or((line, true), |command| (command, false));
            return self.deliver(Command::Shell { command: command.trim().to_owned(), share }, draft);
        }
        let Some((name, arguments)) = commands::split(&text).filter(|_| draft.starts_with('/')) else {
            return self.prompt(draft, delivery);
        };
        if let Some(command) = commands::find(name) {
            return (command.run)(self, arguments);
        }
        match self.state.commands.iter().find(|command| command.name == name).map(|command| command.source) {
            // It needs no model.
            Some(CommandSource::Extension) => {
                return self.deliver(Command::Prompt(Prompt { expand: true, ..Prompt::new(draft.content()) }), draft);
            }
            Some(CommandSource::Template | CommandSource::Skill) => return self.prompt(draft, delivery),
            None => {}
        }
        // `/tmp is full` starts with a path, and only the session's machine can tell.
        let (path, complaint) = (format!("/{name}"), commands::unknown(&self.state.commands, name));
        self.attempt(Command::CompletePath { prefix: path.clone() }, move |app, reply| match reply {
            Ok(Reply::Paths(paths)) if paths.iter().any(|it| it.trim_end_matches('/') == path) => {
                app.prompt(draft, delivery)
            }
            _ => {
                app.flash = Some(complaint);
                app.editor.prepend(draft);
            }
        });
    }

    /// Sends a message to the model, after setting one up if need be.
    pub fn prompt(&mut self, draft: Draft, delivery: Delivery) {
        if self.has_model() {
            let prompt = Prompt { content: draft.content(), delivery: Some(delivery), expand: true };
            self.deliver(Command::Prompt(prompt), draft);
        } else {
            self.hold(draft);
            commands::set_up(self);
        }
    }

    /// Keeps a message until no dialog is open and the session is idle.
    pub fn hold(&mut self, draft: Draft) {
        self.outbox.push_back(draft);
    }

    fn deliver(&mut self, command: Command, draft: Draft) {
        let travels = self.options.remote && !draft.starts_with('/');
        self.in_transit.extend(travels.then(|| draft.excerpt()));
        self.attempt(command, move |app, reply| {
            if travels {
                app.in_transit.pop_front();
            }
            if let Err(error) = reply {
                app.fail(error);
                app.editor.prepend(draft);
            }
        });
    }

    pub(super) fn empty_outbox(&mut self) {
        while self.attached && self.status.is_none() && self.modals.is_empty() && self.awaited.is_empty() {
            let Some(draft) = self.outbox.front() else { return };
            if !self.has_model() && !draft.starts_with('/') && !draft.starts_with('!') {
                self.flash = Some("No model is set up yet. /login adds one.".to_owned());
                return self.take_back();
            }
            self.outbox.pop_front().into_iter().for_each(|draft| self.dispatch(draft, Delivery::FollowUp));
        }
    }

    pub(super) fn interrupt(&mut self) {
        self.take_back_outbox();
        self.dequeue();
        // The run may have ended by itself meanwhile, which is just as good.
        self.attempt(Command::Abort, |_, _| {});
        self.status.iter_mut().for_each(|status| status.stop());
    }

    /// Returns the messages that wait their turn to the editor.
    pub(super) fn take_back(&mut self) {
        self.take_back_outbox();
        if !self.queue.is_empty() {
            self.dequeue();
        }
    }

    fn take_back_outbox(&mut self) {
        self.outbox.drain(..).rev().for_each(|draft| self.editor.prepend(draft));
    }

    fn dequeue(&mut self) {
        self.ask(Command::Dequeue { id: None }, |app, reply| {
            let Reply::Dequeued(queued) = reply else { return };
            queued.iter().rev().for_each(|queued| app.editor.prepend(Draft::of(&queued.message)));
        });
    }

    /// A draft that was sent is forgotten at once, so that a crash cannot bring it back.
    pub(super) fn save_draft_when_due(&mut self) {
        if self.attached && self.saved != (self.editor.revision(), self.outbox.len()) {
            let now = Instant::now();
            if *self.save_at.get_or_insert(now + SAVE_DELAY) <= now || self.editor.is_empty() {
                self.save_draft();
            }
        }
    }

    pub fn save_draft(&mut self) {
        (self.saved, self.save_at) = ((self.editor.revision(), self.outbox.len()), None);
        let drafts = self.outbox.iter().chain(self.history.set_aside()).cloned().chain([self.editor.draft()]);
        let drafts = drafts.filter(|draft| !draft.is_blank() && !commands::holds_secret(&draft.text()));
        let parts = drafts.map(|draft| draft.0).collect::<Vec<_>>().join(&Part::Text("\n\n".to_owned()));
        if let Some(Err(error)) = self.saved_draft.as_mut().map(|saved| saved.save(&self.state.cwd, Draft(parts))) {
            self.saved_draft = None;
            self.warn(format!("Drafts cannot be saved, so a crash would lose one: {error}"));
        }
    }
}
