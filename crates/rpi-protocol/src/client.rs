//! A client's end of a session. It works under any executor, or none.
//!
//! Events are never dropped and a session never waits for a reader: what a slow reader has not yet taken is merged.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use crate::{Command, Content, Error, ErrorCode, Event, Message, Outcome, Prompt, Reply, Request, RunEnd, Snapshot};

pub struct Client {
    pub commands: Commands,
    pub events: Events,
}

/// Sends a command, and takes out of its reply what the pattern binds. An error is returned with `?`.
///
/// ```
/// # use rpi_protocol::{Client, Command, Error, Reply, ask};
/// # async fn example(mut client: Client) -> Result<(), Error> {
/// let models = ask!(client, Command::ListModels, Reply::Models(models) => models);
/// # Ok(()) }
/// ```
#[macro_export]
macro_rules! ask {
    ($client:expr, $command:expr, $reply:pat => $value:expr) => {
        match $client.call($command).await? {
            $reply => $value,
            other => unreachable!("a command got the wrong kind of reply: {other:?}"),
        }
    };
}

impl Client {
    /// A client whose requests go to `deliver`, which must not block, and the sink that feeds it events.
    pub fn new(deliver: impl Fn(Request) + Send + Sync + 'static) -> (Self, EventSink) {
        let queue = Arc::new(Queue::default());
        let commands = Commands { next_id: Arc::default(), deliver: Arc::new(deliver) };
        (Self { commands, events: Events(queue.clone()) }, EventSink(queue))
    }

    /// Sends `command` and waits for its reply. Other events stay queued, in order.
    pub async fn call(&mut self, command: Command) -> Result<Reply, Error> {
        let wanted = self.commands.send(command);
        let is_reply = |event: &Event| matches!(event, Event::Reply { id, .. } if *id == wanted);
        match poll_fn(|context| self.events.poll_take(context, |events| events.iter().rposition(is_reply))).await {
            Some(Event::Reply { result, .. }) => result,
            _ => Err(Error::new(ErrorCode::Closed, "the session has ended")),
        }
    }

    /// Runs a prompt to its end, and returns the text of the last answer. The run's events are consumed.
    pub async fn prompt(&mut self, content: impl Into<Content>) -> Result<String, Error> {
        let run_id = ask!(self, Command::Prompt(Prompt::new(content)), Reply::Started { run_id } => run_id);
        let mut text = String::new();
        while let Some(event) = self.events.next().await {
            match event {
                Event::Entry(entry) => {
                    let answer = entry.message().filter(|message| matches!(***message, Message::Assistant(_)));
                    text = answer.map_or(text, |answer| answer.text());
                }
                Event::RunEnd(RunEnd { id, outcome, .. }) if id == run_id => match outcome {
                    Outcome::Completed | Outcome::Declined(_) => return Ok(text),
                    Outcome::Failed(error) => return Err(error),
                    Outcome::Aborted => break,
                },
                _ => {}
            }
        }
        Err(Error::new(ErrorCode::Closed, "the run was interrupted"))
    }

    /// The session as it is now.
    pub async fn snapshot(&mut self) -> Result<Box<Snapshot>, Error> {
        Ok(ask!(self, Command::GetSnapshot, Reply::Snapshot(snapshot) => snapshot))
    }
}

#[derive(Clone)]
pub struct Commands {
    next_id: Arc<AtomicU64>,
    deliver: Arc<dyn Fn(Request) + Send + Sync>,
}

impl Commands {
    /// Returns the id that the reply will carry.
    pub fn send(&self, command: Command) -> u64 {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.forward(Request { id, command });
        id
    }

    /// Passes on a request that has its id already, as a relay does.
    pub fn forward(&self, request: Request) {
        (self.deliver)(request);
    }
}

/// The events of one client, in order. They end when the session does.
pub struct Events(Arc<Queue>);

impl Events {
    pub async fn next(&mut self) -> Option<Event> {
        poll_fn(|context| self.poll_next(context)).await
    }

    /// After `Pending`, the context's waker is woken once, by the next event.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Event>> {
        self.poll_take(context, |_| Some(0))
    }

    /// The next event, if one is waiting.
    pub fn try_next(&mut self) -> Option<Event> {
        self.0.lock().events.pop_front()
    }

    fn poll_take(
        &mut self,
        context: &mut Context<'_>,
        choose: impl Fn(&VecDeque<Event>) -> Option<usize>,
    ) -> Poll<Option<Event>> {
        let mut state = self.0.lock();
        let event = choose(&state.events).and_then(|index| state.events.remove(index));
        if event.is_some() || state.closed {
            return Poll::Ready(event);
        }
        state.reader = Some(context.waker().clone());
        Poll::Pending
    }
}

/// The session's end of a client's events. Dropping it ends them.
pub struct EventSink(Arc<Queue>);

impl EventSink {
    pub fn send(&self, event: Event) {
        self.update(|state| {
            if !state.events.back_mut().is_some_and(|last| last.absorb(&event)) {
                state.events.push_back(event);
            }
        });
    }

    /// Whether the client has dropped its events.
    pub fn is_closed(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    fn update(&self, change: impl FnOnce(&mut QueueState)) {
        let mut state = self.0.lock();
        change(&mut state);
        let reader = state.reader.take();
        drop(state);
        if let Some(reader) = reader {
            reader.wake();
        }
    }
}

impl Drop for EventSink {
    fn drop(&mut self) {
        self.update(|state| state.closed = true);
    }
}

#[derive(Default)]
struct Queue(Mutex<QueueState>);

#[derive(Default)]
struct QueueState {
    events: VecDeque<Event>,
    reader: Option<Waker>,
    closed: bool,
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, QueueState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Delta;

    fn append(index: usize, text: &str) -> Event {
        Event::Delta(Delta::Append { index, text: text.to_owned() })
    }

    #[test]
    fn a_slow_reader_gets_merged_deltas_and_every_other_event() {
        let (mut client, sink) = Client::new(|_| {});
        for event in [append(0, "a"), append(0, "b"), append(1, "c"), Event::TurnEnd, append(1, "d")] {
            sink.send(event);
        }
        let seen: Vec<_> = std::iter::from_fn(|| client.events.try_next()).collect();
        assert_eq!(seen, [append(0, "ab"), append(1, "c"), Event::TurnEnd, append(1, "d")]);
    }
}
