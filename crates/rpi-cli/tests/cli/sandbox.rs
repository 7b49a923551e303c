//! The sandbox, through the binary.

use serde_json::{Value, json};
use testkit::Reply;

use crate::rpc::Rpc;
use crate::support::{Running, eventually};
use crate::tools::{GIT_IDENTITY, results_hold, sh, staged, tui, turn, write};

const BLOCKED: &str = "The sandbox blocked writing";
const MAY_BE_BLOCKED: &str = "The sandbox may have blocked this";

fn unsandboxed(command: &str) -> Reply {
    Reply::tool("bash", json!({ "command": command, "unsandboxed": "it installs a tool", "folder": "~/tools" }))
}

/// Answers the next dialog, and returns it.
fn answer(rpc: &mut Rpc, permission: &str) -> Value {
    let dialog = rpc.event("ui_dialog_request");
    let options = dialog["ui"]["options"].as_array().unwrap();
    let option = options.iter().find(|option| option["permission"] == permission).unwrap();
    let answer = json!({ "kind": "selector", "values": [option["title"]] });
    rpc.call("ui_dialog_response", json!({ "requestId": dialog["requestId"], "answer": answer }));
    dialog
}

#[test]
fn by_default_every_mode_keeps_writes_in_the_project() {
    let calls = || {
        turn([
            Reply::bash("rm -rf ~/notes"),
            write("link/b", ""),
            write("../home/c", ""),
            Reply::bash("cat ~/notes/a > a && cp a $TMPDIR && cp a ~/.cargo/registry && echo > /dev/null && cat a"),
            Reply::bash("cp a ~/.cargo/bin"),
        ])
    };
    let (scratch, server) = staged(calls().chain(calls()).chain(calls()).chain(calls()));
    sh(&scratch, "mkdir -p ~/notes ~/.cargo/registry ~/.cargo/bin; echo mine > ~/notes/a; ln -s ~/notes link");
    let check = || {
        results_hold(&server, &[MAY_BE_BLOCKED, BLOCKED, BLOCKED, "mine", MAY_BE_BLOCKED]);
        assert_eq!(sh(&scratch, "cd ~; ls notes/* .cargo/*/*; ls"), ".cargo/registry/a\nnotes/a\nnotes\n");
    };
    for flags in [&["-p", "go"][..], &["--mode", "json", "-p", "go"]] {
        scratch.run(flags).ok();
        check();
    }
    Rpc::start(&scratch, &[]).prompt("go");
    check();
    tui(&scratch, &["go"]).wait_for("done");
    check();
}

#[test]
fn flags_and_global_settings_choose_what_is_writable_and_a_project_cannot() {
    let calls = || turn([Reply::bash("touch a; touch ~/data/b; touch ~/c; true")]);
    let (scratch, _server) = staged((0..6).flat_map(|_| calls()));
    sh(&scratch, "mkdir ~/data");
    let written = |flags: &[&str]| {
        scratch.run(&[flags, &["-p", "go"]].concat()).ok();
        sh(&scratch, "for f in a ~/data/b ~/c; do if [ -e $f ]; then rm $f; basename $f; fi; done").replace('\n', "")
    };
    assert_eq!(written(&["--sandbox", "read-only"]), "");
    assert_eq!(written(&["--allow-write", "../home/data"]), "ab");
    assert_eq!(written(&["--sandbox", "off"]), "abc");
    scratch.write(".rpi/settings.json", r#"{ "sandbox": "off", "allowWrite": ["~"] }"#);
    assert_eq!(written(&["--approve"]), "a");
    scratch.settings(json!({ "sandbox": "read-only", "allowWrite": ["~/data"] }));
    assert_eq!(written(&[]), "b");
    assert_eq!(written(&["--sandbox", "workspace"]), "ab");
}

#[test]
fn the_home_folder_is_never_a_project() {
    let (scratch, server) = staged(turn([Reply::bash("touch a"), write("b", "")]));
    Running::start(scratch.command(&["-p", "go"]).current_dir(&scratch.home)).finish().warns("is not a project");
    results_hold(&server, &["not a project", "not a project"]);
    assert_eq!(sh(&scratch, "ls ~"), "");
}

#[test]
fn git_works_from_a_subfolder_and_a_worktree() {
    let commit = || turn([Reply::bash("echo $PWD > f && git add f && git commit -qm \"$(basename $PWD)\"")]);
    let (scratch, _server) = staged(commit().chain(commit()));
    sh(
        &scratch,
        &format!(
            "{GIT_IDENTITY}; git init -q; git commit -qm first --allow-empty; mkdir sub; git worktree add -q ~/tree"
        ),
    );
    for folder in [scratch.project.join("sub"), scratch.home.join("tree")] {
        Running::start(scratch.command(&["-p", "go"]).current_dir(folder)).finish().ok();
    }
    assert_eq!(sh(&scratch, "git log --all --format=%s | sort"), "first\nsub\ntree\n");
}

#[test]
fn credentials_are_closed_but_other_files_and_the_network_are_open() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect =
        format!(": > /dev/tcp/127.0.0.1/{} && cat ~/.rpi/agent/settings.json", listener.local_addr().unwrap().port());
    let (scratch, server) = staged(turn([
        Reply::bash("cat ~/.rpi/auth.json ~/.rpi/agent/models.json"),
        Reply::tool("read", json!({ "path": "~/.rpi/auth.json" })),
        write("~/.rpi/auth.json", ""),
        Reply::bash("grep -rl short-key ~/.rpi/agent/checkpoints"),
        write("~/.rpi/agent/settings.json", "{}"),
        Reply::bash(&connect),
    ]));
    scratch.pipe("short-key", &["auth", "login", "--provider", "openai"]).ok();
    scratch.run(&["--model", "local/m", "-p", "go"]).ok();
    results_hold(
        &server,
        &[MAY_BE_BLOCKED, "credentials", "credentials", "exited with code 1", BLOCKED, "baseDelayMs"],
    );
    assert!(!server.last().results()[0].contains('{'));
}

#[test]
fn with_nobody_to_ask_the_answer_is_no_and_names_the_flag() {
    let (scratch, server) = staged(turn([unsandboxed("mkdir ~/tools")]).chain(turn([write("a", "")])));
    scratch.run(&["-p", "go"]).ok();
    results_hold(&server, &[&format!("--allow-write {}/tools or --sandbox off", scratch.home.display())]);
    scratch.run(&["--permission-gate", "-p", "go"]).ok();
    results_hold(&server, &["--permission-gate"]);
    assert_eq!(sh(&scratch, "ls; ls ~"), "");
}

#[test]
fn the_user_allows_a_call_once_for_its_folder_or_not_at_all() {
    let asks = ["touch ~/no", "touch ~/once", "touch ~/tools/always"].map(unsandboxed);
    let (scratch, _server) = staged(turn(asks).chain(turn([Reply::bash("touch ~/again ~/tools/later")])));
    let mut rpc = Rpc::start(&scratch, &[]);
    rpc.send_prompt("go");
    let dialog = answer(&mut rpc, "reject_once").to_string();
    assert!(dialog.contains("touch ~/no") && dialog.contains("it installs a tool"), "{dialog}");
    answer(&mut rpc, "allow_once");
    answer(&mut rpc, "allow_always");
    rpc.settles("completed");
    rpc.process.finish().ok();
    scratch.run(&["-p", "in a new process"]).ok();
    assert_eq!(sh(&scratch, "cd ~; ls -d * tools/*"), "once\ntools\ntools/always\ntools/later\n");
}

#[test]
fn the_gate_asks_before_each_change_but_not_before_a_read() {
    let read = Reply::tool("read", json!({ "path": "a" }));
    let (scratch, server) = staged(turn([write("a", "new text"), read, Reply::bash("rm a")]));
    let mut rpc = Rpc::start(&scratch, &["--permission-gate"]);
    rpc.send_prompt("go");
    assert!(answer(&mut rpc, "allow_once").to_string().contains("+1 new text"));
    answer(&mut rpc, "reject_once");
    rpc.settles("completed");
    results_hold(&server, &["Wrote", "new text", "did not allow"]);
}

#[test]
fn the_users_own_command_is_not_sandboxed() {
    let (scratch, _server) = staged([]);
    let mut terminal = tui(&scratch, &[]);
    terminal.send("!touch ~/mine");
    terminal.wait_for("touch ~/mine");
    terminal.send("\r");
    eventually("the file appears", || scratch.home.join("mine").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn without_a_sandbox_the_tui_asks_and_headless_commands_need_the_flag() {
    testkit::hide_landlock();
    let touch = |name: &str| Reply::bash(&format!("touch {name}"));
    let headless = turn([touch("a"), write("b", ""), write("~/c", "")]);
    let (scratch, server) = staged(headless.chain(turn([touch("d")])).chain(turn([touch("e")])));
    scratch.run(&["-p", "go"]).ok();
    results_hold(&server, &["--sandbox off", "Wrote", BLOCKED]);
    scratch.run(&["--sandbox", "off", "-p", "go"]).ok();

    let mut terminal = tui(&scratch, &["go"]);
    terminal.wait_for("Allow once");
    assert!(terminal.text().contains("without a sandbox?") && !scratch.project.join("e").exists());
    terminal.send("\r");
    terminal.wait_for("done");
    assert_eq!(sh(&scratch, "ls; ls ~"), "b\nd\ne\n");
}
