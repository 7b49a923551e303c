//! Remote mode: sessions live in `rpi --server`, and `rpi --connect` is an ordinary client of one, over TLS.
//!
//! After a [`Hello`] and a [`Welcome`], the connection carries the session's own requests and events. Together they
//! form a *link*, which outlives any one connection.

pub(crate) mod client;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod link;
pub(crate) mod server;
mod token;

use rpi_protocol::{Error, ThinkingLevel};
use serde::{Deserialize, Serialize};

/// Both ends must be the same release, as they share its types.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The part of a [`Hello`] that every release keeps, so that each can tell another that it differs.
#[derive(Deserialize)]
struct Introduction {
    token: String,
    version: String,
}

#[derive(Serialize, Deserialize)]
struct Hello {
    token: String,
    version: String,
    /// A link to go on with, and how many of its events have arrived.
    resume: Option<(String, u64)>,
    /// What to attach to otherwise.
    start: Option<Start>,
}

/// The flags of `rpi --connect` that choose a session and how it starts.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Start {
    latest: bool,
    session: Option<String>,
    session_id: Option<String>,
    fork: Option<String>,
    no_session: bool,
    name: Option<String>,
    provider: Option<String>,
    model: Option<String>,
    thinking: Option<ThinkingLevel>,
    theme: Option<String>,
    attended: bool,
    has_prompt: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Welcome {
    /// `received` counts the link's requests that have arrived.
    Linked {
        link: String,
        received: u64,
    },
    Refused(Error),
}
