//! Notices a model that is going round in circles.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use rpi_protocol::{AssistantMessage, Error, ErrorCode, Message};

const MAX_SAME_FAILURES: u32 = 10;
/// Higher, because waiting for something is done by asking again.
const MAX_SAME_RESULTS: u32 = 50;

/// Counts how often each call has had the same result, in answer after answer that achieved nothing new.
#[derive(Default)]
pub(crate) struct Repeats {
    counts: HashMap<u64, u32>,
    hasher: RandomState,
}

impl Repeats {
    pub fn check(&mut self, answer: &AssistantMessage, results: &[Arc<Message>]) -> Result<(), Error> {
        let steps = answer.tool_calls().zip(results).map(|(call, result)| {
            let failed = matches!(&**result, Message::ToolResult(result) if result.is_error);
            (self.hasher.hash_one((&call.name, &call.arguments, result.text())), failed, call, result)
        });
        let steps: Vec<_> = steps.collect();
        let mut before = std::mem::take(&mut self.counts);
        if steps.iter().any(|(key, failed, ..)| !failed && !before.contains_key(key)) {
            before.clear();
        }
        for (key, failed, call, result) in steps {
            let count = self.counts.entry(key).or_insert(before.get(&key).copied().unwrap_or(0));
            *count += 1;
            let (limit, did) =
                if failed { (MAX_SAME_FAILURES, "failed") } else { (MAX_SAME_RESULTS, "had the same result") };
            if *count >= limit {
                let last_line: String = result.text().lines().last().unwrap_or_default().chars().take(200).collect();
                let message = format!(
                    "the same `{}` call {did} {limit} times in a row, so the run was stopped. \
                     Tell the model how to get past this: {last_line}",
                    call.name
                );
                return Err(Error::new(ErrorCode::Stuck, message));
            }
        }
        Ok(())
    }
}
