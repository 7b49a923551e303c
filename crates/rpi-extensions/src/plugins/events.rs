//! Turns what happens in a session into the events of plugins, and into what their renderers show.

use std::collections::HashMap;
use std::sync::Arc;

use rpi_ai::Model;
use rpi_plugin_sdk::Tag;
use rpi_protocol::{Block, Delta, Entry, EntryBody, Event, Message, RunKind, Show, State, ThinkingLevel, ToolCall};
use serde_json::{Value, json};

use super::ffi::Hook;
use super::hub::{Hub, Payload};
use super::registry::Plugin;

#[derive(Default)]
pub(super) struct Teller {
    /// As plugins last heard of it.
    pub state: Option<State>,
    in_prompt: bool,
    /// The run has had no turn yet. Plugins get its prompt in `BeforeAgentStart`, and not as a message.
    opening: bool,
    /// The id of the answer in progress.
    streaming: Option<String>,
    /// What the updates of each of its blocks are called.
    nouns: HashMap<usize, &'static str>,
    calls: HashMap<String, Arc<ToolCall>>,
}

impl Teller {
    pub fn tell(&mut self, hub: &Hub, event: Event) {
        let signal = |tag| _ = hub.signal(tag);
        match event {
            Event::Snapshot(snapshot) => {
                let old = self.state.replace(snapshot.state.clone());
                if old.is_some_and(|it| it.session_id == snapshot.state.session_id) {
                    hub.send(Tag::SessionTree, || json!({ "leafId": snapshot.recent.entries.last().map(|it| &it.id) }));
                }
            }
            Event::State(state) => self.state_changed(hub, *state),
            Event::RunStart(run) => match run.kind {
                RunKind::Prompt => {
                    (self.in_prompt, self.opening) = (true, true);
                    // A process can hold several sessions.
                    self.state.iter().for_each(|state| super::ffi::export_session_id(&state.session_id));
                    signal(Tag::AgentStart);
                }
                RunKind::Shell { command, share } => {
                    hub.send(Tag::UserBash, || json!({ "command": command, "excludeFromContext": !share }));
                }
                RunKind::Compaction | RunKind::Navigation => {}
            },
            Event::RunEnd(_) if self.in_prompt => {
                (self.in_prompt, self.opening) = (false, false);
                [Tag::AgentEnd, Tag::AgentSettled].into_iter().for_each(signal);
            }
            Event::TurnStart => {
                self.opening = false;
                signal(Tag::TurnStart);
            }
            Event::TurnEnd => signal(Tag::TurnEnd),
            Event::AnswerStart { id, message } => {
                self.streaming = Some(id);
                hub.send(Tag::MessageStart, || json!(Message::Assistant(*message)));
            }
            Event::Delta(delta) => _ = hub.send(Tag::MessageUpdate, || self.update(&delta)),
            Event::AnswerDiscarded { message, .. } => {
                _ = hub.send(Tag::MessageEnd, || json!(Message::Assistant(*message)))
            }
            Event::Entry(entry) => self.entry(hub, &entry),
            Event::ToolStart(call) => {
                hub.send(Tag::ToolExecutionStart, || Payload::of_call(&call, &call.arguments));
                self.calls.insert(call.id.clone(), call);
            }
            Event::ToolProgress { call_id, .. } => {
                let Some(call) = self.calls.get(&call_id) else { return };
                hub.send(Tag::ToolExecutionUpdate, || Payload::of_call(call, &call.arguments));
            }
            Event::ToolEnd { call_id, output, .. } => {
                let call = self.calls.remove(&call_id).unwrap_or_default();
                let payload = || {
                    let result = json!({
                        "content": output.content, "details": output.details, "terminate": output.terminate,
                        "addedToolNames": [],
                    });
                    Payload { is_error: output.is_error, ..Payload::of_call(&call, &result) }
                };
                hub.send(Tag::ToolResult, payload);
                hub.send(Tag::ToolExecutionEnd, payload);
            }
            Event::CompactionStart { manual } => {
                _ = hub.send(Tag::SessionBeforeCompact, || json!({ "manual": manual }))
            }
            Event::Question(_) => signal(Tag::UiPromptStart),
            Event::QuestionClosed { .. } => signal(Tag::UiPromptEnd),
            _ => {}
        }
    }

    fn state_changed(&mut self, hub: &Hub, new: State) {
        let Some(old) = self.state.replace(new.clone()) else { return };
        if old.name != new.name {
            hub.send(Tag::SessionInfoChanged, || json!({ "name": new.name }));
        }
        if let Some(model) = new.model.filter(|model| old.model.is_none_or(|old| old.full_id() != model.full_id())) {
            hub.send(Tag::ModelSelect, || json!({ "model": model.id, "provider": model.provider }));
        }
        if old.thinking != new.thinking {
            hub.send(Tag::ThinkingLevelSelect, || json!({ "level": new.thinking }));
        }
    }

    fn update(&mut self, delta: &Delta) -> Value {
        if let Delta::Start { index, block } = delta {
            let noun = match block {
                Block::Text { .. } | Block::Image(_) => "text",
                Block::Thinking { .. } => "thinking",
                Block::ToolCall(_) => "toolcall",
            };
            self.nouns.insert(*index, noun);
        }
        let (step, mut update) = match delta {
            Delta::Start { .. } => ("start", json!({})),
            Delta::Append { text, .. } => ("delta", json!({ "delta": text })),
            Delta::End { block: Block::Text { text, .. } | Block::Thinking { text, .. }, .. } => {
                ("end", json!({ "content": text }))
            }
            Delta::End { block, .. } => ("end", json!({ "toolCall": block })),
        };
        update["type"] = format!("{}_{step}", self.nouns.get(&delta.index()).unwrap_or(&"text")).into();
        update["contentIndex"] = delta.index().into();
        json!({ "assistantMessageEvent": update })
    }

    fn entry(&mut self, hub: &Hub, entry: &Entry) {
        match &entry.body {
            EntryBody::Message { .. } if self.opening => {}
            EntryBody::Message { message } => {
                if self.streaming.take_if(|id| *id == entry.id).is_none() {
                    hub.send(Tag::MessageStart, || json!(message));
                } else {
                    hub.send(Tag::AfterProviderResponse, || json!({ "message": message }));
                }
                hub.send(Tag::MessageEnd, || json!(message));
                let input = match &**message {
                    Message::Assistant(answer) => json!({ "customType": "token-usage", "usage": answer.usage }),
                    Message::Custom(note) if note.is_displayed() => json!({
                        "customType": "custom", "content": note.content, "details": note.data, "expanded": false,
                        "outputPad": 0,
                    }),
                    Message::Custom(_) | Message::User(_) | Message::ToolResult(_) => return,
                };
                render(hub, |plugin| &plugin.message_renderers, || input);
            }
            EntryBody::Custom { custom_type, data } => {
                render(hub, |plugin| &plugin.entry_renderers, || json!({ "customType": custom_type, "data": data }));
            }
            EntryBody::Compaction(it) => {
                hub.send(Tag::SessionCompact, || json!({ "summary": it.summary, "tokensBefore": it.tokens_before }));
            }
            _ => {}
        }
    }
}

/// Shows what the first renderer that takes `input` makes of it.
fn render(hub: &Hub, renderers: fn(&Plugin) -> &Vec<Hook>, input: impl FnOnce() -> Value) {
    let plugins = hub.plugins();
    if !hub.setup.drawn || plugins.iter().all(|plugin| renderers(plugin).is_empty()) {
        return;
    }
    let input = input();
    let mut all = plugins.iter().flat_map(|plugin| renderers(plugin).iter().map(move |hook| (plugin, hook)));
    let shown = all.find_map(|(plugin, hook)| read_shown(&hub.calling(&plugin.caller, || hook.call(&input)).ok()?));
    shown.into_iter().for_each(|shown| hub.show(shown));
}

fn read_shown(output: &Value) -> Option<Show> {
    let lines = || Some(output["lines"].as_array()?.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n"));
    let text = output["text"].as_str().map(str::to_owned).or_else(lines).filter(|text| !text.is_empty())?;
    Some(if output["markdown"] == true { Show::Markdown(text) } else { Show::Text(text) })
}

/// The events that come before a request. They carry no credential.
pub(super) fn tell_of_request(hub: &Hub, model: &Model, thinking: ThinkingLevel, messages: &[Arc<Message>]) {
    let messages = std::cell::LazyCell::new(|| {
        let mut messages = json!(messages);
        let all = messages.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
        all.for_each(|message| _ = message.shift_remove("kind"));
        messages
    });
    hub.send(Tag::Context, || json!({ "messages": *messages }));
    hub.send(Tag::BeforeProviderRequest, || {
        json!({
            "model": model.id, "provider": model.provider, "baseUrl": model.base_url,
            "reasoning": thinking != ThinkingLevel::Off, "pricingAvailable": model.price.output > 0.0, "apiKey": null,
            "timeoutMs": null, "streamIdleTimeoutMs": null, "headers": null, "metadata": null,
            "maxTokens": model.max_tokens, "temperature": null, "messages": *messages,
        })
    });
    hub.send(Tag::BeforeProviderHeaders, || json!({ "headers": {} }));
}
