//! An answer while it streams.

use std::ops::Range;

use rpi_protocol::{AssistantMessage, Block, Delta, StopReason, ToolCall, Usage, now, without_lone_surrogates};
use serde_json::Value;

use crate::{Fault, Model, Price, ProviderError};

/// A quarter of the longest line, which leaves room for escapes.
const MAX_BYTES: usize = rpi_protocol::MAX_FRAME_BYTES / 4;
const MAX_BLOCKS: usize = 10_000;
const CUT_OFF: &str = "This call was not run: the answer reached the output limit before its arguments ended. \
                       Send less at a time; build a large file with one write and several edits.";

/// Builds the message, and collects the deltas that describe each step.
pub struct Draft {
    message: AssistantMessage,
    /// For each block, `None` once it has ended; until then, a call's arguments so far.
    open: Vec<Option<String>>,
    deltas: Vec<Delta>,
    price: Price,
    bytes: usize,
    /// The block that the latest text was added to, and the addresses that it came from.
    appended: Option<(usize, Range<usize>)>,
}

/// How much a draft holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Extent {
    blocks: usize,
    bytes: usize,
}

impl Draft {
    pub fn new(model: &Model) -> Self {
        let message = AssistantMessage {
            api: model.api.name().to_owned(),
            provider: model.provider.clone(),
            model: model.id.clone(),
            timestamp: now(),
            ..AssistantMessage::default()
        };
        Self { message, open: Vec::new(), deltas: Vec::new(), price: model.price.clone(), bytes: 0, appended: None }
    }

    pub fn message(&self) -> &AssistantMessage {
        &self.message
    }

    pub fn is_finished(&self) -> bool {
        self.message.stop_reason != StopReason::Pending
    }

    /// The steps since the last call. Neighbouring pieces of one block are merged.
    pub fn take_deltas(&mut self) -> Vec<Delta> {
        std::mem::take(&mut self.deltas)
    }

    /// Opens an empty text or thinking block, and returns its index.
    pub fn start(&mut self, block: Block) -> usize {
        let index = self.open.len();
        self.deltas.push(Delta::Start { index, block: block.clone() });
        self.message.content.push(block);
        self.open.push(Some(String::new()));
        index
    }

    pub fn start_call(&mut self, id: String, name: String) -> usize {
        self.weigh(id.len() + name.len());
        let arguments = Value::Object(serde_json::Map::new());
        self.start(Block::ToolCall(ToolCall { id, name, arguments, ..ToolCall::default() }))
    }

    /// Adds text, thinking, or JSON text of a call's arguments to an open block.
    pub fn append(&mut self, index: usize, new: &str) {
        let Some(text) = self.open_text(index).filter(|_| !new.is_empty()) else { return };
        text.push_str(new);
        self.bytes += new.len();
        self.appended = Some((index, new.as_ptr().addr()..new.as_ptr().addr() + new.len()));
        match self.deltas.last_mut() {
            Some(Delta::Append { index: last, text }) if *last == index => text.push_str(new),
            _ => self.deltas.push(Delta::Append { index, text: new.to_owned() }),
        }
    }

    /// Sets an open block's whole text, for servers whose last word on a block overrides its pieces.
    pub(crate) fn settle(&mut self, index: usize, whole: &str) {
        let Some(text) = self.open_text(index) else { return };
        match whole.strip_prefix(text.as_str()) {
            Some(rest) => self.append(index, rest),
            None => {
                whole.clone_into(text);
                self.weigh(whole.len());
            }
        }
    }

    fn open_text(&mut self, index: usize) -> Option<&mut String> {
        let arguments = self.open.get_mut(index)?.as_mut()?;
        match &mut self.message.content[index] {
            Block::Text { text, .. } | Block::Thinking { text, .. } => Some(text),
            Block::ToolCall(_) | Block::Image(_) => Some(arguments),
        }
    }

    pub(crate) fn block_mut(&mut self, index: usize) -> &mut Block {
        &mut self.message.content[index]
    }

    /// Sets the opaque data that the provider wants back with a block.
    pub(crate) fn sign(&mut self, index: usize, signature: Option<String>) {
        self.weigh(signature.as_ref().map_or(0, String::len));
        *self.signature(index) = signature;
    }

    /// What is added here must be weighed.
    pub(crate) fn signature(&mut self, index: usize) -> &mut Option<String> {
        match self.block_mut(index) {
            Block::Text { signature, .. } | Block::Thinking { signature, .. } => signature,
            Block::ToolCall(call) => &mut call.signature,
            Block::Image(_) => unreachable!("no decoder starts an image"),
        }
    }

    /// Ends a block. This is the one place where a call's arguments are parsed.
    pub fn end(&mut self, index: usize) {
        let Some(arguments) = self.open.get_mut(index).and_then(Option::take) else { return };
        let block = &mut self.message.content[index];
        if let Block::ToolCall(call) = block
            && !arguments.trim().is_empty()
        {
            match parse_object(arguments.as_bytes()) {
                Ok(object) => call.arguments = Value::Object(object),
                Err(error) if error.is_eof() => call.unreadable = Some(CUT_OFF.to_owned()),
                Err(error) => {
                    call.unreadable = Some(format!("This call was not run: its arguments are no JSON object: {error}"));
                }
            }
        }
        self.deltas.push(Delta::End { index, block: block.clone() });
    }

    pub(crate) fn set_response_id(&mut self, id: Option<String>) {
        if self.message.response_id.is_none() {
            self.message.response_id = id;
        }
    }

    /// Updates the token counts, and with them the total and the cost.
    pub fn count(&mut self, change: impl FnOnce(&mut Usage)) {
        let usage = &mut self.message.usage;
        change(usage);
        let counts = [usage.input, usage.output, usage.cache_read, usage.cache_write];
        usage.total_tokens = counts.into_iter().fold(0, u64::saturating_add);
        usage.cost = self.price.of(usage);
    }

    /// Replaces the computed cost with what the provider says it bills.
    pub(crate) fn bill(&mut self, total: f64) {
        self.message.usage.cost.total = total;
    }

    /// Completes the answer. `cut_off` means that it ran into the limit on output.
    pub fn finish(&mut self, cut_off: bool, raw_reason: Option<String>) {
        (0..self.open.len()).for_each(|index| self.end(index));
        // Even arguments that parse may be short of what the model meant to send.
        if cut_off && let Some(Block::ToolCall(call)) = self.message.content.last_mut() {
            call.unreadable = Some(CUT_OFF.to_owned());
        }
        self.message.raw_stop_reason = raw_reason;
        let has_calls = self.message.tool_calls().next().is_some();
        self.message.stop_reason = match (cut_off, has_calls) {
            (true, _) => StopReason::Length,
            (false, true) => StopReason::ToolUse,
            (false, false) => StopReason::Stop,
        };
    }

    /// Counts bytes that are kept for this answer, other than by [`Self::append`].
    pub(crate) fn weigh(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    pub(crate) fn extent(&self) -> Extent {
        Extent { blocks: self.open.len(), bytes: self.bytes }
    }

    /// The block and the addresses of the latest text, if that is all that was added `since`.
    pub(crate) fn lone_addition(&mut self, since: Extent) -> Option<(usize, Range<usize>)> {
        self.appended.take().filter(|(_, text)| self.extent() == Extent { bytes: since.bytes + text.len(), ..since })
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.bytes == 0
    }

    pub(crate) fn check_size(&self) -> Result<(), ProviderError> {
        let excess = match (self.bytes > MAX_BYTES, self.open.len() > MAX_BLOCKS) {
            (true, _) => "the answer is longer than 16 MiB",
            (_, true) => "the answer has more than 10,000 parts",
            _ => return Ok(()),
        };
        Err(ProviderError::new(Fault::Permanent, excess))
    }

    pub fn into_message(self) -> AssistantMessage {
        self.message
    }

    /// The message of an answer that did not finish. Its calls will never run, so they are left out.
    pub fn into_unfinished(self, stop_reason: StopReason, error_message: Option<String>) -> AssistantMessage {
        let mut message = AssistantMessage { stop_reason, error_message, ..self.message };
        message.content.retain(|block| !matches!(block, Block::ToolCall(_)));
        message
    }
}

fn parse_object(json: &[u8]) -> serde_json::Result<serde_json::Map<String, Value>> {
    let object: serde_json::Map<String, Value> = serde_json::from_slice(json)
        .or_else(|error| without_lone_surrogates(json).map_or(Err(error), |json| serde_json::from_slice(&json)))?;
    if object.values().any(rpi_protocol::nests_too_deep) {
        return Err(serde::de::Error::custom("they are nested too deeply"));
    }
    Ok(object)
}
