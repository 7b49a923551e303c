//! The Tool trait and the agent loop.

mod tool;

pub use futures_util::future::BoxFuture;
pub use rpi_ai::{MASK, Secrets};
pub use tokio_util::sync::CancellationToken;
pub use tool::{Call, Signal, Tool, ToolError, ToolResult, Unanswered, parse_arguments};
