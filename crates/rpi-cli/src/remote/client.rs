//! `rpi --connect`: a [`Client`] whose session is on a server, and which reconnects by itself.

use std::io;
use std::time::{Duration, Instant};

use rpi_protocol::{Client, Error, ErrorCode, Event, EventSink, MAX_FRAME_BYTES, Notice, Request};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use super::link::{Connection, Link, tune};
use super::token::Token;
use super::{Hello, Start, VERSION, Welcome};
use crate::args::{Args, DEFAULT_PORT};
use crate::config::Environment;

const CONNECT_TIME: Duration = Duration::from_secs(15);
/// How long a run that nobody watches tries to reconnect. With a person there, it goes on until they quit.
const UNATTENDED_PATIENCE: Duration = Duration::from_secs(60);

/// The task that carries a remote client's traffic.
pub(crate) struct Carrier(JoinHandle<()>);

impl Carrier {
    /// After the client is dropped: lets its last commands out, and tells the server that it has left.
    pub async fn finish(self) {
        // Otherwise the server finds out when the link expires.
        let _ = timeout(Duration::from_secs(1), self.0).await;
    }
}

pub(crate) async fn connect(
    env: &Environment,
    args: &Args,
    address: &str,
    attended: bool,
) -> Result<(Client, Carrier), Error> {
    let token =
        args.remote.token(env).ok_or("--connect needs the server's token, in --token or RPI_SERVER_TOKEN".to_owned());
    let token = token.and_then(Token::parse).map_err(|problem| Error::new(ErrorCode::Invalid, problem))?;
    let (session, model) = (args.session.clone(), args.model.clone());
    let start = Start {
        latest: session.latest,
        session: session.session,
        session_id: session.session_id,
        fork: session.fork,
        no_session: session.no_session,
        name: session.name,
        provider: model.provider,
        model: model.model,
        thinking: model.thinking,
        theme: args.theme.clone(),
        attended,
        has_prompt: args.has_prompt(),
    };
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let server =
        Server { address: if has_port { address.to_owned() } else { format!("{address}:{DEFAULT_PORT}") }, token };
    let linked = server.dial(None, Some(start.clone())).await.map_err(|error| {
        Error::new(
            ErrorCode::Closed,
            format!("cannot reach {}: {error}. Is `rpi --server` running there?", server.address),
        )
    })??;
    let (sender, requests) = mpsc::unbounded_channel();
    // Once the carrier has ended, so have the client's events.
    let (client, sink) = Client::new(move |request| _ = sender.send(request));
    Ok((client, Carrier(tokio::spawn(server.carry(linked, start, requests, sink)))))
}

struct Server {
    address: String,
    token: Token,
}

struct Linked {
    connection: Connection,
    id: String,
    /// How many of the link's requests the server has.
    arrived: u64,
}

impl Server {
    /// The outer error may pass. The inner one is a refusal, by either end.
    async fn dial(&self, resume: Option<(String, u64)>, start: Option<Start>) -> io::Result<Result<Linked, Error>> {
        let dialling = async {
            let socket = TcpStream::connect(&self.address).await?;
            tune(&socket)?;
            let name = ServerName::try_from("rpi").map_err(io::Error::other)?;
            let stream = match TlsConnector::from(self.token.for_client()).connect(name, socket).await {
                Err(error)
                    if matches!(
                        error.get_ref().and_then(|it| it.downcast_ref()),
                        Some(rustls::Error::InvalidCertificate(_))
                    ) =>
                {
                    let problem = format!("the server at {} is not the one that issued this token", self.address);
                    return Ok(Err(Error::new(ErrorCode::Closed, problem)));
                }
                other => other?,
            };
            // The server has proved itself, and a transcript may be of any length.
            let mut connection = Connection::new(stream, usize::MAX);
            connection.send(&Hello { token: self.token.text(), version: VERSION.to_owned(), resume, start }).await?;
            Ok(match connection.receive().await? {
                Welcome::Linked { link, received } => Ok(Linked { connection, id: link, arrived: received }),
                Welcome::Refused(error) => Err(error),
            })
        };
        timeout(CONNECT_TIME, dialling).await?
    }

    async fn carry(
        self,
        mut linked: Linked,
        start: Start,
        mut requests: mpsc::UnboundedReceiver<Request>,
        sink: EventSink,
    ) {
        let (mut link, mut session_id) = (Link::default(), None);
        loop {
            let source = |context: &mut std::task::Context<'_>| loop {
                match std::task::ready!(requests.poll_recv(context)) {
                    Some(request) if is_too_large(&request) => {
                        let error = Error::new(ErrorCode::Invalid, "the message is larger than the limit of 64 MiB");
                        sink.send(Event::Reply { id: request.id, result: Err(error) });
                    }
                    other => return other.into(),
                }
            };
            let deliver = |event: Event| {
                if let Event::Snapshot(snapshot) = &event {
                    session_id = Some(snapshot.state.session_id.clone());
                }
                sink.send(event);
            };
            if link.carry(linked.connection, linked.arrived, source, deliver).await.is_ok() || sink.is_closed() {
                return;
            }
            sink.send(Event::Notice(Notice::Warning("The connection to the server broke. Reconnecting…".to_owned())));
            // If the server has lost the link, a person can still go on with the session. A script's run cannot.
            let again = Start {
                session_id: session_id.clone(),
                theme: start.theme.clone(),
                attended: true,
                ..Start::default()
            };
            linked = match self.redial((linked.id.clone(), link.received), start.attended.then_some(again)).await {
                Ok(new) if new.id == linked.id => new,
                Ok(new) => {
                    link = Link::default();
                    new
                }
                Err(error) => return sink.send(Event::Notice(Notice::Warning(error.message))),
            };
            sink.send(Event::Notice(Notice::Info("Reconnected.".to_owned())));
        }
    }

    async fn redial(&self, resume: (String, u64), start: Option<Start>) -> Result<Linked, Error> {
        let (began, mut pause) = (Instant::now(), Duration::from_millis(50));
        loop {
            sleep(pause).await;
            match self.dial(Some(resume.clone()), start.clone()).await {
                Ok(answer) => return answer,
                Err(error) if start.is_none() && began.elapsed() > UNATTENDED_PATIENCE => {
                    return Err(Error::new(ErrorCode::Closed, format!("cannot reach {}: {error}", self.address)));
                }
                Err(_) => pause = (pause * 2).min(Duration::from_secs(3)),
            }
        }
    }
}

fn is_too_large(request: &Request) -> bool {
    serde_json::to_vec(request).is_ok_and(|line| line.len() + 64 > MAX_FRAME_BYTES)
}
