//! One server, from its start to its end. A task owns the connection; a failure at any point costs one warning.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientConfig, Implementation, ProgressNotificationParam, ProgressToken, Tool};
use rmcp::service::{NotificationContext, RunningService};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransport, StreamableHttpClientTransportConfig};
use rmcp::{ClientHandler, Peer, RoleClient, ServiceExt};
use rpi_agent::{Call, CancellationToken};
use rpi_protocol::{Notice, ToolOutput};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::process::Process;
use super::{ServerConfig, Surroundings};

/// Long, because a server's first start often downloads it.
const START_TIME: Duration = Duration::from_secs(120);
const LIST_TIME: Duration = Duration::from_secs(5);

pub(super) struct Server {
    pub name: String,
    pub config: ServerConfig,
    pub around: Surroundings,
    status: watch::Sender<Status>,
    known: Mutex<Known>,
    handler: Handler,
    stopping: CancellationToken,
    has_warned: AtomicBool,
}

#[derive(Clone, PartialEq)]
pub(super) enum Status {
    Starting,
    Ready,
    Failed(String),
}

/// What the server has told us. Its tools outlast it, so that its death does not change the prompt.
#[derive(Default)]
struct Known {
    peer: Option<Peer<RoleClient>>,
    tools: Vec<Tool>,
}

impl Server {
    // Its task is large, and would add to the stack of every start, with or without servers.
    #[inline(never)]
    pub fn start(name: String, config: ServerConfig, around: Surroundings) -> Arc<Self> {
        let (status, (known, handler, stopping, has_warned)) =
            (watch::Sender::new(Status::Starting), Default::default());
        let server = Arc::new(Self { name, config, around, status, known, handler, stopping, has_warned });
        tokio::spawn(server.clone().live());
        server
    }

    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    pub fn tools(&self) -> Vec<Tool> {
        lock(&self.known).tools.clone()
    }

    pub fn has_resources(&self) -> bool {
        lock(&self.known)
            .peer
            .as_ref()
            .and_then(Peer::peer_info)
            .is_some_and(|info| info.capabilities.resources.is_some())
    }

    pub fn peer(&self) -> Result<Peer<RoleClient>, String> {
        let peer = lock(&self.known).peer.clone().filter(|peer| !peer.is_transport_closed());
        peer.ok_or_else(|| {
            format!("The MCP server {} is not running. The user can start it again with /reload.", self.name)
        })
    }

    /// Shows the progress of the request with this token on `call`, until the guard is dropped.
    pub fn follow(&self, token: ProgressToken, call: &Call) -> impl Drop + use<'_> {
        lock(&self.handler.0.calls).insert(token.clone(), call.clone());
        scopeguard::guard(token, |token| _ = lock(&self.handler.0.calls).remove(&token))
    }

    /// Waits until `deadline` for it to start, and brings its list of tools up to date.
    pub async fn settle(&self, deadline: Instant) {
        let mut status = self.status.subscribe();
        if timeout_at(deadline, async { status.wait_for(|status| *status != Status::Starting).await.is_ok() })
            .await
            .is_err()
        {
            self.warn("is still starting, so its tools will join at a later prompt");
        }
        if self.status() == Status::Ready && self.handler.0.stale.load(Ordering::Relaxed) {
            // On failure the old list stays.
            let _ = timeout(LIST_TIME, self.list_tools()).await;
        }
    }

    pub async fn stop(&self) {
        self.has_warned.store(true, Ordering::Relaxed);
        self.stopping.cancel();
        let _ = self.status.subscribe().wait_for(|status| matches!(status, Status::Failed(_))).await;
    }

    async fn live(self: Arc<Self>) {
        // The session's first frame comes before any process is started.
        tokio::task::yield_now().await;
        let mut process = None;
        let starting = self.stopping.run_until_cancelled(timeout(START_TIME, self.connect(&mut process))).await;
        let why = match starting.unwrap_or(Ok(Err("was stopped".to_owned()))) {
            Ok(Ok(service)) => {
                self.status.send_replace(Status::Ready);
                let (closer, mut ended) = (service.cancellation_token(), std::pin::pin!(service.waiting()));
                if self.stopping.run_until_cancelled(&mut ended).await.is_none() {
                    closer.cancel();
                    // A server that is slow to say goodbye is not waited for.
                    let _ = timeout(Duration::from_millis(300), ended).await;
                }
                "has ended".to_owned()
            }
            Ok(Err(why)) => why,
            Err(_) => format!("did not answer in {} s", START_TIME.as_secs()),
        };
        let last_words =
            if let Some(process) = process { process.end(self.status() == Status::Ready).await } else { None };
        let mut why = last_words.map_or(why.clone(), |words| format!("{why} ({words})"));
        self.around.secrets.mask(&mut why);
        self.warn(&why);
        self.status.send_replace(Status::Failed(why));
    }

    async fn connect(&self, process: &mut Option<Process>) -> Result<RunningService<RoleClient, Handler>, String> {
        let service = match (&self.config.command, &self.config.url) {
            _ if self.config.kind.as_deref() == Some("sse") => {
                return Err("uses the old SSE transport; give its streamable HTTP address".to_owned());
            }
            (Some(program), None) => {
                let (started, pipes) = Process::start(program, &self.config, &self.around)?;
                *process = Some(started);
                self.handler.clone().serve(pipes).await
            }
            (None, Some(url)) => {
                self.handler
                    .clone()
                    .serve(self.http(url).map_err(|error| format!("has a bad address or header: {error}"))?)
                    .await
            }
            _ => return Err("needs either a `command` or a `url`".to_owned()),
        };
        let service = service.map_err(|error| format!("did not start: {error}"))?;
        lock(&self.known).peer = Some(service.peer().clone());
        self.list_tools().await.map_err(|error| format!("did not list its tools: {error}"))?;
        Ok(service)
    }

    fn http(&self, url: &str) -> Result<StreamableHttpClientTransport<reqwest::Client>, rpi_agent::ToolError> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        for (name, value) in &self.config.headers {
            config.custom_headers.insert(HeaderName::try_from(name)?, HeaderValue::try_from(value)?);
        }
        Ok(StreamableHttpClientTransport::with_client(self.around.network.client(&url.parse()?)?, config))
    }

    async fn list_tools(&self) -> Result<(), rpi_agent::ToolError> {
        self.handler.0.stale.store(false, Ordering::Relaxed);
        let peer = self.peer()?;
        if peer.peer_info().is_none_or(|info| info.capabilities.tools.is_some()) {
            let tools = peer.list_all_tools().await?;
            lock(&self.known).tools = tools;
        }
        Ok(())
    }

    fn warn(&self, problem: &str) {
        if !self.has_warned.swap(true, Ordering::Relaxed) {
            self.around.session.notify(Notice::Warning(format!("The MCP server {} {problem}.", self.name)));
        }
    }
}

/// Hears what a server says unasked.
#[derive(Clone, Default)]
struct Handler(Arc<Heard>);

#[derive(Default)]
struct Heard {
    calls: Mutex<HashMap<ProgressToken, Call>>,
    /// Its list of tools has changed.
    stale: AtomicBool,
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.client_info = Implementation::new("rpi", env!("CARGO_PKG_VERSION"));
        config
    }

    async fn on_progress(&self, progress: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        if let Some(call) = lock(&self.0.calls).get(&progress.progress_token) {
            let total = progress.total.map(|total| format!("/{total}")).unwrap_or_default();
            call.progress(ToolOutput::text(
                format!("{}{total} {}", progress.progress, progress.message.unwrap_or_default()).trim_end(),
            ));
        }
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.stale.store(true, Ordering::Relaxed);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
