//! Test support: a strict scripted model server and an emulated terminal.
//!
//! The server shares no code with rpi's providers, so that a mistake in one is not repeated in the other.

mod reply;
mod request;
mod rules;
mod seeds;
mod server;
mod stream;
mod system;
pub mod terminal;

pub use reply::{Gate, Reply};
pub use request::{Api, Request};
pub use seeds::run_seeds;
pub use server::{Server, Strictness};
pub use system::*;

/// How long a test waits for something that should happen at once, before it fails.
pub const PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);
