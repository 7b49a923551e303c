//! OpenAI Responses, without server-side state.
//!
//! Each output item is one block. A block's signature is what replaying its item takes: a reasoning item whole, a
//! message's `{id, phase}`, a call's item id.

use rpi_protocol::{Block, Image};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Decoder, EventError, OpenAiUsage, Text, Wire, data_url, field, function};
use crate::compat::CacheKeyMode;
use crate::history::{CallResult, Part, Said, Turn};
use crate::json::{Json, object};
use crate::{Draft, Model, ProviderError, Request};

pub(super) struct Responses;

impl Wire for Responses {
    fn endpoint(&self) -> &'static str {
        "responses"
    }

    fn fields<'a>(&self, model: &'a Model, request: &Request<'a>) -> (Json<'a>, &'static str) {
        let compat = &model.compat;
        let mut body = object! { "model": &model.id, "stream": true, "store": false };
        if let Some(cap) = model.output_cap(request.room).filter(|_| compat.supports_max_output_tokens != Some(false)) {
            body.set("max_output_tokens", cap);
        }
        if let Some(key) = request.cache_key.filter(|_| compat.prompt_cache_key_mode != Some(CacheKeyMode::Disabled)) {
            body.set("prompt_cache_key", key.chars().take(64).collect::<String>());
        }
        if model.reasoning {
            if let Some(effort) = model.effort(model.nearest_level(request.thinking)) {
                body.set("reasoning", object! { "effort": effort, "summary": "auto" });
            }
            body.set("include", vec!["reasoning.encrypted_content".into()]);
        }
        let tools = request.preamble.tools.iter().map(|spec| {
            let mut tool = function(spec);
            tool.set("type", "function");
            // Without this, optional parameters become required.
            if compat.supports_strict_mode != Some(false) {
                tool.set("strict", false);
            }
            tool
        });
        if tools.len() > 0 {
            body.set("tools", Json::from_iter(tools));
        }
        (body, "input")
    }

    fn opening<'a>(&self, model: &Model, system: &'a str) -> Option<Json<'a>> {
        let role = if model.compat.supports_developer_role == Some(false) { "system" } else { "developer" };
        (!system.trim().is_empty()).then(|| object! { "role": role, "content": system })
    }

    fn turn<'a>(&self, _: &Model, turn: &'a Turn<'_>, _: bool) -> Vec<Json<'a>> {
        match turn {
            Turn::User(parts) => vec![object! { "role": "user", "content": Json::from_iter(parts.iter().map(part)) }],
            Turn::Assistant(said) => items(said),
            Turn::Results(results) => results.iter().map(result).collect(),
        }
    }

    fn marks_cache(&self, _: &Model) -> bool {
        false
    }

    fn decoder(&self, _: &Model) -> Box<dyn Decoder> {
        Box::<Stream>::default()
    }
}

fn text(text: &str) -> Json<'_> {
    object! { "type": "input_text", "text": text }
}

fn image(image: &Image) -> Json<'_> {
    object! { "type": "input_image", "image_url": data_url(image), "detail": "auto" }
}

fn part<'a>(part: &'a Part<'_>) -> Json<'a> {
    match part {
        Part::Text(words) => text(words),
        Part::Image(picture) => image(picture),
    }
}

fn result<'a>(result: &'a CallResult<'_>) -> Json<'a> {
    let output = match &result.images[..] {
        [] => Json::from(&*result.text),
        images => [text(&result.text)].into_iter().chain(images.iter().map(|picture| image(picture))).collect(),
    };
    object! { "type": "function_call_output", "call_id": &result.id, "output": output }
}

/// A reasoning item and the ids of the items after it need each other: they go back together, or neither does.
fn items<'a>(said: &'a [Said<'_>]) -> Vec<Json<'a>> {
    let parse = |signature: Option<&str>| signature.and_then(|json| json.parse::<Value>().ok()).unwrap_or_default();
    let (mut items, mut reasoning, mut with_ids) = (Vec::new(), Vec::new(), false);
    for block in said {
        let (mut item, id) = match *block {
            Said::Thinking { signature, .. } => {
                let item = parse(signature);
                // Nothing is stored on the server, so an item without its content cannot be found there.
                let has_content = item["encrypted_content"].is_string() || item["content"].is_array();
                reasoning.extend(has_content.then(|| item.into()));
                continue;
            }
            Said::Text { text, signature } => {
                let content = object! { "type": "output_text", "text": text, "annotations": Vec::new() };
                let mut item = object! { "type": "message", "role": "assistant", "content": vec![content] };
                let stored = parse(signature);
                if stored["phase"].is_string() {
                    item.set("phase", stored["phase"].clone());
                }
                (item, stored["id"].as_str().map(str::to_owned))
            }
            Said::Call { ref id, ref name, ref arguments, signature } => {
                let arguments = arguments.to_string();
                let item = object! { "type": "function_call", "call_id": id, "name": name, "arguments": arguments };
                (item, signature.map(str::to_owned))
            }
        };
        item.set("status", "completed");
        match id {
            Some(id) if with_ids || !reasoning.is_empty() => {
                items.append(&mut reasoning);
                item.set("id", id);
                with_ids = true;
            }
            _ => reasoning.clear(),
        }
        items.push(item);
    }
    items
}

#[derive(Default)]
struct Stream {
    items: Vec<OpenItem>,
}

struct OpenItem {
    position: Option<u64>,
    id: Option<String>,
    kind: Kind,
    index: usize,
    done: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Message,
    Reasoning,
    Call,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", default, borrow)]
    kind: Text<'a>,
    output_index: Option<u64>,
    summary_index: Option<u64>,
    item_id: Option<Text<'a>>,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    item: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Response {
    id: Option<String>,
    usage: Option<OpenAiUsage>,
    incomplete_details: Option<Value>,
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), EventError> {
        let event: Event<'_> = serde_json::from_str(data)?;
        let mut append = |kind, text: &str| {
            if let Some(item) = self.find(kind, event.output_index, event.item_id.as_deref()) {
                draft.append(item.index, text);
            }
        };
        match event.kind.strip_prefix("response.").unwrap_or(&event.kind) {
            "output_text.delta" | "refusal.delta" => append(Kind::Message, &field::<Text<'_>>(event.delta)?),
            "function_call_arguments.delta" => append(Kind::Call, &field::<Text<'_>>(event.delta)?),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                append(Kind::Reasoning, &field::<Text<'_>>(event.delta)?);
            }
            "reasoning_summary_part.added" if event.summary_index > Some(0) => append(Kind::Reasoning, "\n\n"),
            "output_item.added" => _ = self.start(&field(event.item)?, event.output_index, draft),
            "output_item.done" => self.settle(&field(event.item)?, event.output_index, draft),
            "created" => draft.set_response_id(field::<Response>(event.response)?.id),
            status @ ("completed" | "incomplete") => finish(status, field(event.response)?, draft)?,
            "failed" | "error" => return Err(EventError::Reported),
            _ if event.error.is_some() => return Err(EventError::Reported),
            _ => {}
        }
        Ok(())
    }
}

impl Stream {
    /// Finds an open item by its position; where the server gives none, by its id, else by its kind.
    fn find(&mut self, kind: Kind, position: Option<u64>, id: Option<&str>) -> Option<&mut OpenItem> {
        let open = || self.items.iter().enumerate().filter(|(_, item)| item.kind == kind && !item.done);
        let (at, _) = match position {
            Some(_) => open().find(|(_, item)| item.position == position),
            None => open().find(|(_, item)| item.id.as_deref() == id).or_else(|| open().next()),
        }?;
        self.items.get_mut(at)
    }

    fn start(&mut self, item: &Value, position: Option<u64>, draft: &mut Draft) -> Option<()> {
        let text = |key: &str| item[key].as_str().map(str::to_owned);
        let kind = kind_of(item)?;
        let index = match kind {
            Kind::Message => draft.start(Block::text("")),
            Kind::Reasoning => draft.start(Block::thinking("")),
            Kind::Call => draft.start_call(text("call_id").unwrap_or_default(), text("name").unwrap_or_default()),
        };
        self.items.push(OpenItem { position, id: text("id").or_else(|| text("call_id")), kind, index, done: false });
        Some(())
    }

    /// Takes an item's final form, which overrides its pieces.
    fn settle(&mut self, item: &Value, position: Option<u64>, draft: &mut Draft) {
        let Some(kind) = kind_of(item) else { return };
        let id = item["id"].as_str();
        if self.find(kind, position, id).is_none() {
            self.start(item, position, draft);
        }
        let Some(open) = self.find(kind, position, id) else { return };
        open.done = true;
        let joined = |list: &str, separator: &str| {
            let parts = item[list].as_array().into_iter().flatten();
            let texts = parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()));
            Some(texts.collect::<Vec<_>>().join(separator)).filter(|text| !text.is_empty())
        };
        let (text, signature) = match kind {
            Kind::Message => (joined("content", ""), Some(json!({ "id": id, "phase": item["phase"] }).to_string())),
            Kind::Reasoning => (joined("summary", "\n\n").or_else(|| joined("content", "")), Some(item.to_string())),
            Kind::Call => (item["arguments"].as_str().map(str::to_owned), id.map(str::to_owned)),
        };
        if let Some(text) = text.filter(|text| !text.is_empty()) {
            draft.settle(open.index, &text);
        }
        draft.sign(open.index, signature);
        draft.end(open.index);
    }
}

fn kind_of(item: &Value) -> Option<Kind> {
    match item["type"].as_str()? {
        "message" => Some(Kind::Message),
        "reasoning" => Some(Kind::Reasoning),
        "function_call" => Some(Kind::Call),
        _ => None,
    }
}

fn finish(status: &str, response: Response, draft: &mut Draft) -> Result<(), ProviderError> {
    draft.set_response_id(response.id);
    response.usage.unwrap_or_default().apply(draft);
    let details = response.incomplete_details.unwrap_or_default();
    let reason = details["reason"].as_str().unwrap_or(status);
    if reason == "content_filter" {
        return Err(ProviderError::declined(Some("a content filter stopped it")));
    }
    draft.finish(status == "incomplete", Some(reason.to_owned()));
    Ok(())
}
