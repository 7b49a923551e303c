//! Keeps known keys out of anything that is stored, shown or sent to a model.

use std::borrow::Cow;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use bstr::ByteSlice;
use memchr::memmem::Finder;
use rpi_protocol::{Block, Content, Message};
use serde_json::Value;

/// What stands in for a key. Tools refuse to write or run text that holds it, so masking cannot damage a file.
// In two pieces, so that rpi can edit this file.
pub const MASK: &str = concat!("[masked", " API key]");

/// Shorter values are placeholders such as `none`, and would match ordinary text.
const SHORTEST_KEY: usize = 16;

/// The keys that this process knows. Clones share them, since a key may become known during a run.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<Finder<'static>>>>);

impl Secrets {
    /// Whether a header or variable of this name is likely to hold a credential.
    pub fn is_secret_name(name: &str) -> bool {
        ["key", "auth", "token", "secret", "password"].iter().any(|word| name.to_lowercase().contains(word))
    }

    pub fn add(&self, key: &str) {
        let mut keys = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if key.len() >= SHORTEST_KEY && !keys.iter().any(|known| known.needle() == key.as_bytes()) {
            keys.push(Finder::new(key).into_owned());
            // Longest first, so that no part is left of a key that contains another.
            keys.sort_by_key(|key| std::cmp::Reverse(key.needle().len()));
        }
    }

    pub fn mask(&self, text: &mut String) {
        if let Cow::Owned(masked) = without_keys(&self.keys(), text.as_bytes().into()) {
            *text = String::from_utf8(masked).expect("keys are text, so they match whole characters");
        }
    }

    fn keys(&self) -> RwLockReadGuard<'_, Vec<Finder<'static>>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Masks one piece of a stream. An end that may be the start of a key waits in `held` for the next piece.
    pub fn mask_piece<'a>(&self, held: &mut Vec<u8>, piece: &'a [u8]) -> Cow<'a, [u8]> {
        let keys = self.keys();
        let mut text = without_keys(&keys, if held.is_empty() { piece.into() } else { [held, piece].concat().into() });
        let begun = |key: &[u8]| (1..key.len()).rfind(|length| text.ends_with(&key[..*length]));
        let end = text.len() - keys.iter().filter_map(|key| begun(key.needle())).max().unwrap_or(0);
        text[end..].clone_into(held);
        if !held.is_empty() {
            text.to_mut().truncate(end);
        }
        text
    }

    pub fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_json(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    pub fn mask_blocks(&self, blocks: &mut [Block]) {
        for block in blocks {
            match block {
                // Some signatures are JSON that repeats the text.
                Block::Text { text, signature } | Block::Thinking { text, signature, .. } => {
                    [text].into_iter().chain(signature).for_each(|text| self.mask(text));
                }
                Block::ToolCall(call) => {
                    self.mask_json(&mut call.arguments);
                    call.unreadable.iter_mut().for_each(|reason| self.mask(reason));
                }
                Block::Image(_) => {}
            }
        }
    }

    pub fn mask_message(&self, message: &mut Message) {
        match message {
            Message::User(user) => {
                user.typed.iter_mut().for_each(|typed| self.mask(typed));
                match &mut user.content {
                    Content::Text(text) => self.mask(text),
                    Content::Blocks(blocks) => self.mask_blocks(blocks),
                }
            }
            Message::Assistant(answer) => {
                answer.error_message.iter_mut().for_each(|error| self.mask(error));
                self.mask_blocks(&mut answer.content);
            }
            Message::ToolResult(result) => {
                self.mask_blocks(&mut result.content);
                self.mask_json(&mut result.details);
            }
            Message::Custom(custom) => {
                self.mask_blocks(&mut custom.content);
                self.mask_json(&mut custom.data);
            }
        }
    }
}

fn without_keys<'a>(keys: &[Finder<'_>], text: Cow<'a, [u8]>) -> Cow<'a, [u8]> {
    keys.iter().fold(text, |text, key| match key.find(&text) {
        Some(_) => text.replace(key.needle(), MASK).into(),
        None => text,
    })
}
