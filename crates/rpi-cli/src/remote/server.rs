//! `rpi --server`: holds sessions for whoever has the token.
//!
//! A session lives while a link is attached to it, and after that until its run and jobs have ended.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rpi_harness::{SessionHandle, WeakSessionHandle};
use rpi_protocol::{Client, Command, Error, ErrorCode, Event, MAX_FRAME_BYTES};
use serde_json::value::RawValue;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::link::{Connection, Link, tune};
use super::token::Token;
use super::{Hello, Introduction, Start, VERSION, Welcome};
use crate::args::Args;
use crate::config::Environment;
use crate::failure::Failure;
use crate::host::CliHost;
use crate::launch::{Audience, existing_session, launch};
use crate::{console, signals};

/// What a connection may take before it has shown the token.
const HELLO_TIME: Duration = Duration::from_secs(10);
const HELLO_BYTES: usize = 8 << 10;
const MAX_STRANGERS: usize = 512;
/// How long a link waits for its client to come back. A later return gets a snapshot in place of the missed events.
const LINK_PATIENCE: Duration = Duration::from_mins(15);

/// A connection, and how many of the link's events its client has.
type Arrival = (Connection, u64);

pub(crate) async fn run(env: Arc<Environment>, args: Args) -> Result<(), Failure> {
    let earlier = args.remote.token(&env).map(Token::parse).transpose().map_err(Failure::usage)?;
    let (token, tls) =
        Token::for_server(earlier.as_ref()).map_err(|error| Failure::new(format!("cannot set up TLS: {error}")))?;
    env.secrets.add(&token.text());
    // A mistake in the configuration is for whoever starts the server to see.
    CliHost::new(env.clone(), args.clone(), false)
        .first_settings()?
        .warnings
        .iter()
        .for_each(|warning| console::warn(warning));
    allow_more_files();
    let address = (args.remote.bind, args.remote.port);
    let cannot = |error| {
        Failure::new(format!("cannot listen on {}:{}: {error}. Choose another with --port", address.0, address.1))
    };
    let listener = TcpListener::bind(address).await.map_err(cannot)?;
    let greeting =
        format!("rpi-server listening on {}\ntoken: {}", listener.local_addr().map_err(cannot)?, token.text());

    let mut server = Server { env, args, links: HashMap::new(), sessions: Vec::new() };
    let ended = signals::unless_terminated(async {
        console::print(&greeting)?;
        server.serve(listener, Arc::new(tls).into(), token).await
    })
    .await;
    for session in server.sessions.iter().filter_map(WeakSessionHandle::upgrade) {
        if let Err(error) = session.attach().call(Command::Close).await {
            console::warn(&error.message);
        }
    }
    // A signal is how a server is meant to be stopped.
    ended.or_else(|failure| if failure.is_signal() { Ok(()) } else { Err(failure) })
}

struct Server {
    env: Arc<Environment>,
    args: Args,
    links: HashMap<String, mpsc::UnboundedSender<Arrival>>,
    sessions: Vec<WeakSessionHandle>,
}

impl Server {
    async fn serve(&mut self, listener: TcpListener, tls: TlsAcceptor, token: Token) -> Result<(), Failure> {
        let mut strangers = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if strangers.len() < MAX_STRANGERS => match accepted {
                    Ok((socket, _)) => _ = strangers.spawn(timeout(HELLO_TIME, greet(socket, tls.clone(), token.clone()))),
                    // Out of descriptors, most likely, which passes as connections end.
                    Err(_) => sleep(Duration::from_millis(100)).await,
                },
                Some(greeted) = strangers.join_next() => {
                    let Ok(Ok(Some((mut connection, hello)))) = greeted else { continue };
                    match self.link_for(&hello).await {
                        Ok((link, arrived)) => _ = link.send((connection, arrived)),
                        Err(error) => _ = tokio::spawn(timeout(HELLO_TIME, async move { connection.send(&Welcome::Refused(error)).await })),
                    }
                }
            }
        }
    }

    async fn link_for(&mut self, hello: &Hello) -> Result<(mpsc::UnboundedSender<Arrival>, u64), Error> {
        self.links.retain(|_, link| !link.is_closed());
        if let Some(found) =
            hello.resume.as_ref().and_then(|(id, arrived)| Some((self.links.get(id)?.clone(), *arrived)))
        {
            return Ok(found);
        }
        let start =
            hello.start.clone().ok_or_else(|| Error::new(ErrorCode::Closed, "the server no longer has this run"))?;
        let session = self.session_for(start).await?;
        let (id, (sender, arrivals)) = (rpi_agent::new_id(), mpsc::unbounded_channel());
        tokio::spawn(keep_link(id.clone(), session.attach(), arrivals));
        self.links.insert(id, sender.clone());
        Ok((sender, 0))
    }

    /// The session that `start` names, which may be running already.
    async fn session_for(&mut self, start: Start) -> Result<SessionHandle, Error> {
        let mut args = self.args.clone();
        args.session.select(start.session);
        args.remote.client_has_prompt = start.has_prompt;
        let (session, model) = (&mut args.session, &mut args.model);
        (session.latest, session.session_id, session.fork, session.name) =
            (start.latest, start.session_id, start.fork, start.name);
        session.no_session |= start.no_session;
        if start.model.is_some() || start.provider.is_some() {
            // The server's own key and address were meant for its own choice of provider.
            (model.model, model.provider, model.api_key, model.base_url) = (start.model, start.provider, None, None);
        }
        (model.thinking, args.theme) = (start.thinking.or(model.thinking), start.theme.or(args.theme));
        // A session that is just closing holds its lock for a moment longer.
        for attempts_left in (0..3).rev() {
            if let Some(session) = self.running(&args).await? {
                return Ok(session);
            }
            match launch(self.env.clone(), &args, if start.attended { Audience::Person } else { Audience::Nobody })
                .await
            {
                Err(error) if error.code == ErrorCode::Locked && attempts_left > 0 => {
                    sleep(Duration::from_millis(100)).await
                }
                launched => return launched.inspect(|session| self.sessions.push(session.downgrade())),
            }
        }
        unreachable!("the last attempt returns")
    }

    async fn running(&mut self, args: &Args) -> Result<Option<SessionHandle>, Error> {
        self.sessions.retain(|session| session.upgrade().is_some());
        let id = args.session.session.as_ref().or(args.session.session_id.as_ref());
        if id.is_none() && !args.session.latest {
            return Ok(None);
        }
        let mut host = CliHost::new(self.env.clone(), args.clone(), false);
        // A session with no file yet is found by its id, and one that is not found is reported when it is opened.
        let path = existing_session(&host.first_settings()?.store, &args.session)
            .ok()
            .flatten()
            .and_then(|path| path.canonicalize().ok());
        for session in self.sessions.iter().filter_map(WeakSessionHandle::upgrade) {
            let Ok(state) = session.attach().snapshot().await.map(|snapshot| snapshot.state) else { continue };
            let own_path = state.session_path.and_then(|path| std::fs::canonicalize(path).ok());
            if Some(&state.session_id) == id || path.is_some() && own_path == path {
                return Ok(Some(session));
            }
        }
        Ok(None)
    }
}

/// The connection and its request, once it has shown the token. A stranger learns nothing but that it is wrong.
async fn greet(socket: TcpStream, tls: TlsAcceptor, token: Token) -> Option<(Connection, Hello)> {
    tune(&socket).ok()?;
    let mut connection = Connection::new(tls.accept(socket).await.ok()?, HELLO_BYTES);
    let hello: Box<RawValue> = connection.receive().await.ok()?;
    let client: Introduction = serde_json::from_str(hello.get()).ok()?;
    let problem = match (token.admits(&client.token), client.version == VERSION) {
        (false, _) => "the server refused the token".to_owned(),
        (true, false) => format!("the server is rpi {VERSION}, and both ends must be the same version"),
        (true, true) => {
            connection.allow(MAX_FRAME_BYTES);
            return Some((connection, serde_json::from_str(hello.get()).ok()?));
        }
    };
    connection.send(&Welcome::Refused(Error::new(ErrorCode::Closed, problem))).await.ok().and(None)
}

async fn keep_link(id: String, mut client: Client, mut arrivals: mpsc::UnboundedReceiver<Arrival>) {
    let (mut link, mut next) = (Link::default(), arrivals.recv().await);
    while let Some((mut connection, arrived)) = next {
        let carrying = async {
            connection.send(&Welcome::Linked { link: id.clone(), received: link.received }).await?;
            link.carry(
                connection,
                arrived,
                |context| client.events.poll_next(context),
                |request| client.commands.forward(request),
            )
            .await
        };
        next = tokio::select! {
            // The client may know that a connection is dead before we do.
            newer = arrivals.recv() => newer,
            ended = carrying => match ended {
                Ok(()) => None,
                Err(_) => timeout(LINK_PATIENCE, arrivals.recv()).await.ok().flatten(),
            },
        };
    }
    drop((link, arrivals));
    // The session ends with its last client, so this one stays until it has nothing under way.
    while client.snapshot().await.is_ok_and(|now| now.run.is_some() || now.jobs.iter().any(|job| job.ended.is_none())) {
        while client.events.next().await.is_some_and(|event| !matches!(event, Event::RunEnd(_) | Event::Jobs(_))) {}
    }
}

/// Each session takes four descriptors, and the usual soft limit is as low as 256.
fn allow_more_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.unwrap_or(u64::MAX).min(10_240);
        // If it cannot be raised, fewer sessions fit.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.current.map(|now| now.max(wanted)), ..limit });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio_rustls::TlsConnector;

    use super::*;

    #[tokio::test]
    async fn another_release_hears_why_it_is_refused_whatever_else_it_sends() {
        let (token, tls) = Token::for_server(None).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = async { greet(listener.accept().await.unwrap().0, Arc::new(tls).into(), token.clone()).await };
        let client = async {
            let socket = TcpStream::connect(listener.local_addr()?).await?;
            let stream = TlsConnector::from(token.for_client()).connect("rpi".try_into().unwrap(), socket).await?;
            let mut connection = Connection::new(stream, HELLO_BYTES);
            connection.send(&json!({ "token": token.text(), "version": "99.0.0", "start": "of a new shape" })).await?;
            connection.receive::<Welcome>().await
        };
        let (greeted, welcome) = tokio::join!(server, client);
        assert!(greeted.is_none());
        assert!(matches!(welcome.unwrap(), Welcome::Refused(error) if error.message.contains("the same version")));
    }
}
