//! OpenAI Chat Completions, and the many servers that imitate it.

use rpi_protocol::{Block, Image, Message, ThinkingLevel};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Decoder, EventError, OpenAiUsage, Text, Wire, data_url, field, function};
use crate::compat::{MaxTokensField, ThinkingFormat};
use crate::history::{CallResult, Part, Said, Turn};
use crate::json::{Json, object};
use crate::{Draft, Fault, Model, ProviderError, Request};

/// The names that servers give to reasoning text. A thinking block's signature is the name that it came under, or
/// the JSON array of `reasoning_details` that came with it.
const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];

pub(super) struct Completions;

impl Wire for Completions {
    fn endpoint(&self) -> &'static str {
        "chat/completions"
    }

    fn fields<'a>(&self, model: &'a Model, request: &Request<'a>) -> (Json<'a>, &'static str) {
        let compat = &model.compat;
        let mut body = object! { "model": &model.id, "stream": true };
        if compat.supports_usage_in_streaming != Some(false) {
            body.set("stream_options", object! { "include_usage": true });
        }
        if compat.supports_store == Some(true) {
            body.set("store", false);
        }
        if let Some(cap) = model.output_cap(request.room) {
            let old_name = compat.max_tokens_field == Some(MaxTokensField::MaxTokens);
            body.set(if old_name { "max_tokens" } else { "max_completion_tokens" }, cap);
        }
        if model.reasoning {
            think(&mut body, model, model.nearest_level(request.thinking));
        }
        let tools = request.preamble.tools.iter().map(|spec| {
            let mut function = function(spec);
            if compat.supports_strict_mode == Some(true) {
                function.set("strict", false);
            }
            object! { "type": "function", "function": function }
        });
        let has_calls = || request.messages.0.iter().any(|message| matches!(**message, Message::ToolResult(_)));
        if tools.len() > 0 || compat.requires_tools_with_tool_history == Some(true) && has_calls() {
            body.set("tools", Json::from_iter(tools));
        }
        (body, "messages")
    }

    fn opening<'a>(&self, model: &Model, system: &'a str) -> Option<Json<'a>> {
        let role = if model.compat.supports_developer_role == Some(true) { "developer" } else { "system" };
        let marked = || object! { "type": "text", "text": system, "cache_control": object! { "type": "ephemeral" } };
        let content = if self.marks_cache(model) { Json::List(vec![marked()]) } else { system.into() };
        (!system.trim().is_empty()).then(|| object! { "role": role, "content": content })
    }

    fn turn<'a>(&self, model: &Model, turn: &'a Turn<'_>, after_results: bool) -> Vec<Json<'a>> {
        let bridge = || {
            let needed = model.compat.requires_assistant_after_tool_result == Some(true);
            needed.then(|| object! { "role": "assistant", "content": "I have the results." })
        };
        let user = |content: Json<'a>| object! { "role": "user", "content": content };
        match turn {
            Turn::User(parts) => {
                let content = match &parts[..] {
                    [Part::Text(words)] => lone_text(model, words),
                    parts => parts.iter().map(part).collect(),
                };
                bridge().filter(|_| after_results).into_iter().chain([user(content)]).collect()
            }
            Turn::Assistant(said) => vec![assistant(model, said)],
            Turn::Results(results) => {
                let mut messages: Vec<_> = results.iter().map(|one| result(model, one)).collect();
                // A result holds text only, so images follow all the results.
                let mut images: Vec<_> = results.iter().flat_map(|one| &one.images).map(|it| image(it)).collect();
                if !images.is_empty() {
                    images.insert(0, text("The images from those results:"));
                    messages.extend(bridge().into_iter().chain([user(images.into())]));
                }
                messages
            }
        }
    }

    fn marks_cache(&self, model: &Model) -> bool {
        let claude_by_openrouter =
            model.compat.thinking_format == Some(ThinkingFormat::Openrouter) && model.id.starts_with("anthropic/");
        model.compat.cache_control_format.is_some() || claude_by_openrouter
    }

    fn decoder(&self, model: &Model) -> Box<dyn Decoder> {
        Box::new(Stream { needs_reason: model.compat.supports_finish_reason != Some(false), ..Stream::default() })
    }
}

fn think<'a>(body: &mut Json<'a>, model: &'a Model, level: ThinkingLevel) {
    let on = level != ThinkingLevel::Off;
    let effort = model.effort(level).filter(|_| model.compat.supports_reasoning_effort != Some(false));
    let format = model.compat.thinking_format.unwrap_or(ThinkingFormat::Openai);
    match format {
        ThinkingFormat::Openai => {}
        ThinkingFormat::Openrouter => {
            body.set("reasoning", object! { "effort": model.effort(level).unwrap_or("none") })
        }
        ThinkingFormat::Deepseek | ThinkingFormat::Zai => {
            body.set("thinking", object! { "type": if on { "enabled" } else { "disabled" } });
        }
        ThinkingFormat::Together => body.set("reasoning", object! { "enabled": on }),
        ThinkingFormat::Qwen => body.set("enable_thinking", on),
        ThinkingFormat::QwenChatTemplate => body.set("chat_template_kwargs", object! { "enable_thinking": on }),
    }
    if let (Some(effort), ThinkingFormat::Openai | ThinkingFormat::Deepseek) = (effort, format) {
        body.set("reasoning_effort", effort);
    }
}

fn text(text: &str) -> Json<'_> {
    object! { "type": "text", "text": text }
}

/// It goes as a string, which every server takes, unless it may get a cache marker.
fn lone_text<'a>(model: &Model, words: &'a str) -> Json<'a> {
    if Completions.marks_cache(model) { vec![text(words)].into() } else { words.into() }
}

fn image(image: &Image) -> Json<'_> {
    object! { "type": "image_url", "image_url": object! { "url": data_url(image) } }
}

fn part<'a>(part: &'a Part<'_>) -> Json<'a> {
    match part {
        Part::Text(words) => text(words),
        Part::Image(picture) => image(picture),
    }
}

fn assistant<'a>(model: &Model, said: &'a [Said<'_>]) -> Json<'a> {
    let compat = &model.compat;
    let mut message = object! { "role": "assistant", "content": &Value::Null };
    let (mut texts, mut calls) = (Vec::new(), Vec::new());
    let mut reasoning = REASONING_FIELDS.map(|_| String::new());
    if compat.requires_reasoning_content == Some(true) {
        message.set("reasoning_content", "");
    }
    for item in said {
        match *item {
            Said::Text { text, .. } => texts.push(text),
            Said::Thinking { text, .. } if compat.requires_thinking_as_text == Some(true) => texts.push(text),
            Said::Thinking { text, signature, .. } => {
                if let Some(at) = REASONING_FIELDS.iter().position(|name| Some(*name) == signature) {
                    reasoning[at].push_str(text);
                    message.set(REASONING_FIELDS[at], reasoning[at].clone());
                } else if let Some(details @ Value::Array(_)) = signature.and_then(|json| json.parse().ok()) {
                    message.set("reasoning_details", details);
                }
            }
            Said::Call { ref id, ref name, ref arguments, signature } => {
                let function = object! { "name": name, "arguments": arguments.to_string() };
                let mut call = object! { "id": id, "type": "function", "function": function };
                if let Some(extra @ Value::Object(_)) = signature.and_then(|json| json.parse().ok()) {
                    call.set("extra_content", extra);
                }
                calls.push(call);
            }
        }
    }
    if !texts.is_empty() || compat.requires_non_null_assistant_content == Some(true) {
        message.set("content", texts.join("\n\n"));
    }
    if !calls.is_empty() {
        message.set("tool_calls", calls);
    }
    message
}

fn result<'a>(model: &Model, result: &'a CallResult<'_>) -> Json<'a> {
    let mut message = object! { "role": "tool", "tool_call_id": &result.id };
    if model.compat.requires_tool_result_name == Some(true) {
        message.set("name", &result.name);
    }
    message.set("content", lone_text(model, &result.text));
    message
}

#[derive(Default)]
struct Stream {
    needs_reason: bool,
    text: Option<usize>,
    thinking: Option<usize>,
    calls: Vec<OpenCall>,
    reasoning_details: Vec<Value>,
    finish_reason: Option<String>,
}

struct OpenCall {
    position: Option<u64>,
    id: Option<String>,
    index: usize,
}

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Box<OpenAiUsage>>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Box<Piece<'a>>>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Piece<'a> {
    /// On Mistral a list of parts.
    #[serde(borrow)]
    content: Option<UsuallyText<'a>>,
    refusal: Option<Text<'a>>,
    reasoning_content: Option<Text<'a>>,
    reasoning: Option<Text<'a>>,
    reasoning_text: Option<Text<'a>>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallPiece<'a>>>,
}

#[derive(Deserialize)]
struct CallPiece<'a> {
    index: Option<u64>,
    id: Option<String>,
    #[serde(borrow)]
    function: Option<Function<'a>>,
    extra_content: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    name: Option<String>,
    /// JSON text, or on some servers the object itself.
    #[serde(borrow)]
    arguments: Option<UsuallyText<'a>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum UsuallyText<'a> {
    #[serde(borrow)]
    Text(Text<'a>),
    Other(Box<Value>),
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), EventError> {
        if data.trim_end() == "[DONE]" {
            self.needs_reason &= self.finish_reason.is_none();
            return Ok(if self.needs_reason { Err(ProviderError::cut_short()) } else { self.finish(draft) }?);
        }
        let chunk: Chunk<'_> = serde_json::from_str(data)?;
        if chunk.error.is_some() {
            return Err(EventError::Reported);
        }
        if draft.message().response_id.is_none() {
            draft.set_response_id(field(chunk.id)?);
        }
        if let Some(usage) = chunk.usage {
            usage.apply(draft);
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        if let Some(piece) = choice.delta {
            self.add(*piece, draft);
        }
        match choice.finish_reason {
            Some(reason) if reason == "error" => return Err(EventError::Reported),
            Some(reason) if !reason.is_empty() => self.finish_reason = Some(reason),
            _ => {}
        }
        Ok(())
    }

    /// Some servers close the stream after the finish reason, without `[DONE]`.
    fn end(&mut self, draft: &mut Draft) -> Result<(), ProviderError> {
        if self.finish_reason.is_some() { self.finish(draft) } else { Ok(()) }
    }
}

impl Stream {
    fn add(&mut self, piece: Piece<'_>, draft: &mut Draft) {
        let reasoning = [piece.reasoning_content, piece.reasoning, piece.reasoning_text];
        let mut named = REASONING_FIELDS.into_iter().zip(reasoning);
        if let Some((name, text)) = named.find_map(|(name, text)| Some((name, text.filter(|it| !it.is_empty())?))) {
            let index = self.thinking_block(draft);
            draft.signature(index).get_or_insert_with(|| name.to_owned());
            draft.append(index, &text);
        }
        for detail in piece.reasoning_details.into_iter().flatten() {
            self.thinking_block(draft);
            draft.weigh(merge_detail(&mut self.reasoning_details, detail));
        }
        let (content, parts) = match &piece.content {
            Some(UsuallyText::Text(text)) => (Some(&**text), None),
            Some(UsuallyText::Other(parts)) => (None, parts.as_array()),
            None => (None, None),
        };
        let parts = parts.into_iter().flatten().filter_map(|part| part["text"].as_str());
        for text in content.into_iter().chain(parts).chain(piece.refusal.as_deref()) {
            if !text.is_empty() {
                let index = *self.text.get_or_insert_with(|| draft.start(Block::text("")));
                draft.append(index, text);
            }
        }
        piece.tool_calls.into_iter().flatten().for_each(|call| self.add_call(call, draft));
    }

    fn thinking_block(&mut self, draft: &mut Draft) -> usize {
        *self.thinking.get_or_insert_with(|| draft.start(Block::thinking("")))
    }

    fn add_call(&mut self, piece: CallPiece<'_>, draft: &mut Draft) {
        let function = piece.function.unwrap_or_default();
        let (id, name) = (piece.id.filter(|id| !id.is_empty()), function.name.filter(|name| !name.is_empty()));
        // Some servers number every call 0, or none at all; there a new id with a name starts a new call.
        let continues = |call: &&OpenCall| {
            let other_call = id.is_some() && call.id.is_some() && call.id != id;
            match piece.index {
                Some(_) => call.position == piece.index && !(other_call && name.is_some()),
                None => !other_call && (id.is_some() || name.is_none()),
            }
        };
        let index = match self.calls.iter().rev().find(continues) {
            Some(call) => call.index,
            None => {
                let made_up = || format!("call_{:016x}", fastrand::u64(..));
                let index = draft.start_call(id.clone().unwrap_or_else(made_up), name.clone().unwrap_or_default());
                self.calls.push(OpenCall { position: piece.index, id, index });
                index
            }
        };
        if let (Some(name), Block::ToolCall(call)) = (name, draft.block_mut(index)) {
            call.name = name;
        }
        if let Some(extra) = piece.extra_content {
            draft.sign(index, Some(extra.to_string()));
        }
        match function.arguments {
            Some(UsuallyText::Text(text)) => draft.append(index, &text),
            Some(UsuallyText::Other(whole)) => draft.append(index, &whole.to_string()),
            None => {}
        }
    }

    fn finish(&mut self, draft: &mut Draft) -> Result<(), ProviderError> {
        let reason = self.finish_reason.take();
        match reason.as_deref() {
            Some("content_filter") => return Err(ProviderError::declined(Some("a content filter stopped it"))),
            // DeepSeek's and z.ai's words for an answer that they broke off.
            Some(why @ ("insufficient_system_resource" | "network_error")) => {
                return Err(ProviderError::new(Fault::Transient, format!("the server broke off the answer: {why}")));
            }
            _ => {}
        }
        if let Some(index) = self.thinking.filter(|_| !self.reasoning_details.is_empty()) {
            *draft.signature(index) = Some(json!(self.reasoning_details).to_string());
        }
        draft.finish(matches!(reason.as_deref(), Some("length" | "model_length")), reason);
        Ok(())
    }
}

/// Details stream in pieces too, and go back whole. Returns how many bytes that adds.
fn merge_detail(details: &mut Vec<Value>, piece: Value) -> usize {
    let joins = |last: &&mut Value| {
        last["type"] == piece["type"] && last["index"] == piece["index"] && piece["type"] != "reasoning.encrypted"
    };
    let (Some(Value::Object(last)), Some(fields)) = (details.last_mut().filter(joins), piece.as_object()) else {
        let size = piece.to_string().len();
        details.push(piece);
        return size;
    };
    let mut added = 0;
    for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        match (last.get_mut(key), value.as_str()) {
            (Some(Value::String(text)), Some(more)) if key == "text" || key == "summary" => {
                text.push_str(more);
                added += more.len();
            }
            (Some(kept), _) if kept == value => {}
            _ => {
                last.insert(key.clone(), value.clone());
                added += key.len() + value.to_string().len();
            }
        }
    }
    added
}
