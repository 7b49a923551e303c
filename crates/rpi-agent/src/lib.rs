//! The agent loop: stream an answer, run its tool calls, take queued input, and go round again.
//!
//! [`Agent`] runs the loop over messages held in memory. To keep them elsewhere, implement [`Conversation`] and call
//! [`run`], as `rpi-harness` does for durable sessions.

mod agent;
mod answer;
mod calls;
mod conversation;
mod function;
mod repeats;
mod run;
mod tool;

pub use agent::Agent;
pub use answer::complete;
pub use conversation::{Conversation, Halt, Rules};
pub use function::tool;
pub use futures_util::future::BoxFuture;
pub use rpi_ai::{MASK, Secrets};
pub use run::run;
pub use tokio_util::sync::CancellationToken;
pub use tool::{Call, Signal, Tool, ToolError, ToolResult, Unanswered, blocking, parse_arguments};
pub use {rpi_ai as ai, rpi_protocol as protocol};

/// A new id for a session, run or entry. Ids sort by time.
pub fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}
