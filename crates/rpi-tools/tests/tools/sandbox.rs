use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rpi_agent::Signal;
use rpi_protocol::{Answer, Permission, Question, QuestionDetail, SandboxMode};
use serde_json::{Value, json};

use crate::{Said, Scratch, line};

/// Checks `bash` and `write` alike.
async fn check_write(scratch: &Scratch, path: &str, allowed: bool) {
    let by_command = scratch.bash(&format!("mkdir -p $(dirname {path}) && echo a > {path}")).await;
    let by_tool = scratch.call("write", json!({ "path": format!("{path}-2"), "content": "a" })).await;
    if allowed {
        by_command.ok();
        by_tool.ok();
    } else {
        by_command.fails_with("The sandbox may have blocked this");
        by_tool.fails_with("The sandbox blocked writing");
    }
    let exists =
        |path: String| scratch.workspace.config().cwd.join(path.replace('~', &scratch.home.to_string_lossy())).exists();
    assert_eq!((exists(path.to_owned()), exists(format!("{path}-2"))), (allowed, allowed), "{path}");
}

/// Makes a call whose one question gets this answer.
async fn answered(scratch: &Scratch, tool: &str, arguments: Value, permission: Permission) -> (Said, Question) {
    let (call, mut signals) = line();
    let user = async {
        let Some(Signal::Ask { question, answer }) = signals.recv().await else { panic!("no question") };
        let choice = question.choices.iter().position(|choice| choice.permission == Some(permission));
        answer.send(Some(Answer { choices: choice.into_iter().collect(), text: Some("why".to_owned()) })).unwrap();
        question
    };
    tokio::join!(scratch.call_on(&call, tool, arguments), user)
}

fn with_own_dir() -> Scratch {
    Scratch::with(|config, home| {
        config.sandbox.own_dir = Some(home.join(".rpi"));
        config.sandbox.credential_files = vec![home.join(".rpi/auth.json"), home.join(".rpi/agent/auth.json")];
    })
}

#[tokio::test]
async fn writes_stay_in_the_project_temp_folders_and_caches() {
    let scratch = Scratch::new();
    scratch.sh("mkdir -p ~/.cargo/bin ~/.cargo/registry ~/other; ln -s ~/other out; ln -s ~/gone dangling; ln -s ~/gone-2 dangling-2");
    for path in ["a", "sub/../b", "../../temp/c", "~/.cargo/registry/d"] {
        scratch.sh("mkdir -p sub");
        check_write(&scratch, path, true).await;
    }
    for path in ["~/.bashrc", "../e", "out/f", "dangling", "~/.cargo/bin/g", "~/.cargo/config.toml", "~/new/h"] {
        check_write(&scratch, path, false).await;
    }
    scratch.bash("echo > /dev/null; echo ok > /dev/stdout; mv a sub/a; ln b sub/b; rm -r sub").await.ok();
}

#[tokio::test]
async fn files_outside_cannot_be_destroyed_either() {
    let scratch = Scratch::new();
    scratch.put("~/keep", "mine");
    for command in ["rm ~/keep", "mv ~/keep .", ": > ~/keep", "echo >> ~/keep", "ln ~/keep link && echo > link"] {
        assert!(scratch.bash(command).await.output.is_error, "{command}");
    }
    scratch
        .call("edit", json!({ "path": "~/keep", "oldText": "mine", "newText": "" }))
        .await
        .fails_with("sandbox blocked");
    assert!(scratch.bash("rm ~/keep; true").await.ok().contains("The sandbox may have blocked this"));
    assert_eq!(scratch.bash("cat ~/keep").await.ok(), "mine");
}

#[tokio::test]
async fn a_cache_that_is_missing_is_made_for_the_program_that_needs_it() {
    let scratch = Scratch::with(|config, _| config.env.retain(|(name, _)| name != "PATH"));
    scratch.bash("echo let it go").await.ok();
    assert_eq!(scratch.sh("ls -A ~"), "project\n");
    scratch.bash("npm() { mkdir -p ~/.npm/_cacache; }; npm install").await.ok();
}

#[tokio::test]
async fn the_project_is_the_whole_repository_but_never_the_home_folder() {
    for (setup, allowed) in [("mkdir .git; touch sub/package.json", true), ("touch Cargo.toml", true), ("", false)] {
        let scratch = Scratch::with(|config, _| config.cwd.push("sub"));
        scratch.sh(&format!("mkdir sub ~/.git; {setup}"));
        check_write(&scratch, "../a", allowed).await;
    }

    let scratch = Scratch::new();
    scratch.sh("mkdir ~/.git");
    check_write(&scratch, "a", true).await;
    check_write(&scratch, "~/b", false).await;

    for up in ["", ".."] {
        let scratch = Scratch::with(|config, home| config.cwd = home.join(up));
        check_write(&scratch, "a", false).await;
    }
}

#[tokio::test]
async fn a_worktree_can_commit_but_a_forged_one_opens_nothing() {
    const GIT: &str = "git -c user.name=n -c user.email=n@example.com";
    let scratch = Scratch::new();
    scratch.sh(&format!("cd ~; rmdir project; git init -q main; cd main; {GIT} commit -qm a --allow-empty; git worktree add -q ../project"));
    scratch.bash(&format!("echo a > a; git add a && {GIT} commit -qm b")).await.ok();
    check_write(&scratch, "~/main/b", false).await;

    let scratch = Scratch::new();
    scratch.sh("git init -q ~/main; echo gitdir: ~/main/.git > .git");
    check_write(&scratch, "~/main/.git/b", false).await;
}

#[tokio::test]
async fn modes_and_allowed_folders_apply_from_the_next_call() {
    let scratch = with_own_dir();
    scratch.sh("mkdir ~/data ~/.rpi");
    let mut config = scratch.workspace.config().sandbox.clone();
    (config.mode, config.allow_write) = (SandboxMode::ReadOnly, vec!["../data".into(), "../.rpi".into()]);
    scratch.workspace.set_sandbox(config.clone());
    check_write(&scratch, "a", false).await;
    check_write(&scratch, "~/data/a", true).await;
    check_write(&scratch, "~/.rpi/settings.json", false).await;
    config.mode = SandboxMode::Off;
    scratch.workspace.set_sandbox(config);
    check_write(&scratch, "~/a", true).await;
}

#[tokio::test]
async fn own_folder_stays_closed_inside_a_writable_one() {
    let scratch = Scratch::with(|config, home| {
        config.temp_dir = config.temp_dir.canonicalize().unwrap();
        config.sandbox.own_dir = Some(config.temp_dir.join("way/.rpi"));
        config.sandbox.credential_files = vec![config.temp_dir.join("way/.rpi/auth.json")];
        std::os::unix::fs::symlink(&config.temp_dir, home.join("temp")).unwrap();
    });
    scratch.put("~/temp/way/.rpi/auth.json", "secret");
    scratch.put("~/temp/way/beside/a", "");
    for command in
        ["touch .rpi/settings.json", "rm .rpi/auth.json", "cat .rpi/auth.json", "mv .rpi a", "mv ../way ../a"]
    {
        scratch.bash(&format!("cd ~/temp/way; {command}")).await.fails_with("The sandbox may have blocked this");
    }
    check_write(&scratch, "~/temp/way/beside/new/b", true).await;
    scratch.call("write", json!({ "path": "~/temp/way/new/c", "content": "" })).await.ok();
    check_write(&scratch, "~/temp/way/new/d", true).await;
    if cfg!(target_os = "linux") {
        let long = format!("echo a > $TMPDIR/a && cat $TMPDIR/a # {}", "a".repeat(40_000));
        assert_eq!(scratch.bash(&long).await.ok(), "a\n");
        scratch.bash("touch ~/temp/e").await.fails_with("rpi's own folder lies below ($TMPDIR is open)");
    }
    scratch.workspace.shutdown().await;
    assert_eq!(scratch.sh("ls ~/temp/"), "way\n");
}

#[tokio::test]
async fn a_symlink_in_place_of_a_writable_folder_opens_nothing() {
    let scratch = Scratch::with(|config, _| {
        config.env.push(("CARGO_TARGET_DIR".into(), config.cwd.join("target").into()));
        config.sandbox.allow_write = vec!["data".into(), "link".into()];
    });
    scratch.sh("mkdir data ~/other ~/linked; ln -s ~/linked link");
    scratch.bash("rmdir data; ln -s ~/other data; ln -s ~/other target").await.ok();
    check_write(&scratch, "~/other/a", false).await;
    check_write(&scratch, "~/linked/a", true).await;
}

#[tokio::test]
async fn a_hard_link_can_be_edited_while_the_temp_folder_is_closed() {
    let scratch = Scratch::with(|config, _| {
        (config.sandbox.mode, config.sandbox.allow_write) = (SandboxMode::ReadOnly, vec![".".into()]);
    });
    scratch.sh("printf old > a; ln a b");
    scratch.call("edit", json!({ "path": "a", "oldText": "old", "newText": "new" })).await.ok();
    assert_eq!(scratch.get("b"), "new");
}

#[tokio::test]
async fn a_folder_that_is_missing_is_named_as_the_cause() {
    let scratch = Scratch::with(|config, _| config.sandbox.allow_write = vec!["/no/such".into()]);
    scratch.call("write", json!({ "path": "/no/such/a", "content": "" })).await.fails_with("/no/such once it exists");
    scratch.sh("rmdir ~/project");
    scratch.call("write", json!({ "path": "a", "content": "" })).await.fails_with("project no longer exists");
    std::fs::create_dir(&scratch.project).unwrap();
    check_write(&scratch, "a", true).await;
}

#[tokio::test]
async fn credentials_cannot_be_read_and_all_else_can() {
    let scratch = with_own_dir();
    scratch.bash("true").await.ok();
    scratch.put("~/.rpi/auth.json", "secret");
    scratch.put("~/.rpi/agent/settings.json", "open");
    scratch.sh("ln -s ~/.rpi/auth.json link");
    for path in ["~/.rpi/auth.json", "link"] {
        assert!(!scratch.bash(&format!("cat {path}; cp {path} copy; cat copy")).await.text.contains("secret"));
        scratch.call("read", json!({ "path": path })).await.fails_with("holds rpi's credentials");
        scratch
            .call("edit", json!({ "path": path, "oldText": "secre", "newText": "" }))
            .await
            .fails_with("credentials");
    }
    assert_eq!(
        scratch.call("grep", json!({ "pattern": "secret|open", "path": "~" })).await.ok(),
        ".rpi/agent/settings.json:1: open"
    );
    scratch.put("~/later", " later");
    assert_eq!(scratch.bash("cat ~/.rpi/agent/settings.json ~/later; echo > new; cat new").await.ok(), "open later\n");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn commands_cannot_read_the_environment_that_holds_the_keys() {
    let said = Scratch::new().bash("cat /proc/$PPID/environ /proc/$PPID/task/*/environ 2>/dev/null | wc -c").await;
    assert_eq!(said.ok(), "0\n");
}

#[tokio::test]
async fn an_exemption_is_for_one_call_or_one_folder() {
    let saved = Arc::new(Mutex::new(Vec::<PathBuf>::new()));
    let save = saved.clone();
    let scratch = Scratch::with(|config, _| {
        config.sandbox.save_folder = Some(Arc::new(move |folder| save.lock().unwrap().push(folder.to_owned())));
    });
    let ask = |command: &str, folder: &str| json!({ "command": command, "unsandboxed": "to test", "folder": folder });

    let (said, question) = answered(&scratch, "bash", ask("touch ~/a", "~"), Permission::RejectOnce).await;
    said.fails_with("did not allow this, and said: why");
    assert_eq!(
        question.details,
        [QuestionDetail::Command("touch ~/a".into()), QuestionDetail::Text("The model's reason: to test".into())]
    );
    assert_eq!(question.choices.len(), 2, "the home folder is not offered");
    assert!(!scratch.path("~/a").exists());

    answered(&scratch, "bash", ask("touch ~/a", "~"), Permission::AllowOnce).await.0.ok();
    check_write(&scratch, "~/b", false).await;

    let (said, _) = answered(&scratch, "bash", ask("touch ~/data/a ~/c", "~/data"), Permission::AllowAlways).await;
    said.fails_with("also allowed");
    check_write(&scratch, "~/data/b", true).await;
    let write = json!({ "path": "~/notes/a", "content": "text", "unsandboxed": "to test" });
    let (said, question) = answered(&scratch, "write", write, Permission::AllowAlways).await;
    assert_eq!(
        (said.ok(), &question.details[1]),
        ("Wrote 1 line to ~/notes/a.", &QuestionDetail::Diff("+1 text".into()))
    );
    assert_eq!(*saved.lock().unwrap(), [scratch.path("~/data"), scratch.path("~/notes")]);

    scratch.call("bash", ask("true", "")).await.fails_with("--allow-write DIR or --sandbox off");
}

#[tokio::test]
async fn the_gate_asks_before_every_command_and_change() {
    let scratch = Scratch::with(|config, _| config.sandbox.permission_gate = true);
    let write = json!({ "path": "a", "content": "1" });
    answered(&scratch, "write", write.clone(), Permission::RejectOnce).await.0.fails_with("did not allow");
    assert!(!scratch.path("a").exists());
    answered(&scratch, "write", write, Permission::AllowOnce).await.0.ok();
    scratch.call("read", json!({ "path": "a" })).await.ok();
    scratch.bash("true").await.fails_with("--permission-gate");
    answered(&scratch, "bash", json!({ "command": "touch ~/b" }), Permission::AllowOnce).await.0.fails_with("sandbox");
}

#[tokio::test]
async fn an_edit_that_the_user_makes_while_asked_is_not_overwritten() {
    let (scratch, (call, mut signals)) = (Scratch::with(|config, _| config.sandbox.permission_gate = true), line());
    scratch.put("a", "old");
    let user = async {
        let Some(Signal::Ask { answer, .. }) = signals.recv().await else { panic!("no question") };
        scratch.put("a", "old and mine");
        answer.send(Some(Answer { choices: vec![0], text: None })).unwrap();
    };
    let edit = json!({ "path": "a", "oldText": "old", "newText": "new" });
    tokio::join!(scratch.call_on(&call, "edit", edit), user).0.fails_with("it changed while this call was waiting");
    assert_eq!(scratch.get("a"), "old and mine");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn without_a_sandbox_commands_need_leave_and_file_tools_stay_confined() {
    testkit::hide_landlock();
    let scratch = Scratch::new();
    scratch.bash("true").await.fails_with("--sandbox off");
    scratch.call("write", json!({ "path": "~/a", "content": "" })).await.fails_with("sandbox blocked");
    scratch.call("write", json!({ "path": "a", "content": "" })).await.ok();
    answered(&scratch, "bash", json!({ "command": "true" }), Permission::AllowOnce).await.0.ok();
    answered(&scratch, "bash", json!({ "command": "true" }), Permission::AllowAlways).await.0.ok();
    scratch.bash("true").await.ok();
}
