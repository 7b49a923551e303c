//! Turns a stored conversation into one that every provider accepts. Nothing else decides what a request holds.
//!
//! Whatever the input, the output starts with the user; no turn is empty; each call has a unique, well-formed id and
//! exactly one result, directly after it; and thinking and signatures go back only to the model that made them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use rpi_protocol::{
    AssistantMessage, Block, Content, CustomMessage, Image, Message, StopReason, ToolCall, ToolResultMessage,
    UserMessage,
};
use serde_json::Value;

use crate::{Api, Model};

/// The role of a custom message that stands for compacted history. Its data is `{summary}`.
pub const SUMMARY_ROLE: &str = "compactionSummary";

/// The result of a call that never got one.
pub const NO_RESULT: &str = "This call was interrupted and its outcome is unknown. Check before you repeat it.";
const INTERRUPTED: &str = "[The answer above was interrupted before it finished.]";
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// A conversation as it is stored. A provider can read it only in its repaired form.
#[derive(Clone, Copy)]
pub struct Stored<'a>(pub(crate) &'a [Arc<Message>]);

impl<'a> Stored<'a> {
    pub fn new(messages: &'a [Arc<Message>]) -> Self {
        Self(messages)
    }

    /// What to send to `model`. It holds no custom messages: what the model sees of those is the user's.
    pub fn repaired(self, model: &Model) -> Vec<Message> {
        History::default().repair(model, self.0).flat_map(|(index, turn)| turn.into_messages(&self.0[index])).collect()
    }
}

pub(crate) enum Turn<'a> {
    User(Vec<Part<'a>>),
    Assistant(Vec<Said<'a>>),
    /// One for each call of the turn before, in the same order.
    Results(Vec<CallResult<'a>>),
}

pub(crate) enum Part<'a> {
    Text(Cow<'a, str>),
    Image(&'a Image),
}

pub(crate) enum Said<'a> {
    Text { text: &'a str, signature: Option<&'a str> },
    Thinking { text: &'a str, signature: Option<&'a str>, redacted: bool },
    Call { id: String, name: String, arguments: Cow<'a, Value>, signature: Option<&'a str> },
}

pub(crate) struct CallResult<'a> {
    pub id: String,
    pub name: String,
    /// Never blank.
    pub text: Cow<'a, str>,
    pub images: Vec<&'a Image>,
    pub is_error: bool,
}

impl Turn<'_> {
    /// `source` is the stored message that the turn starts at.
    fn into_messages(self, source: &Message) -> Vec<Message> {
        let timestamp = source.timestamp();
        match (self, source) {
            (Self::User(parts), _) => {
                let content = match (&parts[..], source.blocks()) {
                    ([Part::Text(text)], []) => Content::Text(text.to_string()),
                    _ => Content::Blocks(parts.into_iter().map(Block::from).collect()),
                };
                vec![Message::User(UserMessage { content, typed: None, timestamp })]
            }
            (Self::Assistant(said), Message::Assistant(answer)) => {
                // Providers drop aborted answers, and what is left of this one is to be sent.
                let stop_reason =
                    if answer.stop_reason == StopReason::Aborted { StopReason::Stop } else { answer.stop_reason };
                let content = said.into_iter().map(Block::from).collect();
                vec![Message::Assistant(AssistantMessage { content, stop_reason, ..answer.clone() })]
            }
            (Self::Assistant(_), _) => unreachable!("only an answer yields the assistant's turn"),
            (Self::Results(results), _) => results.into_iter().map(|result| result.into_message(timestamp)).collect(),
        }
    }
}

impl From<Part<'_>> for Block {
    fn from(part: Part<'_>) -> Self {
        match part {
            Part::Text(text) => Self::text(text),
            Part::Image(image) => Self::Image(image.clone()),
        }
    }
}

impl From<Said<'_>> for Block {
    fn from(said: Said<'_>) -> Self {
        let owned = |signature: Option<&str>| signature.map(str::to_owned);
        match said {
            Said::Text { text, signature } => Self::Text { text: text.to_owned(), signature: owned(signature) },
            Said::Thinking { text, signature, redacted } => {
                Self::Thinking { text: text.to_owned(), signature: owned(signature), redacted }
            }
            Said::Call { id, name, arguments, signature } => {
                let (arguments, signature) = (arguments.into_owned(), owned(signature));
                Self::ToolCall(ToolCall { id, name, arguments, signature, unreadable: None })
            }
        }
    }
}

impl CallResult<'_> {
    fn into_message(self, timestamp: u64) -> Message {
        let images = self.images.into_iter().cloned().map(Block::Image);
        Message::ToolResult(ToolResultMessage {
            tool_call_id: self.id,
            tool_name: self.name,
            content: [Block::text(self.text)].into_iter().chain(images).collect(),
            is_error: self.is_error,
            timestamp,
            ..ToolResultMessage::default()
        })
    }
}

/// What the repair remembers of the messages that it has seen, so that it can go on where it stopped.
#[derive(Default)]
pub(crate) struct History {
    call_ids: HashSet<String>,
    started: bool,
}

impl History {
    /// The turns of `messages`, each with the index of the message that it starts at.
    pub fn repair<'a>(
        &mut self,
        model: &Model,
        messages: &'a [Arc<Message>],
    ) -> impl Iterator<Item = (usize, Turn<'a>)> {
        messages.iter().enumerate().flat_map(move |(index, message)| {
            let mut new = match &**message {
                Message::User(user) => {
                    let parts = match &user.content {
                        Content::Text(text) if is_blank(text) => Vec::new(),
                        Content::Text(text) => vec![Part::Text(text.into())],
                        Content::Blocks(blocks) => parts(model, blocks),
                    };
                    vec![if parts.is_empty() { user_says("(empty message)") } else { Turn::User(parts) }]
                }
                Message::Custom(custom) => {
                    let mut parts =
                        if custom.role == CustomMessage::NOTE { parts(model, &custom.content) } else { vec![] };
                    parts.extend(visible_text(custom).map(|text| Part::Text(text.into())));
                    if parts.is_empty() { Vec::new() } else { vec![Turn::User(parts)] }
                }
                Message::Assistant(answer) => self.answer(model, answer, &messages[index + 1..]),
                // Sent with its call, or not at all.
                Message::ToolResult(_) => Vec::new(),
            };
            if !self.started && matches!(new.first(), Some(Turn::Assistant(_))) {
                new.insert(0, user_says("(the start of this conversation is missing)"));
            }
            self.started |= !new.is_empty();
            new.into_iter().map(move |turn| (index, turn))
        })
    }

    fn answer<'a>(&mut self, model: &Model, answer: &'a AssistantMessage, later: &'a [Arc<Message>]) -> Vec<Turn<'a>> {
        match answer.stop_reason {
            StopReason::Stop | StopReason::Length | StopReason::ToolUse => {}
            StopReason::Aborted => return interrupted(answer),
            StopReason::Error | StopReason::Pending | StopReason::Deferred => return Vec::new(),
        }
        let own = answer.model == model.id && answer.provider == model.provider && answer.api == model.api.name();
        let keep = |signature: &'a Option<String>| signature.as_deref().filter(|text| own && !text.is_empty());
        let mut unclaimed: Vec<&ToolResultMessage> = (later.iter())
            .take_while(|message| !matches!(***message, Message::Assistant(_)))
            .filter_map(|message| if let Message::ToolResult(result) = &**message { Some(result) } else { None })
            .collect();
        let (mut said, mut results) = (Vec::new(), Vec::new());
        for block in &answer.content {
            match block {
                Block::Text { text, signature } if !is_blank(text) => {
                    said.push(Said::Text { text, signature: keep(signature) });
                }
                Block::Thinking { text, signature, redacted } if own => {
                    said.push(Said::Thinking { text, signature: keep(signature), redacted: *redacted });
                }
                Block::ToolCall(call) => {
                    let (id, name) = (self.call_id(model, &call.id), tool_name(&call.name));
                    let found = unclaimed.iter().position(|result| result.tool_call_id == call.id);
                    results.push(call_result(model, id.clone(), name.clone(), found.map(|at| unclaimed.remove(at))));
                    let arguments = match &call.arguments {
                        object @ Value::Object(_) => Cow::Borrowed(object),
                        _ => Cow::Owned(serde_json::json!({})),
                    };
                    said.push(Said::Call { id, name, arguments, signature: keep(&call.signature) });
                }
                Block::Text { .. } | Block::Thinking { .. } | Block::Image(_) => {}
            }
        }
        // Thinking that leads to nothing is refused.
        while matches!(said.last(), Some(Said::Thinking { .. })) {
            said.pop();
        }
        let results = (!results.is_empty()).then_some(Turn::Results(results));
        (!said.is_empty()).then_some(Turn::Assistant(said)).into_iter().chain(results).collect()
    }

    /// `stored` if the model takes it and it is new, else an id derived from it.
    fn call_id(&mut self, model: &Model, stored: &str) -> String {
        let short = model.compat.requires_short_tool_call_ids == Some(true);
        let longest = if model.api == Api::OpenAiCompletions { 40 } else { 64 };
        // pi appends the id of the Responses item.
        let mut id = stored.split('|').next().unwrap_or_default().to_owned();
        let well_formed = match short {
            true => id.len() == 9 && id.chars().all(|letter| letter.is_ascii_alphanumeric()),
            false => (1..=longest).contains(&id.len()) && id.chars().all(is_name_letter),
        };
        if !well_formed || self.call_ids.contains(&id) {
            // Unique by its number. The count only grows, so this ends.
            let fresh = (self.call_ids.len()..).map(|number| format!("call{number:05x}"));
            id = fresh.into_iter().find(|id| !self.call_ids.contains(id)).unwrap_or_default();
        }
        self.call_ids.insert(id.clone());
        id
    }
}

/// What the model is told of a custom message other than a note, if anything.
pub fn visible_text(custom: &CustomMessage) -> Option<String> {
    let summary = |lead: &str| Some(format!("{lead}\n\n<summary>\n{}\n</summary>", custom.data["summary"].as_str()?));
    match custom.role.as_str() {
        SUMMARY_ROLE => summary("The earlier part of this conversation was compacted. Carry on from this summary:"),
        "branchSummary" => summary("The user went back from another branch of this conversation, summarised here:"),
        _ => custom.as_shell().filter(|run| !run.exclude_from_context).map(|run| {
            let ending = match run.exit_code {
                _ if run.cancelled => "\nIt was interrupted.".to_owned(),
                Some(0) | None => String::new(),
                Some(code) => format!("\nIt exited with code {code}."),
            };
            let whole = run.full_output_path.map(|path| format!("\nThe whole output is in {path}."));
            format!(
                "I ran `{}`:\n```\n{}\n```{ending}{}",
                run.command,
                run.output.trim_end(),
                whole.unwrap_or_default()
            )
        }),
    }
}

/// Only the text of an interrupted answer goes back, and the model is told where it was cut.
fn interrupted(answer: &AssistantMessage) -> Vec<Turn<'_>> {
    let texts = answer.content.iter().filter_map(Block::as_text).filter(|text| !is_blank(text));
    let said: Vec<_> = texts.map(|text| Said::Text { text, signature: None }).collect();
    if said.is_empty() { Vec::new() } else { vec![Turn::Assistant(said), user_says(INTERRUPTED)] }
}

fn call_result<'a>(model: &Model, id: String, name: String, stored: Option<&'a ToolResultMessage>) -> CallResult<'a> {
    let Some(stored) = stored else {
        return CallResult { id, name, text: NO_RESULT.into(), images: Vec::new(), is_error: true };
    };
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for part in parts(model, &stored.content) {
        match part {
            Part::Text(text) => texts.push(text),
            Part::Image(image) => images.push(image),
        }
    }
    let placeholder = if images.is_empty() { "(no output)" } else { "(an image)" };
    let text = if texts.len() > 1 { texts.join("\n").into() } else { texts.pop().unwrap_or(placeholder.into()) };
    CallResult { id, name, text, images, is_error: stored.is_error }
}

fn parts<'a>(model: &Model, blocks: &'a [Block]) -> Vec<Part<'a>> {
    let part = |block: &'a Block| match block {
        Block::Text { text, .. } if !is_blank(text) => Some(Part::Text(text.into())),
        Block::Image(image) if model.images && IMAGE_TYPES.contains(&&*image.mime_type) => Some(Part::Image(image)),
        Block::Image(_) => Some(Part::Text("[An image was left out: this model cannot read it.]".into())),
        Block::Text { .. } | Block::Thinking { .. } | Block::ToolCall(_) => None,
    };
    blocks.iter().filter_map(part).collect()
}

fn user_says(text: &str) -> Turn<'_> {
    Turn::User(vec![Part::Text(text.into())])
}

/// A model may have called a tool by a name that its own API refuses.
fn tool_name(name: &str) -> String {
    let mended = name.chars().take(64).map(|letter| if is_name_letter(letter) { letter } else { '_' });
    if name.is_empty() { "unnamed".to_owned() } else { mended.collect() }
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-')
}

fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_provider_gets_a_repaired_conversation() {
        let answer = |stop_reason, content| {
            Message::Assistant(AssistantMessage { content, stop_reason, model: "other".into(), ..Default::default() })
        };
        let call = Block::ToolCall(ToolCall { id: "a b".into(), name: "read".into(), ..ToolCall::default() });
        let stored = [
            Message::user("go"),
            Message::ToolResult(ToolResultMessage { tool_call_id: "orphan".into(), ..Default::default() }),
            answer(StopReason::ToolUse, vec![Block::thinking("foreign"), call]),
            answer(StopReason::Error, vec![Block::text("failed")]),
            answer(StopReason::Aborted, vec![Block::text("half")]),
            Message::Custom(CustomMessage::note("job", "it ended", false)),
        ];
        let sent = Stored::new(&stored.map(Arc::new)).repaired(&Model::default());
        let texts: Vec<_> = sent.iter().map(Message::text).collect();
        assert_eq!(texts, ["go", "", NO_RESULT, "half", INTERRUPTED, "it ended"]);
        let sent = json!(sent);
        assert_eq!(
            sent[1]["content"],
            json!([{ "type": "toolCall", "id": "call00000", "name": "read", "arguments": {} }])
        );
        assert_eq!(
            json!([sent[2]["toolCallId"], sent[3]["stopReason"], sent[5]["role"]]),
            json!(["call00000", "stop", "user"])
        );
    }
}
