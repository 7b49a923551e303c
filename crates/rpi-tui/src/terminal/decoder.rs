//! Decodes terminal input that may be cut anywhere, and decides how long to wait for the rest.

use std::time::{Duration, Instant};

use termina::{Event, Parser};

const ESCAPE: u8 = 0x1b;
const LONGEST_KEY: usize = 8;
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";

#[derive(Default)]
pub struct Decoder {
    parser: Parser,
    /// The sequence or paste under way.
    pending: Vec<u8>,
    deadline: Option<Instant>,
    /// The paste under way has been silent for a while.
    stalled: bool,
}

impl Decoder {
    pub fn feed(&mut self, mut bytes: &[u8], events: &mut Vec<Event>) {
        // After a silence, more text or the end is the rest of a paste on a bad link. A key means that its end is lost.
        if std::mem::take(&mut self.stalled) && bytes.len() <= LONGEST_KEY && !bytes.ends_with(b"~") {
            self.give_up(events);
        }
        while let [byte, rest @ ..] = bytes {
            if self.is_pasting() {
                bytes = self.paste(bytes, events);
            } else {
                self.step(*byte, events);
                bytes = rest;
            }
        }
        let patience = match self.pending[..] {
            [ESCAPE] => Some(Duration::from_millis(30)),
            [ESCAPE, ..] => Some(Duration::from_secs(2)),
            _ => None,
        };
        self.deadline = patience.map(|patience| Instant::now() + patience);
    }

    /// When to call [`Self::time_out`], if no more bytes come.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub fn is_pasting(&self) -> bool {
        self.pending.starts_with(PASTE_START)
    }

    /// Gives up on anything but a paste, whose rest would be taken for keys.
    pub fn time_out(&mut self, events: &mut Vec<Event>) {
        if self.is_pasting() { (self.stalled, self.deadline) = (true, None) } else { self.give_up(events) }
    }

    /// Ends what is under way: a lone escape is the Esc key, a paste is complete, and anything else is dropped.
    pub fn give_up(&mut self, events: &mut Vec<Event>) {
        if self.is_pasting() {
            self.pending.drain(..PASTE_START.len());
            let text = String::from_utf8(std::mem::take(&mut self.pending));
            events.push(Event::Paste(text.unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned())));
        } else {
            self.parser.parse(&[], false);
        }
        events.extend(self.parser.pop());
        *self = Self::default();
    }

    /// Takes bytes up to the paste's end, and returns the rest.
    fn paste<'a>(&mut self, bytes: &'a [u8], events: &mut Vec<Event>) -> &'a [u8] {
        let from = self.pending.len().saturating_sub(PASTE_END.len());
        self.pending.extend_from_slice(bytes);
        let Some(end) = memchr::memmem::find(&self.pending[from..], PASTE_END).map(|at| from + at) else { return &[] };
        let rest = self.pending.len() - end - PASTE_END.len();
        self.pending.truncate(end);
        self.give_up(events);
        &bytes[bytes.len() - rest..]
    }

    fn step(&mut self, byte: u8, events: &mut Vec<Event>) {
        // Alt+] and Alt+Shift+P look like the start of a terminal's answer, which would swallow what is typed next.
        let ended = match self.pending[..] {
            [ESCAPE, b']'] => !byte.is_ascii_digit(),
            [ESCAPE, b']', ..] => false,
            [ESCAPE, b'P'] | [ESCAPE, b'[', _, .., b'@'..=b'~'] => true,
            // A character that never gets its rest must not swallow the next key.
            [0x80..=0xff, ..] => !(0x80..0xc0).contains(&byte),
            _ => byte == ESCAPE,
        };
        if ended {
            self.give_up(events);
        }
        self.pending.push(byte);
        match respelled(&self.pending) {
            Some(sequence) => {
                self.parser = Parser::default();
                self.parser.parse(sequence.as_bytes(), true);
                return self.give_up(events);
            }
            None => self.parser.parse(&[byte], true),
        }
        if let Some(event) = self.parser.pop() {
            events.push(event);
            self.pending.clear();
        }
    }
}

/// Puts two kinds of key in the form that the parser knows: xterm's, and a letter of another alphabet, for which the
/// key in its place on a US keyboard stands, so that Ctrl+C works in any layout.
fn respelled(sequence: &[u8]) -> Option<String> {
    let (end @ (b'~' | b'u'), numbers) = sequence.strip_prefix(b"\x1b[")?.split_last()? else { return None };
    let (first, rest) = str::from_utf8(numbers).ok()?.split_once(';')?;
    let (modifiers, key) = match (end, &first.split(':').collect::<Vec<_>>()[..]) {
        (b'~', ["27"]) => rest.split_once(';')?,
        (b'u', [letter, _, base]) if letter.parse::<u32>().ok()? > 127 => (rest, *base),
        _ => return None,
    };
    Some(format!("\x1b[{key};{modifiers}u"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terminal::input::{Input, inputs};

    fn decode<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<Input> {
        let (mut decoder, mut events) = (Decoder::default(), Vec::new());
        pieces.into_iter().for_each(|piece| decoder.feed(piece, &mut events));
        decoder.give_up(&mut events);
        inputs(events)
    }

    fn key(name: &str) -> Input {
        Input::Key(name.parse().unwrap())
    }

    #[test]
    fn input_cut_anywhere_decodes_the_same() {
        let bytes =
            "é\x1b[1;5D\x1b]11;rgb:ffff/ffff/ffff\x1b\\\x1b[?62;22c\x1b[200~a\x1b[A\r\x1b[201~\x1b[27;2;13~\x1b\x1b";
        let expected = [
            key("é"),
            key("ctrl+left"),
            Input::Background(crate::Background::Light),
            Input::Answered,
            Input::Paste("a\x1b[A\r".to_owned()),
            key("shift+enter"),
            key("esc"),
            key("esc"),
        ];
        for size in 1..=bytes.len() {
            assert_eq!(decode(bytes.as_bytes().chunks(size)), expected, "in pieces of {size}");
        }
    }

    #[test]
    fn shortcuts_are_the_same_in_any_layout_and_protocol() {
        let decoded = decode([&b"\x03\x1b[99;69u\x1b[1089::99;5u\x1b[112:80;6u\x1b[27;6;80~\x1f"[..]]);
        assert_eq!(decoded, ["ctrl+c", "ctrl+c", "Ctrl+C", "ctrl+shift+p", "ctrl+shift+p", "ctrl+-"].map(key));
    }

    #[test]
    fn unknown_and_unfinished_sequences_swallow_no_text() {
        assert_eq!(decode([&b"\x1b[?1;2Sa\x1b]b\x1bPc"[..]]), ["a", "b", "c"].map(key));
        assert_eq!(decode([&b"\x1b[200~never ended"[..]]), [Input::Paste("never ended".to_owned())]);
    }

    #[test]
    fn a_paste_that_stalls_is_still_one_paste_unless_a_key_follows() {
        let after_a_stall = |rest: &str| {
            let (mut decoder, mut events) = (Decoder::default(), Vec::new());
            decoder.feed(b"\x1b[200~rm ", &mut events);
            decoder.time_out(&mut events);
            decoder.feed(rest.as_bytes(), &mut events);
            inputs(events)
        };
        assert_eq!(after_a_stall("x\r\x1b[201~"), [Input::Paste("rm x\r".to_owned())]);
        assert_eq!(after_a_stall("\x03"), [Input::Paste("rm ".to_owned()), key("ctrl+c")]);
    }

    #[test]
    fn a_burst_with_a_line_break_inside_is_a_paste() {
        assert_eq!(decode([&b"a\tb\rc\r"[..]]), [Input::Paste("a\tb\rc\r".to_owned())]);
        assert_eq!(decode([&b"hi\r"[..]]), ["h", "i", "enter"].map(key));
    }
}
