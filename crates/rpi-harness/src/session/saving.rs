//! Makes the log durable: within a second of any write, on another thread, and at the end of each run.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use rpi_agent::blocking;
use rpi_protocol::{AssistantMessage, Block, Error};
use serde_json::{Value, json};
use tokio::time::Sleep;

use super::Session;
use crate::log::Record;

const INTERVAL: Duration = Duration::from_secs(1);

/// A timer that runs only while something is unsaved, so that an idle session never wakes.
#[derive(Default)]
pub(super) struct Saver(Option<Pin<Box<Sleep>>>);

impl Saver {
    pub fn arm(&mut self) {
        self.0.get_or_insert_with(|| Box::pin(tokio::time::sleep(INTERVAL)));
    }

    pub fn poll_due(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let due = self.0.take_if(|timer| timer.as_mut().poll(context).is_ready());
        if due.is_some() { Poll::Ready(()) } else { Poll::Pending }
    }
}

/// An answer in progress.
pub(super) struct Partial {
    pub id: String,
    pub message: AssistantMessage,
    /// Which answer of its run this is.
    pub number: u64,
    /// For each block, how many bytes of its text the journal has. Empty until any is saved.
    pub saved: Vec<usize>,
}

impl Session {
    pub(super) fn save_in_background(&mut self) {
        self.journal_partial();
        let (flushed, job) = (self.log.flush(), self.log.sync());
        self.later(
            async move { flushed.and(if let Some(job) = job { blocking(job).await } else { Ok(()) }) },
            |session, result| match (result, &mut session.run) {
                (Ok(()), _) => {}
                (Err(error), Some(run)) => run.fail(error),
                (Err(error), None) => session.warn(error.message),
            },
        );
    }

    pub(super) async fn save_now(&mut self) -> Result<(), Error> {
        self.saver = Saver::default();
        let flushed = self.log.flush();
        flushed.and(match self.log.sync() {
            Some(job) if self.owns_process => {
                // Clients first show what they have.
                tokio::task::yield_now().await;
                job()
            }
            Some(job) => blocking(job).await,
            None => Ok(()),
        })
    }

    /// Forgets the answer in progress, which has been stored or discarded.
    pub(super) fn end_partial(&mut self) {
        let Some(run) = &mut self.run else { return };
        if let Some(partial) = run.partial.take().filter(|partial| !partial.saved.is_empty()) {
            let (run_id, stream_index) = (&run.info.id, partial.number);
            self.log.record(&Record::AssistantFrame { run_id, stream_index, op: "clear_stream", frame: None });
        }
    }

    /// Journals the new text of the answer in progress. Thinking and calls are of no use after a crash.
    fn journal_partial(&mut self) {
        let Some(run) = &mut self.run else { return };
        let Some(partial) = &mut run.partial else { return };
        let (run_id, stream_index) = (&run.info.id, partial.number);
        let mut write = |op, frame: Value| {
            self.log.record(&Record::AssistantFrame { run_id, stream_index, op, frame: Some(frame) });
        };
        for (index, block) in partial.message.content.iter().enumerate() {
            let saved = partial.saved.get(index).copied().unwrap_or(0);
            let Some(new) = block.as_text().and_then(|text| text.get(saved..)) else { continue };
            // Up to the last blank, so that a key is never split past the reach of masking.
            let mut new = new[..new.rfind([' ', '\n', '。', '，']).unwrap_or(0)].to_owned();
            if new.is_empty() {
                continue;
            }
            if partial.saved.is_empty() {
                let empty = AssistantMessage { content: Vec::new(), ..partial.message.clone() };
                write("commit_stream", json!({ "entryId": partial.id }));
                write("append", json!({ "type": "start", "partial": empty }));
                write("append", json!({ "type": "text_start", "contentIndex": 0, "content": Block::text("") }));
            }
            partial.saved.resize(partial.message.content.len(), 0);
            partial.saved[index] += new.len();
            self.settings.rules.secrets.mask(&mut new);
            write("append", json!({ "type": "text_delta", "contentIndex": 0, "delta": new }));
        }
    }
}
