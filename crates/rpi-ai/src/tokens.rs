//! Token estimates, for what no provider has counted yet. They lean high: an overflow costs more than slack does.

use rpi_protocol::{Block, Content, Message, ToolSpec};
use serde_json::Value;

const IMAGE_TOKENS: u64 = 2000;
/// Roles and delimiters.
const FRAME_TOKENS: u64 = 4;

/// Counts bytes, not characters: scripts that take more bytes also take more tokens.
pub fn text_tokens(text: &str) -> u64 {
    (text.len() as u64 * 2).div_ceil(7)
}

pub fn tool_tokens(tool: &ToolSpec) -> u64 {
    FRAME_TOKENS + text_tokens(&tool.name) + text_tokens(&tool.description) + json_tokens(&tool.parameters)
}

pub fn message_tokens(message: &Message) -> u64 {
    let blocks = message.blocks().iter().map(|block| match block {
        Block::Text { text, .. } | Block::Thinking { text, .. } => text_tokens(text),
        Block::ToolCall(call) => FRAME_TOKENS + text_tokens(&call.name) + json_tokens(&call.arguments),
        Block::Image(_) => IMAGE_TOKENS,
    });
    let other = match message {
        Message::User(user) => match &user.content {
            Content::Text(text) => text_tokens(text),
            Content::Blocks(_) => 0,
        },
        Message::Custom(custom) => crate::visible_text(custom).as_deref().map_or(0, text_tokens),
        Message::Assistant(_) | Message::ToolResult(_) => 0,
    };
    FRAME_TOKENS + other + blocks.sum::<u64>()
}

fn json_tokens(value: &Value) -> u64 {
    match value {
        Value::String(text) => 1 + text_tokens(text),
        Value::Array(items) => 1 + items.iter().map(json_tokens).sum::<u64>(),
        Value::Object(fields) => {
            1 + fields.iter().map(|(key, field)| text_tokens(key) + json_tokens(field)).sum::<u64>()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => 1,
    }
}
