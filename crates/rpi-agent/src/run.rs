//! The loop itself.

use rpi_protocol::{Error, ErrorCode, Event, Message, Notice};

use crate::answer::answer;
use crate::calls::run_calls;
use crate::repeats::Repeats;
use crate::{CancellationToken, Conversation, Halt, Rules};

/// Has the model answer the conversation as it stands, and goes on until it stops calling tools and no input waits.
pub async fn run(conversation: &mut impl Conversation, cancel: &CancellationToken) -> Result<(), Halt> {
    let mut repeats = Repeats::default();
    let mut turns = 0;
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
        let limit = check_limits(conversation.rules(), turns, conversation.spent());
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
    if let Some(warning) = answer.shortfall().filter(|_| !paused) {
        conversation.emit(Event::Notice(Notice::Warning(warning.to_owned())));
    }
    Ok(!paused)
}

fn check_limits(rules: &Rules, turns: u32, cost: f64) -> Result<(), Error> {
    let reached = match (rules.max_turns, rules.max_cost) {
        (Some(1), _) => "the limit of 1 turn".to_owned(),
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
