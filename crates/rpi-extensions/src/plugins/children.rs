//! The child agents that one call of a tool starts. They end with it.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rpi_agent::{CancellationToken, new_id};
use rpi_harness::ChildJob;
use rpi_protocol::{Block, Delta, Event, Outcome, Usage};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::actions::{Refusal, RunReport, parse};
use super::lock;
use super::tool::Invocation;

const MAX_CHILDREN: usize = 16;
const MAX_TASK_BYTES: usize = 20_000;

#[derive(Default)]
pub(super) struct Children(Mutex<HashMap<String, Arc<Mutex<Child>>>>);

#[derive(Default)]
struct Child {
    stop: CancellationToken,
    disposed: bool,
    deltas: Vec<String>,
    turns: u32,
    usage: Usage,
    /// Its result, and its error if it failed.
    end: Option<(Value, Option<String>)>,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "lowercase", rename_all_fields = "camelCase")]
enum Request {
    Start {
        task: String,
        role: Option<String>,
        max_turns: Option<u32>,
        timeout_seconds: Option<u32>,
        tools: Option<Vec<String>>,
    },
    Poll {
        child_id: String,
    },
    Cancel {
        child_id: String,
    },
    Dispose {
        child_id: String,
    },
}

impl Children {
    /// What they have all spent, if there were any.
    pub fn usage(&self) -> Option<Usage> {
        lock(&self.0).values().map(|child| lock(child).usage).reduce(|mut sum, more| {
            sum += more;
            sum
        })
    }

    fn get(&self, id: &str) -> Result<Arc<Mutex<Child>>, Refusal> {
        let child = lock(&self.0).get(id).filter(|child| !lock(child).disposed).cloned();
        Ok(child.ok_or_else(|| format!("there is no child `{id}`"))?)
    }
}

pub(super) async fn serve(invocation: &Invocation, arguments: &Value) -> Result<Value, Refusal> {
    let stop = |id: String, dispose: bool| {
        let child = invocation.children.get(&id)?;
        lock(&child).stop.cancel();
        lock(&child).disposed = dispose;
        Ok(json!({ "childId": id, "status": if dispose { "disposed" } else { "cancelled" } }))
    };
    match parse(arguments)? {
        Request::Start { task, role, max_turns, timeout_seconds, tools } => {
            if task.trim().is_empty() || task.len() > MAX_TASK_BYTES {
                return Err(format!("`task` must have 1 to {MAX_TASK_BYTES} bytes").into());
            }
            let max_turns = Some(within("maxTurns", max_turns.unwrap_or(8), 1..=32)?);
            let seconds = within("timeoutSeconds", timeout_seconds.unwrap_or(300), 10..=1800)?;
            start(invocation, ChildJob { task, role, tools, max_turns }, seconds).await
        }
        Request::Poll { child_id } => {
            let child = invocation.children.get(&child_id)?;
            let mut child = lock(&child);
            let deltas = std::mem::take(&mut child.deltas);
            let (status, result, error) = match child.end.as_ref().filter(|_| deltas.is_empty()) {
                None => ("running", None, None),
                Some((result, None)) => ("done", Some(result), None),
                Some((result, Some(error))) => ("failed", Some(result), Some(error)),
            };
            Ok(json!({
                "childId": child_id, "status": status, "deltas": deltas, "turns": child.turns, "result": result,
                "error": error,
            }))
        }
        Request::Cancel { child_id } => stop(child_id, false),
        Request::Dispose { child_id } => stop(child_id, true),
    }
}

fn within(name: &str, value: u32, range: RangeInclusive<u32>) -> Result<u32, String> {
    range.contains(&value).then_some(value).ok_or(format!("`{name}` must be from {} to {}", range.start(), range.end()))
}

async fn start(invocation: &Invocation, job: ChildJob, seconds: u32) -> Result<Value, Refusal> {
    let (id, mut call, session) = (new_id(), invocation.call.clone(), invocation.session.clone());
    if call.cancel.is_cancelled() {
        return Err("the call was interrupted".into());
    }
    if lock(&invocation.children.0).values().filter(|child| !lock(child).disposed).count() >= MAX_CHILDREN {
        return Err(format!("a call can have {MAX_CHILDREN} children; dispose of one first").into());
    }
    call.cancel = call.cancel.child_token();
    let shared = Arc::new(Mutex::new(Child { stop: call.cancel.clone(), ..Child::default() }));
    let ((sender, started), child) = (oneshot::channel(), shared.clone());
    Handle::current().spawn(async move {
        let (mut sender, mut report, mut text_block) = (Some(sender), RunReport::default(), None);
        let watch = |event: &Event| {
            let mut child = lock(&child);
            report.observe(event);
            match event {
                Event::Snapshot(it) => {
                    sender.take().into_iter().for_each(|to| _ = to.send(Ok(it.state.session_id.clone())))
                }
                Event::TurnStart => (child.turns, text_block) = (child.turns + 1, None),
                Event::Delta(Delta::Start { index, block: Block::Text { .. } }) => text_block = Some(*index),
                Event::Delta(Delta::Append { index, text }) if text_block == Some(*index) => {
                    child.deltas.push(text.clone())
                }
                Event::Meter(meter) => child.usage = meter.usage,
                _ => {}
            }
        };
        let ended =
            tokio::time::timeout(Duration::from_secs(seconds.into()), session.run_child(job, &call, watch)).await;
        let limited =
            |outcome: &Outcome| matches!(outcome, Outcome::Failed(it) if it.code == rpi_protocol::ErrorCode::Limit);
        let (turn_limited, error) = match ended {
            Ok(Ok(end)) => match end.outcome {
                outcome if limited(&outcome) => (true, None),
                Outcome::Completed | Outcome::Declined(_) => (false, None),
                Outcome::Aborted => (false, Some("the child was cancelled".to_owned())),
                Outcome::Failed(error) => (false, Some(error.message)),
            },
            Ok(Err(error)) => (false, Some(error.message)),
            Err(_) => (false, Some(format!("the child took more than {seconds} s"))),
        };
        sender.into_iter().for_each(|to| _ = to.send(Err(error.clone().unwrap_or_default())));
        let (mut result, mut child) = (json!(report), lock(&child));
        (result["turns"], result["turnLimited"]) = (child.turns.into(), turn_limited.into());
        if turn_limited {
            (result["status"], result["error"]) = ("completed".into(), Value::Null);
        }
        child.end = Some((result, error));
    });
    let session_id = started.await.map_err(|_| "the session has ended")??;
    lock(&invocation.children.0).insert(id.clone(), shared);
    Ok(json!({ "childId": id, "sessionId": session_id, "status": "running" }))
}
