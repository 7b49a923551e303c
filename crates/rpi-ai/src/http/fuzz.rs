//! The fuzz target for answers as servers stream them.

use std::sync::Arc;

use rpi_protocol::{AssistantMessage, Block, Message, StopReason};

use super::decode;
use crate::sse::Splitter;
use crate::{Api, Draft, Model, ProviderError, wire};

/// With each API, the answer does not depend on how the stream is split, its deltas add up to it, and it can be stored.
pub fn stream(input: &[u8]) {
    for api in [Api::AnthropicMessages, Api::OpenAiCompletions, Api::OpenAiResponses] {
        let model = Model { api, ..Model::default() };
        let answer = read(&model, input, usize::MAX);
        assert_eq!(answer, read(&model, input, 1 + input.len() % 23));

        let message = Arc::new(Message::Assistant(answer));
        let stored = serde_json::to_vec(&[[[&message]]]).unwrap();
        assert_eq!(serde_json::from_slice::<[[[Arc<Message>; 1]; 1]; 1]>(&stored).unwrap(), [[[message]]]);
    }
}

fn read(model: &Model, input: &[u8], chunk_size: usize) -> AssistantMessage {
    let (mut splitter, mut decoder) = (Splitter::default(), wire::of(model.api).decoder(model));
    let (mut draft, mut shown) = (Draft::new(model), AssistantMessage::default());
    let result: Result<(), ProviderError> = input.chunks(chunk_size).chain([&b"\n\n"[..]]).try_for_each(|chunk| {
        let result = splitter.feed(chunk, |data| decode(&mut *decoder, data, &mut draft, "provider"));
        draft.take_deltas().iter().for_each(|delta| shown.apply(delta));
        result
    });
    let result = result.and_then(|()| if draft.is_finished() { Ok(()) } else { decoder.end(&mut draft) });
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
    answer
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
