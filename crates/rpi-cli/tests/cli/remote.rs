//! `--server` and `--connect`, on loopback.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::json;
use testkit::terminal::Terminal;
use testkit::{Api, Gate, PATIENCE, Reply};

use crate::sessions::echoing;
use crate::support::{Running, Scratch, eventually, scripted};

struct Remote {
    process: Running,
    address: String,
    token: String,
    /// The client's machine, which has nothing set up.
    client: Scratch,
}

impl Remote {
    fn start(scratch: &Scratch, flags: &[&str]) -> Self {
        let mut process = scratch.start(&[&["--server", "--port", "0"], flags].concat());
        let address = process.line().trim().strip_prefix("rpi-server listening on ").unwrap().to_owned();
        let token = process.line().trim().strip_prefix("token: ").unwrap().to_owned();
        Self { process, address, token, client: Scratch::new() }
    }

    fn command(&self, address: &str, flags: &[&str]) -> std::process::Command {
        let mut command = self.client.command(&[&["--connect", address], flags].concat());
        command.env("RPI_SERVER_TOKEN", &self.token).env("TERM", "xterm-256color");
        command
    }

    fn connect(&self, flags: &[&str]) -> Running {
        Running::start(&mut self.command(&self.address, flags))
    }
}

/// Passes bytes both ways, remembers them, and can cut its connections.
#[derive(Clone)]
struct Relay {
    address: String,
    target: Arc<Mutex<String>>,
    sockets: Arc<Mutex<Vec<TcpStream>>>,
    seen: Arc<Mutex<Vec<u8>>>,
}

impl Relay {
    fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, target) = (listener.local_addr().unwrap().to_string(), Arc::new(Mutex::new(target.to_owned())));
        let relay = Self { address, target, sockets: Arc::default(), seen: Arc::default() };
        let shared = relay.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&*shared.target.lock().unwrap()) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to, seen) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), shared.seen.clone());
                    shared.sockets.lock().unwrap().push(from.try_clone().unwrap());
                    std::thread::spawn(move || {
                        let mut bytes = [0; 4096];
                        while let Ok(size @ 1..) = from.read(&mut bytes)
                            && to.write_all(&bytes[..size]).is_ok()
                        {
                            seen.lock().unwrap().extend(&bytes[..size]);
                        }
                        to.shutdown(Shutdown::Both)
                    });
                }
            }
        });
        relay
    }

    fn cut(&self) {
        self.sockets.lock().unwrap().drain(..).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }
}

#[test]
fn the_work_happens_on_the_server_and_nothing_travels_in_clear() {
    let (scratch, model) =
        scripted(Api::Messages, [Reply::bash("echo made > there"), Reply::text("Secret answer."), Reply::text("ok")]);
    let remote = Remote::start(&scratch, &[]);
    assert!(remote.address.starts_with("127.0.0.1:"));
    let relay = Relay::to(&remote.address);
    let output =
        Running::start(&mut remote.command(&relay.address, &["--model", "m2", "-p", "Secret prompt"])).finish().ok();
    assert_eq!((&*output.stdout, &*scratch.read("there")), ("Secret answer.\n", "made\n"));
    let seen = String::from_utf8_lossy(&relay.seen.lock().unwrap()).into_owned();
    assert!(seen.len() > 1000 && !seen.contains("Secret") && !seen.contains(&remote.token));
    assert!(
        [&remote.client.home, &remote.client.project].iter().all(|folder| folder.read_dir().unwrap().next().is_none())
    );

    remote.connect(&["-c", "-p", "again"]).finish().ok();
    assert_eq!(json!([model.last().json["model"], model.last().transcript().len()]), json!(["m2", 5]));
    remote.connect(&["--sandbox", "read-only", "-p", "x"]).finish().fails(2, "cannot be used with");
    remote.process.signal("TERM");
    remote.process.finish().ok();
}

#[test]
fn a_wrong_token_or_certificate_or_garbage_gets_nothing() {
    let (scratch, model) = echoing(Api::Messages);
    let (remote, other) = (Remote::start(&scratch, &[]), Remote::start(&scratch, &[]));
    let with = |token: &str| remote.connect(&["--token", token, "-p", "hi"]).finish();
    with(&format!("{}{}", &other.token[..28], &remote.token[28..])).fails(1, "the server refused the token");
    with(&other.token).fails(1, "is not the one that issued this token");
    with("hunter2").fails(2, "that is no token");
    for garbage in [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0x16, 3, 1, 0xff, 0xff], &vec![0xaa; 1 << 20]] {
        let (mut socket, mut answer) = (TcpStream::connect(&remote.address).unwrap(), Vec::new());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let _ = socket
            .write_all(garbage)
            .and_then(|()| socket.shutdown(Shutdown::Write))
            .and_then(|()| socket.read_to_end(&mut answer));
        assert!(answer.len() <= 7, "at most a TLS alert");
    }
    assert!(model.requests().is_empty());
    let _silent = TcpStream::connect(&remote.address).unwrap();
    assert_eq!(with(&remote.token).ok().stdout, "HI\n");
}

#[test]
fn a_connection_that_is_cut_mid_stream_loses_and_repeats_nothing() {
    let gates = [Gate::default(), Gate::default()];
    let pieces: Vec<_> = (0..30_000).map(|number| format!("{number} ")).collect();
    let script = [
        Reply::pieces(pieces.clone()).call("bash", json!({ "command": "echo >> ran" })).hold(&gates[0]),
        Reply::text("end").hold(&gates[1]),
    ];
    let (scratch, _model) = scripted(Api::Completions, script);
    let remote = Remote::start(&scratch, &[]);
    let relay = Relay::to(&remote.address);
    let mut client = Running::start(&mut remote.command(&relay.address, &["--mode", "json", "go"]));
    for (gate, moment) in gates.iter().zip(["text_delta", "tool_execution_end"]) {
        client.until(|event| event["eventType"] == moment || event["type"] == moment);
        relay.cut();
        gate.open();
    }
    let events = client.finish().warns("Reconnecting").events();
    let deltas = events.iter().filter(|event| event["eventType"] == "text_delta");
    assert!(deltas.map(|event| event["delta"].as_str().unwrap()).collect::<String>() == pieces.concat() + "end");
    assert_eq!(
        (events.iter().filter(|event| event["type"] == "message_end").count(), &*scratch.read("ran")),
        (4, "\n")
    );
}

#[test]
fn a_run_outlives_its_client_and_several_can_watch_it() {
    let gate = Gate::default();
    let (scratch, model) =
        scripted(Api::Messages, [Reply::text("Thinking aloud").hold(&gate), Reply::text("Second answer")]);
    let remote = Remote::start(&scratch, &[]);
    let starter = remote.connect(&["--session-id", "s", "-p", "first prompt"]);
    model.request(0);
    starter.kill();
    let mut watchers = [&["-c"][..], &["--session", "s"]]
        .map(|flags| Terminal::spawn(&remote.command(&remote.address, flags), 80, 24));
    watchers.iter_mut().for_each(|watcher| watcher.wait_for("Thinking aloud"));
    gate.open();
    eventually("the run ends", || scratch.read(scratch.session()).contains("operation_finished"));
    watchers[0].enter("second prompt");
    watchers[1].wait_for("Second answer");
    assert_eq!(model.last().transcript(), ["U first prompt", "A Thinking aloud", "U second prompt"]);
}

#[test]
fn a_stalled_client_slows_no_one() {
    let gate = Gate::default();
    let long = Reply::pieces(std::iter::repeat_n("word ".repeat(2000), 300));
    let (scratch, model) = scripted(Api::Messages, [Reply::bash("true").hold(&gate), long, Reply::text("Other.")]);
    let remote = Remote::start(&scratch, &[]);
    let stalled = remote.connect(&["-p", "one"]);
    model.request(0);
    stalled.signal("STOP");
    gate.open();
    eventually("its run ends", || scratch.read(scratch.session()).contains("operation_finished"));
    assert_eq!(remote.connect(&["-p", "two"]).finish().ok().stdout, "Other.\n");
    stalled.signal("CONT");
    assert_eq!(stalled.finish().ok().stdout.len(), 3_000_001);
}

#[test]
fn a_prompt_on_the_command_line_never_takes_a_session_to_another_provider() {
    let (scratch, model) = echoing(Api::Messages);
    scratch.run(&["-p", "private"]).ok();
    let models = scratch.read(scratch.home.join(".rpi/agent/models.json"));
    scratch.global("models.json", models.replace("\"local\"", "\"other\""));
    let remote = Remote::start(&scratch, &[]);
    Terminal::spawn(&remote.command(&remote.address, &["-c", "on"]), 200, 24).wait_for("Choose a model");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn the_interface_finds_its_session_again_after_the_server_restarts() {
    let (scratch, model) = echoing(Api::Messages);
    let remote = Remote::start(&scratch, &[]);
    let relay = Relay::to(&remote.address);
    let mut terminal = Terminal::spawn(&remote.command(&relay.address, &["before"]), 80, 40);
    terminal.wait_for("BEFORE");
    eventually("the run ends", || scratch.read(scratch.session()).contains("operation_finished"));
    let restarted = Remote::start(&scratch, &["--token", &remote.token]);
    assert_eq!(restarted.token, remote.token);
    relay.target.lock().unwrap().clone_from(&restarted.address);
    remote.process.kill();
    terminal.wait_for("Reconnected");
    terminal.enter("after");
    terminal.wait_for("AFTER");
    assert_eq!(model.last().transcript(), ["U before", "A BEFORE", "U after"]);
}
