//! Saving, finding and continuing sessions, whatever has happened to their files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::{Api, Reply, Server};

use crate::rpc::Rpc;
use crate::support::{Running, Scratch, eventually, json_lines, scripted};

/// Answers each prompt with its own text, in capitals.
pub fn echoing(api: Api) -> (Scratch, Server) {
    let server = Server::with(|request| Reply::text(&request.transcript().last().unwrap()[2..].to_uppercase()));
    (Scratch::serving(&server, api), server)
}

fn listing(scratch: &Scratch, flags: &[&str]) -> Vec<Value> {
    serde_json::from_str(&scratch.run(&[&["sessions", "--json"], flags].concat()).ok().stdout).unwrap()
}

#[test]
fn a_session_is_a_private_version_4_file_that_stores_each_message_once() {
    let (scratch, _server) = echoing(Api::Messages);
    scratch.run(&["--session-id", "first", "-n", "My  work", "-p", "hello"]).ok();
    let (file, text) = (scratch.session(), scratch.read(scratch.session()));
    let folder = format!("--{}--", scratch.project.to_str().unwrap()[1..].replace('/', "-"));
    assert!(file.parent().unwrap().ends_with(folder) && file.to_str().unwrap().ends_with("Z_first.jsonl"), "{file:?}");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!((text.matches("hello").count(), text.matches("HELLO").count()), (1, 1));
    let lines = json_lines(&text);
    assert_eq!(json!([lines[0]["kind"], lines[0]["version"], lines[0]["cwd"]]), json!(["header", 4, scratch.project]));
    assert!(lines[1..].iter().zip(1..).all(|(line, seq)| line["seq"] == seq));
    assert_eq!(listing(&scratch, &[])[0]["name"], "My work");
}

#[test]
fn each_flag_finds_its_session() {
    let (scratch, server) = echoing(Api::Messages);
    let prompts = |flags: &[&str], prompt: &str| {
        scratch.run(&[flags, &["-p", prompt]].concat()).ok();
        server.last().transcript().iter().filter_map(|line| line.strip_prefix("U ")).collect::<String>()
    };
    assert_eq!(prompts(&["--session-id", "alpha"], "a"), "a");
    assert_eq!(prompts(&["--session-id", "alphabet"], "b"), "b");
    assert_eq!(prompts(&["--session-id", "alpha"], "c"), "ac");
    assert_eq!(prompts(&["--no-session", "-c"], "d"), "d");
    assert_eq!(prompts(&["--session", "bet"], "e"), "be");
    assert_eq!(prompts(&["--fork", "alpha"], "f"), "acf");
    assert_eq!(prompts(&["--session", "alpha"], "g"), "acg");
    assert_eq!(scratch.sessions().len(), 3);

    let moved = scratch.temp.join("anywhere.txt");
    fs::rename(&scratch.sessions()[1], &moved).unwrap();
    assert_eq!(prompts(&["--session", moved.to_str().unwrap()], "h"), "beh");
    assert_eq!(prompts(&["--session-dir", "kept"], "i"), "i");
    assert_eq!(prompts(&["--session-dir", "kept", "-c"], "j"), "ij");
}

#[test]
fn continuing_never_picks_up_another_folders_session() {
    let (scratch, server) = echoing(Api::Messages);
    let run_in = |folder: &str, prompt: &str| {
        let folder = scratch.project.join(folder);
        fs::create_dir_all(&folder).unwrap();
        Running::start(scratch.command(&["-c", "-p", prompt]).current_dir(folder)).finish()
    };
    // Both have the same slug.
    run_in("a/b", "one").warns("no session to continue");
    run_in("a-b", "two").warns("no session to continue");
    run_in("a/b", "three").ok();
    assert_eq!(server.last().transcript(), ["U one", "A ONE", "U three"]);
    assert_eq!((listing(&scratch, &[]).len(), listing(&scratch, &["--all"]).len()), (0, 2));
}

#[test]
fn a_resumed_session_keeps_its_choices_and_sends_the_same_prefix() {
    for api in Api::ALL {
        let first = Reply::thinking("Hm.").call("read", json!({ "path": "a", "z": 0.1, "b": [1e300] }));
        let (scratch, server) = scripted(api, [first, Reply::thinking("So.").then_text("One."), Reply::text("Two.")]);
        scratch.run(&["--model", "m2:high", "-t", "read", "-p", "go"]).ok();
        scratch.run(&["-c", "-p", "on"]).ok();
        let [_, before, after] = &server.requests()[..] else { panic!() };
        assert!(after.prefix().starts_with(&before.prefix()));
        for key in ["model", "thinking", "reasoning", "reasoning_effort", "prompt_cache_key"] {
            assert_eq!(after.json[key], before.json[key]);
        }
    }
}

#[test]
fn a_session_can_change_model_and_provider() {
    let server = Server::with(|request| match request.transcript().last().unwrap().starts_with("U ") {
        true => Reply::thinking("Hm.").call("read", json!({ "path": "a" })),
        false => Reply::thinking("So.").then_text("Done."),
    });
    let scratch = Scratch::new();
    for api in Api::ALL.into_iter().chain(Api::ALL) {
        scratch.point_at(&server, api, json!({}));
        scratch.run(&["-c", "--model", "m", "-p", "go"]).ok();
    }
    scratch.run(&["-c", "--model", "m2", "-p", "go"]).ok();
    let count = |step: &str| server.last().transcript().iter().filter(|line| line.starts_with(step)).count();
    assert_eq!((count("call"), count("thinking")), (7, 1));
}

#[test]
fn damage_costs_only_the_damaged_line() {
    let tear = |text: &str| [text.as_bytes(), &"{\"kind\":\"entry\",\"x\":\"é".as_bytes()[..22]].concat();
    let zero = |text: &str| [text.as_bytes(), &[0; 5000]].concat();
    let in_line = |mark: &'static str, new: &'static str| {
        move |text: &str| {
            text.lines()
                .map(|line| format!("{}\n", if line.contains(mark) { new } else { line }))
                .collect::<String>()
                .into()
        }
    };
    let whole = &["U one", "A ONE", "U two", "A TWO", "U next"][..];
    type Damage<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let cases: [(Damage<'_>, _, _); 7] = [
        (&tear, "cut short", whole),
        (&zero, "cut short", whole),
        (&in_line("ONE", "{\"kind\": oops"), "line 6 is damaged", &["U one", "U two", "A TWO", "U next"]),
        (&in_line("header", "\0\0\0"), "", whole),
        (&|text| text.trim_end().into(), "", whole),
        (&|text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(), "", whole),
        (&|text| format!("{text}\n{{\"kind\":\"future\",\"seq\":90}}\n").into(), "", whole),
    ];
    for (damage, warning, context) in cases {
        let (scratch, server) = echoing(Api::Messages);
        scratch.run(&["-p", "one", "two"]).ok();
        scratch.write(scratch.session(), damage(&scratch.read(scratch.session())));
        scratch.run(&["-c", "-p", "next"]).warns(warning);
        assert_eq!(server.last().transcript(), context);
        scratch.run(&["-c", "-p", "last"]).ok();
        assert_eq!(server.last().transcript().len(), context.len() + 2);
        assert_eq!(scratch.session().with_extension("jsonl.torn").exists(), warning == "cut short");
    }
}

#[test]
fn a_file_that_is_no_session_is_left_alone() {
    let (scratch, _server) = echoing(Api::Messages);
    for (text, complaint) in [
        ("notes", "is not a session"),
        ("a\nb", "is not a session"),
        ("{\"kind\":\"header\",\"version\":5}\n", "version 5"),
    ] {
        scratch.write("file", text);
        scratch.run(&["--session", "file", "-p", "hi"]).fails(1, complaint);
        assert_eq!(scratch.read("file"), text);
    }
}

#[test]
fn a_second_process_is_refused_and_can_fork() {
    let (scratch, server) = scripted(Api::Messages, [Reply::text("Busy").stall(), Reply::text("ok")]);
    let _first = scratch.start(&["--session-id", "s", "-p", "one"]);
    server.request(0);
    scratch.run(&["-c", "-p", "two"]).fails(1, "rpi --fork");
    assert_eq!(listing(&scratch, &[])[0]["open"], true);
    scratch.run(&["--fork", "s", "-p", "two"]).ok();
    assert_eq!(server.last().transcript(), ["U one", "U two"]);
}

#[test]
fn an_id_is_taken_before_its_session_has_a_file() {
    let (scratch, server) = echoing(Api::Messages);
    let start = || {
        let mut rpc = Rpc::start(&scratch, &["--session-id", "s"]);
        rpc.call("get_state", json!({}));
        rpc
    };
    let second = |prompt| scratch.run(&["--session-id", "s", "-p", prompt]);
    // One that ends with no prompt leaves the id free.
    drop(start());
    let mut first = start();
    second("early").fails(1, "another rpi has this session open");
    first.prompt("one");
    second("busy").fails(1, "rpi --fork");
    drop(first);
    second("two").ok();
    assert_eq!(server.last().transcript(), ["U one", "A ONE", "U two"]);
    let root = scratch.session().ancestors().nth(2).unwrap().to_owned();
    assert_eq!(fs::read_dir(root).unwrap().count(), 1, "only the session's folder is left");
}

#[test]
fn a_disk_that_fills_is_an_error_and_leaves_a_whole_file() {
    let (scratch, server) = scripted(Api::Messages, [Reply::text(&"long ".repeat(2000)), Reply::text("ok")]);
    // A limit on the size of files makes a write stop partway, as a full disk does.
    let (rpi, mut limited) = (scratch.command(&[]), Command::new("sh"));
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 6; exec \"$0\" -p one </dev/null"])
        .arg(rpi.get_program())
        .current_dir(&scratch.project);
    limited.env_clear().envs(rpi.get_envs().map(|(name, value)| (name, value.unwrap())));
    assert_eq!(Running::start(&mut limited).finish().fails(1, "cannot save").stdout, "");
    assert_eq!(scratch.run(&["-c", "-p", "two"]).ok().stderr, "");
    assert_eq!(server.last().transcript(), ["U one", "U two"]);
}

#[test]
fn an_answer_in_progress_survives_a_kill() {
    let (scratch, server) = scripted(Api::Messages, [Reply::text("Saved so far ").stall(), Reply::text("ok")]);
    let running = scratch.start(&["-p", "go"]);
    server.request(0);
    eventually("the answer is saved", || scratch.read(scratch.session()).contains("Saved so far"));
    running.kill();
    scratch.run(&["-c", "-p", "on"]).ok();
    assert_eq!(server.last().transcript()[..2], ["U go", "A Saved so far"]);
}

#[test]
fn after_a_kill_at_any_moment_nothing_finished_is_lost_and_nothing_runs_twice() {
    let mut step = 0;
    let server = Server::with(move |request| {
        step += 1;
        let last = request.transcript().last().unwrap() == "U finish";
        if last {
            Reply::text("Done.")
        } else {
            Reply::text(&format!("step-{step}")).call("bash", json!({ "command": format!("echo {step} >> ran") }))
        }
    });
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(7));
    let mut announced = Vec::new();
    for round in 0..30 {
        scratch.point_at(&server, Api::ALL[round % 3], json!({}));
        let mut running = scratch.start(&["--session-id", "s", "--mode", "json", &format!("round-{round}")]);
        (0..random.usize(0..30)).for_each(|_| _ = running.until(|_| true));
        std::thread::sleep(Duration::from_micros(random.u64(0..3000)));
        let events = running.kill().stdout;
        let ended =
            events.lines().filter_map(|line| line.parse::<Value>().ok()).filter(|event| event["type"] == "message_end");
        announced.extend(ended.map(|event| event["messageId"].clone()));
    }
    scratch.run(&["--session-id", "s", "-p", "finish"]).ok();

    let stored = json_lines(&scratch.read(scratch.session()));
    assert!(announced.len() > 30 && announced.iter().all(|id| stored.iter().any(|line| line["id"] == *id)));
    let count = |kind: &str| stored.iter().filter(|line| line["type"] == kind).count();
    assert_eq!(count("operation_started"), count("operation_finished"));
    let (ran, seen) = (scratch.read("ran"), server.last().transcript());
    assert!(ran.lines().all(
        |step| ran.lines().filter(|other| *other == step).count() == 1 && seen.contains(&format!("A step-{step}"))
    ));
    let sent: Vec<_> = server
        .requests()
        .iter()
        .flat_map(|request| request.transcript())
        .filter(|line| line.starts_with("U round"))
        .collect();
    assert!(sent.iter().all(|prompt| seen.contains(prompt)));
}

#[test]
fn a_listing_keeps_long_sessions_names_and_gets_past_damaged_files() {
    let (scratch, _server) = echoing(Api::Messages);
    scratch.run(&["--session-id", "plain", "-p", "first\nprompt"]).ok();
    scratch.run(&["--session-id", "named", "-n", "Kept", "-p", "short", &"long ".repeat(10_000)]).ok();
    let folder = scratch.sessions()[0].parent().unwrap().to_owned();
    scratch.write(folder.join("binary.jsonl"), [0xff, 0, 0xc3]);
    fs::create_dir(folder.join("folder.jsonl")).unwrap();
    let rows: Vec<_> =
        listing(&scratch, &[]).iter().map(|row| json!([row["id"], row["name"], row["firstPrompt"]])).collect();
    assert_eq!(rows, [json!(["named", "Kept", "short"]), json!(["plain", null, "first prompt"])]);
    assert!(scratch.run(&["sessions"]).ok().stdout.starts_with("named  just now  Kept\n"));
}

#[test]
fn a_session_never_moves_to_another_provider_unattended() {
    let (scratch, server) = echoing(Api::Messages);
    scratch.run(&["-p", "private"]).ok();
    let models = scratch.read(scratch.home.join(".rpi/agent/models.json"));
    scratch.global("models.json", models.replace("\"local\"", "\"other\""));
    scratch.run(&["-c", "-p", "on"]).fails(2, "used local/m, which is not available");
    crate::tools::tui(&scratch, &["-c", "on"]).wait_for("Choose a model");
    let mut rpc = Rpc::start(&scratch, &["-c"]);
    assert!(rpc.refused("prompt", json!({ "message": "on" })).contains("used local/m"));
    rpc.process.finish().ok();
    assert_eq!(server.requests().len(), 1);
    scratch.run(&["--fork", scratch.session().to_str().unwrap(), "--model", "other/m", "-p", "on"]).ok();
    let first = scratch.sessions().remove(0);
    crate::tools::tui(&scratch, &["--session", first.to_str().unwrap()]).wait_for("It goes on with other/m");
}
