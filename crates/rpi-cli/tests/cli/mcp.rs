//! MCP servers, over both transports.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use testkit::terminal::Terminal;
use testkit::{Api, Reply};

use crate::rpc::Rpc;
use crate::support::{KEY, PIXEL, Scratch, eventually, scripted};

/// A server with a few tools, and `extra` more that only take up room. It speaks lines or HTTP, as its client does.
#[derive(Clone)]
struct Mock {
    port: u16,
    extra: usize,
    /// The methods and headers that it has seen.
    heard: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    fn start(extra: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { port: listener.local_addr().unwrap().port(), extra, heard: Arc::default() };
        let serving = mock.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let serving = serving.clone();
                std::thread::spawn(move || serving.serve(socket));
            }
        });
        mock
    }

    /// A process that makes noise on both streams, leaves a child behind, and relays to this server.
    fn over_stdio(&self) -> Value {
        let relay = format!("exec 3<>/dev/tcp/127.0.0.1/{}; cat <&0 >&3 & cat <&3", self.port);
        let script = format!(
            "echo starting; yes noise | head -c 300000 >&2; echo $GIVEN$OPENAI_API_KEY > env; sleep 600 >&- 2>&- & echo $! > pid; {relay}; kill 0"
        );
        json!({ "command": "bash", "args": ["-c", script], "env": { "GIVEN": "${FROM_USER:-default}" } })
    }

    fn over_http(&self) -> Value {
        json!({ "url": format!("http://127.0.0.1:{}/mcp", self.port), "headers": { "x-token": "t-${FROM_USER:-1}" } })
    }

    fn has_heard(&self, text: &str) -> bool {
        self.heard.lock().unwrap().iter().any(|heard| heard == text)
    }

    fn serve(&self, mut socket: TcpStream) -> Option<()> {
        let mut reader = BufReader::new(socket.try_clone().ok()?);
        loop {
            let first = reader.by_ref().lines().next()?.ok()?;
            if let Ok(request) = first.parse() {
                self.answer(&request)?.iter().try_for_each(|message| writeln!(socket, "{message}")).ok()?;
                continue;
            }
            let headers: Vec<_> =
                reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let mut body =
                vec![0; headers.iter().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0)];
            reader.read_exact(&mut body).ok()?;
            self.heard.lock().unwrap().extend(headers);
            let messages = serde_json::from_slice(&body).ok().and_then(|request| self.answer(&request));
            let status = messages.as_ref().map_or(405, |messages| if messages.is_empty() { 202 } else { 200 });
            let events: String = messages.iter().flatten().map(|message| format!("data: {message}\n\n")).collect();
            write!(
                socket,
                "HTTP/1.1 {status} X\r\ncontent-type: text/event-stream\r\ncontent-length: {}\r\n\r\n{events}",
                events.len()
            )
            .ok()?;
        }
    }

    /// `None` to die.
    fn answer(&self, request: &Value) -> Option<Vec<Value>> {
        let (method, params) = (request["method"].as_str()?, &request["params"]);
        self.heard.lock().unwrap().push(method.to_owned());
        let tool = |name: &str, about: &str| json!({ "name": name, "description": about, "inputSchema": { "type": "object" } });
        let filler = (0..self.extra).map(|number| tool(&format!("filler{number}"), &"Does nothing. ".repeat(30)));
        let result = match (method, params["name"].as_str()) {
            ("initialize", _) => json!({
                "protocolVersion": "2025-06-18", "capabilities": { "tools": {}, "resources": {} },
                "serverInfo": { "name": "mock", "version": "1" },
            }),
            ("tools/list", _) if params["cursor"].is_null() => {
                json!({ "tools": [tool("echo", "Repeats words."), tool("a.picture", "")], "nextCursor": "2" })
            }
            ("tools/list", _) => {
                json!({ "tools": filler.chain([tool("slow", ""), tool("die", "")]).collect::<Value>() })
            }
            ("tools/call", Some("echo")) => json!({ "content": [], "structuredContent": params["arguments"] }),
            ("tools/call", Some("a.picture")) => {
                json!({ "content": [{ "type": "image", "mimeType": "image/png", "data": PIXEL }] })
            }
            ("tools/call", Some("slow")) => {
                let progress = json!({ "progressToken": params["_meta"]["progressToken"], "progress": 1, "total": 4, "message": "busy" });
                return Some(vec![json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": progress })]);
            }
            ("tools/call", _) => return None,
            ("resources/list", _) => json!({ "resources": [{ "uri": "mock://a", "name": "A" }] }),
            ("resources/templates/list", _) => json!({ "resourceTemplates": [] }),
            ("resources/read", _) => json!({ "contents": [{ "uri": params["uri"], "text": "Resource A." }] }),
            _ => return Some(Vec::new()),
        };
        Some(vec![json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })])
    }
}

fn configure(scratch: &Scratch, servers: Value) {
    scratch.global("mcp.json", json!({ "mcpServers": servers }).to_string());
}

#[test]
fn tools_and_resources_work_over_both_transports_and_servers_end_with_rpi() {
    let calls = Reply::tool("mcp__web__echo", json!({ "n": 1 }))
        .call("mcp__own__a_picture", json!({}))
        .call("mcp_resources", json!({ "server": "own" }))
        .call("mcp_resources", json!({ "server": "web", "uri": "mock://a" }));
    let (scratch, server) = scripted(Api::Messages, [calls, Reply::text("ok")]);
    let mock = Mock::start(0);
    configure(&scratch, json!({ "own": mock.over_stdio(), "web": mock.over_http() }));
    assert_eq!(scratch.run_with(&[("FROM_USER", "7"), ("OPENAI_API_KEY", KEY)], &["-p", "go"]).ok().stderr, "");
    assert_eq!(server.request(0).tool_names().len(), 4 + 2 * 4 + 1);
    assert_eq!(
        server.last().transcript()[5..],
        ["T {\"n\":1}", "T (an image)", "image", "T mock://a  A\n", "T Resource A."]
    );
    assert!(mock.has_heard("x-token: t-7") && scratch.read("env") == "7\n");
    eventually("its child ends", || !testkit::is_running(scratch.read("pid").trim().parse().unwrap()));
}

#[test]
fn progress_is_shown_and_an_interrupt_reaches_the_server() {
    let (scratch, _server) = scripted(Api::Messages, [Reply::tool("mcp__own__slow", json!({}))]);
    let mock = Mock::start(0);
    configure(&scratch, json!({ "own": mock.over_stdio() }));
    let mut rpc = Rpc::start(&scratch, &[]);
    rpc.send_prompt("go");
    assert_eq!(rpc.event("tool_execution_update")["partialResult"]["content"][0]["text"], "1/4 busy");
    rpc.get("abort");
    rpc.settles("aborted");
    eventually("the server hears of it", || mock.has_heard("notifications/cancelled"));
    assert!(
        rpc.call("execute_command", json!({ "command": "/mcp" }))["text"].as_str().unwrap().starts_with("own: 4 tools")
    );
}

#[test]
fn a_dead_hung_or_broken_server_costs_one_warning_each() {
    let die = || Reply::tool("mcp__own__die", json!({}));
    let (scratch, server) =
        scripted(Api::Messages, [die(), die(), Reply::bash("sleep 0.5"), Reply::text("ok"), Reply::text("again")]);
    let shell = |script: &str| json!({ "command": "sh", "args": ["-c", script] });
    let others =
        [shell("echo no licence >&2"), shell("sleep 600"), json!({ "command": "/none" }), json!({ "url": "${UNSET}" })];
    let [crashed, hung, missing, unset] = others;
    configure(
        &scratch,
        json!({ "own": Mock::start(0).over_stdio(), "crashed": crashed, "hung": hung, "missing": missing, "unset": unset }),
    );
    let output = scratch
        .run(&["-p", "go", "on"])
        .warns("no licence")
        .warns("hung is still starting")
        .warns("cannot start `/none`")
        .warns("UNSET");
    assert!(
        output.stderr.lines().all(|line| output.stderr.matches(line.split(' ').nth(4).unwrap()).count() == 1),
        "{output:?}"
    );
    assert!(
        server.last().results()[1].contains("is not running")
            && server.last().prefix().starts_with(&server.request(0).prefix())
    );
}

#[test]
fn a_file_as_people_write_it_starts_what_they_meant_and_shows_no_key() {
    let (scratch, _server) = scripted(Api::Messages, [Reply::text("a"), Reply::text("b")]);
    let says = json!({ "command": "sh", "args": ["-c", "echo bad key ${MY_TOKEN} >&2"] });
    configure(&scratch, json!({ "says": says, "off": { "command": "/none", "enabled": false } }));
    let output = scratch.run_with(&[("MY_TOKEN", "0123456789-abcdefgh")], &["-p", "go"]).warns("bad key [masked");
    assert!(!output.stderr.contains("/none"), "{output:?}");
    scratch.global("mcp.json", json!({ "says": says }).to_string());
    scratch.run(&["-p", "go"]).warns("servers go under `mcpServers`");
}

#[test]
fn large_definitions_are_searched_and_the_prefix_stays() {
    let search = Reply::tool("mcp_search", json!({ "query": "repeat words" }));
    let call = Reply::tool("mcp_call", json!({ "tool": "mcp__big__echo", "arguments": { "n": 2 } }));
    let (scratch, server) = scripted(Api::Responses, [search, call, Reply::text("ok")]);
    let mut direct = Mock::start(0).over_http();
    direct["exposure"] = "direct".into();
    configure(&scratch, json!({ "big": Mock::start(60).over_http(), "own": direct }));
    scratch.run(&["-nbt", "-p", "go"]).ok();
    assert_eq!(server.last().tool_names()[3..], ["mcp__own__die", "mcp_search", "mcp_call", "mcp_resources"]);
    assert!(
        server.last().results()[0].starts_with(r#"{"name":"mcp__big__echo""#)
            && server.last().results()[1] == r#"{"n":2}"#
    );
    assert!(server.last().prefix().starts_with(&server.request(0).prefix()));
}

#[test]
fn servers_are_added_listed_and_removed_and_a_projects_need_trust() {
    let (scratch, server) = scripted(Api::Messages, [Reply::text("a"), Reply::text("b")]);
    let url = Mock::start(0).over_http()["url"].as_str().unwrap().to_owned();
    scratch.run(&["mcp", "add", "files", "-e", "A=1", "--", "npx", "-y", "x"]).ok();
    scratch.run(&["mcp", "add", "web", "--project", "-H", "x-a: 1", &url]).ok();
    assert_eq!(
        scratch.run(&["mcp", "list"]).ok().stdout,
        format!("web    project, not trusted  {url}\nfiles  global                npx -y x\n")
    );
    scratch.run(&["mcp", "remove", "files"]).ok();
    scratch.run(&["mcp", "remove", "files"]).fails(1, "no MCP server `files`");
    scratch.run(&["-p", "go"]).warns("not trusted");
    scratch.run(&["-a", "-p", "go"]).ok();
    assert_eq!([0, 1].map(|index| server.request(index).tool_names().len()), [4, 9]);
}

#[test]
fn the_interface_opens_before_a_server_answers_and_shows_its_state() {
    let (scratch, _server) = scripted(Api::Messages, []);
    configure(&scratch, json!({ "slow": { "command": "sleep", "args": ["600"] } }));
    let mut terminal = Terminal::spawn(scratch.command(&[]).env("TERM", "xterm-256color"), 80, 24);
    terminal.wait_for("medium");
    terminal.enter("/mcp");
    terminal.wait_for("slow: starting");
}

#[test]
fn an_editor_can_pass_servers() {
    let (scratch, server) = scripted(Api::Messages, [Reply::text("ok")]);
    let mut editor = crate::acp::Editor::start(&scratch, &[], false);
    let passed = json!({ "type": "http", "name": "ed", "url": Mock::start(0).over_http()["url"], "headers": [] });
    let session =
        editor.request("session/new", json!({ "cwd": scratch.project, "mcpServers": [passed] }))["result"]["sessionId"]
            .clone();
    editor.request("session/prompt", crate::acp::prompt(&session, "go"));
    assert!(server.last().tool_names().contains(&"mcp__ed__echo"));
}
