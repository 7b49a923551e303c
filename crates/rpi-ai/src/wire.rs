//! The three wire APIs. Each spells repaired turns as JSON, and reads a stream of events into a draft.

mod anthropic;
mod completions;
mod responses;

use rpi_protocol::{Image, ToolSpec};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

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

/// A tool's schema with a plain object at its root, as any other would fail every request. The properties of the
/// root's alternatives become optional ones; the tool still checks its own arguments.
fn parameters(spec: &ToolSpec) -> Value {
    let mut schema = spec.parameters.as_object().cloned().unwrap_or_default();
    let mut properties = spec.parameters["properties"].as_object().cloned().unwrap_or_default();
    for choice in ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema.shift_remove(key)) {
        let branches = choice.as_array().into_iter().flatten();
        for (name, property) in branches.filter_map(|branch| branch["properties"].as_object()).flatten() {
            match properties.get_mut(name) {
                Some(earlier) if earlier != property => *earlier = json!({ "anyOf": [earlier.take(), property] }),
                Some(_) => {}
                None => _ = properties.insert(name.clone(), property.clone()),
            }
        }
    }
    schema.insert("type".to_owned(), "object".into());
    schema.insert("properties".to_owned(), properties.into());
    schema.into()
}

/// A tool as both OpenAI APIs describe it.
fn function(spec: &ToolSpec) -> Value {
    let mut function = json!({ "name": spec.name, "description": spec.description });
    function["parameters"] = parameters(spec);
    function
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_of_a_schema_becomes_a_plain_object() {
        let mended =
            |schema| parameters(&ToolSpec { name: String::new(), description: String::new(), parameters: schema });
        assert_eq!(mended(json!({})), json!({ "type": "object", "properties": {} }));
        let branch = |name: &str| json!({ "properties": { "do": { "const": name }, name: {} }, "required": [name] });
        let properties = json!({ "do": { "anyOf": [{ "const": "a" }, { "const": "b" }] }, "a": {}, "b": {} });
        assert_eq!(
            mended(json!({ "oneOf": [branch("a"), branch("b")] })),
            json!({ "type": "object", "properties": properties })
        );
    }
}
