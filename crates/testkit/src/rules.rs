//! What the real APIs answer 400 to.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::request::{Item, list};
use crate::{Api, Request, Strictness};

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

/// Rules that no request may ever break.
pub(crate) fn check(request: &Request) -> Result<(), String> {
    require!(request.json["stream"] == true && request.json["model"].is_string(), "stream and model are required");
    require!(request.tool_names().iter().all(|name| is_name(name, 64)), "a tool has a bad name");
    require!(request.tool_names().iter().collect::<HashSet<_>>().len() == request.tool_names().len(), "tools repeat");
    for tool in list(&request.json["tools"]) {
        let schema =
            [&tool["input_schema"], &tool["function"]["parameters"], &tool["parameters"]][request.api as usize];
        let plain = ["anyOf", "oneOf", "allOf"].iter().all(|key| schema[key].is_null());
        require!(schema["type"] == "object" && plain, "a schema's root must be a plain object");
    }
    check_conversation(request)?;
    match request.api {
        Api::Messages => check_messages(request),
        Api::Completions => check_completions(request),
        Api::Responses => check_responses(request),
    }
}

/// Refusals that a well-formed request can meet, and that an agent must get past.
pub(crate) fn refusal(request: &Request, strictness: &Strictness) -> Option<String> {
    if let Some(window) = strictness.window.filter(|window| request.tokens() > *window) {
        return Some(match request.api {
            Api::Messages => format!("prompt is too long: {} tokens > {window} maximum", request.tokens()),
            Api::Completions => format!("This model's maximum context length is {window} tokens."),
            Api::Responses => "Your input exceeds the context window of this model.".to_owned(),
        });
    }
    let is_refused =
        |item: &Item| matches!(item, Item::Image { data, .. } if strictness.bad_image.as_ref() == Some(data));
    if request.items().iter().any(is_refused) {
        return Some("Could not process image".to_owned());
    }
    let prefix = request.prefix();
    request.messages().iter().enumerate().filter(|_| strictness.binds_thinking).find_map(|(index, message)| {
        let expected = signature(request, &prefix[..index + 2]);
        let block =
            list(&message["content"]).iter().position(|it| it["type"] == "thinking" && it["signature"] != *expected)?;
        Some(format!("messages.{index}.content.{block}: this thinking block is bound to a different conversation"))
    })
}

/// Signs thinking for one model, and for all that came before it.
pub(crate) fn signature(request: &Request, prefix: &[Value]) -> String {
    let mut hasher = DefaultHasher::new();
    prefix.iter().for_each(|part| part.to_string().hash(&mut hasher));
    format!("{}{:x}", signer(request), hasher.finish())
}

fn signer(request: &Request) -> String {
    format!("signed:{}:{}:", request.api.name(), request.json["model"].as_str().unwrap_or_default())
}

fn check_conversation(request: &Request) -> Result<(), String> {
    let items = request.items();
    require!(matches!(items.first(), Some(Item::User(_) | Item::Image { .. })), "the user must speak first");
    let from_model = |item: &Item| matches!(item, Item::Assistant(_) | Item::Thinking(_) | Item::Call { .. });
    require!(!items.last().is_some_and(from_model), "the conversation must not end with the assistant");
    let longest_id = if request.api == Api::Completions { 40 } else { 64 };
    let (mut ids, mut waiting, mut answering) = (HashSet::new(), HashSet::new(), false);
    for item in &items {
        require!(waiting.is_empty() || !(answering && from_model(item)), "calls lack results: {waiting:?}");
        answering = !from_model(item);
        match item {
            Item::Call { id, name } => {
                require!(is_name(id, longest_id) && is_name(name, 64), "bad call id or name: {id} {name}");
                require!(ids.insert(id) && waiting.insert(id), "the call id {id} is used twice");
            }
            Item::Result { id, text } => {
                require!(waiting.remove(id), "the result {id} has no call before it");
                require!(!text.trim().is_empty(), "the result {id} is empty");
            }
            Item::User(text) | Item::Assistant(text) => {
                require!(waiting.is_empty() || from_model(item), "calls lack results: {waiting:?}");
                require!(!text.trim().is_empty(), "a text block is blank");
            }
            Item::Image { media_type, data } => {
                let magic = [("png", "iVBOR"), ("jpeg", "/9j/"), ("gif", "R0lGOD"), ("webp", "UklGR")];
                let is_true =
                    |(kind, start): &(&str, &str)| *media_type == format!("image/{kind}") && data.starts_with(start);
                require!(magic.iter().any(is_true) && data.len() <= 5 << 20, "a picture is too large or mislabelled");
            }
            Item::Thinking(_) => {}
        }
    }
    require!(waiting.is_empty(), "calls lack results: {waiting:?}");
    Ok(())
}

fn check_messages(request: &Request) -> Result<(), String> {
    let (body, headers) = (&request.json, &request.headers);
    require!(headers.contains_key("anthropic-version"), "anthropic-version is required");
    require!(!(headers.contains_key("x-api-key") && headers.contains_key("authorization")), "two credentials");
    let cap = body["max_tokens"].as_u64().unwrap_or(0);
    require!(cap > 0, "max_tokens is required");
    require!(
        body["thinking"]["budget_tokens"].as_u64().is_none_or(|budget| (1024..cap).contains(&budget)),
        "bad budget"
    );
    require!(body.to_string().matches(r#""cache_control":{"#).count() <= 4, "at most 4 cache markers");
    let count = |message: &Value, kind: &str| list(&message["content"]).iter().filter(|it| it["type"] == kind).count();
    let messages = request.messages();
    for (message, next) in messages.iter().zip(&messages[1..]) {
        require!(count(message, "tool_use") == count(next, "tool_result"), "all results belong in the next message");
    }
    for blocks in messages.iter().map(|message| list(&message["content"])) {
        require!(
            blocks.last().is_some_and(|last| last["type"] != "thinking"),
            "a message is empty or ends in thinking"
        );
        require!(blocks.is_sorted_by_key(|block| block["type"] != "tool_result"), "results must come first");
        for block in blocks {
            let signed = block["signature"].as_str().is_some_and(|it| it.starts_with(&signer(request)));
            require!(block["type"] != "thinking" || signed, "thinking is unsigned, or another model's");
            require!(block["type"] != "tool_use" || block["input"].is_object(), "a call's input must be an object");
            require!(block["is_error"] != true || count(block, "image") == 0, "a failed result holds text only");
        }
    }
    Ok(())
}

fn check_completions(request: &Request) -> Result<(), String> {
    require!(request.json["tools"] != Value::Array(Vec::new()), "tools must not be empty");
    for message in request.messages() {
        let calls = list(&message["tool_calls"]);
        require!(!message["content"].is_null() || !calls.is_empty(), "a message is empty");
        require!(
            calls.iter().all(|call| is_json_object(&call["function"]["arguments"])),
            "arguments must be JSON text"
        );
        let text_only = list(&message["content"]).iter().all(|block| block["type"] == "text");
        require!(message["role"] == "user" || text_only, "only the user sends pictures");
    }
    Ok(())
}

fn check_responses(request: &Request) -> Result<(), String> {
    let body = &request.json;
    require!(body["store"] == false, "store must be false");
    require!(body["max_output_tokens"].as_u64().is_none_or(|cap| cap >= 16), "max_output_tokens is at least 16");
    require!(body["prompt_cache_key"].as_str().is_none_or(|key| key.len() <= 64), "prompt_cache_key is too long");
    require!(list(&body["tools"]).iter().all(|tool| tool["strict"] == false), "optional parameters need strict:false");
    // The ids of one response are `rs_N`, `msg_N_i` and `fc_N_i`; those that follow reasoning end in `_r`.
    let response_of = |item: &Value| item["id"].as_str().and_then(|id| id.split('_').nth(1)).map(str::to_owned);
    let (items, mut reasoned) = (request.messages(), HashSet::new());
    for (index, item) in items.iter().enumerate() {
        if item["type"] == "reasoning" {
            let signed = item["encrypted_content"].as_str().is_some_and(|it| it.starts_with(&signer(request)));
            require!(signed, "reasoning is partial, or another model's");
            let followed = items.get(index + 1).is_some_and(|next| response_of(next) == response_of(item));
            require!(followed && reasoned.insert(response_of(item)), "reasoning lacks its following item");
        }
        let needs_reasoning = item["id"].as_str().is_some_and(|id| id.ends_with("_r"));
        require!(!needs_reasoning || reasoned.contains(&response_of(item)), "an item lacks its reasoning");
        require!(item["type"] != "function_call" || is_json_object(&item["arguments"]), "arguments must be JSON text");
    }
    Ok(())
}

fn is_json_object(text: &Value) -> bool {
    text.as_str().and_then(|text| text.parse::<Value>().ok()).is_some_and(|value| value.is_object())
}

fn is_name(name: &str, longest: usize) -> bool {
    (1..=longest).contains(&name.len()) && name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(messages: Value) -> Result<(), String> {
        let json = json!({ "model": "m", "stream": true, "max_tokens": 9, "messages": messages });
        let headers = [("anthropic-version".to_owned(), String::new())].into();
        check(&Request { api: Api::Messages, path: String::new(), headers, json, connection: 0 })
    }

    #[test]
    fn broken_histories_are_refused() {
        let says = |role: &str, block: Value| json!({ "role": role, "content": [block] });
        let user = says("user", json!({ "type": "text", "text": "hi" }));
        let call = says("assistant", json!({ "type": "tool_use", "id": "a", "name": "t", "input": {} }));
        let result = says("user", json!({ "type": "tool_result", "tool_use_id": "a", "content": "ok" }));
        assert_eq!(verdict(json!([user, call, result])), Ok(()));
        for broken in [
            json!([user, call, user]),
            json!([user, result]),
            json!([user, call, result, call, result]),
            json!([call, result]),
            json!([says("user", json!({ "type": "text", "text": " " }))]),
            json!([user, says("assistant", json!({ "type": "thinking", "thinking": "hm" })), user]),
        ] {
            assert!(verdict(broken.clone()).is_err(), "{broken}");
        }
    }
}
