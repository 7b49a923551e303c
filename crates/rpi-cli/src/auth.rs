//! `rpi auth login|check|logout`.

use std::io::{IsTerminal, stdin};
use std::sync::Arc;

use serde_json::json;

use crate::args::Args;
use crate::config::Environment;
use crate::config::credentials::Credentials;
use crate::config::models::Models;
use crate::failure::Failure;
use crate::host::CliHost;
use crate::{console, input};

#[derive(Clone, Debug, clap::Subcommand)]
pub(crate) enum Action {
    /// Save a key, typed unseen or read from a pipe
    Login(ProviderArg),
    /// Say whether there is a credential, and where it comes from
    #[command(alias = "status")]
    Check {
        #[command(flatten)]
        provider: ProviderArg,
        /// Print {ready, provider, source}
        #[arg(long)]
        json: bool,
    },
    /// Remove the saved key
    Logout(ProviderArg),
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct ProviderArg {
    /// A built-in provider, or one from models.json
    #[arg(long, default_value = "anthropic")]
    provider: String,
    /// Load no plugins
    #[arg(long)]
    no_extensions: bool,
}

pub(crate) fn run(env: &Arc<Environment>, args: Args, action: Action) -> Result<(), Failure> {
    let mut models = Models::new(env.clone());
    models.reload()?.iter().for_each(|warning| console::warn(warning));
    let (Action::Login(flags) | Action::Logout(flags) | Action::Check { provider: flags, .. }) = &action;
    if models.provider(&flags.provider).is_err() && !flags.no_extensions {
        let mut host = CliHost::new(env.clone(), args, false);
        host.first_settings()?;
        host.learn_plugin_models()?;
        models = host.models;
    }
    let known = |id: &str| models.provider(id).map(|(id, _)| id.clone()).map_err(|error| Failure::usage(error.message));
    match action {
        Action::Login(flags) => {
            let provider = known(&flags.provider)?;
            let file = Credentials::save(env, &provider, &read_key(&provider)?)?;
            console::print(&format!("Saved the key for {provider} in {}.", file.display()))
        }
        Action::Check { provider: flags, json } => {
            let provider = known(&flags.provider)?;
            check(&mut models, &provider, json)
        }
        Action::Logout(flags) => {
            // A provider that is no longer declared can still have a key to remove.
            let provider = known(&flags.provider).unwrap_or(flags.provider);
            let removed = Credentials::forget(env, &provider)?;
            console::print(&format!(
                "{} for {provider}.",
                if removed { "Removed the saved key" } else { "No key was saved" }
            ))?;
            models.reload()?;
            source(&models, &provider)
                .map_or(Ok(()), |source| console::print(&format!("It still has one from {source}.")))
        }
    }
}

fn read_key(provider: &str) -> Result<String, Failure> {
    if !stdin().is_terminal() {
        return input::piped_text();
    }
    rpassword::prompt_password(format!("API key for {provider} (not shown): "))
        .map_err(|error| Failure::usage(format!("cannot read the key: {error}")))
}

fn check(models: &mut Models, provider: &str, as_json: bool) -> Result<(), Failure> {
    let result = models.credential(&models.default_of(provider)?);
    let source = source(models, provider).filter(|_| result.is_ok());
    console::print(&match (&result, &source) {
        _ if as_json => json!({ "ready": result.is_ok(), "provider": provider, "source": source }).to_string(),
        (Ok(_), Some(source)) => format!("{provider} is ready, with a key from {source}."),
        (Ok(_), None) => format!("{provider} is ready, without a key."),
        (Err(error), _) => format!("{provider} is not ready: {error}"),
    })?;
    result.map(drop).map_err(|_| Failure::quiet(1))
}

fn source(models: &Models, provider: &str) -> Option<String> {
    models.providers().into_iter().find(|info| info.id == provider)?.credential_source
}
