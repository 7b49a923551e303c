//! Gets one answer from the model, through retries and recoveries.

use std::sync::Arc;

use rpi_ai::{AnswerStream, Draft, Fault, ProviderError};
use rpi_protocol::{AssistantMessage, Error, Event, Message, Retry, StopReason};

use crate::{CancellationToken, Conversation, Halt, new_id};

/// Each recovery changes the request, so this bound only guards against a server that refuses everything.
const MAX_RECOVERIES: u32 = 6;

/// Streams an answer and stores it. One that is interrupted, or fails for good, is stored too, and halts the run.
pub(crate) async fn answer(
    conversation: &mut impl Conversation,
    cancel: &CancellationToken,
) -> Result<Arc<Message>, Halt> {
    let (mut retries, mut recoveries) = (0, 0);
    loop {
        let id = new_id();
        let (mut draft, stream) = conversation.request()?;
        conversation.emit(Event::AnswerStart { id: id.clone(), message: Box::new(draft.message().clone()) });
        let error = match stream_into(conversation, stream, &mut draft, cancel, true).await {
            Some(Ok(())) => return Ok(store(conversation, id, draft.into_message())?),
            Some(Err(error)) => error,
            None => {
                store(conversation, id, draft.into_unfinished(StopReason::Aborted, None))?;
                return Err(Halt::Aborted);
            }
        };
        let failed = draft.into_unfinished(StopReason::Error, Some(error.message.clone()));
        let discard = Event::AnswerDiscarded { id: id.clone(), message: Box::new(failed.clone()) };
        if retries < conversation.rules().retry.retries_for(&error) {
            retries += 1;
            conversation.emit(discard);
            back_off(conversation, retries, error, cancel).await?;
            continue;
        }
        if error.may_be_mended() && recoveries < MAX_RECOVERIES {
            recoveries += 1;
            conversation.emit(discard);
            if conversation.recover(&error).await? {
                continue;
            }
            return Err(give_up(error, retries).into());
        }
        let error = give_up(error, retries);
        store(conversation, id, AssistantMessage { error_message: Some(error.message.clone()), ..failed })?;
        return Err(error.into());
    }
}

/// Gets an answer that is neither shown nor stored, such as a summary. `start` begins each attempt.
pub async fn complete<C: Conversation>(
    conversation: &mut C,
    max_retries: u32,
    cancel: &CancellationToken,
    start: impl Fn(&mut C) -> Result<(Draft, Box<dyn AnswerStream>), Error>,
) -> Result<Result<AssistantMessage, ProviderError>, Halt> {
    let mut retries = 0;
    loop {
        let (mut draft, stream) = start(conversation)?;
        match stream_into(conversation, stream, &mut draft, cancel, false).await.ok_or(Halt::Aborted)? {
            Ok(()) => return Ok(Ok(draft.into_message())),
            Err(error) if retries >= max_retries.min(conversation.rules().retry.retries_for(&error)) => {
                return Ok(Err(error));
            }
            Err(error) => {
                retries += 1;
                back_off(conversation, retries, error, cancel).await?;
            }
        }
    }
}

/// `None` if the run is interrupted.
async fn stream_into(
    conversation: &mut impl Conversation,
    mut stream: Box<dyn AnswerStream>,
    draft: &mut Draft,
    cancel: &CancellationToken,
    shown: bool,
) -> Option<Result<(), ProviderError>> {
    while !draft.is_finished() {
        let step = conversation.wait(cancel.run_until_cancelled(stream.advance(draft))).await;
        for delta in draft.take_deltas().into_iter().filter(|_| shown) {
            conversation.emit(Event::Delta(delta));
        }
        if let Err(mut error) = step? {
            let secrets = &conversation.rules().secrets;
            [&mut error.message].into_iter().chain(&mut error.raw).for_each(|text| secrets.mask(text));
            return Some(Err(error));
        }
    }
    Some(Ok(()))
}

async fn back_off(
    conversation: &mut impl Conversation,
    attempt: u32,
    error: ProviderError,
    cancel: &CancellationToken,
) -> Result<(), Halt> {
    let policy = conversation.rules().retry;
    let (delay, max_retries) = (policy.delay(attempt, &error), policy.retries_for(&error));
    let delay_ms = delay.as_millis() as u64;
    conversation.emit(Event::Retry(Retry { attempt, max_retries, delay_ms, error: error.into() }));
    conversation.wait(cancel.run_until_cancelled(tokio::time::sleep(delay))).await.ok_or(Halt::Aborted)
}

fn give_up(mut error: ProviderError, retries: u32) -> Error {
    match error.retry_after.map(|wait| wait.as_secs().div_ceil(60)) {
        _ if matches!(error.fault, Fault::Overflow { .. }) => {
            error.message += ". Send less at once, compact the session, or switch to a model with a larger window";
        }
        Some(minutes @ 2..) => error.message += &format!(". Try again in {minutes} minutes, or switch model"),
        _ if retries > 0 => error.message += &format!(" (tried {} times)", retries + 1),
        _ => {}
    }
    error.into()
}

fn store(conversation: &mut impl Conversation, id: String, answer: AssistantMessage) -> Result<Arc<Message>, Error> {
    let mut message = Message::Assistant(answer);
    conversation.rules().secrets.mask_message(&mut message);
    let message = Arc::new(message);
    conversation.record(id, message.clone())?;
    Ok(message)
}
