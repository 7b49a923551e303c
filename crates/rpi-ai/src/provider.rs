//! The interface between the agent loop and anything that answers like a model.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use rpi_protocol::{ThinkingLevel, ToolSpec};

use crate::{Draft, Model, ProviderError, Stored};

/// A connection to one model.
pub trait Provider: Send {
    fn model(&self) -> &Model;

    /// Starts one attempt. Dropping the stream abandons it.
    fn stream(&mut self, request: &Request<'_>) -> Box<dyn AnswerStream>;

    /// The context window, where only the server knows it.
    fn ask_window(&self) -> BoxFuture<'static, Option<u64>> {
        Box::pin(async { None })
    }
}

pub trait AnswerStream: Send {
    /// Waits for more of the answer and adds it to `draft`. The answer is whole once the draft is finished.
    fn advance<'a>(&'a mut self, draft: &'a mut Draft) -> BoxFuture<'a, Result<(), ProviderError>>;
}

#[derive(Clone)]
pub struct Request<'a> {
    pub preamble: &'a Arc<Preamble>,
    /// A message that is the same `Arc` in the same place as in the previous request is not encoded again.
    pub messages: Stored<'a>,
    pub thinking: ThinkingLevel,
    /// Replaces the budget that the level stands for, on models that think within a budget.
    pub thinking_budget: Option<u64>,
    /// The tokens left in the window for the answer.
    pub room: u64,
    /// Names the conversation to the provider's prompt cache. `None` for a request that will not be continued.
    pub cache_key: Option<&'a str>,
}

/// What comes before the messages in every request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preamble {
    pub system: String,
    pub tools: Vec<ToolSpec>,
}
