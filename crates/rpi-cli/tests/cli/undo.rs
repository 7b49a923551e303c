//! Checkpoints and undo, through the binary. The store's edge cases are tested in `rpi-harness`.

use serde_json::json;
use testkit::{Gate, Reply};

use crate::support::{Running, Scratch, eventually};
use crate::tools::{GIT_IDENTITY, sh, staged, tui, turn, write};

/// The type, mode and name of all that is in the project but `.git`, and the checksums of its files.
fn picture(scratch: &Scratch) -> String {
    sh(
        scratch,
        r#"find . -name .git -prune -o -print | sort | while read -r f; do
             ls -ld "$f" | cut -c1-10; echo "$f"; if [ -L "$f" ]; then readlink "$f"; elif [ -f "$f" ]; then cksum "$f"; fi
           done"#,
    )
}

#[test]
fn undo_and_redo_cover_commands_and_file_tools_in_a_repository_or_not() {
    for git in [format!("{GIT_IDENTITY}; git init -q; git init -q nested; git add a; git commit -qm a"), String::new()]
    {
        let (scratch, _server) = staged(turn([
            write("build/config", "new"),
            Reply::bash("rm .env nested/f link; printf 'b\\n' > a; chmod 755 a; mkdir -p x/y; ln -s a x/y/z"),
            write("made/up", "1\n2\n"),
        ]));
        sh(&scratch, r"mkdir build nested; printf 'a\r\n' | tee a .env nested/f build/config; ln -s a link");
        sh(&scratch, &format!("printf 'build\n.env\n' > .gitignore; echo '* text eol=lf' > .gitattributes; {git}"));
        let repository = || sh(&scratch, "find . -path '*/.git/*' -type f | sort | xargs cksum /dev/null");
        let (before, git_before) = (picture(&scratch), repository());

        scratch.run(&["--verbose", "-p", "wreck it"]).warns("\nM a +1 -1\n");
        let after = picture(&scratch);
        let listing = "Undo: wreck it\n  A .env +1 -0\n  M a +1 -1\n  M build/config +1 -1\n  A link\n  D made/up +0 -2\n  \
                       A nested/f +1 -0\n  D x/y/z\n";
        assert_eq!(scratch.run(&["undo"]).fails(2, "--yes").stdout, listing);
        assert_eq!(picture(&scratch), after);
        assert!(scratch.run(&["diff"]).ok().stdout.contains("M a +1 -1\n-1 a\n+1 b\n"));

        assert!(
            scratch.run(&["undo", "--yes"]).ok().stdout.ends_with("Restored 7 files. `rpi redo` takes this back.\n")
        );
        assert_eq!(picture(&scratch), before);
        scratch.run(&["undo", "--yes"]).fails(1, "nothing to undo");
        scratch.run(&["redo", "--yes"]).ok();
        assert_eq!((picture(&scratch), repository()), (after, git_before));
        scratch.run(&["redo", "--yes"]).fails(1, "nothing to redo");
    }
}

#[test]
fn the_users_edits_are_kept_and_the_model_is_told() {
    let gate = Gate::default();
    let change = Reply::bash("echo theirs | tee -a early both plain").hold(&gate);
    let (scratch, server) = staged(turn([change]).chain(turn([])));
    let running = scratch.start(&["-p", "change them"]);
    server.request(0);
    scratch.write("early", "while the model thought\n");
    gate.open();
    running.finish().ok();
    sh(&scratch, "echo mine | tee both later");

    assert!(scratch.run(&["undo", "--yes"]).ok().stdout.contains("! both has other changes too, and is left"));
    assert_eq!(sh(&scratch, "ls; cat *"), "both\nearly\nlater\nmine\nwhile the model thought\nmine\n");
    scratch.run(&["-c", "-p", "next"]).ok();
    let told = "undid the file changes made for the prompt \"change them\". These are no longer as you last saw them: early, plain.";
    assert!(server.last().transcript().concat().contains(told));

    scratch.run(&["redo", "--yes"]).ok();
    scratch.run(&["undo", "--yes", "--overwrite"]).ok();
    assert_eq!(sh(&scratch, "ls"), "early\nlater\n");
    scratch.run(&["redo", "--yes"]).ok();
    assert_eq!(scratch.read("both"), "mine\n");
}

#[test]
fn what_the_user_saves_during_a_run_can_always_be_had_again() {
    let gate = Gate::default();
    let wait = "touch ../tmp/started; until [ -e ../tmp/saved ]; do sleep 0.01; done";
    let (scratch, server) = staged(turn([Reply::bash(wait), Reply::bash("rm between").hold(&gate)]));
    let running = scratch.start(&["-p", "go"]);
    eventually("the command starts", || scratch.temp.join("started").exists());
    scratch.write("during", "mine");
    scratch.write(scratch.temp.join("saved"), "");
    server.request(1);
    save_between_calls(&scratch, "between");
    gate.open();
    running.finish().ok();
    scratch.run(&["undo", "--yes"]).ok();
    assert_eq!(sh(&scratch, "ls; cat *"), "between\nmine");
    scratch.run(&["redo", "--yes"]).ok();
    assert_eq!(scratch.read("during"), "mine");
}

#[test]
fn a_save_between_a_write_and_the_first_command_outlives_the_command() {
    let (gate, write) = (Gate::default(), Reply::tool("write", json!({ "path": "file", "content": "model's" })));
    let (scratch, server) = staged(turn([write, Reply::bash("echo generated > file").hold(&gate)]));
    let running = scratch.start(&["-p", "go"]);
    server.request(1);
    save_between_calls(&scratch, "file");
    gate.open();
    running.finish().ok();
    scratch.run(&["undo", "--yes"]).ok();
    assert_eq!(scratch.read("file"), "mine");
}

/// File times are what tells the user's work from the model's, so here time must really pass. More does no harm.
fn save_between_calls(scratch: &Scratch, file: &str) {
    let pause = || std::thread::sleep(std::time::Duration::from_millis(120));
    pause();
    scratch.write(file, "mine");
    pause();
}

#[test]
fn a_destroyed_repository_comes_back_and_a_new_hook_is_flagged() {
    let hook = Reply::bash("mkdir -p .git/hooks; echo evil > .git/hooks/pre-commit");
    let (scratch, _server) = staged(turn([Reply::bash("rm -rf .git f build")]).chain(turn([hook])));
    sh(
        &scratch,
        &format!(
            "{GIT_IDENTITY}; git init -q; echo build | tee f .gitignore; mkdir build; git add .; git commit -qm kept"
        ),
    );
    scratch.run(&["-p", "go"]).warns(".git was destroyed");
    let plan = scratch.run(&["undo", "--yes"]).ok().stdout;
    assert!(plan.contains(".git comes back") && plan.contains("! Cannot restore build: it is ignored"), "{plan}");
    assert_eq!(sh(&scratch, "git fsck --no-progress; git status -s; git log --format=%s"), "kept\n");
    scratch.run(&["-p", "go"]).warns(".git/hooks/pre-commit");
}

#[test]
fn a_run_that_was_killed_can_be_undone() {
    let (scratch, server) = staged([Reply::bash("rm f"), Reply::text("").stall()]);
    scratch.write("f", "precious");
    let running = scratch.start(&["-p", "go"]);
    server.request(1);
    running.kill();
    scratch.run(&["undo", "--yes"]).ok();
    assert_eq!(scratch.read("f"), "precious");
}

#[test]
fn the_advice_after_a_partial_undo_can_be_followed() {
    let (scratch, _server) = staged(turn([Reply::bash("echo new | tee a b")]));
    sh(&scratch, "echo old | tee a b");
    scratch.run(&["-p", "go"]).ok();
    scratch.write("a", "mine\n");
    let advice = "`rpi redo` takes this back. After that, `rpi undo --overwrite` restores all.\n";
    assert!(scratch.run(&["undo", "--yes"]).ok().stdout.ends_with(advice));
    scratch.run(&["redo", "--yes"]).ok();
    scratch.run(&["undo", "--yes", "--overwrite"]).ok();
    assert_eq!(sh(&scratch, "cat a b"), "old\nold\n");
}

#[test]
fn a_restore_that_is_killed_halfway_is_completed() {
    let (scratch, _server) = staged(turn([Reply::bash("for f in *; do echo new > $f; done")]));
    (1000..2500).for_each(|number| _ = scratch.write(number.to_string(), "old\n"));
    scratch.run(&["-p", "go"]).ok();
    let running = scratch.start(&["undo", "--yes"]);
    eventually("the restore starts", || scratch.read("1000") == "old\n");
    running.kill();
    // It may have got to the end after all, and then there is nothing to undo.
    scratch.run(&["undo", "--yes"]);
    let census = || sh(&scratch, "cat * | uniq -c | tr -d ' '; ls -A | wc -l | tr -d ' '");
    assert_eq!(census(), "1500old\n1500\n");
    scratch.run(&["redo", "--yes"]).ok();
    assert_eq!(census(), "1500new\n1500\n");
}

#[test]
fn sessions_in_the_project_are_not_part_of_a_checkpoint() {
    let (scratch, _server) = staged(turn([Reply::bash("touch a")]));
    scratch.run(&["--session-dir", "logs", "-p", "go"]).ok();
    assert_eq!(scratch.run(&["diff", "--session-dir", "logs"]).ok().stdout, "A a +0 -0\n");
}

#[test]
fn a_run_that_changes_nothing_leaves_no_checkpoint() {
    let (scratch, _server) = staged(turn([Reply::tool("read", json!({ "path": "a" })), Reply::bash("cat a")]));
    scratch.write("a", "text");
    scratch.run(&["-p", "go"]).ok();
    assert!(!scratch.read(scratch.session()).contains("rpi.checkpoint"));
    scratch.run(&["diff"]).warns("no changes");
}

#[test]
fn outside_a_project_only_the_file_tools_are_covered_and_rpi_says_so() {
    let (scratch, _server) = staged(turn([Reply::bash("touch by-command"), write("by-tool", "")]));
    let in_home = |arguments: &[&str]| Running::start(scratch.command(arguments).current_dir(&scratch.home)).finish();
    in_home(&["--sandbox", "off", "-p", "go"]).warns("undo covers write and edit here, but not commands");
    in_home(&["undo", "--yes"]).ok();
    assert_eq!(sh(&scratch, "ls ~"), "by-command\n");
}

#[test]
fn a_store_that_cannot_be_written_costs_a_warning() {
    let (scratch, _server) = staged(turn([Reply::bash("touch a")]));
    scratch.global("checkpoints", "a file is in the way");
    scratch.run(&["-p", "go"]).warns("cannot all be undone");
    assert_eq!(sh(&scratch, "ls"), "a\n");
}

#[test]
fn the_command_line_asks_first() {
    let (scratch, _server) = staged(turn([write("a", "")]));
    scratch.run(&["-p", "go"]).ok();
    for (answer, left) in [("\r", "a\n"), ("y\r", "")] {
        let mut terminal = tui(&scratch, &["undo"]);
        terminal.wait_for("Go ahead? [y/N]");
        terminal.send(answer);
        terminal.wait_for_exit();
        assert_eq!(sh(&scratch, "ls"), left);
    }
}

#[test]
fn the_tui_shows_changes_and_goes_back_and_forth() {
    let (scratch, _server) = staged(turn([Reply::bash("seq 41 43 > counted")]));
    let mut terminal = tui(&scratch, &["count"]);
    terminal.wait_for("counted (new) +3");
    terminal.enter("/diff");
    terminal.wait_for("+ 42");
    terminal.send("q");
    terminal.wait_until("the diff to close", |terminal| !terminal.screen().alternate_screen());
    for (command, question, done, files) in
        [("/undo", "Undo these", "file. /redo takes", ""), ("/redo", "Redo these", "file. /undo takes", "counted\n")]
    {
        terminal.enter(command);
        terminal.wait_for(question);
        terminal.send("\r");
        terminal.wait_for(done);
        assert_eq!(sh(&scratch, "ls"), files);
    }
}

#[test]
fn the_tree_restores_the_files_of_an_earlier_point() {
    let prompt = |number: u32| [write("f", &number.to_string()), Reply::text(&format!("answer {number}"))];
    let (scratch, _server) = staged(prompt(1).into_iter().chain(prompt(2)));
    scratch.run(&["-p", "first"]).ok();
    scratch.run(&["-c", "-p", "second"]).ok();
    let mut terminal = tui(&scratch, &["-c"]);
    terminal.enter("/tree");
    terminal.wait_for("you are here");
    terminal.send("\x1b[A\r");
    terminal.wait_until("the choice", |terminal| terminal.text().to_lowercase().contains("conversation and"));
    terminal.send("\r");
    terminal.wait_for("Restored 1 file");
    assert_eq!(scratch.read("f"), "1");
}
