//! The built-in tools, and what they stand on: file access, processes and the sandbox.
//!
//! A [`Workspace`] holds one session's share of all this, and hands out the tools.
//!
//! ```
//! use rpi_tools::{Config, Workspace};
//!
//! let workspace = Workspace::new(Config::new("/home/me/project"));
//! let tools = workspace.tools();
//! assert_eq!(tools[0].spec().name, "read");
//! ```

mod arguments;
mod completion;
mod diff;
mod files;
mod fold;
mod images;
mod output;
mod paths;
mod project;
mod sandbox;
mod shell;
mod tools;
mod walk;
mod workspace;

pub use diff::Diff;
pub use files::{ClientFiles, FileAccess, Lines};
pub use images::fit_image;
pub use paths::{real as real_path, with_slashes};
pub use project::Project;
pub use sandbox::{SandboxConfig, SaveFolder};
pub use shell::{JobChange, Jobs};
#[cfg(fuzzing)]
pub use tools::fuzz;
pub use tools::{Attachment, attach};
pub use workspace::{Config, Workspace};

/// Every lock here guards plain data that no panic can leave half changed, so poisoning is ignored.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
