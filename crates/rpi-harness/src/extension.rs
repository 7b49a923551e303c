//! What adds tools and commands to a session from outside, as MCP servers and plugins do.

use std::sync::Arc;

use rpi_agent::{BoxFuture, Tool};
use rpi_protocol::{CommandInfo, Error, ErrorCode};
use serde_json::Value;

/// The session awaits these futures while it goes on serving commands, and drops them if the user interrupts. So a
/// slow extension cannot freeze it, as long as nothing here blocks its thread.
pub trait Extension: Send + Sync {
    /// Unique among a session's extensions.
    fn name(&self) -> &str;

    /// Asked before each prompt. The list then holds for the whole run, which keeps the prompt cache.
    fn tools(&self) -> BoxFuture<'_, Vec<Arc<dyn Tool>>>;

    fn commands(&self) -> Vec<CommandInfo> {
        Vec::new()
    }

    /// Runs one of its commands. If the result has a `text`, a person who typed the command is shown it.
    fn run_command<'a>(&'a self, name: &'a str, _arguments: &'a str) -> BoxFuture<'a, Result<Value, Error>> {
        Box::pin(async move { Err(Error::new(ErrorCode::NotFound, format!("unknown command: {name}"))) })
    }

    /// The session has no more use for it.
    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}
