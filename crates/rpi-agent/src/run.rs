//! The loop itself.

use rpi_protocol::{AssistantMessage, Error, ErrorCode, Event, Message, Notice, StopReason};

use crate::answer::answer;
use crate::calls::run_calls;
use crate::repeats::Repeats;
use crate::{CancellationToken, Conversation, Halt, Rules};

/// Has the model answer the conversation as it stands, and goes on until it stops calling tools and no input waits.
pub async fn run(conversation: &mut impl Conversation, cancel: &CancellationToken) -> Result<(), Halt> {
    let mut repeats = Repeats::default();
    let (mut turns, cost_before) = (0, conversation.cost());
    loop {
        conversation.prepare().await?;
        conversation.emit(Event::TurnStart);
        let turn = turn(conversation, cancel, &mut repeats).await;
        conversation.emit(Event::TurnEnd);
        let finished = turn?;
        turns += 1;
        conversation.after_turn().await;
        if cancel.is_cancelled() {
            return Err(Halt::Aborted);
        }
        let limit = check_limits(conversation.rules(), turns, conversation.cost() - cost_before);
        let has_input = limit.is_ok() && conversation.take_queued(finished)?;
        if finished && !has_input {
            return Ok(());
        }
        limit?;
    }
}

/// One answer and its calls. Returns whether the model has finished.
async fn turn(
    conversation: &mut impl Conversation,
    cancel: &CancellationToken,
    repeats: &mut Repeats,
) -> Result<bool, Halt> {
    let message = answer(conversation, cancel).await?;
    let Message::Assistant(answer) = &*message else { unreachable!("an answer is the assistant's") };
    if answer.tool_calls().next().is_some() {
        let results = run_calls(conversation, answer, cancel).await?;
        repeats.check(answer, &results.messages)?;
        return Ok(results.terminate);
    }
    let paused = answer.raw_stop_reason.as_deref() == Some("pause_turn");
    if let Some(warning) = shortfall(answer).filter(|_| !paused) {
        conversation.emit(Event::Notice(Notice::Warning(warning.to_owned())));
    }
    Ok(!paused)
}

/// What is wrong with a last answer that would otherwise pass for a success.
fn shortfall(answer: &AssistantMessage) -> Option<&'static str> {
    if answer.stop_reason == StopReason::Length {
        return Some("The answer was cut off at the model's output limit. Ask it to go on, or raise its maxTokens.");
    }
    answer.text().trim().is_empty().then_some("The model stopped without saying anything.")
}

fn check_limits(rules: &Rules, turns: u32, cost: f64) -> Result<(), Error> {
    let reached = match (rules.max_turns, rules.max_cost) {
        (Some(most), _) if turns >= most => format!("the limit of {most} turns"),
        (_, Some(most)) if cost >= most => format!("${cost:.4}, past the limit of ${most}"),
        (_, Some(_)) if cost == 0.0 => {
            let message = "the run stopped because its limit on cost cannot be kept: no price is known for this model. \
                           Give it a `cost` in models.json, or limit the turns instead";
            return Err(Error::new(ErrorCode::Limit, message));
        }
        _ => return Ok(()),
    };
    Err(Error::new(ErrorCode::Limit, format!("the run stopped at {reached}. The session can be continued")))
}
