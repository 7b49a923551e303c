//! The MCP client: servers that start in the background, and the tools that reach them.

mod catalogue;
mod config;
mod output;
mod process;
mod server;
mod tools;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rpi_agent::{BoxFuture, Secrets, Tool};
use rpi_ai::Network;
use rpi_harness::{Extension, WeakSessionHandle};
use rpi_protocol::{CommandInfo, CommandSource, Error};
use serde_json::{Value, json};
use tokio::time::Instant;

pub use self::config::{Exposure, McpFile, ServerConfig};
use self::server::{Server, Status};

/// How long after their start a prompt waits for servers. One that is later joins at the next prompt.
const PATIENCE: Duration = Duration::from_secs(5);

/// What servers are started with.
#[derive(Clone)]
pub struct Surroundings {
    pub cwd: PathBuf,
    /// The environment of a server's process, before its own variables.
    pub env: Vec<(OsString, OsString)>,
    pub network: Network,
    pub secrets: Secrets,
    /// Gets the warnings.
    pub session: WeakSessionHandle,
}

pub struct Mcp {
    servers: Vec<Arc<Server>>,
    started: Instant,
}

impl Mcp {
    /// Starts the servers, whose variables must have been filled in, and waits for none.
    pub fn start(servers: Vec<(String, ServerConfig)>, surroundings: &Surroundings) -> Self {
        let servers = servers.into_iter().map(|(name, config)| Server::start(name, config, surroundings.clone()));
        Self { servers: servers.collect(), started: Instant::now() }
    }

    /// Whether these are its servers and none has failed, so that starting them again would gain nothing.
    pub fn is_serving(&self, servers: &[(String, ServerConfig)]) -> bool {
        let same = self
            .servers
            .iter()
            .map(|it| (&it.name, &it.config))
            .eq(servers.iter().map(|(name, config)| (name, config)));
        same && !self.servers.iter().any(|server| matches!(server.status(), Status::Failed(_)))
    }
}

impl Extension for Mcp {
    fn name(&self) -> &str {
        "mcp"
    }

    fn tools(&self) -> BoxFuture<'_, Vec<Arc<dyn Tool>>> {
        Box::pin(async {
            join_all(self.servers.iter().map(|server| server.settle(self.started + PATIENCE))).await;
            catalogue::offer(&self.servers)
        })
    }

    fn commands(&self) -> Vec<CommandInfo> {
        vec![CommandInfo {
            name: "mcp".to_owned(),
            description: "Show the MCP servers".to_owned(),
            source: CommandSource::Extension,
        }]
    }

    fn run_command<'a>(&'a self, _: &'a str, _: &'a str) -> BoxFuture<'a, Result<Value, Error>> {
        let describe = |server: &Arc<Server>| match server.status() {
            Status::Starting => format!("{}: starting", server.name),
            Status::Ready => {
                let names: Vec<_> = server.tools().iter().map(|tool| tool.name.to_string()).collect();
                format!("{}: {} tools ({})", server.name, names.len(), names.join(", "))
            }
            Status::Failed(why) => format!("{}: {why}. /reload starts it again", server.name),
        };
        let text = match self.servers.is_empty() {
            true => "There are no MCP servers. Add one with `rpi mcp add`, then /reload.".to_owned(),
            false => self.servers.iter().map(describe).collect::<Vec<_>>().join("\n"),
        };
        Box::pin(async move { Ok(json!({ "kind": "message", "text": text })) })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { _ = join_all(self.servers.iter().map(|server| server.stop())).await })
    }
}
