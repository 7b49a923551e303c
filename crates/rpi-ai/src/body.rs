//! A request's bytes. Each message is encoded once, and later requests send those same bytes without copying them.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use rpi_protocol::Message;

use crate::history::{History, Turn};
use crate::json::Json;
use crate::{Model, Preamble, Request, message_tokens, wire};

const CACHE_MARKER: &[u8] = br#","cache_control":{"type":"ephemeral"}"#;

/// The encoded conversation so far.
#[derive(Default)]
pub(crate) struct Encoder {
    preamble: Arc<Preamble>,
    encoded: Vec<Arc<Message>>,
    history: History,
    /// The wire messages, joined by commas.
    items: Bytes,
    /// For each wire message, the index of the stored message that it starts at.
    sources: Vec<usize>,
    after_results: bool,
    /// Where in `items` a cache marker goes: at the end of the previous request, and of this one. A marker looks
    /// back only 20 blocks, so without the first a reply with many calls would miss the cache.
    markers: [Option<usize>; 2],
}

impl Encoder {
    pub fn encode(&mut self, model: &Model, request: &Request<'_>) -> Body {
        if !self.is_continued_by(request) {
            *self = Self { preamble: request.preamble.clone(), ..Self::default() };
        }
        self.extend(model, request.messages.0);

        let wire = wire::of(model.api);
        let (mut fields, list) = wire.fields(model, request);
        // The conversation comes last, so the object ends in `[]}`.
        fields.set(list, Vec::new());
        let mut head = Vec::new();
        fields.write(&mut head);
        head.truncate(head.len() - "]}".len());

        let mut pieces = vec![Bytes::from(head)];
        let mut sent = 0;
        for marker in self.markers.into_iter().flatten().filter(|_| request.cache_key.is_some()) {
            pieces.extend([self.items.slice(sent..marker), Bytes::from_static(CACHE_MARKER)]);
            sent = marker;
        }
        pieces.extend([self.items.slice(sent..), Bytes::from_static(b"]}")]);
        Body(pieces.into_iter())
    }

    /// For each message of the last request, the index of the stored message that it came from.
    pub fn sources(&self) -> &[usize] {
        &self.sources
    }

    fn is_continued_by(&self, request: &Request<'_>) -> bool {
        let Some((old, new)) = request.messages.0.split_at_checked(self.encoded.len()) else { return false };
        // A result whose call went out with a made-up one changes what was sent.
        let before_any_answer = new.iter().take_while(|message| !matches!(***message, Message::Assistant(_)));
        Arc::ptr_eq(&self.preamble, request.preamble)
            && old.iter().zip(&self.encoded).all(|(now, then)| Arc::ptr_eq(now, then))
            && !before_any_answer.into_iter().any(|message| matches!(**message, Message::ToolResult(_)))
    }

    fn extend(&mut self, model: &Model, messages: &[Arc<Message>]) {
        let (wire, first) = (wire::of(model.api), self.encoded.len());
        // Takes the buffer back without a copy, as the previous request has let go of it.
        let mut items = Vec::from(std::mem::take(&mut self.items));
        // Growing by steps would copy a long history, and touch twice the memory.
        items.reserve(messages[first..].iter().map(|message| message_tokens(message) as usize * 5).sum());
        let opening = if items.is_empty() { wire.opening(model, &self.preamble.system) } else { None };
        let mut push = |items: &mut Vec<u8>, item: Json<'_>, source: usize| {
            if !items.is_empty() {
                items.push(b',');
            }
            item.write(items);
            self.sources.push(source);
        };
        opening.into_iter().for_each(|item| push(&mut items, item, 0));
        for (index, turn) in self.history.repair(model, &messages[first..]) {
            let from_model = matches!(turn, Turn::Assistant(_));
            if from_model {
                self.markers = [self.markers[1], None];
            }
            let after_results = std::mem::replace(&mut self.after_results, matches!(turn, Turn::Results(_)));
            wire.turn(model, &turn, after_results).into_iter().for_each(|item| push(&mut items, item, first + index));
            if !from_model && wire.marks_cache(model) {
                debug_assert!(items.ends_with(b"}]}"), "the message ends with its list of blocks");
                self.markers[1] = Some(items.len() - "}]}".len());
            }
        }
        self.items = items.into();
        self.encoded.extend_from_slice(&messages[first..]);
    }
}

/// A body in pieces, whose length is known: many gateways refuse a chunked upload.
#[derive(Clone)]
pub(crate) struct Body(std::vec::IntoIter<Bytes>);

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.next().map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.len() == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.as_slice().iter().map(|piece| piece.len() as u64).sum())
    }
}
