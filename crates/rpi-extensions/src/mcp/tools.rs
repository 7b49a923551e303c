//! A server's tools and resources, as tools of the agent's.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{CallToolRequest, CallToolRequestParams, ReadResourceRequestParams, Tool as Declared};
use rmcp::service::PeerRequestOptions;
use rpi_agent::{BoxFuture, Call, MASK, Tool, ToolResult, parse_arguments};
use rpi_protocol::{ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use super::output::output;
use super::server::Server;

/// The longest that a request may go without an answer or a word of progress.
const SILENCE: Duration = Duration::from_secs(600);

pub(super) struct Remote {
    pub server: Arc<Server>,
    spec: ToolSpec,
    /// The server's own name for it.
    name: String,
    read_only: bool,
}

impl Remote {
    /// `taken` says whether another tool has a name already.
    pub fn new(server: Arc<Server>, declared: Declared, taken: impl Fn(&str) -> bool) -> Self {
        let plain = format!("mcp__{}__{}", server.name, declared.name)
            .replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_");
        let numbered = (2..).map(|number| format!("{}_{number}", &plain[..plain.len().min(58)]));
        let name =
            [plain.clone()].into_iter().chain(numbered).find(|name| ToolSpec::is_valid_name(name) && !taken(name));
        let mut parameters = (*declared.input_schema).clone();
        parameters.shift_remove("$schema");
        parameters.entry("properties").or_insert(json!({}));
        let description = declared.description.unwrap_or_default().into_owned();
        let spec =
            ToolSpec { name: name.expect("the numbers never run out"), description, parameters: parameters.into() };
        Self {
            server,
            spec,
            name: declared.name.into_owned(),
            read_only: declared.annotations.and_then(|it| it.read_only_hint) == Some(true),
        }
    }
}

impl Tool for Remote {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn read_only(&self) -> bool {
        self.read_only
    }

    fn call<'a>(&'a self, arguments: &'a Value, call: &'a Call) -> BoxFuture<'a, ToolResult> {
        Box::pin(async move {
            if arguments.to_string().contains(MASK) {
                return Err(format!(
                    "The arguments hold {MASK}, which stands for a key that you cannot see. Leave that text alone."
                )
                .into());
            }
            let params = CallToolRequestParams::new(self.name.clone())
                .with_arguments(arguments.as_object().cloned().unwrap_or_default());
            let (peer, options) =
                (self.server.peer()?, PeerRequestOptions::with_timeout(SILENCE).reset_timeout_on_progress());
            let request = peer.send_cancellable_request(CallToolRequest::new(params).into(), options).await?;
            let (id, _following) = (request.id.clone(), self.server.follow(request.progress_token.clone(), call));
            let Some(result) = call.cancel.run_until_cancelled(request.await_response()).await else {
                peer.notify_cancelled(serde_json::from_value(
                    json!({ "requestId": id, "reason": "the user interrupted" }),
                )?)
                .await?;
                return Err("The user interrupted this call, and the server was told to stop.".into());
            };
            let result = json!(result?);
            let output =
                output(list(&result["content"]), &result["structuredContent"], &self.server.around.secrets).await;
            Ok(ToolOutput { is_error: result["isError"] == true, ..output })
        })
    }
}

pub(super) struct Resources {
    spec: ToolSpec,
    servers: Vec<Arc<Server>>,
}

#[derive(Deserialize)]
struct ResourceArguments {
    server: String,
    uri: Option<String>,
}

impl Resources {
    pub fn new(servers: Vec<Arc<Server>>) -> Self {
        let names: Vec<_> = servers.iter().map(|server| &server.name).collect();
        let properties = json!({ "server": { "type": "string", "enum": names }, "uri": { "type": "string" } });
        let spec = ToolSpec {
            name: "mcp_resources".to_owned(),
            description: "List an MCP server's resources, or with `uri` read one.".to_owned(),
            parameters: json!({ "type": "object", "properties": properties, "required": ["server"] }),
        };
        Self { spec, servers }
    }

    async fn fetch(&self, ResourceArguments { server, uri }: ResourceArguments) -> ToolResult {
        let server =
            self.servers.iter().find(|known| known.name == server).ok_or("No server of that name has resources.")?;
        let (peer, secrets) = (server.peer()?, &server.around.secrets);
        if let Some(uri) = uri {
            let result = json!(peer.read_resource(ReadResourceRequestParams::new(uri)).await?);
            return Ok(output(list(&result["contents"]), &Value::Null, secrets).await);
        }
        // A server need not know of templates.
        let all = [
            json!(peer.list_all_resources().await?),
            json!(peer.list_all_resource_templates().await.unwrap_or_default()),
        ];
        let line = |resource: &Value| {
            let fields =
                ["uri", "uriTemplate", "name", "description"].into_iter().filter_map(|key| resource[key].as_str());
            fields.collect::<Vec<_>>().join("  ") + "\n"
        };
        Ok(output(&[json!({ "text": all.iter().flat_map(list).map(line).collect::<String>() })], &Value::Null, secrets)
            .await)
    }
}

impl Tool for Resources {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn read_only(&self) -> bool {
        true
    }

    fn call<'a>(&'a self, arguments: &'a Value, _: &'a Call) -> BoxFuture<'a, ToolResult> {
        Box::pin(async move { tokio::time::timeout(SILENCE, self.fetch(parse_arguments(arguments)?)).await? })
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
