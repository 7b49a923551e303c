//! What each event from the session does.

use std::time::Duration;

use rpi_protocol::{Entry, Event, Message, Notice, Outcome, Reply, Run, RunKind, Snapshot, State};

use super::status::Status;
use super::{App, Effect};
use crate::commands;
use crate::keys::{Keymap, Main};
use crate::text::{Line, units};
use crate::theme::{Theme, Token};
use crate::transcript::{Call, INTERRUPTED, Tone};

/// How much of a resumed session is drawn. The transcript has the rest.
const RECENT_ENTRIES: usize = 60;

impl App {
    pub fn event(&mut self, event: Event) {
        if let Some(status) = &mut self.status {
            status.observe(&event);
        }
        match event {
            Event::Snapshot(snapshot) => self.attach(*snapshot),
            Event::Reply { id, result } => {
                // This comes just before the run's own start, and the next message must not be sent in between.
                if let (Ok(Reply::Started { run_id }), None) = (&result, &self.status) {
                    let run = Run { id: run_id.clone(), kind: RunKind::Prompt, started_at: rpi_protocol::now() };
                    self.status = Some(Status::new(&run));
                }
                if let Some(then) = self.awaited.remove(&id) {
                    then(self, result);
                }
            }
            Event::State(state) => self.set_state(*state),
            Event::Meter(meter) => self.meter = meter,
            Event::Queue(queue) => self.queue = queue,
            Event::Jobs(jobs) => self.jobs = jobs,
            Event::RunStart(run) => self.start_run(run),
            Event::RunEnd(end) => self.end_run(end.outcome),
            Event::AnswerStart { message, .. } => self.feed.start_answer(*message),
            Event::Delta(delta) => self.feed.delta(&delta),
            Event::AnswerDiscarded { .. } => self.feed.discard_answer(),
            Event::Retry(retry) => self.last_error = Some(retry.error),
            Event::Entry(entry) => {
                self.has_conversation |= entry.message().is_some();
                self.feed.entry(&entry);
                self.reading.iter_mut().for_each(|reading| reading.add(&entry));
            }
            Event::ToolStart(call) => self.feed.start_call(Call::waiting(call)),
            Event::ToolProgress { call_id, output } => self.feed.update_call(&call_id, output, None),
            Event::ToolEnd { call_id, output, duration_ms } => {
                self.feed.update_call(&call_id, output, Some(Duration::from_millis(duration_ms)));
            }
            Event::Question(question) => self.put_question(question),
            Event::QuestionClosed { id } => self.modals.retain(|modal| modal.question.as_ref() != Some(&id)),
            Event::Notice(Notice::Info(text)) => self.say(text),
            Event::Notice(Notice::Warning(text)) => self.warn(text),
            Event::Decor(decor) => self.extras.decor = decor,
            Event::Show(show) => self.show(show),
            Event::TurnStart | Event::TurnEnd | Event::CompactionStart { .. } | Event::CompactionEnd { .. } => {}
        }
    }

    /// The session's events have ended, and any run with them.
    pub fn session_ended(&mut self) {
        self.status = None;
        self.feed.end_run(self.options.remote.then(|| (Tone::Warning, "The link to the server has ended.".to_owned())));
    }

    fn attach(&mut self, snapshot: Snapshot) {
        let Snapshot { state, meter, recent, queue, jobs, run, answer, running_calls, questions, unanswered, decor } =
            snapshot;
        let (first, same_session) = (!self.attached, state.session_id == self.state.session_id);
        self.extras.decor = decor;
        // A server that has lost the link never answers what was sent over it.
        self.in_transit.clear();
        self.feed.end_run(None);
        self.modals.retain(|modal| modal.question.is_none());
        (self.meter, self.queue, self.jobs, self.status, self.reading) = (meter, queue, jobs, None, None);
        self.has_conversation = recent.entries.iter().any(|entry| entry.message().is_some());
        if first && !state.preferences.quiet_startup {
            self.feed.print(commands::banner(
                &self.options.version,
                &Keymap::new(&state.preferences.keybindings).0,
                self.width(),
            ));
        }
        self.set_state(state);
        self.attached = true;
        match (first, same_session, self.has_conversation) {
            (true, ..) => {}
            (_, true, _) => self.divider("The conversation now reads"),
            (_, _, true) => self.divider(&self.state.name.clone().unwrap_or_else(|| "Another session".to_owned())),
            (_, _, false) => self.divider("New session"),
        }

        // A result whose call is out of sight would have no header.
        let is_result =
            |entry: &Entry| entry.message().is_some_and(|message| matches!(**message, Message::ToolResult(_)));
        let older = recent.entries.len().saturating_sub(RECENT_ENTRIES);
        if recent.has_older || older > 0 {
            self.divider(&format!("Earlier messages: {}", self.keys.name(Main::Transcript)));
        }
        recent.entries[older..].iter().skip_while(|entry| is_result(entry)).for_each(|entry| self.feed.entry(entry));
        match run {
            Some(run) => self.start_run(run),
            None => self.feed.end_run(None),
        }
        self.status.iter_mut().for_each(|status| status.join(answer.as_ref().map(|(_, message)| message)));
        answer.into_iter().for_each(|(_, message)| self.feed.start_answer(message));
        running_calls.into_iter().for_each(|call| self.event(Event::ToolStart(call)));
        questions.into_iter().for_each(|question| self.put_question(question));
        if unanswered && self.status.is_none() && self.outbox.is_empty() {
            self.say("This stopped before the model had finished. /continue carries on.");
        }
        if first {
            self.begin();
        }
    }

    /// What happens once, when the session is first there.
    fn begin(&mut self) {
        let typed_ahead = !self.editor.is_empty();
        if let Some(draft) = self.saved_draft.as_mut().and_then(|saved| saved.recover(&self.state.cwd)) {
            self.editor.prepend(draft);
            self.flash = Some(format!("Your unsent draft is back. {}", self.keys.hint(Main::Clear, "clears it.")));
        }
        if self.options.pick_session {
            commands::resume(self, "");
        } else if !self.has_model() && !typed_ahead {
            commands::set_up(self);
        }
    }

    fn set_state(&mut self, state: State) {
        let old = std::mem::replace(&mut self.state, state);
        if old.preferences.keybindings != self.state.preferences.keybindings {
            let (keys, warnings) = Keymap::new(&self.state.preferences.keybindings);
            self.keys = keys;
            warnings.into_iter().for_each(|warning| self.warn(warning));
        }
        if old.preferences.theme != self.state.preferences.theme {
            self.show_theme(self.state.preferences.theme.clone().as_ref()).unwrap_or_else(|error| self.warn(error));
        }
        let (look, state) = (&mut self.feed.look, &self.state);
        (look.cwd, look.home) = (state.cwd.clone(), state.home.clone());
        look.hide_thinking = state.preferences.hide_thinking;
        look.unfold_key = Some(self.keys.name(Main::Transcript));

        let subject = state.name.clone().unwrap_or_else(|| units::tilde(&state.cwd, state.home.as_deref()));
        let title = format!("\x1b]2;rpi · {}\x07", Line::of(subject, Token::Text).text());
        if title != self.title {
            self.effects.push(Effect::Write(title.clone()));
            self.title = title;
        }
        if old.trust != state.trust && state.trust.decision.is_none() && !state.trust.items.is_empty() {
            commands::ask_trust(self);
        }
    }

    /// Draws in `theme` from now on. One that cannot be used changes nothing.
    pub fn show_theme(&mut self, theme: Option<&rpi_protocol::Theme>) -> Result<(), String> {
        self.theme = Theme::new(theme, self.options.terminal)?;
        self.screen.erase();
        Ok(())
    }

    pub fn show_chosen_theme(&mut self) {
        // One that cannot be used was reported when it was chosen.
        let _ = self.show_theme(self.state.preferences.theme.clone().as_ref()).or_else(|_| self.show_theme(None));
    }

    fn start_run(&mut self, run: Run) {
        if let RunKind::Shell { command, share } = &run.kind {
            self.feed.start_call(Call::shell(&run.id, command, *share));
        }
        self.status = Some(Status::new(&run));
    }

    fn end_run(&mut self, outcome: Outcome) {
        self.status = None;
        self.notify(if matches!(outcome, Outcome::Failed(_)) { "rpi stopped on an error" } else { "rpi has finished" });
        match outcome {
            Outcome::Completed => self.feed.end_run(None),
            Outcome::Aborted => self.feed.end_run(Some((Tone::Interrupted, INTERRUPTED.to_owned()))),
            Outcome::Declined(reason) => self.feed.end_run(Some((Tone::Info, reason))),
            Outcome::Failed(error) => {
                self.feed.end_run(Some((Tone::Error, error.message.clone())));
                self.flash = error.raw.is_some().then(|| "/error shows what the provider sent".to_owned());
                self.last_error = Some(error);
                self.take_back();
            }
        }
    }

    /// Rings the bell and asks for a desktop notification, if the user is looking elsewhere.
    pub(super) fn notify(&mut self, text: &'static str) {
        if !self.focused {
            self.effects.push(Effect::Write(format!("\x1b]9;{text}\x07\x07")));
        }
    }

    fn divider(&mut self, text: &str) {
        let line = Line::of("── ", Token::Border).with(text, Token::Muted).with(" ──", Token::Border);
        self.feed.print(line.wrap(self.width()));
    }
}
