//! The three wire APIs. Each spells repaired turns as JSON, and reads a stream of events into a draft.

mod anthropic;
mod completions;
mod responses;

use std::borrow::Cow;
use std::ops::Deref;

use indexmap::IndexMap;
use rpi_protocol::{Image, ToolSpec};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::history::Turn;
use crate::json::{Json, object};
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
    fn fields<'a>(&self, model: &'a Model, request: &Request<'a>) -> (Json<'a>, &'static str);

    /// The system prompt, where it is the conversation's first item.
    fn opening<'a>(&self, model: &Model, system: &'a str) -> Option<Json<'a>>;

    fn turn<'a>(&self, model: &Model, turn: &'a Turn<'_>, after_results: bool) -> Vec<Json<'a>>;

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

/// A string of an event, which is copied only if it has escapes.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub(crate) struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// A tool's schema with a plain object at its root, as any other would fail every request. The properties of the
/// root's alternatives become optional ones; the tool still checks its own arguments.
fn parameters(spec: &ToolSpec) -> Json<'_> {
    const CHOICES: [&str; 3] = ["anyOf", "oneOf", "allOf"];
    let root = &spec.parameters;
    let branches = CHOICES.iter().filter_map(|choice| root[choice].as_array()).flatten();
    let mut properties = IndexMap::<&str, Cow<'_, Value>>::new();
    for (name, property) in [root].into_iter().chain(branches).filter_map(|it| it["properties"].as_object()).flatten() {
        let earlier = properties.entry(name).or_insert(Cow::Borrowed(property));
        if **earlier != *property {
            *earlier = Cow::Owned(serde_json::json!({ "anyOf": [earlier, property] }));
        }
    }
    let own = root.as_object().into_iter().flatten().filter(|(name, _)| !CHOICES.contains(&name.as_str()));
    let mut schema = Json::Object(own.map(|(name, field)| (name.as_str(), field.into())).collect());
    let properties = properties.into_iter().map(|(name, property)| match property {
        Cow::Borrowed(property) => (name, property.into()),
        Cow::Owned(property) => (name, property.into()),
    });
    schema.set("type", "object");
    schema.set("properties", Json::Object(properties.collect()));
    schema
}

/// A tool as both OpenAI APIs describe it.
fn function(spec: &ToolSpec) -> Json<'_> {
    object! { "name": &spec.name, "description": &spec.description, "parameters": parameters(spec) }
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
    use serde_json::json;

    use super::*;

    #[test]
    fn the_root_of_a_schema_becomes_a_plain_object() {
        let mended = |schema| {
            let (spec, mut text) = (ToolSpec { name: "t".into(), description: "".into(), parameters: schema }, vec![]);
            parameters(&spec).write(&mut text);
            serde_json::from_slice::<Value>(&text).unwrap()
        };
        assert_eq!(mended(json!({})), json!({ "type": "object", "properties": {} }));
        let branch = |name: &str| json!({ "properties": { "do": { "const": name }, name: {} }, "required": [name] });
        let properties = json!({ "do": { "anyOf": [{ "const": "a" }, { "const": "b" }] }, "a": {}, "b": {} });
        assert_eq!(
            mended(json!({ "oneOf": [branch("a"), branch("b")] })),
            json!({ "type": "object", "properties": properties })
        );
    }
}
