use std::fs;

use rpi_tools::JobChange;
use serde_json::json;

use crate::bash::FAMILY;
use crate::{Scratch, all_end, line, progress_with};

async fn next_end(scratch: &Scratch) -> JobChange {
    loop {
        let change = scratch.workspace.jobs().changed().await;
        if !change.notes.is_empty() {
            return change;
        }
    }
}

/// Starts `FAMILY`, and sends it to the background. Returns the ids of its processes.
async fn family_job(scratch: &Scratch) -> String {
    let (call, mut signals) = line();
    let detach = async {
        let pids = progress_with(&mut signals, "ready").await;
        assert!(scratch.workspace.jobs().send_to_background());
        pids
    };
    let (said, pids) = tokio::join!(scratch.call_on(&call, "bash", json!({ "command": FAMILY })), detach);
    assert!(said.ok().contains("ready\n\nCommand runs in the background as job 1"));
    // The end of the run that started it is not the job's.
    call.cancel.cancel();
    pids
}

#[tokio::test]
async fn a_job_has_a_log_and_reports_its_end() {
    let scratch = Scratch::new();
    scratch.sh("mkfifo go");
    let said = scratch.call("bash", json!({ "command": "echo one; cat go; exit 4", "background": true })).await;
    let job = scratch.workspace.jobs().changed().await.jobs.remove(0);
    assert_eq!((said.details().job, job.id, &job.ended), (Some(1), 1, &None));
    assert!(said.ok().contains(&job.log_path));

    scratch.bash("echo two > go").await.ok();
    let change = next_end(&scratch).await;
    assert_eq!(
        change.notes,
        [format!("Background job 1 exited with code 4. Its log, {}, ends:\none\ntwo", job.log_path)]
    );
    assert_eq!(change.jobs[0].ended.as_deref(), Some("exited with code 4"));
    assert_eq!(fs::read_to_string(job.log_path).unwrap(), "one\ntwo\n");
    assert!(!scratch.workspace.jobs().stop(1) && !scratch.workspace.jobs().send_to_background());
}

#[tokio::test]
async fn the_model_can_stop_a_job_as_it_was_told() {
    let scratch = Scratch::new();
    let said = scratch.call("bash", json!({ "command": "sleep 600; true", "background": true })).await;
    scratch.bash(said.ok().split("To stop it: ").nth(1).unwrap()).await.ok();
    assert_eq!(
        next_end(&scratch).await.notes,
        ["Background job 1 was killed by signal 15 (SIGTERM). It printed nothing."]
    );
}

#[tokio::test]
async fn stopping_a_job_ends_its_whole_tree() {
    let scratch = Scratch::new();
    let pids = family_job(&scratch).await;
    assert!(scratch.workspace.jobs().stop(1));
    assert_eq!(next_end(&scratch).await.jobs[0].ended.as_deref(), Some("was stopped"));
    all_end(&pids).await;
}

#[tokio::test]
async fn jobs_end_with_the_session() {
    let scratch = Scratch::new();
    let pids = family_job(&scratch).await;
    scratch.workspace.shutdown().await;
    all_end(&pids).await;

    let scratch = Scratch::new();
    let pids = family_job(&scratch).await;
    drop(scratch);
    all_end(&pids).await;
}
