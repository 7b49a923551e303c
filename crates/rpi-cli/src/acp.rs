//! `--mode acp`: version 1 of the Agent Client Protocol, which is JSON-RPC on stdin and stdout.
//!
//! This loop opens sessions and routes requests. Each session has a task of its own, so none waits for another.

mod content;
mod editor;
mod thread;
mod updates;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use rpi_extensions::mcp::ServerConfig;
use rpi_harness::SessionHandle;
use rpi_protocol::{Command, Error, ErrorCode};
use rpi_tools::FileAccess;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use self::editor::Editor;
use self::thread::{Request, Thread};
use crate::args::Args;
use crate::config::Environment;
use crate::failure::Failure;
use crate::host::CliHost;
use crate::launch::{Audience, launch};
use crate::peer::Peer;
use crate::stdio::Output;
use crate::{signals, stdio};

const VERSION: u32 = 1;
const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;

pub(crate) async fn run(env: Arc<Environment>, args: Args) -> Result<(), Failure> {
    let (peer, lines) = Peer::new();
    let mut agent =
        Agent { env, args, peer: Arc::new(peer), files: FileCapabilities::default(), threads: HashMap::new() };
    let result = signals::unless_terminated(agent.serve(lines)).await;
    let mut closed = Ok(());
    for (session, _) in agent.threads.into_values() {
        closed = closed.and(session.attach().call(Command::Close).await.map(drop));
    }
    result.and(closed.map_err(Failure::from))
}

struct Agent {
    env: Arc<Environment>,
    args: Args,
    peer: Arc<Peer>,
    files: FileCapabilities,
    threads: HashMap<String, (SessionHandle, mpsc::UnboundedSender<Request>)>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FileCapabilities {
    read_text_file: bool,
    write_text_file: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Open {
    cwd: PathBuf,
    session_id: Option<String>,
    #[serde(default)]
    mcp_servers: Vec<McpServer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct McpServer {
    name: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Vec<String>,
    env: Vec<Pair>,
    url: Option<String>,
    headers: Vec<Pair>,
}

#[derive(Deserialize)]
struct Pair {
    name: String,
    value: String,
}

impl From<McpServer> for (String, ServerConfig) {
    fn from(McpServer { name, kind, command, args, env, url, headers }: McpServer) -> Self {
        let [env, headers] =
            [env, headers].map(|pairs| pairs.into_iter().map(|pair| (pair.name, pair.value)).collect());
        (name, ServerConfig { kind, command, args, env, url, headers, ..ServerConfig::default() })
    }
}

impl Agent {
    async fn serve(&mut self, mut lines: mpsc::UnboundedReceiver<Value>) -> Result<(), Failure> {
        let (mut input, mut out) = (stdio::input(), Output::default());
        loop {
            tokio::select! {
                biased;
                Some(line) = lines.recv() => out.line(&line),
                line = input.recv() => match line {
                    Some(Ok(message)) => self.receive(message).await,
                    Some(Err(problem)) => self.peer.send(failure(&Value::Null, PARSE_ERROR, &problem)),
                    None => return out.flush().await,
                },
            }
            if lines.is_empty() || out.is_large() {
                out.flush().await?;
            }
        }
    }

    async fn receive(&mut self, message: Value) {
        let Some(method) = message["method"].as_str() else {
            match message["id"].as_str().map(str::to_owned) {
                // An answer that comes too late is of no use.
                Some(id) => _ = self.peer.answer(&id, message),
                None if message.get("error").is_some() => {}
                None => self.peer.send(failure(&message["id"], INVALID_REQUEST, "a request needs a method")),
            }
            return;
        };
        let request =
            Request { id: message.get("id").cloned(), method: method.to_owned(), params: message["params"].clone() };
        let id = request.id.clone();
        if let Some(result) = self.route(request).await.transpose() {
            respond(&self.peer, id.as_ref(), result);
        }
    }

    /// `None` if a session's task will answer.
    async fn route(&mut self, request: Request) -> Result<Option<Value>, Error> {
        let id = match request.method.as_str() {
            "initialize" => {
                self.files = parse(&request.params["clientCapabilities"]["fs"]).unwrap_or_default();
                return Ok(Some(capabilities(&request.params)));
            }
            // Keys are read anew for each session, so there is nothing to do here.
            "authenticate" => return Ok(Some(json!({}))),
            "session/list" => return self.list(request.params["cwd"].as_str()).map(Some),
            "session/new" | "session/load" | "session/resume" => self.open(parse(&request.params)?).await?,
            method if method.starts_with("session/") => {
                request.params["sessionId"].as_str().unwrap_or_default().to_owned()
            }
            method => return Err(unknown_method(method)),
        };
        let unknown = || Error::new(ErrorCode::NotFound, format!("the session `{id}` is not open"));
        if request.method == "session/close" {
            let (session, _) = self.threads.remove(&id).ok_or_else(unknown)?;
            return session.attach().call(Command::Close).await.map(|_| Some(json!({})));
        }
        self.threads.get(&id).and_then(|(_, requests)| requests.send(request).ok()).ok_or_else(unknown)?;
        Ok(None)
    }

    /// Returns the session's id.
    async fn open(&mut self, open: Open) -> Result<String, Error> {
        if let Some(id) = open.session_id.as_ref().filter(|id| self.threads.contains_key(*id)) {
            return Ok(id.clone());
        }
        let mut args = self.args.clone();
        args.session.select(open.session_id);
        args.mcp_servers = open.mcp_servers.into_iter().map(Into::into).collect();
        let session = launch(self.env.in_folder(&open.cwd)?, &args, Audience::Program).await?;
        let mut client = session.attach();
        client.call(Command::CheckModel).await?;
        let state = client.snapshot().await?.state;
        let editor = Arc::new(Editor { peer: self.peer.clone(), session_id: state.session_id.clone() });
        // An editor that holds only half of the files' truth would leave `edit` unusable, so it gets none.
        let holds_files = self.files.read_text_file && self.files.write_text_file;
        session.set_file_access(FileAccess::new(editor.clone(), holds_files, holds_files));
        let (id, (sender, requests)) = (state.session_id.clone(), mpsc::unbounded_channel());
        tokio::spawn(Thread::new(client, editor, state).run(requests));
        self.threads.insert(id.clone(), (session, sender));
        Ok(id)
    }

    fn list(&self, cwd: Option<&str>) -> Result<Value, Error> {
        let env = cwd.map_or_else(|| Ok(self.env.clone()), |cwd| self.env.in_folder(cwd.as_ref()))?;
        let sessions = CliHost::new(env, self.args.clone(), false).first_settings()?.store.list(cwd.is_none(), None);
        let rows = sessions.into_iter().map(|session| {
            let updated = jiff::Timestamp::from_millisecond(session.modified_at as i64).unwrap_or_default().to_string();
            json!({ "sessionId": session.id, "cwd": session.cwd, "title": session.name.unwrap_or(session.first_prompt), "updatedAt": updated })
        });
        Ok(json!({ "sessions": rows.collect::<Value>() }))
    }
}

fn capabilities(params: &Value) -> Value {
    let mut login = json!({ "id": "api-key", "name": "API key", "description": "Run `rpi auth login` in a terminal" });
    if params["clientCapabilities"]["auth"]["terminal"] == true {
        // The editor adds these to its own command line, and the interface then offers its set-up.
        (login["type"], login["args"]) = ("terminal".into(), json!(["--mode", "text"]));
    }
    json!({
        "protocolVersion": VERSION,
        "agentInfo": { "name": "rpi", "version": env!("CARGO_PKG_VERSION") },
        "authMethods": [login],
        "agentCapabilities": {
            "loadSession": true,
            "mcpCapabilities": { "http": true },
            "promptCapabilities": { "image": true, "embeddedContext": true },
            "sessionCapabilities": { "list": {}, "resume": {}, "close": {} },
        },
    })
}

/// A notification has no id, and gets no response.
fn respond(peer: &Peer, id: Option<&Value>, result: Result<Value, Error>) {
    let Some(id) = id else { return };
    peer.send(match result {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err(error) => {
            let code = match error.code {
                ErrorCode::NoCredential => -32000,
                ErrorCode::NotFound => -32002,
                ErrorCode::Unsupported => -32601,
                ErrorCode::Invalid => -32602,
                _ => -32603,
            };
            failure(id, code, &error.message)
        }
    });
}

fn failure(id: &Value, code: i32, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
}

fn parse<T: DeserializeOwned>(params: &Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(params)
        .map_err(|error| Error::new(ErrorCode::Invalid, format!("invalid params: {error}")))
}

fn unknown_method(method: &str) -> Error {
    Error::new(ErrorCode::Unsupported, format!("unknown method: {method}"))
}
