//! Keeps the conversation acceptable to the model: small enough, and free of blocks that it refuses.

use std::sync::Arc;

use rpi_agent::{Conversation, Halt, complete, new_id};
use rpi_ai::{Draft, Fault, Preamble, ProviderError, Refused, Request, Stored, text_tokens};
use rpi_protocol::{Compaction, EntryBody, Event, Message, Outcome, ThinkingLevel, Usage};
use serde_json::json;

use super::Session;
use crate::compaction::{
    Budget, SUMMARISER, Split, Summary, bytes_for, clip, drop_tool_output, fit, instruction, tokens, transcript,
};
use crate::context::{SetAside, without};

/// There is a way on without a summary, so it is not worth a long wait.
const SUMMARY_RETRIES: u32 = 2;
const SMALLEST_PIECE: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Reason<'a> {
    Asked { focus: Option<&'a str> },
    Threshold,
    Overflow,
}

impl Session {
    /// Before each request.
    pub(super) async fn make_room(&mut self) -> Result<(), Halt> {
        let model = self.model()?;
        if std::mem::take(&mut model.window_unasked) {
            let (asking, cancel) = (model.provider.ask_window(), self.cancel_token());
            if let Some(window) = self.serving(cancel.run_until_cancelled(asking)).await.ok_or(Halt::Aborted)? {
                self.model()?.window = window;
                self.announce_state();
            }
        }
        let budget = self.budget();
        let is_full = self.settings.compaction.enabled && self.meter().context_tokens > budget.threshold;
        // Where the system prompt and tools fill the window, compacting again would gain nothing.
        if is_full && self.context.grown().is_none_or(|grown| grown > budget.keep / 4) {
            self.compact(new_id(), Reason::Threshold).await?;
            // That can take a minute, and steering is promised for the next request.
            self.take_queued(false)?;
        }
        Ok(())
    }

    /// After an error that no retry mends. Returns whether the history has changed.
    pub(super) async fn mend(&mut self, error: &ProviderError) -> Result<bool, Halt> {
        match error.fault {
            Fault::Overflow { window } if self.settings.compaction.enabled => {
                let (sent, model) = (self.meter().context_tokens, self.model()?);
                let assumed = model.provider.model().context_window.is_none().then_some(sent.max(2048));
                model.window = window.unwrap_or(model.window.min(assumed.unwrap_or(u64::MAX)));
                self.announce_state();
                self.compact(new_id(), Reason::Overflow).await
            }
            Fault::Refused { what, message } => {
                let Some(set_aside) = self.context.blame(what, message) else { return Ok(false) };
                let (custom_type, data) = (SetAside::CUSTOM_TYPE.to_owned(), Some(json!(set_aside)));
                self.append(new_id(), EntryBody::Custom { custom_type, data })?;
                let block = if what == Refused::Image { "an image" } else { "some earlier thinking" };
                self.warn(format!("Going on without {block}, which stays in the session but was refused ({error})."));
                Ok(true)
            }
            Fault::Overflow { .. } | Fault::Transient | Fault::NeverReached | Fault::Permanent => Ok(false),
        }
    }

    pub(super) async fn compact_on_demand(&mut self, id: String, focus: Option<&str>) -> Result<Outcome, Halt> {
        let compacted = self.compact(id, Reason::Asked { focus }).await?;
        Ok(if compacted {
            Outcome::Completed
        } else {
            Outcome::Declined("There is nothing to compact yet.".to_owned())
        })
    }

    pub(super) async fn navigate_with_summary(
        &mut self,
        target: Option<&str>,
        focus: Option<&str>,
    ) -> Result<Outcome, Halt> {
        let tree = self.log.whole()?;
        let shared: std::collections::HashSet<_> = tree.path_to(target)?.map(|entry| &entry.id).collect();
        let left = tree.branch().take_while(|entry| !shared.contains(&entry.id));
        let mut left: Vec<_> = left.filter_map(|entry| entry.message().cloned()).collect();
        left.reverse();
        let from_id = tree.leaf_id().unwrap_or_default().to_owned();
        let mut usage = Usage::default();
        let summary = self.summarise(String::new(), &transcript(&left), focus, self.budget(), &mut usage).await?;
        let mut summary = summary.map_err(|error| Halt::Failed(error.into()))?;
        self.settings.rules.secrets.mask(&mut summary);
        self.log.move_leaf(target)?;
        self.branch_changed();
        if !summary.is_empty() {
            self.append(new_id(), EntryBody::BranchSummary { from_id, summary, usage: Some(usage) })?;
        }
        Ok(Outcome::Completed)
    }

    pub(super) fn budget(&self) -> Budget {
        Budget::new(self.settings.compaction, self.meter().window, self.preamble_tokens)
    }

    /// Returns whether there was anything to gain.
    async fn compact(&mut self, id: String, reason: Reason<'_>) -> Result<bool, Halt> {
        let (messages, meter) = (self.context.messages().to_vec(), self.meter());
        let (budget, manual) = match reason {
            // Whatever our count says, the last request was too large.
            Reason::Overflow => {
                let estimate = self.preamble_tokens + tokens(&messages);
                (Budget::new(self.settings.compaction, meter.window.min(estimate), self.preamble_tokens), false)
            }
            Reason::Threshold => (self.budget(), false),
            Reason::Asked { .. } => (self.budget(), true),
        };
        let mut split = Split::new(&messages, budget.keep);
        if manual && split.old.is_empty() {
            let last_prompt = split.tail.iter().rposition(|message| matches!(**message, Message::User(_)));
            (split.old, split.tail) = split.tail.split_at(last_prompt.unwrap_or(0));
        }
        let tail = fit(split.tail, budget.tail);
        if split.old.is_empty() && tokens(&tail) >= tokens(split.tail) {
            return Ok(false);
        }
        self.clients.send(Event::CompactionStart { manual });
        let result = match self.condense(split, tail, budget, reason).await {
            Ok(Some(compaction)) => self.store_compaction(id, compaction, meter.context_tokens).map(|()| true),
            other => other.map(|_| false),
        };
        self.clients.send(Event::CompactionEnd { manual });
        result
    }

    async fn condense(
        &mut self,
        Split { earlier, old, .. }: Split<'_>,
        tail: Vec<Arc<Message>>,
        budget: Budget,
        reason: Reason<'_>,
    ) -> Result<Option<Compaction>, Halt> {
        let focus = if let Reason::Asked { focus } = reason { focus } else { None };
        let (text, limit, mut usage) = (transcript(old), bytes_for(budget.summary), Usage::default());
        let prose = match self.summarise(earlier.prose.clone(), &text, focus, budget, &mut usage).await? {
            Ok(prose) => prose,
            Err(error) => {
                let trimmed = [drop_tool_output(old), tail.clone()].concat();
                if tokens(&trimmed) < tokens(old) * 3 / 4 + tokens(&tail) {
                    self.warn(format!("Old tool output was trimmed, as no summary could be had ({error})."));
                    let summary = Some(earlier.to_string()).filter(|text| !text.is_empty());
                    let summary =
                        summary.unwrap_or_else(|| "Nothing was summarised; old tool output was trimmed.".to_owned());
                    return Ok(Some(Compaction { summary, retained_tail: trimmed, ..Compaction::default() }));
                }
                match reason {
                    Reason::Asked { .. } => return Err(Halt::Failed(error.into())),
                    // The request may fit all the same.
                    Reason::Threshold => return Ok(None),
                    Reason::Overflow => {
                        self.warn(format!("Old messages were cut short, as no summary could be had ({error})."))
                    }
                }
                clip(format!("{}\n\n{text}", earlier.prose).trim(), limit).into_owned()
            }
        };
        let mut summary = Summary { prose, ..earlier };
        summary.absorb(old, &tail, limit / 2);
        let (details, usage) = (Some(summary.files.clone()), Some(usage));
        Ok(Some(Compaction {
            summary: summary.to_string(),
            retained_tail: tail,
            details,
            usage,
            ..Compaction::default()
        }))
    }

    fn store_compaction(&mut self, id: String, mut compaction: Compaction, before: u64) -> Result<(), Halt> {
        if self.model()?.provider.model().binds_thinking() {
            compaction.retained_tail.iter_mut().for_each(|message| *message = without(Refused::Thinking, message));
        }
        self.settings.rules.secrets.mask(&mut compaction.summary);
        compaction.tokens_before = before;
        compaction.tokens_after =
            Some(self.preamble_tokens + text_tokens(&compaction.summary) + tokens(&compaction.retained_tail));
        // A reader that skips to this entry would miss the records of queued messages.
        let open_run = self.run.as_ref().map(|run| run.info.id.clone());
        let carried = self.queue.is_empty().then(|| self.log.tree().carry(open_run));
        let entry = self.log.append_carrying(id, EntryBody::Compaction(compaction), carried.as_ref())?;
        self.appended(&entry);
        Ok(())
    }

    /// Folds `text` into `summary`, in as many pieces as the window needs.
    async fn summarise(
        &mut self,
        mut summary: String,
        mut text: &str,
        focus: Option<&str>,
        budget: Budget,
        usage: &mut Usage,
    ) -> Result<Result<String, ProviderError>, Halt> {
        let preamble = Arc::new(Preamble { system: SUMMARISER.to_owned(), tools: Vec::new() });
        let window = self.meter().window;
        let (mut size, cancel) = (bytes_for(window.saturating_sub(3 * budget.summary) * 3 / 4), self.cancel_token());
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.ceil_char_boundary(size.max(SMALLEST_PIECE)));
            let words = (budget.summary / 2).clamp(100, 1500);
            let messages = [self.masked(Message::user(instruction(&summary, piece, words, focus)))];
            let request = Request {
                preamble: &preamble,
                messages: Stored::new(&messages),
                thinking: ThinkingLevel::Off,
                thinking_budget: None,
                room: 2 * budget.summary,
                cache_key: None,
            };
            let start = |session: &mut Self| {
                let provider = &mut session.model()?.provider;
                Ok((Draft::new(provider.model()), provider.stream(&request)))
            };
            match complete(self, SUMMARY_RETRIES, &cancel, start).await? {
                Ok(answer) if answer.text().trim().is_empty() => {
                    return Ok(Err(ProviderError::new(Fault::Permanent, "the model wrote an empty summary")));
                }
                Ok(answer) => {
                    *usage += answer.usage;
                    (summary, text) =
                        (clip(answer.text().trim(), bytes_for(budget.summary).max(SMALLEST_PIECE)).into_owned(), rest);
                }
                Err(ProviderError { fault: Fault::Overflow { .. }, .. }) if piece.len() > SMALLEST_PIECE + 4 => {
                    size = piece.len() / 2;
                }
                Err(error) => return Ok(Err(error)),
            }
        }
        Ok(Ok(summary))
    }
}
