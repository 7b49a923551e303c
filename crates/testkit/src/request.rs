//! A request as the server saw it, and its conversation in a form that is the same for all three APIs.

use std::collections::BTreeMap;

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Messages,
    Completions,
    Responses,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::Messages, Self::Completions, Self::Responses];

    /// Its name in `models.json`.
    pub fn name(self) -> &'static str {
        ["anthropic-messages", "openai-completions", "openai-responses"][self as usize]
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub api: Api,
    /// As in the request line: a whole URL if it came by way of a proxy.
    pub path: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub json: Value,
    /// Which connection carried it, from 0.
    pub connection: usize,
}

/// One step of a conversation.
#[derive(Debug)]
pub(crate) enum Item {
    User(String),
    Image { media_type: String, data: String },
    Assistant(String),
    Thinking(String),
    Call { id: String, name: String },
    Result { id: String, text: String },
}

impl Request {
    pub fn system(&self) -> String {
        match self.messages().first() {
            Some(first) if matches!(first["role"].as_str(), Some("system" | "developer")) => text(&first["content"]),
            _ => text(&self.json["system"]),
        }
    }

    pub fn tool_names(&self) -> Vec<&str> {
        let names =
            list(&self.json["tools"]).iter().map(|tool| tool["name"].as_str().or(tool["function"]["name"].as_str()));
        names.map(Option::unwrap_or_default).collect()
    }

    /// The conversation, one line for each step: `U text`, `A text`, `thinking text`, `call name`, `T text`, `image`.
    pub fn transcript(&self) -> Vec<String> {
        let line = |item| match item {
            Item::User(text) => format!("U {text}"),
            Item::Image { .. } => "image".to_owned(),
            Item::Assistant(text) => format!("A {text}"),
            Item::Thinking(text) => format!("thinking {text}"),
            Item::Call { name, .. } => format!("call {name}"),
            Item::Result { text, .. } => format!("T {text}"),
        };
        self.items().into_iter().map(line).collect()
    }

    /// The text of every tool result, oldest first.
    pub fn results(&self) -> Vec<String> {
        self.transcript().iter().filter_map(|line| line.strip_prefix("T ")).map(str::to_owned).collect()
    }

    /// What a prompt cache sees: the tools, the system prompt and each message, without cache markers.
    pub fn prefix(&self) -> Vec<Value> {
        let head = [&self.json["tools"], &self.json["system"]];
        head.into_iter().chain(self.messages()).cloned().map(without_markers).collect()
    }

    pub fn messages(&self) -> &[Value] {
        list(&self.json[if self.api == Api::Responses { "input" } else { "messages" }])
    }

    pub(crate) fn items(&self) -> Vec<Item> {
        let mut items = Vec::new();
        for message in self.messages() {
            read_message(message, &mut items);
        }
        items
    }

    /// A count in the manner of a real tokenizer: about four bytes each, and a flat rate for images.
    pub(crate) fn tokens(&self) -> u64 {
        let bytes: usize = self.prefix().iter().map(|part| part.to_string().len()).sum();
        let images = self.items().into_iter().filter_map(|item| match item {
            Item::Image { data, .. } => Some(data.len()),
            _ => None,
        });
        images.fold(bytes, |bytes, image| bytes - image + 4000) as u64 / 4
    }
}

fn read_message(message: &Value, items: &mut Vec<Item>) {
    let result = |id: &Value, content: &Value, items: &mut Vec<Item>| {
        items.push(Item::Result { id: string(id), text: text(content) });
        items.extend(list(content).iter().filter_map(image));
    };
    match (message["type"].as_str(), message["role"].as_str()) {
        (_, Some("system" | "developer")) => {}
        (Some("reasoning"), _) => items.push(Item::Thinking(text(&message["summary"]))),
        (Some("function_call"), _) => {
            items.push(Item::Call { id: string(&message["call_id"]), name: string(&message["name"]) });
        }
        (Some("function_call_output"), _) => result(&message["call_id"], &message["output"], items),
        (_, Some("tool")) => result(&message["tool_call_id"], &message["content"], items),
        (_, role) => {
            let says = if role == Some("user") { Item::User } else { Item::Assistant };
            let reasoning = message["reasoning_content"].as_str().filter(|text| !text.is_empty());
            items.extend(reasoning.map(|text| Item::Thinking(text.to_owned())));
            let beside_calls = |text: &&str| text.is_empty() && message["tool_calls"].is_array();
            items.extend(
                message["content"].as_str().filter(|text| !beside_calls(text)).map(|text| says(text.to_owned())),
            );
            for block in list(&message["content"]) {
                match block["type"].as_str() {
                    Some("thinking") => items.push(Item::Thinking(string(&block["thinking"]))),
                    Some("tool_use") => {
                        items.push(Item::Call { id: string(&block["id"]), name: string(&block["name"]) })
                    }
                    Some("tool_result") => result(&block["tool_use_id"], &block["content"], items),
                    _ => items.push(image(block).unwrap_or_else(|| says(string(&block["text"])))),
                }
            }
            let calls = list(&message["tool_calls"]).iter();
            items.extend(
                calls.map(|call| Item::Call { id: string(&call["id"]), name: string(&call["function"]["name"]) }),
            );
        }
    }
}

fn image(block: &Value) -> Option<Item> {
    if block["type"] == "image" {
        let source = &block["source"];
        return Some(Item::Image { media_type: string(&source["media_type"]), data: string(&source["data"]) });
    }
    let url = block["image_url"].as_str().or(block["image_url"]["url"].as_str())?;
    let (media_type, data) = url.strip_prefix("data:")?.split_once(";base64,")?;
    Some(Item::Image { media_type: media_type.to_owned(), data: data.to_owned() })
}

fn without_markers(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_markers).collect(),
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(key, _)| key != "cache_control");
            kept.map(|(key, field)| (key, without_markers(field))).collect()
        }
        other => other,
    }
}

/// A string, or the text of a list of blocks.
fn text(content: &Value) -> String {
    content.as_str().into_iter().chain(list(content).iter().filter_map(|block| block["text"].as_str())).collect()
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
