//! A model server on loopback that follows a script, and is as strict as the real ones.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;

use serde_json::json;

use crate::reply::{Ending, Literal};
use crate::{Api, PATIENCE, Reply, Request, rules, stream};

/// Serves all three APIs. A request that breaks their rules gets a 400, and fails the test when the server is dropped.
pub struct Server {
    pub url: String,
    shared: Arc<Shared>,
}

/// Refusals to turn on. A refused request is not shown to the script, and is no failure of the test.
#[derive(Clone, Default)]
pub struct Strictness {
    /// Larger requests overflow.
    pub window: Option<u64>,
    /// `/v1/models` states the window, as llama.cpp's does.
    pub tells_window: bool,
    /// Thinking is refused once anything before it has changed.
    pub binds_thinking: bool,
    /// The base64 of an image that cannot be processed.
    pub bad_image: Option<String>,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    script: Box<dyn FnMut(&Request) -> Reply + Send>,
    strictness: Strictness,
    requests: Vec<Request>,
    refusals: Vec<String>,
    violations: Vec<String>,
    stopped: bool,
}

impl Server {
    /// Gives these replies in order. Any further request gets a 400.
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies = replies.into_iter().collect::<Vec<_>>().into_iter();
        Self::with(move |_| replies.next().unwrap_or_else(|| bad_request("the script has run out")))
    }

    pub fn with(script: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = State {
            script: Box::new(script),
            strictness: Strictness::default(),
            requests: Vec::new(),
            refusals: Vec::new(),
            violations: Vec::new(),
            stopped: false,
        };
        let shared = Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() });
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), shared: shared.clone() };
        thread::spawn(move || {
            for (number, socket) in listener.incoming().flatten().take_while(|_| !shared.lock().stopped).enumerate() {
                let shared = shared.clone();
                socket.set_nodelay(true).unwrap();
                // An error here only means that the client hung up.
                thread::spawn(move || shared.serve(socket, number));
            }
        });
        server
    }

    pub fn strict(self, strictness: Strictness) -> Self {
        self.shared.lock().strictness = strictness;
        self
    }

    /// The accepted requests so far.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.lock().requests.clone()
    }

    /// The accepted request with this index, once it has come.
    #[track_caller]
    pub fn request(&self, index: usize) -> Request {
        let pending = |state: &mut State| state.requests.len() <= index;
        let (state, _) = self.shared.changed.wait_timeout_while(self.shared.lock(), PATIENCE, pending).unwrap();
        let request = state.requests.get(index).cloned();
        drop(state);
        request.expect("the request never came")
    }

    #[track_caller]
    pub fn last(&self) -> Request {
        self.requests().pop().expect("no request came")
    }

    /// The messages of the refusals that [`Strictness`] caused.
    pub fn refusals(&self) -> Vec<String> {
        self.shared.lock().refusals.clone()
    }

    /// Serves one connection that the test has accepted itself, such as one over TLS.
    pub fn serve(&self, connection: impl Read + Write) -> io::Result<()> {
        self.shared.serve(connection, usize::MAX)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let Ok(mut state) = self.shared.state.lock() else { return };
        state.stopped = true;
        let violations = std::mem::take(&mut state.violations);
        drop(state);
        // Wakes the listener, so that it ends.
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
        assert!(violations.is_empty() || thread::panicking(), "requests broke the API's rules: {violations:#?}");
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn serve(&self, socket: impl Read + Write, connection: usize) -> io::Result<()> {
        let mut socket = BufReader::new(socket);
        loop {
            let mut lines = socket.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let Some(first) = lines.next() else { return Ok(()) };
            let path = first.split(' ').nth(1).unwrap_or_default().to_owned();
            let pair =
                |line: String| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()));
            let headers: BTreeMap<_, _> = lines.filter_map(pair).collect();
            let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
            socket.read_exact(&mut body)?;

            let endpoints = ["/v1/messages", "/chat/completions", "/responses"];
            let Some(position) = endpoints.iter().position(|endpoint| path.ends_with(endpoint)) else {
                write_literal(socket.get_mut(), &self.other(&path))?;
                continue;
            };
            // A client that is killed while it sends its headers leaves a request without a body.
            if body.is_empty() && socket.fill_buf()?.is_empty() {
                return Ok(());
            }
            let json = serde_json::from_slice(&body).unwrap_or_default();
            let request = Request { api: Api::ALL[position], path, headers, json, connection };
            if !write_reply(socket.get_mut(), &request, &self.answer(&request))? {
                return Ok(());
            }
        }
    }

    fn answer(&self, request: &Request) -> Reply {
        let mut state = self.lock();
        if let Err(violation) = rules::check(request) {
            state.violations.push(format!("{violation}: {:#?}", request.transcript()));
            return bad_request(&violation);
        }
        if let Some(refusal) = rules::refusal(request, &state.strictness) {
            state.refusals.push(refusal.clone());
            return bad_request(&refusal);
        }
        state.requests.push(request.clone());
        self.changed.notify_all();
        (state.script)(request)
    }

    fn other(&self, path: &str) -> Literal {
        let strictness = self.lock().strictness.clone();
        let model =
            json!({ "id": "served", "meta": { "n_ctx": strictness.window.filter(|_| strictness.tells_window) } });
        let status = if path.ends_with("/v1/models") { 200 } else { 404 };
        Literal { status, headers: Vec::new(), body: json!({ "data": [model] }).to_string() }
    }
}

fn bad_request(message: &str) -> Reply {
    Reply::status(400, &json!({ "error": { "type": "invalid_request_error", "message": message } }).to_string())
}

/// Returns whether the connection stays open.
fn write_reply(socket: &mut impl Write, request: &Request, reply: &Reply) -> io::Result<bool> {
    if let Some(literal) = &reply.literal {
        return if literal.status == 0 { Ok(false) } else { write_literal(socket, literal).map(|()| true) };
    }
    let chunks = |events: &[String]| events.iter().map(|it| format!("{:x}\r\n{it}\r\n", it.len())).collect::<String>();
    let mut events = stream::events(request, reply);
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
    send(socket, head.to_owned() + &chunks(&events.content))?;
    match &reply.ending {
        Ending::Normal => {}
        Ending::Hold(gate) => gate.pass(),
        Ending::Disconnect => return Ok(false),
        Ending::Error(kind) => events.ending = vec![stream::error(request, kind)],
    }
    send(socket, chunks(&events.ending) + "0\r\n\r\n").map(|()| true)
}

fn write_literal(socket: &mut impl Write, Literal { status, headers, body }: &Literal) -> io::Result<()> {
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    send(socket, format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()))
}

fn send(socket: &mut impl Write, text: String) -> io::Result<()> {
    socket.write_all(text.as_bytes())?;
    socket.flush()
}
