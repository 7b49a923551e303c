//! The three wire APIs. Each spells repaired turns as JSON, and reads a stream of events into a draft.

mod anthropic;
mod completions;
mod responses;

use rpi_protocol::Image;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::history::Turn;
use crate::{Api, Draft, Model, ProviderError, Request};

pub(crate) fn of(api: Api) -> &'static dyn Wire {
    match api {
        Api::AnthropicMessages => &anthropic::Messages,
        Api::OpenAiCompletions => &completions::Completions,
        Api::OpenAiResponses => &responses::Responses,
    }
}

pub(crate) trait Wire {
    /// The path after the API's version.
    fn endpoint(&self) -> &'static str;

    /// Every field of the body but the conversation, and the name of that one.
    fn fields(&self, model: &Model, request: &Request<'_>) -> (Map<String, Value>, &'static str);

    /// The system prompt, where it is the conversation's first item.
    fn opening(&self, model: &Model, system: &str) -> Option<Value>;

    fn turn(&self, model: &Model, turn: Turn<'_>, after_results: bool) -> Vec<Value>;

    /// Whether the prompt cache needs markers. If so, each user or results turn must end with a list of blocks.
    fn marks_cache(&self, model: &Model) -> bool;

    fn decoder(&self, model: &Model) -> Box<dyn Decoder>;
}

pub(crate) trait Decoder: Send {
    /// Takes one event's data, and finishes the draft at the last. An event that cannot be read changes nothing.
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), EventError>;

    /// The stream has ended. Finishes the draft if it is whole all the same.
    fn end(&mut self, _draft: &mut Draft) -> Result<(), ProviderError> {
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum EventError {
    #[error(transparent)]
    Unreadable(#[from] serde_json::Error),
    /// The event reports a failure, in any of the usual shapes.
    #[error("the stream reported an error")]
    Reported,
    #[error(transparent)]
    Failed(#[from] ProviderError),
}

/// Reads a field whose shape depends on the event's type. Events of unknown types may use the name for anything.
fn field<'a, T: Deserialize<'a> + Default>(raw: Option<&'a RawValue>) -> serde_json::Result<T> {
    raw.map_or_else(|| Ok(T::default()), |raw| serde_json::from_str(raw.get()))
}

fn object(value: Value) -> Map<String, Value> {
    if let Value::Object(fields) = value { fields } else { unreachable!("written as an object") }
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.mime_type, image.data)
}

/// Token counts as both OpenAI APIs give them, where the input includes what was cached.
#[derive(Default, Deserialize)]
struct OpenAiUsage {
    prompt_tokens: Option<u64>,
    input_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    output_tokens: Option<u64>,
    prompt_tokens_details: Option<CacheCounts>,
    input_tokens_details: Option<CacheCounts>,
    prompt_cache_hit_tokens: Option<u64>,
    /// The bill, on OpenRouter. Others put an object here.
    cost: Option<Value>,
}

#[derive(Default, Deserialize)]
struct CacheCounts {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl OpenAiUsage {
    fn apply(self, draft: &mut Draft) {
        let cache = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        draft.count(|usage| {
            usage.cache_read = cache.cached_tokens.or(self.prompt_cache_hit_tokens).unwrap_or(0);
            usage.cache_write = cache.cache_write_tokens.unwrap_or(0);
            let sent = self.prompt_tokens.or(self.input_tokens).unwrap_or(0);
            usage.input = sent.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
            usage.output = self.completion_tokens.or(self.output_tokens).unwrap_or(0);
        });
        if let Some(total) = self.cost.as_ref().and_then(Value::as_f64) {
            draft.bill(total);
        }
    }
}
