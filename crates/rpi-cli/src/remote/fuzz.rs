//! The fuzz target for the frames of remote mode.

use rpi_protocol::{Event, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::link::Frame;
use super::token::Token;
use super::{Hello, Welcome};

/// Whatever one end can read, it can send on, and the other end reads the same. A token has one spelling.
pub fn remote(input: &[u8]) {
    if let Some(hello) = survives::<Hello>(input)
        && let Ok(token) = Token::parse(&hello.token)
    {
        assert_eq!(token.text(), hello.token.trim());
    }
    survives::<Welcome>(input);
    survives::<Frame<Request>>(input);
    survives::<Frame<Event>>(input);
}

fn survives<T: Serialize + DeserializeOwned>(line: &[u8]) -> Option<T> {
    let sent = serde_json::to_string(&serde_json::from_slice::<T>(line).ok()?).unwrap();
    let received = serde_json::from_str(&sent).unwrap();
    assert_eq!(serde_json::to_string(&received).unwrap(), sent);
    Some(received)
}

#[test]
fn seeds() {
    testkit::run_seeds("remote", remote);
}
