//! What rpi's parts say to each other: messages, session entries, [`Command`]s and [`Event`]s.
//!
//! One task owns a session. Every front end is a [`Client`] of it: commands go in, and one ordered stream of events
//! comes out, replies included. Everything here serialises, so a client cannot tell a local session from a remote one.
//! This crate does no I/O.

mod client;
mod command;
mod decor;
mod details;
mod entry;
mod event;
mod message;
mod question;
mod reply;
mod state;
mod surrogates;
mod undo;

pub use client::*;
pub use command::*;
pub use decor::*;
pub use details::*;
pub use entry::*;
pub use event::*;
pub use message::*;
pub use question::*;
pub use reply::*;
pub use state::*;
pub use surrogates::*;
pub use undo::*;

/// The longest line or frame that is taken from outside.
pub const MAX_FRAME_BYTES: usize = 64 << 20;

/// The current time in Unix milliseconds, the unit of every timestamp.
pub fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Whether `value` is too deep to store. JSON is read to a depth of 128, and a log line or frame adds levels of its own.
pub fn nests_too_deep(value: &serde_json::Value) -> bool {
    fn exceeds(value: &serde_json::Value, levels: usize) -> bool {
        let mut children =
            value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|map| map.values()));
        children.any(|child| levels == 0 || exceeds(child, levels - 1))
    }
    exceeds(value, 100)
}
