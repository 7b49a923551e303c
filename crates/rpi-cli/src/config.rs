//! The files and variables that configure rpi.

pub(crate) mod credentials;
mod environment;
pub(crate) mod jsonc;
pub(crate) mod models;
pub(crate) mod resources;
pub(crate) mod settings;
pub(crate) mod themes;
pub(crate) mod trust;
mod values;

use rpi_protocol::{Error, ErrorCode};

pub(crate) use self::environment::Environment;

fn bad_config(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Config, message)
}

/// The candidate that `typed` is most likely a slip for.
pub(crate) fn closest<S: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let likeness = |candidate: &S| {
        strsim::normalized_damerau_levenshtein(&typed.to_lowercase(), &candidate.as_ref().to_lowercase())
    };
    let best = candidates.into_iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
    best.filter(|candidate| likeness(candidate) >= 0.7)
}
