//! Starts the session that the command line asks for.

use std::path::PathBuf;
use std::sync::Arc;

use rpi_ai::{Api, Model};
use rpi_harness::log::Opened;
use rpi_harness::{Options, Session, SessionHandle, Store};
use rpi_protocol::{Client, Command, Error, ErrorCode, ThinkingLevel};

use crate::args::{Args, ModelArgs, SessionArgs};
use crate::config::Environment;
use crate::host::CliHost;
use crate::remote::client::{Carrier, connect};

/// Who is at the other end of a session.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    /// Nobody can be asked anything.
    Nobody,
    /// A program, which can pass questions on.
    Program,
    /// A person at the interactive interface.
    Person,
}

/// Where a front end's session is.
pub(crate) enum Place {
    Here(SessionHandle),
    Server(Carrier),
}

impl Place {
    /// A client of the session that the flags ask for, in this process or on a server.
    pub async fn enter(env: Arc<Environment>, args: &Args, audience: Audience) -> Result<(Client, Self), Error> {
        Ok(match &args.remote.connect {
            Some(address) => connect(&env, args, address, audience != Audience::Nobody)
                .await
                .map(|(client, it)| (client, Self::Server(it)))?,
            None => launch(env, args, audience).await.map(|session| (session.attach(), Self::Here(session)))?,
        })
    }

    /// A session here ends, and with it every process that it started. One on a server goes on. For that one, the
    /// client must have been dropped.
    pub async fn leave(self) -> Result<(), Error> {
        match self {
            Self::Here(session) => drop(session.attach().call(Command::Close).await?),
            Self::Server(carrier) => carrier.finish().await,
        }
        Ok(())
    }
}

pub(crate) async fn launch(env: Arc<Environment>, args: &Args, audience: Audience) -> Result<SessionHandle, Error> {
    let mut host = CliHost::new(env, args.clone(), audience == Audience::Person);
    let store = host.first_settings()?.store.clone();
    let opened = open(&store, &args.session)?;
    let plugins = host.start_plugins(audience != Audience::Nobody).await?;
    let mut named = named_model(&host, &args.model)?;
    if named.is_none() && opened.log.tree().choices().model.is_none() {
        // A default provider that is a local server is asked for its model, as one named by a flag is.
        named = host.configured_model().and_then(Result::ok).filter(|(it, _)| it.id.is_empty() && it.is_local());
    }
    if args.model.api_key.is_some() || args.model.base_url.is_some() {
        pin_flags(&mut host, &args.model, named.as_ref().map(|(model, _)| model), &opened)?;
    }
    let (mut model, mut level) = (None, None);
    if let Some((named, suffix)) = named {
        (model, level) = (Some(complete(&mut host, named).await?), suffix);
    }
    let names =
        |names: &Vec<String>| names.iter().map(|name| name.trim().to_owned()).filter(|it| !it.is_empty()).collect();
    let options = Options {
        model,
        thinking: args.model.thinking.or(level),
        tools: if args.tools.no_tools { Some(Vec::new()) } else { args.tools.tools.as_ref().map(names) },
        name: args.session.name.clone(),
        attended: audience != Audience::Nobody,
    };
    let cwd = store.folder_of(&opened.log);
    let session = Session::start(host, opened, cwd, options)?;
    if let Some(plugins) = plugins
        && let Err(veto) = plugins.begin().await
    {
        session.attach().call(Command::Close).await?;
        return Err(veto);
    }
    Ok(session)
}

/// The file of the session that the flags choose to continue, if they choose one.
pub(crate) fn existing_session(store: &Store, flags: &SessionArgs) -> Result<Option<PathBuf>, Error> {
    Ok(match flags {
        SessionArgs { no_session: true, .. } => None,
        SessionArgs { latest: true, .. } => store.latest(),
        SessionArgs { fork: Some(_), .. } => None,
        SessionArgs { session_id: Some(id), .. } => store.with_id(id),
        SessionArgs { session: Some(reference), .. } => Some(store.find(reference)?),
        _ => None,
    })
}

fn open(store: &Store, flags: &SessionArgs) -> Result<Opened, Error> {
    if let Some(reference) = flags.fork.as_ref().filter(|_| !flags.no_session && !flags.latest) {
        let (header, tree) = Store::read(&store.find(reference)?)?;
        return Ok(store.fork(header.as_ref(), &tree, None)?.into());
    }
    let existing = existing_session(store, flags)?;
    let mut opened = match &existing {
        Some(path) => store.open(path)?,
        None => store.create(flags.session_id.as_deref())?.into(),
    };
    if flags.latest && !flags.no_session && existing.is_none() {
        opened.warnings.push("This folder has no session to continue, so this is a new one.".to_owned());
    }
    Ok(opened)
}

/// The model that the flags name. Its id is empty if they name only a provider, and that lists no models.
fn named_model(host: &CliHost, flags: &ModelArgs) -> Result<Option<(Model, Option<ThinkingLevel>)>, Error> {
    let models = &host.models;
    let apis = [Api::AnthropicMessages, Api::OpenAiCompletions, Api::OpenAiResponses];
    let api = apis.into_iter().find(|api| flags.provider.as_deref() == Some(api.name()));
    match (&flags.provider, &flags.model) {
        (None, None) => Ok(None),
        (Some(_), pattern) if api.is_some() => {
            models.find(pattern.as_deref().unwrap_or(""), |model| Some(model.api) == api).map(Some)
        }
        (Some(provider), Some(pattern)) => {
            let (id, _) = models.provider(provider)?;
            let bare = pattern.strip_prefix(&format!("{id}/")).unwrap_or(pattern);
            models.find(&format!("{id}/{bare}"), |model| model.provider == *id).map(Some)
        }
        (Some(provider), None) => Ok(Some((models.default_of(provider)?, None))),
        (None, Some(pattern)) => match models.find(pattern, |_| true) {
            Err(error) => models.default_of(pattern).map(|model| Some((model, None))).map_err(|_| error),
            found => found.map(Some),
        },
    }
}

/// Gives `--api-key` and `--base-url` to the provider that the session starts with, and to no other.
fn pin_flags(host: &mut CliHost, flags: &ModelArgs, named: Option<&Model>, opened: &Opened) -> Result<(), Error> {
    let recorded = opened.log.tree().choices().model.map(|(provider, _)| provider);
    let configured = host.configured_model().and_then(Result::ok).map(|(model, _)| model.provider);
    let provider = named
        .map(|model| model.provider.clone())
        .or(recorded.filter(|id| host.models.provider(id).is_ok()))
        .or(configured);
    // With nothing to go by the key would go to Anthropic, so it must look like one of theirs.
    let is_moved = flags.base_url.is_some()
        || host.models.default_of("anthropic").is_ok_and(|model| !model.base_url.contains("//api.anthropic.com"));
    if provider.is_none() && !is_moved && flags.api_key.as_ref().is_some_and(|key| !key.trim().starts_with("sk-ant-")) {
        return Err(Error::new(ErrorCode::Invalid, "say whose key --api-key is, with --provider or --model"));
    }
    let provider = provider.unwrap_or_else(|| "anthropic".to_owned());
    host.models.credentials.flag = flags.api_key.clone().map(|key| (provider.clone(), key));
    host.models.base_url_flag = flags.base_url.clone().map(|url| (provider, url));
    host.models.survey_keys();
    Ok(())
}

/// The model's full id. A local server is asked for one if need be.
async fn complete(host: &mut CliHost, model: Model) -> Result<String, Error> {
    if !model.id.is_empty() {
        return Ok(model.full_id());
    }
    let (provider, model) = (model.provider.clone(), host.models.default_of(&model.provider)?);
    if !model.is_local() {
        return Err(Error::new(ErrorCode::Invalid, format!("name one of its models, as in --model {provider}/NAME")));
    }
    Ok(format!("{provider}/{}", host.ask_server(model).await?[0].id))
}
