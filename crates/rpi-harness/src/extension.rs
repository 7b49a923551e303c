//! What adds tools and commands to a session from outside, as MCP servers and plugins do.

use std::sync::Arc;

use rpi_agent::{BoxFuture, Tool};
use rpi_ai::Model;
use rpi_protocol::{CommandInfo, Error, ErrorCode, Event, Gesture, Message, ThinkingLevel, ToolCall};
use serde_json::Value;

use crate::WeakSessionHandle;

/// The session awaits these futures while it goes on serving commands, and drops them if the user interrupts. So a
/// slow extension cannot freeze it, as long as nothing here blocks its thread.
pub trait Extension: Send + Sync {
    /// Unique among a session's extensions.
    fn name(&self) -> &str;

    /// Asked before each prompt. The list then holds for the whole run, which keeps the prompt cache.
    fn tools(&self) -> BoxFuture<'_, Vec<Arc<dyn Tool>>>;

    /// Tools to stand in for its own in a child agent, where they need to know which session calls them.
    fn tools_in(&self, _child: &WeakSessionHandle) -> Vec<Arc<dyn Tool>> {
        Vec::new()
    }

    fn commands(&self) -> Vec<CommandInfo> {
        Vec::new()
    }

    /// Runs one of its commands.
    fn run_command<'a>(&'a self, name: &'a str, _arguments: &'a str) -> BoxFuture<'a, Result<Value, Error>> {
        Box::pin(async move { Err(Error::new(ErrorCode::NotFound, format!("unknown command: {name}"))) })
    }

    /// Runs a command that a person typed, and who can be asked more. If the result has a `text`, they are shown it.
    fn run_typed_command<'a>(&'a self, name: &'a str, arguments: &'a str) -> BoxFuture<'a, Result<Value, Error>> {
        self.run_command(name, arguments)
    }

    /// Gets each event that all clients get.
    fn observe(&self, _event: &Event) {}

    fn reach(&self, _moment: &Moment<'_>) {}

    /// Ready once it has dealt with all that it was told. Awaited after each turn and reload, and before the session or
    /// its branch is left.
    fn settled(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Another system prompt for the run that `prompt` starts.
    fn system_prompt<'a>(&'a self, _prompt: &'a Message, _system: &'a str) -> BoxFuture<'a, Option<String>> {
        Box::pin(async { None })
    }

    /// Asked before each call, a child agent's too. An error becomes the call's result, and the tool is not run.
    fn admit<'a>(&'a self, _call: &'a ToolCall) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }

    /// The session has no more use for it.
    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// Something that is about to happen, or that no event tells of.
pub enum Moment<'a> {
    Request {
        model: &'a Model,
        thinking: ThinkingLevel,
        messages: &'a [Arc<Message>],
    },
    Fork {
        entry_id: Option<&'a str>,
    },
    Navigate {
        target: Option<&'a str>,
    },
    /// The log with this id is about to be attached.
    Switch {
        to: &'a str,
    },
    Gesture(&'a Gesture),
}
