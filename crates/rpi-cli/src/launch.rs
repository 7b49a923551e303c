//! Starts the session that the command line asks for.

use std::path::PathBuf;
use std::sync::Arc;

use rpi_harness::log::Opened;
use rpi_harness::{Options, Session, SessionHandle, Store};
use rpi_protocol::{Client, Command, Error};

use crate::args::{Args, SessionArgs};
use crate::boxed;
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
            Some(address) => boxed(|| connect(&env, args, address, audience != Audience::Nobody))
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
    let recorded = opened.log.tree().choices().model.map(|(provider, _)| provider);
    let (model, level) = host.starting_model(recorded).await?.unzip();
    let names =
        |names: &Vec<String>| names.iter().map(|name| name.trim().to_owned()).filter(|it| !it.is_empty()).collect();
    let options = Options {
        model,
        thinking: args.model.thinking.or(level.flatten()),
        tools: if args.tools.no_tools { Some(Vec::new()) } else { args.tools.tools.as_ref().map(names) },
        name: args.session.name.clone(),
        attended: audience != Audience::Nobody,
        owns_process: audience == Audience::Nobody && !args.remote.server,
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
    if let SessionArgs { no_session: false, latest: false, session_id: Some(id), .. } = flags {
        return store.open_or_create(id);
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
