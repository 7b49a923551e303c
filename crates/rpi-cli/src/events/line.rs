//! The events of JSON and RPC mode, as they are spelled on the wire.

use std::sync::Arc;

use rpi_protocol::{AssistantMessage, Block, Message, ToolOutput, ToolResultMessage, Usage};
use serde::Serialize;
use serde_json::Value;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(crate) enum EventLine<'a> {
    AgentStart,
    TurnStart,
    MessageStart {
        message_id: &'a str,
        message: &'a Message,
    },
    MessageUpdate {
        message_id: &'a str,
        event_type: &'a str,
        /// Left out of compact deltas.
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<&'a Message>,
        assistant_message_event: Update<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        content_index: Option<usize>,
        #[serde(skip_serializing_if = "Option::is_none")]
        delta: Option<&'a str>,
    },
    MessageEnd {
        message_id: &'a str,
        message: &'a Message,
    },
    ToolExecutionStart {
        tool_call_id: &'a str,
        tool_name: &'a str,
        args: &'a Value,
    },
    ToolExecutionUpdate {
        tool_call_id: &'a str,
        tool_name: &'a str,
        args: &'a Value,
        partial_result: OutputLine<'a>,
    },
    ToolExecutionEnd {
        tool_call_id: &'a str,
        tool_name: &'a str,
        is_error: bool,
        result: OutputLine<'a>,
    },
    TurnEnd {
        message: Option<&'a Arc<Message>>,
        tool_result_count: usize,
        tool_results: Vec<&'a ToolResultMessage>,
    },
    AgentEnd {
        message_count: usize,
        messages: &'a [Arc<Message>],
    },
    RetryScheduled {
        attempt: u32,
        max_retries: u32,
        delay_ms: u64,
        error: &'a str,
    },
}

/// The events that only JSON mode has.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(crate) enum JsonModeLine<'a> {
    RunStart {
        lane: &'a str,
        run_id: &'a str,
    },
    CompactionProgress {
        lane: &'a str,
        manual: bool,
        active: bool,
    },
    RunEnd {
        lane: &'a str,
        run_id: &'a str,
        outcome: &'a str,
        leaf_id: Option<&'a str>,
    },
    /// The last line.
    Result {
        outcome: &'a str,
        final_text: Option<&'a str>,
    },
    /// In place of `result`, when a prompt is refused.
    Error {
        error: &'a str,
    },
}

/// One step of a block: `text_`, `thinking_` or `toolcall_`, and then `start`, `delta` or `end`.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(crate) struct Update<'a> {
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub content_index: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call: Option<&'a Block>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partial: Option<&'a AssistantMessage>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(crate) struct OutputLine<'a> {
    content: &'a [Block],
    details: &'a Value,
    usage: Option<Usage>,
    added_tool_names: &'a [String],
    terminate: bool,
}

impl<'a> From<&'a ToolOutput> for OutputLine<'a> {
    fn from(ToolOutput { content, details, usage, terminate, is_error: _ }: &'a ToolOutput) -> Self {
        Self { content, details, usage: *usage, added_tool_names: &[], terminate: *terminate }
    }
}
