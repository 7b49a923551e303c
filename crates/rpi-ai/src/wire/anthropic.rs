//! Anthropic Messages.

use std::collections::BTreeMap;

use rpi_protocol::{Block, Image, ThinkingLevel, ToolSpec};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Decoder, EventError, Text, Wire, field, parameters};
use crate::history::{CallResult, Part, Said, Turn};
use crate::json::{Json, object};
use crate::{Draft, Fault, Model, ProviderError, Request};

const LEAST_BUDGET: u64 = 1024;

pub(super) struct Messages;

impl Wire for Messages {
    fn endpoint(&self) -> &'static str {
        "messages"
    }

    fn fields<'a>(&self, model: &'a Model, request: &Request<'a>) -> (Json<'a>, &'static str) {
        let mark = |block: &mut Json<'_>| {
            if request.cache_key.is_some() {
                block.set("cache_control", object! { "type": "ephemeral" });
            }
        };
        let cap = model.output_cap(request.room).unwrap_or_default();
        let mut body = object! { "model": &model.id, "stream": true, "max_tokens": cap };
        think(&mut body, model, request, cap);
        let mut tools: Vec<_> = request.preamble.tools.iter().map(|spec| tool(model, spec)).collect();
        if let Some(last) = tools.last_mut() {
            if model.compat.supports_cache_control_on_tools != Some(false) {
                mark(last);
            }
            body.set("tools", tools);
        }
        if !request.preamble.system.trim().is_empty() {
            let mut system = text(&request.preamble.system);
            mark(&mut system);
            body.set("system", vec![system]);
        }
        (body, "messages")
    }

    fn opening<'a>(&self, _: &Model, _: &'a str) -> Option<Json<'a>> {
        None
    }

    fn turn<'a>(&self, model: &Model, turn: &'a Turn<'_>, _: bool) -> Vec<Json<'a>> {
        let (role, content): (_, Json<'_>) = match turn {
            Turn::User(parts) => ("user", parts.iter().map(part).collect()),
            Turn::Assistant(said) => ("assistant", said.iter().filter_map(|said| block(model, said)).collect()),
            Turn::Results(results) => {
                // A failed result holds text only, so its images follow the results.
                let failed = results.iter().filter(|result| result.is_error);
                let late_images = failed.flat_map(|result| &result.images).map(|picture| image(picture));
                ("user", results.iter().map(result).chain(late_images).collect())
            }
        };
        vec![object! { "role": role, "content": content }]
    }

    fn marks_cache(&self, _: &Model) -> bool {
        true
    }

    fn decoder(&self, _: &Model) -> Box<dyn Decoder> {
        Box::<Stream>::default()
    }
}

fn think<'a>(body: &mut Json<'a>, model: &'a Model, request: &Request<'_>, cap: u64) {
    let level = model.nearest_level(request.thinking);
    if model.reasoning && model.compat.force_adaptive_thinking == Some(true) {
        if level == ThinkingLevel::Off {
            body.set("thinking", object! { "type": "disabled" });
        } else {
            let effort = model.effort(level).map(|effort| if effort == "minimal" { "low" } else { effort });
            body.set("thinking", object! { "type": "adaptive", "display": "summarized" });
            body.set("output_config", object! { "effort": Value::from(effort) });
        }
        return;
    }
    let usual = match level {
        ThinkingLevel::Off => return,
        ThinkingLevel::Minimal => 1024,
        ThinkingLevel::Low => 2048,
        ThinkingLevel::Medium => 8192,
        ThinkingLevel::High => 16_384,
        ThinkingLevel::Xhigh | ThinkingLevel::Max => 32_768,
    };
    // The cap includes the thinking, so a part of it is kept for the answer.
    let budget = request.thinking_budget.unwrap_or(usual).max(LEAST_BUDGET).min(cap / 4 * 3);
    if budget >= LEAST_BUDGET {
        body.set("thinking", object! { "type": "enabled", "budget_tokens": budget });
    }
}

fn tool<'a>(model: &Model, spec: &'a ToolSpec) -> Json<'a> {
    let mut tool = object! { "name": &spec.name, "description": &spec.description, "input_schema": parameters(spec) };
    if model.compat.supports_eager_tool_input_streaming != Some(false) {
        tool.set("eager_input_streaming", true);
    }
    tool
}

fn text(text: &str) -> Json<'_> {
    object! { "type": "text", "text": text }
}

fn image(image: &Image) -> Json<'_> {
    let source = object! { "type": "base64", "media_type": &image.mime_type, "data": &image.data };
    object! { "type": "image", "source": source }
}

fn part<'a>(part: &'a Part<'_>) -> Json<'a> {
    match part {
        Part::Text(words) => text(words),
        Part::Image(picture) => image(picture),
    }
}

fn block<'a>(model: &Model, said: &'a Said<'_>) -> Option<Json<'a>> {
    Some(match *said {
        Said::Text { text: words, .. } => text(words),
        Said::Thinking { signature, redacted: true, .. } => object! { "type": "redacted_thinking", "data": signature? },
        Said::Thinking { text, signature, .. } => {
            let signature = signature.or((model.compat.allow_empty_signature == Some(true)).then_some(""))?;
            object! { "type": "thinking", "thinking": text, "signature": signature }
        }
        Said::Call { ref id, ref name, ref arguments, .. } => {
            object! { "type": "tool_use", "id": id, "name": name, "input": &**arguments }
        }
    })
}

fn result<'a>(result: &'a CallResult<'_>) -> Json<'a> {
    let mut block = object! { "type": "tool_result", "tool_use_id": &result.id, "content": &*result.text };
    if result.is_error {
        block.set("is_error", true);
    } else if !result.images.is_empty() {
        let images = result.images.iter().map(|picture| image(picture));
        block.set("content", Json::from_iter([text(&result.text)].into_iter().chain(images)));
    }
    block
}

#[derive(Default)]
struct Stream {
    /// The stream's block indices, mapped to the draft's. Blocks of unknown types have none.
    blocks: BTreeMap<u64, usize>,
    stop_reason: Option<String>,
    explanation: Option<String>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", default, borrow)]
    kind: Text<'a>,
    index: Option<u64>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    content_block: Option<&'a RawValue>,
    delta: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Opening {
    id: Option<String>,
    usage: Option<Counts>,
}

#[derive(Default, Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

/// A block's start, or a piece of one.
#[derive(Default, Deserialize)]
struct Piece<'a> {
    #[serde(rename = "type", default, borrow)]
    kind: Text<'a>,
    text: Option<Text<'a>>,
    thinking: Option<Text<'a>>,
    partial_json: Option<Text<'a>>,
    signature: Option<String>,
    data: Option<String>,
    id: Option<String>,
    name: Option<String>,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Ending {
    stop_reason: Option<String>,
    stop_details: Option<Value>,
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), EventError> {
        let event: Event<'_> = serde_json::from_str(data)?;
        let position = event.index.unwrap_or(0);
        let index = self.blocks.get(&position).copied();
        match (&*event.kind, index) {
            ("content_block_delta", Some(index)) => add(draft, index, field(event.delta)?),
            ("content_block_stop", Some(index)) => draft.end(index),
            ("content_block_start", _) => {
                self.blocks.remove(&position);
                self.blocks.extend(start(draft, field(event.content_block)?).map(|index| (position, index)));
            }
            ("message_start", _) => {
                let opening: Opening = field(event.message)?;
                draft.set_response_id(opening.id);
                count(draft, &opening.usage.unwrap_or_default());
            }
            ("message_delta", _) => {
                let ending: Ending = field(event.delta)?;
                count(draft, &field(event.usage)?);
                self.stop_reason = ending.stop_reason.or(self.stop_reason.take());
                self.explanation = ending.stop_details.and_then(|why| Some(why["explanation"].as_str()?.to_owned()));
            }
            ("message_stop", _) => self.finish(draft)?,
            _ if event.error.is_some() => return Err(EventError::Reported),
            _ => {}
        }
        Ok(())
    }
}

impl Stream {
    fn finish(&mut self, draft: &mut Draft) -> Result<(), ProviderError> {
        let reason = self.stop_reason.take();
        match reason.as_deref() {
            Some("refusal") => Err(ProviderError::declined(self.explanation.as_deref())),
            Some("schema_enforcement_failed") => {
                Err(ProviderError::new(Fault::Transient, "the answer did not fit a tool's schema"))
            }
            name => {
                draft.finish(matches!(name, Some("max_tokens" | "model_context_window_exceeded")), reason);
                Ok(())
            }
        }
    }
}

fn start(draft: &mut Draft, mut piece: Piece<'_>) -> Option<usize> {
    let index = match &*piece.kind {
        "text" => draft.start(Block::text("")),
        "thinking" => draft.start(Block::thinking("")),
        "redacted_thinking" => {
            piece.signature = piece.data.take();
            draft.start(Block::Thinking { text: String::new(), signature: None, redacted: true })
        }
        "tool_use" => draft.start_call(piece.id.take().unwrap_or_default(), piece.name.take().unwrap_or_default()),
        _ => return None,
    };
    // Some gateways send a call's arguments whole, with its start.
    if let Some(input) = piece.input.filter(|input| input.get().contains(':')) {
        draft.append(index, input.get());
    }
    add(draft, index, piece);
    Some(index)
}

fn add(draft: &mut Draft, index: usize, piece: Piece<'_>) {
    if let Some(text) = piece.text.or(piece.thinking).or(piece.partial_json) {
        draft.append(index, &text);
    }
    if let Some(signature) = piece.signature.filter(|signature| !signature.is_empty()) {
        draft.weigh(signature.len());
        draft.signature(index).get_or_insert_default().push_str(&signature);
    }
}

/// Counts are cumulative: those that are present replace the earlier ones.
fn count(draft: &mut Draft, counts: &Counts) {
    draft.count(|usage| {
        usage.input = counts.input_tokens.unwrap_or(usage.input);
        usage.output = counts.output_tokens.unwrap_or(usage.output);
        usage.cache_read = counts.cache_read_input_tokens.unwrap_or(usage.cache_read);
        usage.cache_write = counts.cache_creation_input_tokens.unwrap_or(usage.cache_write);
    });
}
