//! Messages that wait their turn. They are in the journal too, so a crash does not lose them.

use std::sync::Arc;

use rpi_agent::new_id;
use rpi_protocol::{Delivery, EntryBody, Error, ErrorCode, Event, MAX_FRAME_BYTES, Message, Queued};
use serde_json::json;

use super::Session;
use crate::log::Record;

#[derive(Default)]
pub(super) struct Queue {
    pub items: Vec<Queued>,
    /// For the model, from rpi itself. They wait only until no call is open, and never prolong a run.
    notes: Vec<(String, Arc<Message>)>,
    /// A prompt joined a run that takes no input, and so needs a run of its own.
    pub wants_run: bool,
}

impl Queue {
    pub fn holding(items: Vec<Queued>) -> Self {
        Self { items, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty() && self.notes.is_empty()
    }

    pub fn has_input(&self) -> bool {
        self.items.iter().any(|item| item.delivery != Delivery::NextRun)
    }
}

impl Session {
    pub(super) fn enqueue(&mut self, message: Arc<Message>, delivery: Delivery) -> Result<String, Error> {
        let id = self.journal_queued(&message, delivery)?;
        self.queue.items.push(Queued { id: id.clone(), delivery, message });
        self.queue_changed().map(|()| id)
    }

    /// Returns the id that the message's entry will have.
    fn journal_queued(&mut self, message: &Message, delivery: Delivery) -> Result<String, Error> {
        let id = new_id();
        let target = json!({ "type": "message", "id": id, "message": message });
        // One that can never be stored would fail every later run.
        if target.to_string().len() > MAX_FRAME_BYTES - 1024 {
            return Err(Error::new(ErrorCode::Invalid, "the message is larger than the limit of 64 MiB"));
        }
        self.log.record(&Record::QueueEnqueued { queue: delivery, target });
        // A message that is refused will be sent again, so it must not stay.
        self.log.flush().inspect_err(|_| self.log.record(&Record::QueueCancelled { entry_id: &id }))?;
        self.saver.arm();
        Ok(id)
    }

    /// Takes back one message, or all that would join the current run.
    pub(super) fn dequeue(&mut self, id: Option<&str>) -> Result<Vec<Queued>, Error> {
        let goes = |item: &mut Queued| id.map_or(item.delivery != Delivery::NextRun, |id| item.id == id);
        let removed: Vec<_> = self.queue.items.extract_if(.., goes).collect();
        removed.iter().for_each(|item| self.log.record(&Record::QueueCancelled { entry_id: &item.id }));
        self.queue_changed().map(|()| removed)
    }

    /// Moves queued messages of one kind into the conversation. Returns whether there were any.
    pub(super) fn deliver(&mut self, delivery: Delivery) -> Result<bool, Error> {
        let all = match delivery {
            Delivery::Steer => self.settings.steer_all,
            Delivery::FollowUp => self.settings.follow_up_all,
            Delivery::NextRun => true,
        };
        let mut delivered = false;
        while let Some(position) = self.queue.items.iter().position(|item| item.delivery == delivery)
            && (all || !delivered)
        {
            let Queued { id, message, .. } = self.queue.items[position].clone();
            self.append(id, EntryBody::Message { message })?;
            self.queue.items.remove(position);
            self.queue_changed()?;
            delivered = true;
        }
        Ok(delivered)
    }

    /// Tells the model something: now if the session is idle, else before the next request or at the end of the run.
    pub(super) fn tell(&mut self, message: Message) -> Result<(), Error> {
        self.append_message(message).map(drop)
    }

    /// As [`Self::tell`], except that a user's message joins a run under way. Returns the id of its entry.
    pub(super) fn append_message(&mut self, message: Message) -> Result<String, Error> {
        let message = self.masked(message);
        if self.run.is_none() {
            return self.append(new_id(), EntryBody::Message { message }).map(|entry| entry.id.clone());
        } else if matches!(*message, Message::User(_)) {
            return self.enqueue(message, Delivery::Steer);
        }
        // If the process dies first, it comes with the next prompt.
        let id = self.journal_queued(&message, Delivery::NextRun)?;
        self.queue.notes.push((id.clone(), message));
        Ok(id)
    }

    pub(super) fn deliver_notes(&mut self) -> Result<(), Error> {
        let mut notes = std::mem::take(&mut self.queue.notes).into_iter();
        notes.try_for_each(|(id, message)| self.append(id, EntryBody::Message { message }).map(drop))
    }

    fn queue_changed(&mut self) -> Result<(), Error> {
        self.clients.send(Event::Queue(self.queue.items.clone()));
        self.saver.arm();
        self.log.flush()
    }
}
