//! What the client can do for the agent: hold its text files, and run tools of its own.

use std::sync::Arc;
use std::time::Duration;

use rpi_agent::{BoxFuture, Call, Tool, ToolError, ToolResult};
use rpi_protocol::{Block, Error, ToolOutput, ToolSpec};
use rpi_tools::{ClientFiles, Lines};
use serde::Deserialize;
use serde_json::{Value, json};

use super::invalid;
use super::line::RpcLine;
use super::request::ExternalToolSpec;
use crate::peer::Peer;

pub(super) const TIMEOUT: Duration = Duration::from_secs(60);
pub(super) const MAX_TEXT_BYTES: usize = 256 << 10;
pub(super) const MAX_PAYLOAD_BYTES: usize = 768 << 10;
const MAX_TOOLS: usize = 128;
const MAX_TOOLS_BYTES: usize = 256 << 10;
const BUILT_IN: [&str; 9] = ["read", "write", "edit", "bash", "grep", "find", "ls", "docs", "powershell"];
const ERROR_CODES: [&str; 9] = [
    "unsupported",
    "denied",
    "not_found",
    "invalid_response",
    "too_large",
    "timeout",
    "cancelled",
    "disconnected",
    "invalid_path",
];

/// One request, which ends with its `closed` line however it ends.
async fn exchange(
    peer: &Peer,
    id: &str,
    request: RpcLine<'_>,
    closed: RpcLine<'_>,
    call: &Call,
) -> Result<Value, ToolError> {
    let answer = tokio::time::timeout(TIMEOUT, peer.request(id, request, || peer.send(closed)));
    let answer = call.cancel.run_until_cancelled(answer).await.ok_or("cancelled: the run was interrupted")?;
    Ok(answer.map_err(|_| "timeout: the client did not answer in 60 s")??)
}

fn request_id() -> String {
    format!("native:{}", uuid::Uuid::new_v4())
}

pub(super) struct Files(pub Arc<Peer>);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
enum FileAnswer {
    Result { content: Option<String> },
    Error { code: String, message: String },
}

impl Files {
    /// With `content` a write, else a read. Gives the content that the answer holds.
    async fn ask(
        &self,
        path: &str,
        lines: Option<Lines>,
        content: Option<&str>,
        call: &Call,
    ) -> Result<Option<String>, ToolError> {
        let request_id = &request_id();
        let request = RpcLine::FileIoRequest {
            request_id,
            operation: if content.is_some() { "write_text_file" } else { "read_text_file" },
            path,
            line: lines.map(|lines| lines.first),
            limit: lines.map(|lines| lines.limit),
            max_bytes: content.is_none().then_some(MAX_TEXT_BYTES),
            content,
        };
        if content.is_some_and(|text| text.len() > MAX_TEXT_BYTES)
            || json!(request).to_string().len() > MAX_PAYLOAD_BYTES
        {
            return Err(format!("too_large: the client takes files of up to {MAX_TEXT_BYTES} bytes").into());
        }
        let answer = exchange(&self.0, request_id, request, RpcLine::FileIoRequestClosed { request_id }, call).await;
        let answer =
            answer.map_err(|error| format!("{error}. A write may have landed; read the file before you try again."))?;
        match FileAnswer::deserialize(&answer).ok().filter(|_| answer.to_string().len() <= MAX_PAYLOAD_BYTES) {
            Some(FileAnswer::Result { content }) => Ok(content),
            Some(FileAnswer::Error { code, message }) if ERROR_CODES.contains(&&*code) && message.len() <= 4096 => {
                Err(format!("{code}: {message}").into())
            }
            _ => Err(malformed()),
        }
    }
}

impl ClientFiles for Files {
    fn read<'a>(
        &'a self,
        path: &'a str,
        lines: Option<Lines>,
        call: &'a Call,
    ) -> BoxFuture<'a, Result<String, ToolError>> {
        let as_asked = move |text: &String| {
            text.len() <= MAX_TEXT_BYTES && lines.is_none_or(|lines| text.lines().count() <= lines.limit)
        };
        Box::pin(async move { self.ask(path, lines, None, call).await?.filter(as_asked).ok_or_else(malformed) })
    }

    fn write<'a>(&'a self, path: &'a str, content: &'a str, call: &'a Call) -> BoxFuture<'a, Result<(), ToolError>> {
        Box::pin(async move { self.ask(path, None, Some(content), call).await?.map_or(Ok(()), |_| Err(malformed())) })
    }
}

fn malformed() -> ToolError {
    "invalid_response: the client's answer does not fit the request".into()
}

pub(super) fn external_tools(peer: &Arc<Peer>, specs: Vec<ExternalToolSpec>) -> Result<Vec<Arc<dyn Tool>>, Error> {
    if specs.len() > MAX_TOOLS || json!(specs).to_string().len() > MAX_TOOLS_BYTES {
        return Err(invalid(format!("there can be {MAX_TOOLS} external tools, of {MAX_TOOLS_BYTES} bytes in all")));
    }
    let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
    for ExternalToolSpec { name, description, input_schema } in specs {
        let taken = BUILT_IN.contains(&&*name) || tools.iter().any(|tool| tool.spec().name == name);
        if taken || !ToolSpec::is_valid_name(&name) {
            return Err(invalid(format!(
                "`{name}` is taken, or is not 1 to 64 letters, digits, hyphens and underscores"
            )));
        }
        tools.push(Arc::new(ExternalTool {
            spec: ToolSpec { name, description, parameters: input_schema.into() },
            peer: peer.clone(),
        }));
    }
    Ok(tools)
}

struct ExternalTool {
    spec: ToolSpec,
    peer: Arc<Peer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExternalResult {
    #[serde(default)]
    content: Vec<Value>,
    is_error: Option<bool>,
    structured_content: Option<Value>,
}

impl Tool for ExternalTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn call<'a>(&'a self, arguments: &'a Value, call: &'a Call) -> BoxFuture<'a, ToolResult> {
        Box::pin(async move {
            let request_id = &request_id();
            let request = RpcLine::ExternalToolRequest { request_id, tool_name: &self.spec.name, arguments };
            let answer =
                exchange(&self.peer, request_id, request, RpcLine::ExternalToolRequestClosed { request_id }, call)
                    .await?;
            if let Some(error) =
                answer["error"].as_str().or((answer["cancelled"] == true).then_some("The client cancelled the call."))
            {
                return Err(error.into());
            }
            let ExternalResult { content, is_error, structured_content } =
                Deserialize::deserialize(&answer["result"]).map_err(|_| malformed())?;
            // A block of any other kind reaches the model as its JSON.
            let block = |value: &Value| match Block::deserialize(value) {
                Ok(block @ (Block::Text { .. } | Block::Image(_))) => block,
                _ => Block::text(value.to_string()),
            };
            let only_structured =
                structured_content.iter().filter(|_| content.is_empty()).map(|value| Block::text(value.to_string()));
            let content = content.iter().map(block).chain(only_structured).collect();
            Ok(ToolOutput {
                content,
                details: structured_content.unwrap_or_default(),
                is_error: is_error == Some(true),
                ..ToolOutput::default()
            })
        })
    }
}
