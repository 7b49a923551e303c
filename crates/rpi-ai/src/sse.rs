//! Splits a stream of server-sent events. Only `data` matters: every API repeats the event's name inside it.

use rpi_protocol::MAX_FRAME_BYTES;

use crate::{Fault, ProviderError};

#[derive(Default)]
pub(crate) struct Splitter {
    /// The start of a line whose end has not arrived.
    line: Vec<u8>,
    data: Vec<u8>,
    used: bool,
}

impl Splitter {
    pub fn is_unused(&self) -> bool {
        !self.used
    }

    /// Calls `event` with the data of each event that `chunk` completes.
    pub fn feed(
        &mut self,
        mut chunk: &[u8],
        mut event: impl FnMut(&[u8]) -> Result<(), ProviderError>,
    ) -> Result<(), ProviderError> {
        self.used = true;
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            let mut line = &chunk[..end];
            chunk = &chunk[end + 1..];
            if !self.line.is_empty() {
                self.line.extend_from_slice(line);
                line = &self.line;
            }
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            if let Some(data) = line.strip_prefix(b"data:") {
                self.data.extend_from_slice(data);
                self.data.push(b'\n');
            } else if line.is_empty() {
                if !self.data.trim_ascii().is_empty() {
                    event(self.data.trim_ascii())?;
                }
                self.data.clear();
            }
            self.line.clear();
        }
        self.line.extend_from_slice(chunk);
        if self.line.len() + self.data.len() > MAX_FRAME_BYTES {
            return Err(ProviderError::new(Fault::Permanent, "the server sent an event of more than 64 MiB"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_however_the_stream_is_split() {
        let stream = ": hi\r\nevent: x\r\ndata: {\"a\":\r\ndata:\"é\"}\r\n\r\n\n\ndata:\n\ndata: [DONE]\n\n".as_bytes();
        for size in 1..=stream.len() {
            let (mut splitter, mut events) = (Splitter::default(), Vec::new());
            for chunk in stream.chunks(size) {
                let collect = |data: &[u8]| {
                    events.push(String::from_utf8(data.to_vec()).unwrap());
                    Ok(())
                };
                splitter.feed(chunk, collect).unwrap();
            }
            assert_eq!(events, ["{\"a\":\n\"é\"}", "[DONE]"]);
        }
    }
}
