use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use rpi_agent::{MASK, Signal};
use rpi_protocol::ToolDetails;
use serde_json::json;

use crate::{KEY, Scratch, all_end, line, progress_with};

/// Prints the ids of a child, of one that ignores SIGTERM and, on Linux, of some that slip away in each way they can.
pub const FAMILY: &str = r#"
sleep 600 & echo $!
(trap '' TERM; exec sleep 600) & echo $!
if [ "$(uname)" = Linux ]; then
  env -i "$(command -v setsid)" sleep 600 & echo $!
  (setsid sleep 600 & echo $!)
  (set -m; env -i sleep 600 & echo $!)
fi
echo ready; wait"#;

#[tokio::test]
async fn output_and_endings_are_reported() {
    let scratch = Scratch::with(|config, _| config.shell_prefix = Some("GREETING=hi".to_owned()));
    assert_eq!(scratch.bash("echo $GREETING; echo err >&2; basename $PWD").await.ok(), "hi\nerr\nproject\n");
    assert_eq!(scratch.bash("true").await.ok(), "(no output)");
    assert_eq!(scratch.bash("yes | head -n 1").await.ok(), "y\n");
    assert_eq!(
        scratch.bash(r"printf '\033[1;31mred\033[0m\r\n10%%\r99%%\r\na\0b\tc\377'").await.ok(),
        "red\n99%\na␀b\tc\u{fffd}"
    );

    let failed = scratch.bash("echo no; exit 3").await;
    assert_eq!((failed.text.as_str(), failed.details().exit_code), ("no\n\nCommand exited with code 3", Some(3)));
    let killed = scratch.bash("kill -9 $$").await;
    killed.fails_with("Command was killed by signal 9 (SIGKILL)");
    assert_eq!(killed.details().exit_code, Some(137));
    scratch.bash("a\0b").await.fails_with("NUL");
}

#[tokio::test]
async fn there_is_no_input_and_no_terminal() {
    let scratch = Scratch::new();
    assert_eq!(scratch.bash("cat; (: < /dev/tty) 2>/dev/null || echo none").await.ok(), "none\n");
}

#[tokio::test]
async fn a_command_may_be_longer_than_an_argument() {
    let command = format!("cat <<'END' | wc -c | tr -d ' '\n{}\nEND", "x".repeat(300_000));
    assert_eq!(Scratch::new().bash(&command).await.ok(), "300001\n");
}

#[tokio::test]
async fn a_missing_folder_is_named() {
    let scratch = Scratch::new();
    fs::remove_dir(&scratch.project).unwrap();
    scratch.bash("true").await.fails_with("Cannot start the shell in");
}

#[tokio::test]
async fn long_output_keeps_its_tail_and_is_saved_privately() {
    let scratch = Scratch::new();
    let numbers = |lines: std::ops::RangeInclusive<u32>| lines.map(|number| format!("{number}\n")).collect::<String>();
    assert_eq!(scratch.bash("seq 2000").await.ok(), numbers(1..=2000));
    for last in [2001, 300_000] {
        let said = scratch.bash(&format!("seq {last}")).await;
        let path = said.details().full_output_path.unwrap();
        let notice = format!("\n[Showing the last 2000 of {last} lines. Full output: {path}]");
        assert_eq!(said.ok(), numbers(last - 1999..=last) + &notice);
        assert_eq!(fs::read_to_string(&path).unwrap(), numbers(1..=last));
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    }
    let wide = scratch.bash(&format!("yes {} | head -n 100", "x".repeat(1023))).await;
    assert!(wide.ok().contains("[Showing the last 50 of 100 lines."));
}

#[tokio::test]
async fn a_cut_leaves_no_part_of_a_key() {
    let scratch = Scratch::new();
    for (repeats, padding) in [(1, 51_180), (9000, 7), (9000, 30)] {
        scratch.put("f", KEY.repeat(repeats) + &"é".repeat(padding / 2));
        let said = scratch.bash("cat f").await;
        assert!(said.ok().contains(MASK) && !said.ok().contains("stuv") && said.ok().len() < 51_500, "{}", said.text);
    }
}

#[tokio::test]
async fn a_child_that_holds_the_pipe_does_not_hold_the_call() {
    let scratch = Scratch::new();
    scratch.sh("mkfifo go done");
    let pid = scratch.bash("(cat go; echo late; echo > done; exec sleep 600) & echo $!").await.text;
    // It lives on, can still write, and ends with the session.
    scratch.bash("echo > go; cat done").await.ok();
    scratch.workspace.shutdown().await;
    all_end(&pid).await;
}

#[tokio::test]
async fn what_is_left_running_is_asked_to_end_before_it_is_killed() {
    let scratch = Scratch::new();
    scratch.sh("mkfifo ready");
    let pid =
        scratch.bash("(trap ': > cleaned; exit' TERM; sleep 600 & echo > ready; wait) & echo $!; cat ready").await.text;
    scratch.workspace.shutdown().await;
    all_end(&pid).await;
    assert_eq!(scratch.sh("ls"), "cleaned\nready\n");
}

#[tokio::test]
async fn an_interrupt_ends_the_whole_tree() {
    let (scratch, (call, mut signals)) = (Scratch::new(), line());
    let interrupt = async {
        progress_with(&mut signals, "ready").await;
        call.cancel.cancel();
    };
    let (said, ()) = tokio::join!(scratch.call_on(&call, "bash", json!({ "command": FAMILY })), interrupt);
    said.fails_with("Command was interrupted");
    assert!(said.details().interrupted);
    all_end(&said.text).await;
}

#[tokio::test]
async fn dropping_the_call_ends_the_whole_tree() {
    let (scratch, (call, mut signals)) = (Scratch::new(), line());
    let pids = tokio::select! {
        _ = scratch.call_on(&call, "bash", json!({ "command": FAMILY })) => panic!("it ended"),
        pids = progress_with(&mut signals, "ready") => pids,
    };
    all_end(&pids).await;
}

#[tokio::test]
async fn a_timeout_ends_the_command() {
    let scratch = Scratch::with(|config, _| config.bash_timeout = Some(Duration::from_millis(30)));
    scratch.bash("sleep 600").await.fails_with("Command timed out after 0.03s");
    scratch.call("bash", json!({ "command": "yes", "timeout": "0.02" })).await.fails_with("timed out after 0.02s");
    scratch.call("bash", json!({ "command": "sleep 0.1", "timeout": 1e300 })).await.ok();
}

#[tokio::test]
async fn a_silent_prompt_is_pointed_out() {
    let (scratch, (call, mut signals)) = (Scratch::new(), line());
    let noticed = async {
        while !matches!(signals.recv().await, Some(Signal::Progress { output, .. }) if ToolDetails::of(&output.details).waiting_for_input)
        {
        }
        call.cancel.cancel();
    };
    let command = json!({ "command": "printf 'Proceed? [y/N] '; sleep 600" });
    tokio::join!(scratch.call_on(&call, "bash", command), noticed).0.fails_with("Proceed?");
}

#[tokio::test]
async fn the_users_own_command_is_not_sandboxed() {
    let scratch = Scratch::new();
    let run = scratch.workspace.run_user_command("echo mine > ~/f; cat ~/f; exit 2", &line().0).await;
    assert_eq!((run.output.as_str(), run.exit_code), ("mine\n", Some(2)));
}

#[tokio::test]
async fn powershell_is_offered_where_it_is_installed() {
    let scratch = Scratch::with(|config, home| config.env[0].1 = format!("{}:/usr/bin:/bin", home.display()).into());
    scratch.sh(r#"printf '#!/bin/sh\nfor last; do :; done; echo $1 $2; echo $last | base64 -d | tr -d "\\000" | tail -n 1' > ~/pwsh; chmod +x ~/pwsh"#);
    let said = scratch.call("powershell", json!({ "command": "Write-Output \"a b\"" })).await;
    assert_eq!(said.ok(), "-NoProfile -NonInteractive\nWrite-Output \"a b\"");
}
