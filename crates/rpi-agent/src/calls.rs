//! Runs the calls of one answer. Every call gets exactly one result, whatever happens to it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rpi_protocol::{
    AssistantMessage, Error, Event, Message, ToolCall, ToolDetails, ToolOutput, ToolResultMessage, now,
};
use tokio::sync::mpsc;

use crate::{Call, CancellationToken, Conversation, Signal, Tool, new_id};

/// How long an interrupted call has to return what it has.
const GRACE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Results {
    /// In call order.
    pub messages: Vec<Arc<Message>>,
    pub terminate: bool,
}

/// A call's tool, or the error that it gets without running.
type Plan = Result<Arc<dyn Tool>, String>;

pub(crate) async fn run_calls(
    conversation: &mut impl Conversation,
    answer: &AssistantMessage,
    cancel: &CancellationToken,
) -> Result<Results, Error> {
    let planned: Vec<_> = answer.tool_calls().map(|call| (call, plan(conversation.tools(), call))).collect();
    // A read after a call that may change files must see the change, so the two kinds never share a group.
    let kind = |(_, plan): &(_, Plan)| {
        plan.as_ref().map_or(Some(true), |tool| tool.runs_alongside().then(|| tool.read_only()))
    };
    let mut results = Results::default();
    for group in planned.chunk_by(|one, next| kind(one).is_some() && kind(one) == kind(next)) {
        run_together(conversation, group, cancel, &mut results).await?;
    }
    Ok(results)
}

fn plan(tools: &[Arc<dyn Tool>], call: &ToolCall) -> Plan {
    if let Some(reason) = &call.unreadable {
        return Err(reason.clone());
    }
    tools.iter().find(|tool| tool.spec().name == call.name).cloned().ok_or_else(|| {
        let names: Vec<_> = tools.iter().map(|tool| tool.spec().name.as_str()).collect();
        let offered = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        format!("There is no tool named `{}`. The tools are: {offered}.", call.name)
    })
}

async fn run_together(
    conversation: &mut impl Conversation,
    group: &[(&ToolCall, Plan)],
    cancel: &CancellationToken,
    results: &mut Results,
) -> Result<(), Error> {
    let (sender, mut signals) = mpsc::unbounded_channel();
    let mut running = FuturesUnordered::new();
    for (position, (call, plan)) in group.iter().enumerate() {
        conversation.emit(Event::ToolStart(Arc::new((*call).clone())));
        let plan = match plan {
            Ok(tool) if !cancel.is_cancelled() => conversation.admit(call, &**tool).await.map(|()| tool.clone()),
            other => other.clone(),
        };
        let line = Call::new(call.id.clone(), cancel.clone(), sender.clone());
        running.push(async move {
            let started = Instant::now();
            (position, execute(plan, call, &line).await, started.elapsed().as_millis() as u64)
        });
    }

    let mut ended: Vec<Option<Message>> = vec![None; group.len()];
    let mut stored = 0;
    while stored < group.len() {
        let next = async {
            tokio::select! {
                biased;
                Some(signal) = signals.recv() => Err(signal),
                Some(done) = running.next() => Ok(done),
            }
        };
        let (position, mut output, duration_ms) = match conversation.wait(next).await {
            Ok(done) => done,
            Err(signal) => {
                pass_on(conversation, signal);
                continue;
            }
        };
        // Progress that a call sent just before it ended must not follow its end.
        while let Ok(signal) = signals.try_recv() {
            pass_on(conversation, signal);
        }
        mask(conversation, &mut output);
        results.terminate |= output.terminate;
        let call = group[position].0;
        ended[position] = Some(result_message(call, output.clone(), duration_ms));
        conversation.emit(Event::ToolEnd { call_id: call.id.clone(), output: Arc::new(output), duration_ms });
        while let Some(message) = ended.get_mut(stored).and_then(Option::take).map(Arc::new) {
            conversation.record(new_id(), message.clone())?;
            results.messages.push(message);
            stored += 1;
        }
    }
    Ok(())
}

async fn execute(plan: Plan, call: &ToolCall, line: &Call) -> ToolOutput {
    let interrupted =
        |text| ToolOutput::error(text).with_details(ToolDetails { interrupted: true, ..ToolDetails::default() });
    let tool = match plan {
        Ok(_) if line.cancel.is_cancelled() => return interrupted("The user interrupted before this call ran."),
        Ok(tool) => tool,
        Err(reason) => return ToolOutput::error(reason),
    };
    let out_of_grace = async {
        line.cancel.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        biased;
        result = AssertUnwindSafe(async { tool.call(&call.arguments, line).await }).catch_unwind() => match result {
            Ok(Ok(output)) => output,
            Ok(Err(error)) => ToolOutput::error(error.to_string()),
            Err(_) => ToolOutput::error("The tool crashed. Its work may be half done."),
        },
        () = out_of_grace => interrupted("The user interrupted this call. Its work may be half done."),
    }
}

fn pass_on(conversation: &mut impl Conversation, signal: Signal) {
    match signal {
        Signal::Progress { call_id, mut output } => {
            mask(conversation, &mut output);
            conversation.emit(Event::ToolProgress { call_id, output: Arc::new(output) });
        }
        Signal::Ask { question, answer } => conversation.ask(question, answer),
    }
}

fn mask(conversation: &impl Conversation, output: &mut ToolOutput) {
    let secrets = &conversation.rules().secrets;
    secrets.mask_blocks(&mut output.content);
    secrets.mask_json(&mut output.details);
}

fn result_message(call: &ToolCall, output: ToolOutput, duration_ms: u64) -> Message {
    Message::ToolResult(ToolResultMessage {
        tool_call_id: call.id.clone(),
        tool_name: call.name.clone(),
        content: output.content,
        details: if rpi_protocol::nests_too_deep(&output.details) { Default::default() } else { output.details },
        is_error: output.is_error,
        usage: output.usage,
        duration_ms: Some(duration_ms),
        timestamp: now(),
    })
}
