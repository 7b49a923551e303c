//! The fuzz target for what a terminal sends.

use super::decoder::Decoder;
use super::input::{Input, inputs};

/// The input does not depend on how it is split, a paste arrives whole, and nothing leaves the keyboard dead.
pub fn keys(input: &[u8]) {
    let mut decoder = Decoder::default();
    let whole = decode(&mut decoder, input, usize::MAX);
    assert_eq!(whole, decode(&mut Decoder::default(), input, 1 + input.len() % 5));
    assert_eq!(decode(&mut decoder, b"\x03", 1), [Input::Key("ctrl+c".parse().unwrap())]);

    let text = String::from_utf8_lossy(input);
    if !text.contains("\x1b[201~") {
        let paste = [b"\x1b[200~", input, b"\x1b[201~"].concat();
        assert_eq!(decode(&mut decoder, &paste, 7), [Input::Paste(text.into_owned())]);
    }
}

fn decode(decoder: &mut Decoder, bytes: &[u8], chunk_size: usize) -> Vec<Input> {
    let mut events = Vec::new();
    bytes.chunks(chunk_size).for_each(|chunk| decoder.feed(chunk, &mut events));
    if decoder.deadline().is_some() {
        decoder.give_up(&mut events);
    }
    inputs(events)
}

#[test]
fn seeds() {
    testkit::run_seeds("keys", keys);
}
