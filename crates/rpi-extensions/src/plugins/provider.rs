//! Models whose answers come from a plugin.

use std::collections::HashMap;
use std::sync::Arc;

use rpi_agent::{BoxFuture, CancellationToken};
use rpi_ai::{AnswerStream, Draft, Fault, Model, Provider, ProviderError, ProviderSpec, Request};
use rpi_plugin_sdk::abi::Stream;
use rpi_protocol::{Block, Message, Usage};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::ffi::Hook;
use super::hub::Hub;

#[derive(Clone, Copy)]
pub(super) enum Backend {
    Whole(Hook),
    Streaming(Hook<Stream>),
}

/// A provider as its plugin declares it.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeclaredProvider {
    pub id: String,
    #[serde(default)]
    models: Vec<serde_json::Map<String, Value>>,
    api_key_env: Option<String>,
    requires_auth: Option<bool>,
}

impl DeclaredProvider {
    pub fn needs_key(&self) -> bool {
        self.requires_auth != Some(false)
    }

    pub fn spec(&self) -> Result<ProviderSpec, serde_json::Error> {
        let mut models = self.models.clone();
        // The plugin speaks the API, which rpi need not know.
        models.iter_mut().for_each(|model| model.retain(|key, value| key != "api" && !value.is_null()));
        ProviderSpec::from_json(&json!({ "models": models, "keyVariable": self.api_key_env }).to_string())
    }
}

pub(super) struct PluginProvider {
    pub hub: Arc<Hub>,
    pub model: Model,
    pub key: Option<String>,
}

impl Provider for PluginProvider {
    fn model(&self) -> &Model {
        &self.model
    }

    fn stream(&mut self, request: &Request<'_>) -> Box<dyn AnswerStream> {
        let ((sender, steps), cancel) = (mpsc::unbounded_channel(), CancellationToken::new());
        let (input, hub, id, stop) =
            (self.encode(request), self.hub.clone(), self.model.provider.clone(), cancel.clone());
        tokio::task::spawn_blocking(move || {
            // It is looked up each time, since a reload replaces it.
            let plugins = hub.plugins();
            let found = plugins.iter().find_map(|plugin| Some((plugin, *plugin.backends.get(&id)?)));
            let emit =
                |chunk: String| sender.send(Step::Chunk(serde_json::from_str(&chunk).unwrap_or_default())).is_ok();
            let answer =
                found.ok_or_else(|| "its plugin is no longer loaded".to_owned()).and_then(|(plugin, backend)| {
                    plugin.caller.calling(|| match backend {
                        Backend::Whole(hook) => hook.call(&input),
                        Backend::Streaming(hook) => hook.call(&input, &emit, &stop),
                    })
                });
            let _ = sender.send(Step::End(answer));
        });
        Box::new(Answer { model: self.model.clone(), steps, blocks: HashMap::new(), cancel })
    }
}

impl PluginProvider {
    fn encode(&self, request: &Request<'_>) -> Value {
        let Model { id, name, provider, base_url, reasoning, .. } = &self.model;
        let (info, level) = (self.model.info(true), request.thinking.name());
        let declared = self.hub.plugins().iter().flat_map(|plugin| &plugin.declared.providers).find_map(|it| {
            it.models.iter().find(|model| it.id == *provider && model.get("id").is_some_and(|own| own == id)).cloned()
        });
        let model = declared.map_or_else(
            || {
                json!({
                    "id": id, "name": name, "api": info.api, "provider": provider, "baseUrl": base_url,
                    "reasoning": reasoning, "contextWindow": info.context_window, "maxTokens": info.max_tokens,
                })
            },
            Value::Object,
        );
        let messages: Vec<_> = request.messages.repaired(&self.model).iter().map(for_provider).collect();
        json!({
            "model": model,
            "context": { "systemPrompt": request.preamble.system, "messages": messages, "tools": request.preamble.tools },
            "options": {
                "apiKey": self.key, "maxTokens": info.max_tokens.min(request.room), "sessionId": request.cache_key,
                "reasoning": reasoning.then(|| level[..1].to_uppercase() + &level[1..]), "cacheRetention": "Short",
            },
            "capabilities": {},
        })
    }
}

/// A message without its `kind`.
fn for_provider(message: &Message) -> Value {
    match message {
        Message::User(user) => json!(user),
        Message::ToolResult(result) => json!(result),
        Message::Assistant(answer) => json!(answer),
        Message::Custom(custom) => json!(custom),
    }
}

enum Step {
    Chunk(Value),
    End(Result<Value, String>),
}

struct Answer {
    model: Model,
    steps: mpsc::UnboundedReceiver<Step>,
    /// The draft's index of each of the plugin's blocks.
    blocks: HashMap<u64, usize>,
    cancel: CancellationToken,
}

impl Drop for Answer {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

impl AnswerStream for Answer {
    fn advance<'a>(&'a mut self, draft: &'a mut Draft) -> BoxFuture<'a, Result<(), ProviderError>> {
        Box::pin(async move {
            let ended = match self.steps.recv().await {
                Some(Step::Chunk(chunk)) => {
                    self.show(&chunk, draft);
                    Ok(())
                }
                Some(Step::End(answer)) => answer.and_then(|answer| self.finish(&answer, draft)),
                None => Err("it gave no answer".to_owned()),
            };
            ended.map_err(|why| ProviderError::new(Fault::Permanent, format!("{}: {why}", self.model.provider)))
        })
    }
}

impl Answer {
    fn show(&mut self, chunk: &Value, draft: &mut Draft) {
        let text = |key: &str| chunk[key].as_str().unwrap_or_default();
        let Some((noun @ ("text" | "thinking" | "toolcall"), step)) = text("type").split_once('_') else { return };
        let index = *self.blocks.entry(chunk["contentIndex"].as_u64().unwrap_or(0)).or_insert_with(|| match noun {
            "text" => draft.start(Block::text("")),
            "thinking" => draft.start(Block::thinking("")),
            _ => draft.start_call(text("id").to_owned(), text("name").to_owned()),
        });
        match step {
            "delta" => draft.append(index, text("delta")),
            "end" => draft.end(index),
            _ => {}
        }
    }

    /// The whole answer takes the place of whatever was streamed.
    fn finish(&self, answer: &Value, draft: &mut Draft) -> Result<(), String> {
        let reason = answer["stopReason"].as_str().unwrap_or_default();
        if matches!(reason, "error" | "aborted") {
            return Err(answer["errorMessage"].as_str().unwrap_or("the request failed").to_owned());
        }
        let content = Vec::<Block>::deserialize(&answer["content"]);
        *draft = Draft::new(&self.model);
        for mut block in content.map_err(|error| format!("its answer cannot be read: {error}"))? {
            let text = match &mut block {
                Block::Text { text, .. } | Block::Thinking { text, .. } => std::mem::take(text),
                Block::ToolCall(call) => std::mem::replace(&mut call.arguments, json!({})).to_string(),
                Block::Image(_) => continue,
            };
            let index = draft.start(block);
            draft.append(index, &text);
        }
        draft.count(|usage| *usage = Usage::deserialize(&answer["usage"]).unwrap_or_default());
        draft.finish(reason == "length", None);
        if !self.blocks.is_empty() {
            draft.take_deltas();
        }
        Ok(())
    }
}
