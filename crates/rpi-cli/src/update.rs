//! `rpi update`.

use rpi_extensions::install::{Repository, SelfUpdate, Updated};
use serde_json::json;

use crate::config::{Environment, jsonc};
use crate::failure::Failure;
use crate::{console, packages};

/// Set when a release is built. A build without it has nowhere to update from.
const REPOSITORY: Option<&str> = option_env!("RPI_REPOSITORY");
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct UpdateArgs {
    /// `preview` takes a version that is not stable too
    #[arg(value_parser = ["preview"])]
    channel: Option<String>,
    /// Install the running version again
    #[arg(short, long)]
    force: bool,
    /// Compile it with Cargo
    #[arg(long)]
    build: bool,
    /// Only say what the last check found
    #[arg(long)]
    offline: bool,
}

pub(crate) async fn run(env: &Environment, flags: UpdateArgs) -> Result<(), Failure> {
    let (hosts, cache) = (packages::hosts(env)?, env.agent.join("update-check.json"));
    let Some(repository) = REPOSITORY.filter(|name| !name.is_empty()) else {
        return console::print(
            "This build names no repository to update from, so nothing was changed. \
             Pull the source that it was built from, and run: cargo install --locked --path crates/rpi-cli",
        );
    };
    if flags.offline || hosts.offline {
        // Another program's record of its own releases may be in the same file.
        let cached = jsonc::read_json(&cache).unwrap_or_default();
        let newest = cached["newest"][repository].as_str().unwrap_or("unknown");
        return console::print(&format!("This is rpi {VERSION}. The newest at the last check: {newest}."));
    }
    let executable =
        std::env::current_exe().map_err(|error| Failure::new(format!("cannot find this program: {error}")))?;
    let updater = SelfUpdate {
        hosts: &hosts,
        repository: Repository::parse(repository).map_err(Failure::new)?,
        executable: &executable,
        agent_folder: &env.agent,
        running: VERSION.parse().expect("Cargo checks it"),
        preview: flags.channel.is_some(),
    };
    let newest = updater.newest().await.map_err(Failure::new)?;
    // It is only a cache.
    let _ = jsonc::set(&cache, &["newest", repository], &json!(newest.to_string()));
    console::print(&match updater.update(newest, flags.force, flags.build).await.map_err(Failure::new)? {
        Updated::To(version) => format!("Updated rpi from {VERSION} to {version}."),
        Updated::AlreadyNewest => format!("rpi {VERSION} is the newest; --force reinstalls it."),
    })
}
