//! Spells a reply as each API's server-sent events.

use serde_json::{Value, json};

use crate::reply::Block;
use crate::{Api, Reply, Request, rules};

/// The events up to the last piece of content, and those after it.
#[derive(Default)]
pub(crate) struct Events {
    pub content: Vec<String>,
    pub ending: Vec<String>,
}

impl Events {
    fn piece(&mut self, event: Value) {
        self.other(event);
        self.content.append(&mut self.ending);
    }

    fn other(&mut self, event: Value) {
        self.ending.push(spell(&event));
    }
}

fn spell(event: &Value) -> String {
    let name = event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
    format!("{name}data: {event}\n\n")
}

pub(crate) fn events(request: &Request, reply: &Reply) -> Events {
    // Unique across servers, as a session may outlive one.
    let id = format!("{:x}", fastrand::u64(..));
    let signature = rules::signature(request, &request.prefix());
    let usage = reply.usage.unwrap_or([request.tokens(), 0, 10]);
    let spell = match request.api {
        Api::Messages => messages,
        Api::Completions => completions,
        Api::Responses => responses,
    };
    spell(reply, &id, &signature, usage)
}

pub(crate) fn error(request: &Request, kind: &str) -> String {
    let error = json!({ "type": kind, "code": kind, "message": format!("scripted {kind}") });
    spell(&match request.api {
        Api::Messages => json!({ "type": "error", "error": error }),
        Api::Completions => json!({ "error": error }),
        // As the real one does, it repeats the request's tools.
        Api::Responses => {
            json!({ "type": "response.failed", "response": { "error": error, "tools": request.json["tools"] } })
        }
    })
}

fn pieces(block: &Block) -> Vec<String> {
    match block {
        Block::Text(pieces) => pieces.clone(),
        Block::Thinking(text) | Block::Call { arguments: text, .. } => {
            text.chars().collect::<Vec<_>>().chunks(24).map(String::from_iter).collect()
        }
    }
}

fn has_calls(reply: &Reply) -> bool {
    reply.blocks.iter().any(|block| matches!(block, Block::Call { .. }))
}

fn messages(reply: &Reply, id: &str, signature: &str, [input, cached, output]: [u64; 3]) -> Events {
    let mut events = Events::default();
    let usage = json!({ "input_tokens": input, "cache_read_input_tokens": cached, "output_tokens": 1 });
    events.piece(json!({ "type": "message_start", "message": { "id": format!("msg_{id}"), "usage": usage } }));
    events.other(json!({ "type": "ping" }));
    for (index, block) in reply.blocks.iter().enumerate() {
        let (start, kind, key) = match block {
            Block::Text(_) => (json!({ "type": "text", "text": "" }), "text_delta", "text"),
            Block::Thinking(_) => (json!({ "type": "thinking", "thinking": "" }), "thinking_delta", "thinking"),
            Block::Call { name, .. } => {
                let call =
                    json!({ "type": "tool_use", "id": format!("toolu_{id}_{index}"), "name": name, "input": {} });
                (call, "input_json_delta", "partial_json")
            }
        };
        let delta = |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
        events.piece(json!({ "type": "content_block_start", "index": index, "content_block": start }));
        pieces(block).iter().for_each(|piece| events.piece(delta(json!({ "type": kind, key: piece }))));
        if matches!(block, Block::Thinking(_)) {
            events.other(delta(json!({ "type": "signature_delta", "signature": signature })));
        }
        events.other(json!({ "type": "content_block_stop", "index": index }));
    }
    let reason = if reply.cut_off { "max_tokens" } else { ["end_turn", "tool_use"][usize::from(has_calls(reply))] };
    events.other(
        json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": output } }),
    );
    events.other(json!({ "type": "message_stop" }));
    events
}

fn completions(reply: &Reply, id: &str, _: &str, [input, cached, output]: [u64; 3]) -> Events {
    let mut events = Events::default();
    let chunk = |delta| json!({ "id": format!("chatcmpl-{id}"), "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] });
    events.piece(chunk(json!({ "role": "assistant", "content": null })));
    for (index, block) in reply.blocks.iter().enumerate() {
        if let Block::Call { name, .. } = block {
            let call = json!({ "index": index, "id": format!("call_{id}_{index}"), "function": { "name": name } });
            events.piece(chunk(json!({ "tool_calls": [call] })));
        }
        for piece in pieces(block) {
            events.piece(chunk(match block {
                Block::Text(_) => json!({ "content": piece }),
                Block::Thinking(_) => json!({ "reasoning_content": piece }),
                Block::Call { .. } => json!({ "tool_calls": [{ "index": index, "function": { "arguments": piece } }] }),
            }));
        }
    }
    let reason = if reply.cut_off { "length" } else { ["stop", "tool_calls"][usize::from(has_calls(reply))] };
    events.other(json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }] }));
    let details = json!({ "cached_tokens": cached });
    let usage =
        json!({ "prompt_tokens": input + cached, "completion_tokens": output, "prompt_tokens_details": details });
    events.other(json!({ "choices": [], "usage": usage }));
    events.ending.push("data: [DONE]\n\n".to_owned());
    events
}

fn responses(reply: &Reply, id: &str, signature: &str, [input, cached, output]: [u64; 3]) -> Events {
    let mut events = Events::default();
    events.piece(json!({ "type": "response.created", "response": { "id": format!("resp_{id}") } }));
    let reasoned = if matches!(reply.blocks.first(), Some(Block::Thinking(_))) { "_r" } else { "" };
    for (index, block) in reply.blocks.iter().enumerate() {
        let (whole, own) = (pieces(block).concat(), format!("{id}_{index}{reasoned}"));
        let (mut item, kind, done) = match block {
            Block::Text(_) => (
                json!({ "type": "message", "id": format!("msg_{own}"), "role": "assistant" }),
                "output_text",
                json!({ "phase": "final_answer", "content": [{ "type": "output_text", "text": whole }] }),
            ),
            Block::Thinking(_) => (
                json!({ "type": "reasoning", "id": format!("rs_{id}"), "encrypted_content": "partial" }),
                "reasoning_summary_text",
                json!({ "encrypted_content": signature, "summary": [{ "type": "summary_text", "text": whole }] }),
            ),
            Block::Call { name, .. } => (
                json!({ "type": "function_call", "id": format!("fc_{own}"), "call_id": format!("call_{own}"), "name": name }),
                "function_call_arguments",
                json!({ "arguments": whole }),
            ),
        };
        events.piece(json!({ "type": "response.output_item.added", "output_index": index, "item": item }));
        for piece in pieces(block) {
            events.piece(json!({ "type": format!("response.{kind}.delta"), "output_index": index, "delta": piece }));
        }
        done.as_object().unwrap().iter().for_each(|(key, value)| item[key] = value.clone());
        events.other(json!({ "type": "response.output_item.done", "output_index": index, "item": item }));
    }
    let details = json!({ "cached_tokens": cached });
    let usage = json!({ "input_tokens": input + cached, "output_tokens": output, "input_tokens_details": details });
    let (kind, why) = match reply.cut_off {
        true => ("response.incomplete", json!({ "reason": "max_output_tokens" })),
        false => ("response.completed", Value::Null),
    };
    events.other(json!({ "type": kind, "response": { "usage": usage, "incomplete_details": why } }));
    events
}
