//! Makes messages smaller without a model. Only copies are changed; the log keeps the originals.

use std::borrow::Cow;
use std::sync::Arc;

use rpi_ai::{Refused, message_tokens};
use rpi_protocol::{Block, Content, Message};
use serde_json::Value;

use super::tokens;
use crate::context::{blocks_mut, without};

/// No text is clipped to less than this many bytes.
const SHORTEST: usize = 200;

/// About how many bytes of text make `tokens`.
pub(crate) fn bytes_for(tokens: u64) -> usize {
    tokens.saturating_mul(3) as usize
}

/// `text`, or its two ends if it is longer than about `limit` bytes.
pub(crate) fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit + SHORTEST / 2 {
        return text.into();
    }
    let (head, tail) = (text.ceil_char_boundary(limit * 2 / 3), text.ceil_char_boundary(text.len() - limit / 3));
    format!("{}\n[… {} bytes left out to fit the context …]\n{}", &text[..head], tail - head, &text[tail..]).into()
}

/// `messages` with each long tool output cut down to its ends.
pub(crate) fn drop_tool_output(messages: &[Arc<Message>]) -> Vec<Arc<Message>> {
    let shorten = |message: &Arc<Message>| match **message {
        Message::ToolResult(_) => clipped(&without(Refused::Image, message), SHORTEST),
        Message::User(_) | Message::Assistant(_) | Message::Custom(_) => message.clone(),
    };
    messages.iter().map(shorten).collect()
}

/// Clips the longest texts of `tail` until it takes at most `budget` tokens. A prompt that is yet to be answered is
/// never clipped: half a request would get a wrong answer, where an overflow gets an error.
pub(crate) fn fit(tail: &[Arc<Message>], budget: u64) -> Vec<Arc<Message>> {
    let waiting = tail.iter().rev().take_while(|message| matches!(***message, Message::User(_))).count();
    let (answered, prompts) = tail.split_at(tail.len() - waiting);
    let budget = budget.saturating_sub(tokens(prompts));
    let (mut fitted, mut limit) = (answered.to_vec(), bytes_for(budget));
    while tokens(&fitted) > budget && limit > 0 {
        fitted = answered.iter().map(|message| clipped(message, limit.max(SHORTEST))).collect();
        limit = if limit > SHORTEST { limit * 3 / 4 } else { 0 };
    }
    if tokens(&fitted) > budget {
        fitted = fitted.iter().map(|message| without(Refused::Image, message)).collect();
    }
    [&fitted, prompts].concat()
}

fn clipped(message: &Arc<Message>, limit: usize) -> Arc<Message> {
    if bytes_for(message_tokens(message)) <= limit / 2 {
        return message.clone();
    }
    // Signed thinking cannot be clipped, only left out.
    let mut message = without(Refused::Thinking, message);
    let changed = Arc::make_mut(&mut message);
    match changed {
        Message::User(user) => {
            if let Content::Text(text) = &mut user.content {
                *text = clip(text, limit).into_owned();
            }
        }
        Message::ToolResult(result) => result.details = Value::Null,
        Message::Custom(custom) => clip_json(&mut custom.data, limit),
        Message::Assistant(_) => {}
    }
    for block in blocks_mut(changed).into_iter().flatten() {
        match block {
            Block::Text { text, .. } => *text = clip(text, limit).into_owned(),
            Block::ToolCall(call) => clip_json(&mut call.arguments, limit),
            Block::Thinking { .. } | Block::Image(_) => {}
        }
    }
    message
}

fn clip_json(value: &mut Value, limit: usize) {
    match value {
        Value::String(text) => *text = clip(text, limit).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| clip_json(item, limit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| clip_json(field, limit)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
