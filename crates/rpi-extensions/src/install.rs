//! Installs, updates and packs plugins, and updates rpi itself. Both use one release format and one download path.
//!
//! Nothing is put in place before all of it has been checked, and a failure leaves what was there.

mod archive;
mod cargo;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod hosts;
mod manifest;
mod plugins;
mod project;
mod self_update;
mod transaction;

pub use self::cargo::{Build, Package};
pub use self::hosts::Hosts;
pub use self::manifest::{Kind, Release, Repository, TARGET};
pub use self::plugins::{Installed, Installer, Record, Route};
pub use self::project::{Link, ProjectPackages};
pub use self::self_update::{SelfUpdate, Updated};

/// Every error here is a sentence for the user: the cause, and the next step if there is one.
pub type Result<T> = std::result::Result<T, String>;

/// For `map_err`: says what could not be done, and to which file.
fn cannot<E: std::fmt::Display>(action: &str, path: &std::path::Path) -> impl Fn(E) -> String {
    move |error| format!("cannot {action} {}: {error}", path.display())
}

/// A name that is safe as part of a path and of an address.
fn check_name(name: &str) -> Result<()> {
    let valid = rpi_protocol::ToolSpec::is_valid_name(name) && !name.starts_with('-');
    valid
        .then_some(())
        .ok_or_else(|| format!("`{name}` is no package name: use letters, digits, hyphens and underscores"))
}
