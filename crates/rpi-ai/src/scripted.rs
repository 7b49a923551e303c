//! A provider that follows a script, for testing agents offline.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::BoxFuture;
use rpi_protocol::Block;
use serde_json::Value;

use crate::{AnswerStream, Draft, Fault, Model, Provider, ProviderError, Request};

/// Gives its replies in order, one to each request, and fails once they run out. Clones share the script.
///
/// ```
/// let provider = rpi_ai::ScriptedProvider::new().call("add", serde_json::json!({ "a": 1, "b": 2 })).say("It is 3.");
/// ```
#[derive(Clone)]
pub struct ScriptedProvider {
    model: Model,
    replies: Arc<Mutex<VecDeque<Reply>>>,
}

enum Reply {
    Say(String),
    Call { id: String, name: String, arguments: Value },
    Fail(ProviderError),
}

impl ScriptedProvider {
    pub fn new() -> Self {
        let name = || "scripted".to_owned();
        let model = Model { provider: name(), id: name(), name: name(), images: true, ..Model::default() };
        Self { model, replies: Arc::default() }
    }

    /// Adds a reply of text.
    pub fn say(self, text: impl Into<String>) -> Self {
        self.then(Reply::Say(text.into()))
    }

    /// Adds a reply that calls a tool.
    pub fn call(self, tool: impl Into<String>, arguments: Value) -> Self {
        let id = format!("call_{}", self.replies().len());
        self.then(Reply::Call { id, name: tool.into(), arguments })
    }

    /// Adds a failed attempt.
    pub fn fail(self, error: ProviderError) -> Self {
        self.then(Reply::Fail(error))
    }

    fn replies(&self) -> MutexGuard<'_, VecDeque<Reply>> {
        self.replies.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn then(self, reply: Reply) -> Self {
        self.replies().push_back(reply);
        self
    }
}

impl Default for ScriptedProvider {
    fn default() -> Self {
        Self::new()
    }
}

impl Provider for ScriptedProvider {
    fn model(&self) -> &Model {
        &self.model
    }

    fn stream(&mut self, _: &Request<'_>) -> Box<dyn AnswerStream> {
        let ran_out = || Reply::Fail(ProviderError::new(Fault::Permanent, "the script has no more replies"));
        Box::new(self.replies().pop_front().unwrap_or_else(ran_out))
    }
}

impl AnswerStream for Reply {
    fn advance<'a>(&'a mut self, draft: &'a mut Draft) -> BoxFuture<'a, Result<(), ProviderError>> {
        Box::pin(async move {
            let (index, text) = match self {
                Self::Say(text) => (draft.start(Block::text("")), text.clone()),
                Self::Call { id, name, arguments } => {
                    (draft.start_call(id.clone(), name.clone()), arguments.to_string())
                }
                Self::Fail(error) => return Err(error.clone()),
            };
            draft.append(index, &text);
            draft.finish(false, None);
            Ok(())
        })
    }
}
