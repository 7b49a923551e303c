//! Model providers: three wire APIs, retries, the catalogue and cost.

mod secrets;

pub use secrets::{MASK, Secrets};
