//! Durable sessions: the log and its tree, compaction, checkpoints, and what a project teaches the agent.
//!
//! One task owns each [`Session`]. Clients attach through its [`SessionHandle`], send commands and read events.
//! The program around it supplies models, settings and resources as a [`Host`]; one that
//! has a single model and no configuration can use a [`Builder`].

mod builder;
mod checkpoint;
mod compaction;
mod context;
mod export;
mod extension;
pub mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod host;
pub mod log;
pub mod resources;
mod session;
mod store;
mod task;

pub use builder::Builder;
pub use compaction::CompactionSettings;
pub use export::{export, export_name, fenced};
pub use extension::{Extension, Moment};
pub use host::{Connection, Host, HostReply, Settings};
pub use session::{ChildJob, ChildReport, Options, Session, SessionHandle, WeakSessionHandle};
pub use store::Store;
pub use {rpi_agent as agent, rpi_ai as ai, rpi_protocol as protocol, rpi_tools as tools};

/// The start of `text` as one line, for lists.
fn start_of(text: &str) -> String {
    let words = text.split_whitespace().flat_map(|word| [" ", word]).skip(1);
    words.flat_map(str::chars).take(200).collect()
}

/// For threads that work together. A panic in one ends the whole job, so poisoning has nothing to add.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
