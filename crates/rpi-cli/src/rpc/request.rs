//! The commands of RPC mode. This one list feeds parsing, the `ready` line and the published schema.

use rpi_protocol::{BranchQuery, Delivery, Error, ErrorCode, Image, ThinkingLevel, present};
use serde::Deserialize;
use serde_json::{Map, Value};
use strum::VariantNames;

use super::invalid;
use super::line::Caller;

/// Each may also have an `id`, any JSON value, which its response repeats.
#[derive(Deserialize, VariantNames)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[strum(serialize_all = "snake_case")]
pub(super) enum Request {
    Prompt(PromptRequest),
    Compact {
        custom_instructions: Option<String>,
    },
    ResumePending,
    Abort,
    Stop,
    Ping,
    GetState,
    GetStats,
    QueueMessage {
        message: String,
        deliver_as: Option<DeliverAs>,
    },
    GetQueue {
        include_completed: Option<bool>,
    },
    CancelQueued {
        entry_id: String,
    },
    ClearQueue,
    Navigate {
        target_id: Option<String>,
        summarize: Option<bool>,
        custom_instructions: Option<String>,
    },
    SetLabel {
        entry_id: String,
        label: Option<String>,
    },
    GetAvailableModels,
    SetModel {
        model_id: String,
        provider: Option<String>,
    },
    GetAvailableThinkingLevels,
    SetThinkingLevel {
        level: ThinkingLevel,
    },
    GetAvailableTools,
    SetActiveTools {
        tools: Vec<String>,
    },
    GetAuthStatus,
    SetApiKey {
        provider: String,
        api_key: String,
    },
    Oauth {
        provider: String,
    },
    GetCommands,
    ExecuteCommand {
        command: String,
        args: Option<String>,
    },
    GetMessages {
        limit: Option<usize>,
        before_id: Option<String>,
    },
    GetMessageSummaries(SummariesRequest),
    GetMessageWindow(WindowRequest),
    GetHistory {
        limit: Option<usize>,
        after_seq: Option<u64>,
        before_seq: Option<u64>,
    },
    GetSessionBranch(#[cfg_attr(test, schemars(with = "BranchRequest"))] Branch),
    GetToolProgramBranch(NoArguments),
    AppendEntry {
        custom_type: String,
        #[serde(default, deserialize_with = "present")]
        data: Option<Value>,
    },
    ConfigureFileIo {
        read_text: bool,
        write_text: bool,
    },
    FileIoResponse(Answer),
    ConfigureExternalTools {
        tools: Vec<ExternalToolSpec>,
    },
    ExternalToolResponse(Answer),
    UiDialogResponse {
        request_id: String,
        answer: Option<Value>,
        cancelled: Option<bool>,
    },

    // The rest are pi's.
    Steer {
        message: String,
        images: Option<Vec<Image>>,
    },
    FollowUp {
        message: String,
        images: Option<Vec<Image>>,
    },
    NewSession,
    SwitchSession {
        session_path: String,
    },
    Fork {
        entry_id: String,
    },
    Clone,
    GetForkMessages,
    GetEntries {
        since: Option<String>,
    },
    GetTree,
    GetLastAssistantText,
    SetSessionName {
        name: String,
    },
    GetSessionStats,
    ExportHtml {
        output_path: Option<String>,
    },
    Bash {
        command: String,
        exclude_from_context: Option<bool>,
    },
    AbortBash,
    CycleModel,
    CycleThinkingLevel,
    SetSteeringMode {
        mode: String,
    },
    SetFollowUpMode {
        mode: String,
    },
    SetAutoCompaction {
        enabled: bool,
    },
    SetAutoRetry {
        enabled: bool,
    },
    AbortRetry,
}

/// Text under one of the first three names, or else `contentBlocks`.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) struct PromptRequest {
    pub message: Option<Value>,
    pub content: Option<Value>,
    pub prompt: Option<Value>,
    pub content_blocks: Option<Vec<Value>>,
    pub images: Option<Vec<Image>>,
    pub streaming_behavior: Option<DeliverAs>,
}

#[derive(Clone, Copy, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) enum DeliverAs {
    Steer,
    #[serde(alias = "follow_up")]
    FollowUp,
    #[serde(alias = "next_run", alias = "nextRun")]
    NextTurn,
}

impl From<DeliverAs> for Delivery {
    fn from(name: DeliverAs) -> Self {
        match name {
            DeliverAs::Steer => Self::Steer,
            DeliverAs::FollowUp => Self::FollowUp,
            DeliverAs::NextTurn => Self::NextRun,
        }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, schemars(!deny_unknown_fields))]
#[serde(rename_all = "camelCase")]
pub(super) struct SummariesRequest {
    pub limit: Option<usize>,
    pub role: Option<String>,
    pub before_id: Option<String>,
    pub leaf_id: Option<String>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, schemars(!deny_unknown_fields))]
#[serde(rename_all = "camelCase")]
pub(super) struct WindowRequest {
    pub anchor_id: Option<String>,
    pub before_id: Option<String>,
    pub after_id: Option<String>,
    pub limit: Option<usize>,
    pub leaf_id: Option<String>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, schemars(!deny_unknown_fields))]
pub(super) struct NoArguments {}

#[derive(Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub(super) struct Branch(pub BranchQuery);

impl TryFrom<Map<String, Value>> for Branch {
    type Error = String;

    fn try_from(arguments: Map<String, Value>) -> Result<Self, String> {
        BranchQuery::parse(&arguments).map(Self)
    }
}

/// The keys that [`BranchQuery::parse`] takes.
#[cfg(test)]
#[derive(schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "only its schema is used")]
struct BranchRequest {
    custom_types: Vec<String>,
    after_seq: Option<u64>,
    limit: Option<std::num::NonZeroU64>,
    #[schemars(pattern("^(oldestFirst|newestFirst)$"))]
    order: Option<String>,
}

/// The answer to a request of ours. Whoever asked checks the rest of it.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) struct Answer {
    pub request_id: String,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Deserialize, serde::Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) struct ExternalToolSpec {
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub input_schema: Map<String, Value>,
}

pub(super) fn read(line: Result<Value, String>) -> (Caller, Result<Request, Error>) {
    let mut fields = match line {
        Ok(Value::Object(fields)) => fields,
        other => {
            let problem = other.err().unwrap_or_else(|| "invalid json: a command is an object".to_owned());
            return (Caller { command: "invalid_request".to_owned(), id: None }, Err(invalid(problem)));
        }
    };
    let command = fields.get("type").and_then(Value::as_str).unwrap_or_default().to_owned();
    let checked = if command == "prompt" { super::content::check_envelope(&fields) } else { Ok(()) };
    let id = fields.shift_remove("id").unwrap_or_default();
    let request = checked.and_then(|()| {
        serde_json::from_value(Value::Object(fields)).map_err(|error| match command.as_str() {
            name if !Request::VARIANTS.contains(&name) => {
                Error::new(ErrorCode::Unsupported, format!("unknown command type: {name}"))
            }
            "prompt"
            | "get_session_branch"
            | "get_tool_program_branch"
            | "get_message_summaries"
            | "get_message_window" => invalid(format!("{command}: {error}")),
            _ => invalid("invalid command payload"),
        })
    });
    (Caller { command, id: Some(id) }, request)
}
