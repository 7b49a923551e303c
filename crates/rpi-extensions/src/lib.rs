//! What extends rpi: plugins, their installer, and the MCP client.

pub mod install;
pub mod mcp;
pub mod plugins;
mod schema;

pub use schema::Schema;
