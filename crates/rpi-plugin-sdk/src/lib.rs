//! Write a native plugin for rpi, in safe Rust. The crate's type must be `cdylib`.
//!
//! ```
//! use rpi_plugin_sdk::{Plugin, export};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Count {
//!     /// The text whose words to count.
//!     text: String,
//! }
//!
//! fn register(plugin: &mut Plugin) {
//!     plugin.tool("count_words", "Count the words of a text", |Count { text }, _| {
//!         Ok(text.split_whitespace().count().to_string())
//!     });
//! }
//!
//! export!(register);
//! # fn main() {}
//! ```
//!
//! A panic in a plugin's code costs the one call that it happens in.

pub mod abi;
mod call;
mod glue;
mod host;
mod plugin;

pub use abi::{Action, Tag};
pub use call::{Call, Output};
#[doc(hidden)]
pub use glue::enter;
pub use host::Host;
pub use plugin::{Event, Plugin, Reply};
pub use serde_json::{Value, json};

pub type Error = Box<dyn std::error::Error + Send + Sync>;
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Makes a `fn(&mut Plugin)` the plugin's entry point. It runs at each load, reload and change of session.
#[macro_export]
macro_rules! export {
    ($register:expr) => {
        /// # Safety
        /// `table` must be null, or a host's table that is never freed.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn rpi_plugin_register(table: *const $crate::abi::Table) -> i32 {
            let register: fn(&mut $crate::Plugin) = $register;
            // SAFETY: the caller's promise.
            unsafe { $crate::enter(table, register) }
        }
    };
}
