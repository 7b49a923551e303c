//! Talks to models: Anthropic Messages, OpenAI Chat Completions and OpenAI Responses.
//!
//! A [`Provider`] turns a [`Request`] into a streamed answer. [`HttpProvider`] does so over the network, for any
//! [`Model`] of a [`Catalogue`]; [`ScriptedProvider`] does so offline, for tests.

mod body;
mod catalogue;
mod compat;
mod decoding;
mod doze;
mod draft;
mod error;
mod history;
mod http;
mod json;
mod model;
mod network;
mod probe;
mod provider;
mod retry;
mod scripted;
mod secrets;
mod sse;
mod tokens;
mod wire;

pub use catalogue::{Catalogue, ModelSpec, ProviderSpec};
pub use compat::Compat;
#[cfg(fuzzing)]
pub use decoding::fuzz::stream as fuzz_stream;
pub use doze::doze;
pub use draft::Draft;
pub use error::{Fault, ProviderError, Refused};
pub use history::{NO_RESULT, SUMMARY_ROLE, Stored, visible_text};
pub use http::{Credential, HttpProvider, root_cause};
pub use model::{Api, Model, Price};
pub use network::{Network, NetworkConfig};
pub use probe::{ServedModel, served_models};
pub use provider::{AnswerStream, Preamble, Provider, Request};
pub use retry::RetryPolicy;
pub use scripted::ScriptedProvider;
pub use secrets::{MASK, Secrets};
pub use tokens::{message_tokens, text_tokens, tool_tokens};
