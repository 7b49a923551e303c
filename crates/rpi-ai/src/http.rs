//! A provider over HTTP: one attempt, from the request's bytes to the stream's last event.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, Url};
use tokio::time::{Instant, timeout, timeout_at};

use crate::body::{Body, Encoder};
use crate::decoding::Decoding;
use crate::sse::Splitter;
use crate::{AnswerStream, Api, Draft, Fault, Model, Network, Provider, ProviderError, Request, doze, wire};

/// How long to wait for the end of a response whose last event has come, so that its connection can be used again.
const LINGER: Duration = Duration::from_millis(50);
/// A faster stream is handed on in batches this long, so that the session and its clients work once for each.
const BATCH: Duration = Duration::from_millis(16);
/// A batch ends sooner once it is this large.
const BATCH_BYTES: usize = 30 << 10;
/// With this many chunks in a batch, the next ones are sure to come soon.
const FAST_CHUNKS: usize = 8;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// What lets a request in. It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, Default)]
pub struct Credential {
    pub key: Option<String>,
    /// Sends the key as a bearer token, on an API that has a header of its own for it.
    pub bearer: bool,
    /// These replace any others of the same name.
    pub headers: BTreeMap<String, String>,
}

impl Credential {
    pub fn key(key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..Self::default() }
    }
}

pub struct HttpProvider {
    endpoint: Arc<Endpoint>,
    encoder: Encoder,
}

/// A model's server, and the headers that every request to it carries.
pub(crate) struct Endpoint {
    pub model: Model,
    network: Network,
    client: Client,
    url: Url,
    headers: HeaderMap,
    reached: AtomicBool,
}

impl HttpProvider {
    /// Fails if the address, a header or the proxy is malformed. Nothing is sent yet.
    pub fn new(model: Model, credential: &Credential, network: &Network) -> Result<Self, ProviderError> {
        Ok(Self { endpoint: Arc::new(Endpoint::new(model, credential, network)?), encoder: Encoder::default() })
    }
}

/// A clone shares the connection, and has a conversation of its own.
impl Clone for HttpProvider {
    fn clone(&self) -> Self {
        Self { endpoint: self.endpoint.clone(), encoder: Encoder::default() }
    }
}

impl Provider for HttpProvider {
    fn model(&self) -> &Model {
        &self.endpoint.model
    }

    fn stream(&mut self, request: &Request<'_>) -> Box<dyn AnswerStream> {
        let endpoint = self.endpoint.clone();
        Box::new(Attempt {
            body: Some(self.encoder.encode(&endpoint.model, request)),
            response: None,
            batch_end: None,
            splitter: Splitter::default(),
            decoding: Decoding::new(&endpoint.model),
            sources: self.encoder.sources().to_vec(),
            endpoint,
        })
    }

    fn ask_window(&self) -> BoxFuture<'static, Option<u64>> {
        let endpoint = self.endpoint.clone();
        Box::pin(async move { if endpoint.model.is_local() { crate::probe::window(&endpoint).await } else { None } })
    }
}

impl Endpoint {
    pub fn new(model: Model, credential: &Credential, network: &Network) -> Result<Self, ProviderError> {
        let malformed = |what: String| ProviderError::new(Fault::Permanent, format!("{}: {what}", model.provider));
        let url = Url::parse(&model.api.url(&model.base_url, wire::of(model.api).endpoint())).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            malformed(format!("the base URL `{}` is not an http:// or https:// address", model.base_url))
        })?;
        let anthropic = model.api == Api::AnthropicMessages;
        let version = anthropic.then(|| ("anthropic-version".to_owned(), "2023-06-01".to_owned()));
        let key = credential.key.as_ref().map(|key| match anthropic && !credential.bearer {
            true => ("x-api-key".to_owned(), key.clone()),
            false => ("authorization".to_owned(), format!("Bearer {key}")),
        });
        let mut headers = HeaderMap::new();
        for (name, value) in version.into_iter().chain(key).chain(credential.headers.clone()) {
            let (Ok(parsed), Ok(mut value)) = (HeaderName::try_from(&name), HeaderValue::from_bytes(value.as_bytes()))
            else {
                return Err(malformed(format!(
                    "the header `{name}` holds a line break or another forbidden character"
                )));
            };
            value.set_sensitive(true);
            headers.insert(parsed, value);
        }
        let client = network.client(&url).map_err(|error| malformed(format!("bad proxy: {}", root_cause(&error))))?;
        Ok(Self { model, network: network.clone(), client, url, headers, reached: AtomicBool::new(false) })
    }

    pub fn request(&self, method: Method, url: impl reqwest::IntoUrl) -> RequestBuilder {
        self.client.request(method, url).headers(self.headers.clone())
    }

    /// Sends a request, and turns any answer but a success into an error.
    pub async fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Response, ProviderError> {
        let limit = self.network.config.response_timeout;
        let sending = async {
            match request().send().await {
                // A server may close a kept connection just as it is used again, which is no failure to report.
                Err(error) if !error.is_connect() && !error.is_timeout() && self.reached.load(Ordering::Relaxed) => {
                    request().send().await
                }
                sent => sent,
            }
        };
        let sent = timeout(limit, sending).await.map_err(|_| silence(limit))?;
        let mut response = sent.map_err(|error| self.unreachable(&error))?;
        self.reached.store(true, Ordering::Relaxed);
        if response.status().is_success() {
            return Ok(response);
        }
        // The status alone is enough to go on.
        let body = self.read(&mut response, MAX_ERROR_BYTES).await.unwrap_or_default();
        Err(ProviderError::reported(&self.model.provider, Some(response.status().as_u16()), response.headers(), &body))
    }

    /// The body, up to about `limit` bytes.
    pub async fn read(&self, response: &mut Response, limit: usize) -> Result<String, ProviderError> {
        let mut body = Vec::new();
        while body.len() < limit
            && let Some(chunk) = self.chunk(response).await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    async fn chunk(&self, response: &mut Response) -> Result<Option<Bytes>, ProviderError> {
        let chunk = match self.network.config.idle_timeout {
            Some(limit) => timeout(limit, response.chunk()).await.map_err(|_| silence(limit))?,
            None => response.chunk().await,
        };
        chunk.map_err(|error| broken(&error))
    }

    fn unreachable(&self, error: &reqwest::Error) -> ProviderError {
        let (cause, origin) = (root_cause(error), self.url.origin().ascii_serialization());
        let (fault, next_step) = match error.is_connect() && !self.reached.load(Ordering::Relaxed) {
            _ if cause.contains("certificate") => {
                (Fault::Permanent, ". If it uses a private authority, name that certificate in SSL_CERT_FILE")
            }
            true if self.model.is_local() => (Fault::NeverReached, ". Start the server, or check its address"),
            true => (Fault::NeverReached, ". Check the network, the proxy and the base URL"),
            false => (Fault::Transient, ""),
        };
        ProviderError::new(fault, format!("cannot reach {origin}: {cause}{next_step}"))
    }
}

struct Attempt {
    endpoint: Arc<Endpoint>,
    /// Until it is sent.
    body: Option<Body>,
    response: Option<Response>,
    /// Until when new text is held back. The first text never is, and the end of the response ends the wait.
    batch_end: Option<Instant>,
    splitter: Splitter,
    decoding: Decoding,
    sources: Vec<usize>,
}

impl AnswerStream for Attempt {
    fn advance<'a>(&'a mut self, draft: &'a mut Draft) -> BoxFuture<'a, Result<(), ProviderError>> {
        Box::pin(async move {
            self.step(draft).await.map_err(|mut error| {
                if let Fault::Refused { message, .. } = &mut error.fault {
                    *message = message.and_then(|on_wire| self.sources.get(on_wire).copied());
                }
                error.message = format!("{}: {}", self.endpoint.model.provider, error.message);
                error
            })
        })
    }
}

impl Attempt {
    async fn step(&mut self, draft: &mut Draft) -> Result<(), ProviderError> {
        let endpoint = self.endpoint.clone();
        if let Some(body) = self.body.take() {
            let post = || endpoint.request(Method::POST, endpoint.url.clone()).header(CONTENT_TYPE, "application/json");
            self.response = Some(endpoint.send(|| post().body(reqwest::Body::wrap(body.clone()))).await?);
        }
        let mut response = self.response.take().ok_or_else(ProviderError::cut_short)?;
        let chunk = endpoint.chunk(&mut response).await?;
        let is_document = |start: &&Bytes| matches!(start.trim_ascii_start().first(), Some(b'{' | b'[' | b'<'));
        if let Some(start) = chunk.as_ref().filter(|_| self.splitter.is_unused()).filter(is_document) {
            let rest = endpoint.read(&mut response, MAX_ERROR_BYTES).await?;
            return Err(not_a_stream(&endpoint.model.provider, &(String::from_utf8_lossy(start).into_owned() + &rest)));
        }
        self.take(chunk, draft)?;
        if let Some(end) = self.batch_end.filter(|end| Instant::now() < *end && !draft.is_finished()) {
            let batch = tokio::spawn(Batch::gather(response, end)).await.map_err(|_| ProviderError::cut_short())?;
            response = batch.response;
            doze::expect_packets(batch.is_fast.then_some(BATCH * 2));
            self.take(Some(batch.bytes.into()), draft)?;
            if let Some(error) = batch.error.filter(|_| !draft.is_finished()) {
                return Err(broken(&error));
            }
        }
        if draft.is_finished() {
            doze::expect_packets(None);
            // The answer is whole whether or not the response ends in time.
            let _ = timeout(LINGER, async { while let Ok(Some(_)) = response.chunk().await {} }).await;
            // The connection goes back to the pool from a task of its own, which must run before the next request.
            tokio::task::yield_now().await;
        }
        self.batch_end = (!draft.is_blank()).then(|| Instant::now() + BATCH);
        self.response = Some(response);
        Ok(())
    }

    /// Decodes one chunk, or with `None` the end of the stream.
    fn take(&mut self, chunk: Option<Bytes>, draft: &mut Draft) -> Result<(), ProviderError> {
        let Self { decoding, splitter, .. } = self;
        let event = |data: &[u8]| decoding.event(data, draft);
        if let Some(chunk) = chunk {
            return splitter.feed(&chunk, event);
        }
        // A last event may lack its blank line. If it is only half there, the stream was cut.
        if let Err(error) = splitter.feed(b"\n\n", event)
            && error.raw.is_some()
        {
            return Err(error);
        }
        decoding.end(draft)?;
        if draft.is_finished() { Ok(()) } else { Err(ProviderError::cut_short()) }
    }
}

/// A stretch of a fast stream. It is gathered by a task of its own, which is cheaper to wake for each token than the
/// session, and is then decoded in one go.
struct Batch {
    response: Response,
    bytes: Vec<u8>,
    error: Option<reqwest::Error>,
    /// Its time was up, and had brought many chunks.
    is_fast: bool,
}

impl Batch {
    async fn gather(mut response: Response, end: Instant) -> Self {
        let (mut bytes, mut chunks) = (Vec::with_capacity(BATCH_BYTES + (2 << 10)), 0);
        let gathering = async {
            while bytes.len() < BATCH_BYTES
                && let Some(chunk) = response.chunk().await?
            {
                bytes.extend_from_slice(&chunk);
                chunks += 1;
            }
            Ok(())
        };
        let ended = timeout_at(end, gathering).await.ok();
        Self { response, bytes, is_fast: ended.is_none() && chunks >= FAST_CHUNKS, error: ended.and_then(Result::err) }
    }
}

/// A success whose body is a document: an error in disguise, or some other site's page.
fn not_a_stream(provider: &str, body: &str) -> ProviderError {
    if serde_json::from_str::<serde_json::Value>(body).is_ok_and(|json| !json["error"].is_null()) {
        return ProviderError::reported(provider, None, &HeaderMap::new(), body);
    }
    let message = "the server answered with a document, not an event stream. Check the provider's baseUrl and api";
    ProviderError { raw: Some(body.to_owned()), ..ProviderError::new(Fault::Permanent, message) }
}

fn broken(error: &reqwest::Error) -> ProviderError {
    ProviderError::new(Fault::Transient, format!("the connection broke mid-answer: {}", root_cause(error)))
}

fn silence(limit: Duration) -> ProviderError {
    ProviderError::new(Fault::Transient, format!("the server sent nothing for {} s", limit.as_secs_f64()))
}

/// The innermost error's text, which for a failed request is the one that says why.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
