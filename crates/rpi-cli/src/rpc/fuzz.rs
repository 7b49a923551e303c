//! The fuzz target for the lines of RPC mode.

use futures_util::FutureExt;
use serde_json::Value;

use super::content;
use super::request::{self, PromptRequest, Request};

/// A slice never makes its reader wait.
fn read_line(reader: &mut &[u8]) -> Option<Result<Value, String>> {
    crate::stdio::read_line(reader).now_or_never().expect("it is ready")
}

/// Each line that is not blank is read by itself, and is a command or gets a refusal that repeats its id.
pub fn rpc(input: &[u8]) {
    let mut reader = input;
    for text in input.split(|byte| *byte == b'\n').filter(|text| !text.trim_ascii().is_empty()) {
        let (caller, request) = request::read(read_line(&mut reader).expect("no line is swallowed"));
        if let Ok(command @ Value::Object(_)) = serde_json::from_slice(text) {
            assert_eq!(caller.id.as_ref(), Some(&command["id"]));
        }
        let refusal = match request {
            Ok(Request::Prompt(PromptRequest { content_blocks: Some(blocks), .. })) => {
                content::check_blocks(&blocks).map(|checked| assert_eq!(checked.len(), blocks.len())).err()
            }
            request => request.err(),
        };
        if let Some(refusal) = refusal {
            let response = serde_json::to_string(&caller.response(&Err(refusal))).unwrap();
            assert!(!response.contains('\n'));
            assert_eq!(response.parse::<Value>().unwrap()["id"], caller.id.unwrap_or_default());
        }
    }
    assert!(read_line(&mut reader).is_none());
}

#[test]
fn seeds() {
    testkit::run_seeds("rpc", rpc);
}
