//! OpenAI Chat Completions, and the many servers that imitate it.

use rpi_protocol::{Block, Message, ThinkingLevel};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{Decoder, EventError, OpenAiUsage, Wire, data_url, field, function, object};
use crate::compat::{MaxTokensField, ThinkingFormat};
use crate::history::{CallResult, Part, Said, Turn};
use crate::{Draft, Fault, Model, ProviderError, Request};

/// The names that servers give to reasoning text. A thinking block's signature is the name that it came under, or
/// the JSON array of `reasoning_details` that came with it.
const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];

pub(super) struct Completions;

impl Wire for Completions {
    fn endpoint(&self) -> &'static str {
        "chat/completions"
    }

    fn fields(&self, model: &Model, request: &Request<'_>) -> (Map<String, Value>, &'static str) {
        let compat = &model.compat;
        let mut body = json!({ "model": model.id, "stream": true });
        if compat.supports_usage_in_streaming != Some(false) {
            body["stream_options"] = json!({ "include_usage": true });
        }
        if compat.supports_store == Some(true) {
            body["store"] = false.into();
        }
        if let Some(cap) = model.output_cap(request.room) {
            let old_name = compat.max_tokens_field == Some(MaxTokensField::MaxTokens);
            body[if old_name { "max_tokens" } else { "max_completion_tokens" }] = cap.into();
        }
        if model.reasoning {
            think(&mut body, model, model.nearest_level(request.thinking));
        }
        let tools = request.preamble.tools.iter().map(|spec| {
            let mut function = function(spec);
            if compat.supports_strict_mode == Some(true) {
                function["strict"] = false.into();
            }
            json!({ "type": "function", "function": function })
        });
        let has_calls = || request.messages.0.iter().any(|message| matches!(**message, Message::ToolResult(_)));
        if tools.len() > 0 || compat.requires_tools_with_tool_history == Some(true) && has_calls() {
            body["tools"] = tools.collect();
        }
        (object(body), "messages")
    }

    fn opening(&self, model: &Model, system: &str) -> Option<Value> {
        let role = if model.compat.supports_developer_role == Some(true) { "developer" } else { "system" };
        let content = match self.marks_cache(model) {
            true => json!([{ "type": "text", "text": system, "cache_control": { "type": "ephemeral" } }]),
            false => system.into(),
        };
        (!system.trim().is_empty()).then(|| json!({ "role": role, "content": content }))
    }

    fn turn(&self, model: &Model, turn: Turn<'_>, after_results: bool) -> Vec<Value> {
        let bridge = || {
            let needed = model.compat.requires_assistant_after_tool_result == Some(true);
            needed.then(|| json!({ "role": "assistant", "content": "I have the results." }))
        };
        let user = |parts: &[Part<'_>]| json!({ "role": "user", "content": content(parts, self.marks_cache(model)) });
        match turn {
            Turn::User(parts) => bridge().filter(|_| after_results).into_iter().chain([user(&parts)]).collect(),
            Turn::Assistant(said) => vec![assistant(model, said)],
            Turn::Results(results) => {
                let mut messages: Vec<_> = results.iter().map(|one| result(model, one)).collect();
                // A result holds text only, so images follow all the results.
                let mut images: Vec<_> = results.iter().flat_map(|one| &one.images).map(|it| Part::Image(it)).collect();
                if !images.is_empty() {
                    images.insert(0, Part::Text("The images from those results:".into()));
                    messages.extend(bridge().into_iter().chain([user(&images)]));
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

fn think(body: &mut Value, model: &Model, level: ThinkingLevel) {
    let on = level != ThinkingLevel::Off;
    let effort = model.effort(level).filter(|_| model.compat.supports_reasoning_effort != Some(false));
    let format = model.compat.thinking_format.unwrap_or(ThinkingFormat::Openai);
    match format {
        ThinkingFormat::Openai => {}
        ThinkingFormat::Openrouter => body["reasoning"] = json!({ "effort": model.effort(level).unwrap_or("none") }),
        ThinkingFormat::Deepseek | ThinkingFormat::Zai => {
            body["thinking"] = json!({ "type": if on { "enabled" } else { "disabled" } });
        }
        ThinkingFormat::Together => body["reasoning"] = json!({ "enabled": on }),
        ThinkingFormat::Qwen => body["enable_thinking"] = on.into(),
        ThinkingFormat::QwenChatTemplate => body["chat_template_kwargs"] = json!({ "enable_thinking": on }),
    }
    if let (Some(effort), ThinkingFormat::Openai | ThinkingFormat::Deepseek) = (effort, format) {
        body["reasoning_effort"] = effort.into();
    }
}

/// A lone text goes as a string, which every server takes, unless it may get a cache marker.
fn content(parts: &[Part<'_>], as_list: bool) -> Value {
    let block = |part: &Part<'_>| match part {
        Part::Text(text) => json!({ "type": "text", "text": text }),
        Part::Image(image) => json!({ "type": "image_url", "image_url": { "url": data_url(image) } }),
    };
    match parts {
        [Part::Text(text)] if !as_list => json!(text),
        _ => parts.iter().map(block).collect(),
    }
}

fn assistant(model: &Model, said: Vec<Said<'_>>) -> Value {
    let compat = &model.compat;
    let mut message = json!({ "role": "assistant", "content": null });
    let (mut texts, mut calls) = (Vec::new(), Vec::new());
    if compat.requires_reasoning_content == Some(true) {
        message["reasoning_content"] = "".into();
    }
    for item in said {
        match item {
            Said::Text { text, .. } => texts.push(text),
            Said::Thinking { text, .. } if compat.requires_thinking_as_text == Some(true) => texts.push(text),
            Said::Thinking { text, signature: Some(name), .. } if REASONING_FIELDS.contains(&name) => {
                message[name] = format!("{}{text}", message[name].as_str().unwrap_or_default()).into();
            }
            Said::Thinking { signature, .. } => {
                if let Some(details @ Value::Array(_)) = signature.and_then(|json| json.parse().ok()) {
                    message["reasoning_details"] = details;
                }
            }
            Said::Call { id, name, arguments, signature } => {
                let function = json!({ "name": name, "arguments": arguments.to_string() });
                let mut call = json!({ "id": id, "type": "function", "function": function });
                if let Some(extra @ Value::Object(_)) = signature.and_then(|json| json.parse().ok()) {
                    call["extra_content"] = extra;
                }
                calls.push(call);
            }
        }
    }
    if !texts.is_empty() || compat.requires_non_null_assistant_content == Some(true) {
        message["content"] = texts.join("\n\n").into();
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}

fn result(model: &Model, result: &CallResult<'_>) -> Value {
    let mut message = json!({ "role": "tool", "tool_call_id": result.id });
    if model.compat.requires_tool_result_name == Some(true) {
        message["name"] = json!(result.name);
    }
    message["content"] = content(&[Part::Text(result.text.as_ref().into())], Completions.marks_cache(model));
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
    choices: Option<Vec<Choice>>,
    usage: Option<OpenAiUsage>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Piece>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Piece {
    /// A string, or on Mistral a list of parts.
    content: Option<Value>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_text: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallPiece>>,
}

#[derive(Deserialize)]
struct CallPiece {
    index: Option<u64>,
    id: Option<String>,
    function: Option<Function>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    /// JSON text, or on some servers the object itself.
    arguments: Option<Value>,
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
            self.add(piece, draft);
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
    fn add(&mut self, piece: Piece, draft: &mut Draft) {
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
        let content = piece.content.unwrap_or_default();
        let parts = content.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
        for text in content.as_str().into_iter().chain(parts).chain(piece.refusal.as_deref()) {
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

    fn add_call(&mut self, piece: CallPiece, draft: &mut Draft) {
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
            Some(Value::String(text)) => draft.append(index, &text),
            Some(whole) => draft.append(index, &whole.to_string()),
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
