//! The lines that only RPC mode writes.

use rpi_protocol::{Error, ErrorCode};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use strum::VariantNames;

use super::request::Request;
use super::{client, content};
use crate::args::Updates;
use crate::peer::MAX_PENDING;

/// What clients are told to stay under. Longer lines are taken all the same, up to the general limit.
const FRAME_BYTES: usize = 1 << 20;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[expect(clippy::large_enum_variant, reason = "a line is made only to be written at once")]
pub(super) enum RpcLine<'a> {
    /// The first line.
    Ready {
        protocol: &'a str,
        pi_compatibility_target: &'a str,
        parity_complete: bool,
        supported_commands: &'a [&'a str],
        supported_events: &'a [&'a str],
        semantics: Value,
        limits: Value,
        prompt_content: Value,
        #[serde(rename = "fileIO")]
        file_io: Value,
        tool_program_branch: Value,
    },
    Response {
        command: &'a str,
        success: bool,
        status: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a Value>,
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, schemars(with = "Option<Value>"))]
        data: Option<&'a RawValue>,
        /// The same as `data`.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, schemars(with = "Option<Value>"))]
        result: Option<&'a RawValue>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        code: Option<ErrorCode>,
    },
    SessionEntryCommitted {
        entry_id: &'a str,
        entry_type: &'a str,
        custom_type: Option<&'a str>,
        lane: &'a str,
    },
    AgentSettled {
        run_id: &'a str,
        outcome: &'a str,
        aborted: bool,
        error: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        code: Option<ErrorCode>,
        summary: Option<&'a str>,
        pending_resume: bool,
    },
    FileIoRequest {
        request_id: &'a str,
        operation: &'a str,
        path: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        line: Option<usize>,
        #[serde(skip_serializing_if = "Option::is_none")]
        limit: Option<usize>,
        #[serde(skip_serializing_if = "Option::is_none")]
        max_bytes: Option<usize>,
        #[serde(skip_serializing_if = "Option::is_none")]
        content: Option<&'a str>,
    },
    FileIoRequestClosed {
        request_id: &'a str,
    },
    ExternalToolRequest {
        request_id: &'a str,
        tool_name: &'a str,
        arguments: &'a Value,
    },
    ExternalToolRequestClosed {
        request_id: &'a str,
    },
    UiDialogRequest {
        request_id: &'a str,
        tool_call_id: Option<&'a str>,
        ui: Value,
    },
    UiDialogClosed {
        request_id: &'a str,
    },
}

/// The request that a response belongs to.
#[derive(Clone)]
pub(super) struct Caller {
    pub command: String,
    /// `None` if the line could not be read.
    pub id: Option<Value>,
}

impl Caller {
    pub fn response<'a>(&'a self, result: &'a Result<Box<RawValue>, Error>) -> RpcLine<'a> {
        let (data, error) = (result.as_deref().ok(), result.as_ref().err());
        RpcLine::Response {
            command: &self.command,
            success: result.is_ok(),
            status: if result.is_ok() { "ok" } else { "error" },
            id: self.id.as_ref(),
            data,
            result: data,
            error: error.map(|error| &*error.message),
            code: error.map(|error| error.code),
        }
    }
}

pub(super) fn ready(updates: Updates) -> RpcLine<'static> {
    RpcLine::Ready {
        protocol: "rpi",
        pi_compatibility_target: "1.2.0",
        parity_complete: false,
        supported_commands: Request::VARIANTS,
        supported_events: &[
            "session_entry_committed",
            "external_tool_request",
            "external_tool_request_closed",
            "file_io_request",
            "file_io_request_closed",
        ],
        semantics: json!({
            "messageUpdates": if updates == Updates::Snapshot { "snapshot" } else { "compact-deltas" },
            "messageIds": "sessionEntryId-v1", "promptResponse": "accepted",
            "settlementEvent": "agent_settled", "agentEndIsTerminal": false,
        }),
        limits: json!({ "frameBytes": FRAME_BYTES, "maxConcurrentPrompts": 1 }),
        prompt_content: content::capability(FRAME_BYTES),
        file_io: json!({
            "version": 1, "maxPending": MAX_PENDING, "maxTextBytes": client::MAX_TEXT_BYTES,
            "maxPayloadBytes": client::MAX_PAYLOAD_BYTES, "timeoutMs": client::TIMEOUT.as_millis() as u64,
        }),
        tool_program_branch: json!({
            "version": 1, "command": "get_tool_program_branch", "identity": "bindingAndLaneGeneration",
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::{EventLine, JsonModeLine};

    /// Run with `UPDATE_DOCS=1` to write it anew.
    #[test]
    fn the_published_schema_is_that_of_the_types() {
        let mut generator = schemars::SchemaGenerator::default();
        let lines = [
            generator.subschema_for::<Request>(),
            generator.subschema_for::<RpcLine<'_>>(),
            generator.subschema_for::<EventLine<'_>>(),
            generator.subschema_for::<JsonModeLine<'_>>(),
        ];
        let schema = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema", "title": "A line of rpi's RPC or JSON mode",
            "anyOf": lines, "$defs": generator.definitions(),
        });
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/rpc.schema.json");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, format!("{schema:#}\n")).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap().parse::<Value>().unwrap() == schema, "run with UPDATE_DOCS=1");
    }
}
