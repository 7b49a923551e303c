//! Reads a stream's events into a draft.
//!
//! Most events differ from the one before only in the text that they add. Of those, only that text is parsed.

#[cfg(any(test, fuzzing))]
pub mod fuzz;

use reqwest::header::HeaderMap;
use rpi_protocol::without_lone_surrogates;

use crate::wire::{self, Decoder, EventError, Text};
use crate::{Draft, Fault, Model, ProviderError};

pub(crate) struct Decoding {
    decoder: Box<dyn Decoder>,
    /// The block that the latest event added to, if it added nothing but one JSON string.
    block: Option<usize>,
    /// What that event held around the string.
    before: Vec<u8>,
    after: Vec<u8>,
}

impl Decoding {
    pub fn new(model: &Model) -> Self {
        Self { decoder: wire::of(model.api).decoder(model), block: None, before: Vec::new(), after: Vec::new() }
    }

    pub fn event(&mut self, data: &[u8], draft: &mut Draft) -> Result<(), ProviderError> {
        if draft.is_finished() {
            return Ok(());
        }
        let event = encoding_rs::UTF_8.decode_without_bom_handling(data).0;
        if let Some((block, text)) = self.as_before(&event) {
            draft.append(block, &text);
            return draft.check_size();
        }
        let (start, result) = (draft.extent(), self.decoder.event(&event, draft));
        self.block = draft.lone_addition(start).and_then(|(block, text)| self.remember(&event, text).map(|()| block));
        match result {
            Ok(()) => draft.check_size(),
            Err(EventError::Failed(error)) => Err(error),
            Err(EventError::Reported) => {
                Err(ProviderError::reported(&draft.message().provider, None, &HeaderMap::new(), &event))
            }
            Err(EventError::Unreadable(error)) => match without_lone_surrogates(data) {
                Some(mended) => self.event(&mended, draft),
                // Skipping it could lose a piece of a file that the model is writing.
                None => Err(ProviderError::new(Fault::Transient, format!("the server sent a garbled event: {error}"))),
            },
        }
    }

    /// The stream has ended. Finishes the draft if it is whole all the same.
    pub fn end(&mut self, draft: &mut Draft) -> Result<(), ProviderError> {
        if draft.is_finished() { Ok(()) } else { self.decoder.end(draft) }
    }

    /// What `event` adds, if it is the latest one with another string. An empty string can make another field count.
    fn as_before<'a>(&self, event: &'a str) -> Option<(usize, Text<'a>)> {
        let block = self.block?;
        let string = event.as_bytes().strip_prefix(&*self.before)?.strip_suffix(&*self.after)?;
        let text: Text<'_> = serde_json::from_str(event.get(self.before.len()..)?.get(..string.len())?).ok()?;
        (!text.is_empty()).then_some((block, text))
    }

    /// `text` is where in memory the added text was. A string without escapes is borrowed from its event.
    fn remember(&mut self, event: &str, text: std::ops::Range<usize>) -> Option<()> {
        let (before, rest) = event.as_bytes().split_at_checked(text.start.checked_sub(event.as_ptr().addr())?)?;
        before.strip_suffix(b"\"")?.clone_into(&mut self.before);
        rest.get(text.len()..)?.strip_prefix(b"\"")?.clone_into(&mut self.after);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Api;

    /// Events with a hole for their text, after those that open their blocks.
    const SHAPES: [(Api, &str, &[&str]); 3] = [
        (
            Api::AnthropicMessages,
            r#"{"type":"content_block_start","index":0,"content_block":{"type":"thinking"}}"#,
            &[
                r#"{"type":"content_block_delta","index":0,"delta":{"thinking":"?"}}"#,
                r#"{"type":"content_block_delta","index":0,"delta":{"thinking":"?","signature":"s"}}"#,
                r#"{"type":"content_block_start","index":0,"content_block":{"type":"text","text":"?"}}"#,
            ],
        ),
        (
            Api::OpenAiCompletions,
            r#"{"choices":[{"delta":{"content":"a"}}]}"#,
            &[
                r#"{"choices":[{"delta":{"content":"?"}}]}"#,
                r#"{"choices":[{"delta":{"content":"?","refusal":"r"}}]}"#,
                r#"{"choices":[{"delta":{"reasoning_content":"?","reasoning":"r"}}]}"#,
                r#"{"choices":[{"delta":{"reasoning":"?","reasoning_details":[{"type":"t","text":"d"}]}}]}"#,
                r#"{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"?"}}]}}]}"#,
                r#"{"choices":[{"delta":{"tool_calls":[{"function":{"name":"n","arguments":"?"}}]}}]}"#,
            ],
        ),
        (
            Api::OpenAiResponses,
            r#"{"type":"response.output_item.added","output_index":0,"item":{"type":"message"}}"#,
            &[
                r#"{"type":"response.output_text.delta","output_index":0,"delta":"?"}"#,
                r#"{"type":"response.output_item.done","item":{"type":"message","content":[{"text":"?"}]}}"#,
            ],
        ),
    ];

    #[test]
    fn an_event_like_the_last_means_what_it_would_alone() {
        let texts = ["a", "bc", "é", "", r"\n", r"\ud83d", r#"x","other":"y"#];
        let mut random = fastrand::Rng::with_seed(1);
        for (api, opening, shapes) in SHAPES {
            let (model, mut shortcuts) = (Model { api, ..Model::default() }, 0);
            for _ in 0..100 {
                let mut events = vec![opening.to_owned()];
                for shape in random.choose_multiple(shapes, 3) {
                    events.extend((0..4).filter_map(|_| Some(shape.replace('?', random.choice(texts)?))));
                }
                fuzz::stream(events.iter().map(|event| format!("data: {event}\n\n")).collect::<String>().as_bytes());

                let (mut decoding, mut draft) = (Decoding::new(&model), Draft::new(&model));
                for event in events {
                    shortcuts += usize::from(decoding.as_before(&event).is_some());
                    decoding.event(event.as_bytes(), &mut draft).unwrap();
                }
            }
            assert!(shortcuts > 0, "{api:?}");
        }
    }
}
