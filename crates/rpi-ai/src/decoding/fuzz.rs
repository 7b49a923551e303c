//! The fuzz target for answers as servers stream them.

use std::sync::Arc;

use rpi_protocol::{AssistantMessage, Block, Message, StopReason};

use super::Decoding;
use crate::sse::Splitter;
use crate::{Api, Draft, Model, ProviderError};

/// With each API, the answer depends neither on how the stream is split nor on which events are parsed in full. Its
/// deltas add up to it, and it can be stored.
pub fn stream(input: &[u8]) {
    for api in [Api::AnthropicMessages, Api::OpenAiCompletions, Api::OpenAiResponses] {
        let model = Model { api, ..Model::default() };
        let (answer, shown) = read(&model, input, usize::MAX, true);
        assert_eq!((answer.clone(), shown), read(&model, input, 1 + input.len() % 23, false));

        let message = Arc::new(Message::Assistant(answer));
        let stored = serde_json::to_vec(&[[[&message]]]).unwrap();
        assert_eq!(serde_json::from_slice::<[[[Arc<Message>; 1]; 1]; 1]>(&stored).unwrap(), [[[message]]]);
    }
}

/// Also returns what the deltas showed of it.
fn read(model: &Model, input: &[u8], chunk_size: usize, in_full: bool) -> (AssistantMessage, Vec<String>) {
    let (mut splitter, mut decoding) = (Splitter::default(), Decoding::new(model));
    let (mut draft, mut shown) = (Draft::new(model), AssistantMessage::default());
    let result: Result<(), ProviderError> = input.chunks(chunk_size).chain([&b"\n\n"[..]]).try_for_each(|chunk| {
        let result = splitter.feed(chunk, |data| {
            decoding.block.take_if(|_| in_full);
            decoding.event(data, &mut draft)
        });
        draft.take_deltas().iter().for_each(|delta| shown.apply(delta));
        result
    });
    let result = result.and_then(|()| decoding.end(&mut draft));
    draft.take_deltas().iter().for_each(|delta| shown.apply(delta));

    let mut answer = if result.is_ok() && draft.is_finished() {
        assert_eq!(visible(&shown), visible(draft.message()));
        draft.into_message()
    } else {
        draft.into_unfinished(StopReason::Error, result.err().map(|error| error.message))
    };
    // These come from the clock and, where the server gives none, by chance.
    answer.timestamp = 0;
    for block in &mut answer.content {
        if let Block::ToolCall(call) = block {
            assert!(call.arguments.is_object());
            call.id.clear();
        }
    }
    (answer, visible(&shown))
}

fn visible(answer: &AssistantMessage) -> Vec<String> {
    let text = |block: &Block| match block {
        Block::Text { text, .. } | Block::Thinking { text, .. } => text.clone(),
        Block::ToolCall(call) => format!("{} {}", call.name, call.arguments),
        Block::Image(_) => unreachable!("no answer holds an image"),
    };
    answer.content.iter().map(text).collect()
}

#[test]
fn seeds() {
    testkit::run_seeds("stream", stream);
}
