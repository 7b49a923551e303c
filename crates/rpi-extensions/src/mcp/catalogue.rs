//! Which tools the model is offered. Where the definitions would fill too much of the window, it gets two that never
//! change, one to search and one to call, so reaching a tool never breaks the prompt cache.

use std::collections::HashSet;
use std::sync::Arc;

use rpi_agent::{BoxFuture, Call, Tool, ToolResult, parse_arguments};
use rpi_ai::tool_tokens;
use rpi_protocol::{ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Exposure;
use super::server::Server;
use super::tools::{Remote, Resources};

const MAX_DIRECT_TOKENS: u64 = 5000;
const MAX_MATCHES: usize = 5;

pub(super) fn offer(servers: &[Arc<Server>]) -> Vec<Arc<dyn Tool>> {
    let (mut names, mut remotes) = (HashSet::new(), Vec::new());
    for (server, declared) in
        servers.iter().flat_map(|server| server.tools().into_iter().map(move |tool| (server, tool)))
    {
        let remote = Remote::new(server.clone(), declared, |name| names.contains(name));
        names.insert(remote.spec().name.clone());
        remotes.push(remote);
    }
    let may_hide = |remote: &Remote| remote.server.config.exposure != Some(Exposure::Direct);
    let too_large =
        remotes.iter().filter(|remote| may_hide(remote)).map(|remote| tool_tokens(remote.spec())).sum::<u64>()
            > MAX_DIRECT_TOKENS;
    let (hidden, direct): (Vec<_>, Vec<_>) = remotes.into_iter().partition(|remote| too_large && may_hide(remote));

    let mut tools: Vec<Arc<dyn Tool>> = direct.into_iter().map(|remote| Arc::new(remote) as _).collect();
    if !hidden.is_empty() {
        let hidden: Arc<[Remote]> = hidden.into();
        tools.extend([Arc::new(Search::new(hidden.clone())) as Arc<dyn Tool>, Arc::new(Dispatch::new(hidden))]);
    }
    let with_resources: Vec<_> = servers.iter().filter(|server| server.has_resources()).cloned().collect();
    tools.extend((!with_resources.is_empty()).then(|| Arc::new(Resources::new(with_resources)) as _));
    tools
}

struct Search(ToolSpec, Arc<[Remote]>);

impl Search {
    fn new(hidden: Arc<[Remote]>) -> Self {
        let mut servers: Vec<_> = hidden.iter().map(|remote| remote.server.name.as_str()).collect();
        servers.dedup();
        let description = format!(
            "Find tools of these MCP servers by keywords or name, and get their parameters: {}. An empty query lists all names.",
            servers.join(", ")
        );
        let parameters =
            json!({ "type": "object", "properties": { "query": { "type": "string" } }, "required": ["query"] });
        Self(ToolSpec { name: "mcp_search".to_owned(), description, parameters }, hidden)
    }

    fn find(&self, query: &str) -> String {
        let query = query.to_lowercase();
        let words: Vec<_> =
            query.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let score = |spec: &ToolSpec| {
            let (name, description) = (spec.name.to_lowercase(), spec.description.to_lowercase());
            let hits =
                words.iter().map(|word| 3 * usize::from(name.contains(word)) + usize::from(description.contains(word)));
            hits.sum::<usize>() + if name == query.trim() { 100 } else { 0 }
        };
        let mut found: Vec<_> =
            self.1.iter().map(|remote| (score(remote.spec()), remote.spec())).filter(|(score, _)| *score > 0).collect();
        found.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        if found.is_empty() {
            return format!(
                "The tools are:\n{}",
                self.1.iter().map(|remote| &*remote.spec().name).collect::<Vec<_>>().join("\n")
            );
        }
        found.iter().take(MAX_MATCHES).map(|(_, spec)| format!("{}\n", json!(spec))).collect::<String>()
            + "Call one with mcp_call."
    }
}

impl Tool for Search {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn read_only(&self) -> bool {
        true
    }

    fn call<'a>(&'a self, arguments: &'a Value, _: &'a Call) -> BoxFuture<'a, ToolResult> {
        Box::pin(async move { Ok(ToolOutput::text(self.find(arguments["query"].as_str().unwrap_or_default()))) })
    }
}

struct Dispatch(ToolSpec, Arc<[Remote]>);

#[derive(Deserialize)]
struct Dispatched {
    tool: String,
    #[serde(default)]
    arguments: serde_json::Map<String, Value>,
}

impl Dispatch {
    fn new(hidden: Arc<[Remote]>) -> Self {
        let properties =
            json!({ "tool": { "type": "string" }, "arguments": { "type": "object", "additionalProperties": true } });
        let parameters = json!({ "type": "object", "properties": properties, "required": ["tool"] });
        Self(
            ToolSpec {
                name: "mcp_call".to_owned(),
                description: "Call a tool that mcp_search found.".to_owned(),
                parameters,
            },
            hidden,
        )
    }
}

impl Tool for Dispatch {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn call<'a>(&'a self, arguments: &'a Value, call: &'a Call) -> BoxFuture<'a, ToolResult> {
        Box::pin(async move {
            let Dispatched { tool, arguments } = parse_arguments(arguments)?;
            let remote = self.1.iter().find(|remote| remote.spec().name == tool);
            remote
                .ok_or_else(|| format!("There is no MCP tool `{tool}`. Find its name with mcp_search."))?
                .call(&arguments.into(), call)
                .await
        })
    }
}
