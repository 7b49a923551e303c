//! The clients that are attached, and the questions that wait for one of them.

use std::sync::Arc;

use rpi_agent::new_id;
use rpi_protocol::{Answer, Error, ErrorCode, Event, EventSink, Notice, Question, Reply};
use tokio::sync::oneshot;

use crate::Extension;

#[derive(Default)]
pub(super) struct Clients {
    sinks: Vec<(u64, EventSink)>,
    /// The clients that extensions make for their own commands. No person reads these.
    quiet: Vec<(u64, EventSink)>,
    pub observers: Vec<Arc<dyn Extension>>,
    /// Notices from before anyone was attached, which the first client gets.
    unheard: Vec<Notice>,
    questions: Vec<(Question, oneshot::Sender<Option<Answer>>)>,
}

/// The request that a reply belongs to.
#[derive(Clone, Copy)]
pub(super) struct ReplyTo {
    pub client: u64,
    pub id: u64,
}

impl Clients {
    pub fn add(&mut self, id: u64, sink: EventSink) {
        self.unheard.drain(..).for_each(|notice| sink.send(Event::Notice(notice)));
        self.sinks.push((id, sink));
    }

    pub fn add_quiet(&mut self, id: u64, sink: EventSink) {
        self.quiet.retain(|(_, sink)| !sink.is_closed());
        self.quiet.push((id, sink));
    }

    pub fn send(&mut self, event: Event) {
        self.observers.iter().for_each(|observer| observer.observe(&event));
        self.quiet.retain(|(_, sink)| !sink.is_closed());
        self.quiet.iter().for_each(|(_, sink)| sink.send(event.clone()));
        self.sinks.retain(|(_, sink)| !sink.is_closed());
        if let Some(((_, last), others)) = self.sinks.split_last() {
            others.iter().for_each(|(_, sink)| sink.send(event.clone()));
            last.send(event);
        }
    }

    pub fn notify(&mut self, notice: Notice) {
        if self.sinks.is_empty() { self.unheard.push(notice) } else { self.send(Event::Notice(notice)) }
    }

    pub fn reply(&mut self, to: ReplyTo, result: Result<Reply, Error>) {
        if let Some((_, sink)) = self.sinks.iter().chain(&self.quiet).find(|(id, _)| *id == to.client) {
            sink.send(Event::Reply { id: to.id, result });
        }
    }

    pub fn questions(&self) -> Vec<Question> {
        self.questions.iter().map(|(question, _)| question.clone()).collect()
    }

    pub fn ask(&mut self, question: Question, answer: oneshot::Sender<Option<Answer>>) {
        let question = Question { id: new_id(), ..question };
        self.send(Event::Question(question.clone()));
        self.questions.push((question, answer));
    }

    pub fn answer(&mut self, id: &str, answer: Option<Answer>) -> Result<(), Error> {
        let position = self.questions.iter().position(|(question, _)| question.id == id);
        let position = position.ok_or_else(|| Error::new(ErrorCode::NotFound, "that question is no longer open"))?;
        let offered = self.questions[position].0.choices.len();
        if answer.iter().flat_map(|answer| &answer.choices).any(|choice| *choice >= offered) {
            return Err(Error::new(ErrorCode::Invalid, "the answer is not one of the question's choices"));
        }
        let (question, asker) = self.questions.remove(position);
        // The asker may just have given up.
        let _ = asker.send(answer);
        self.send(Event::QuestionClosed { id: question.id });
        Ok(())
    }

    /// Closes the questions whose askers no longer wait.
    pub fn close_abandoned_questions(&mut self) {
        let abandoned: Vec<_> = self.questions.extract_if(.., |(_, asker)| asker.is_closed()).collect();
        abandoned.into_iter().for_each(|(question, _)| self.send(Event::QuestionClosed { id: question.id }));
    }
}
