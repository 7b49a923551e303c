//! When to send a failed request again.

use std::time::Duration;

use crate::{Fault, ProviderError};

/// A longer wait than this is a quota, which the user should hear of at once.
const LONGEST_WAIT: Duration = Duration::from_mins(15);
/// Enough to ride out a blip, and few enough that a wrong address fails in seconds.
const RETRIES_IF_NEVER_REACHED: u32 = 2;

#[derive(Clone, Copy, Debug)]
pub struct RetryPolicy {
    pub max_retries: u32,
    pub base_delay: Duration,
    pub max_delay: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { max_retries: 10, base_delay: Duration::from_millis(500), max_delay: Duration::from_secs(8) }
    }
}

impl RetryPolicy {
    /// How many retries `error` is worth.
    pub fn retries_for(&self, error: &ProviderError) -> u32 {
        match error.fault {
            _ if error.retry_after > Some(LONGEST_WAIT) => 0,
            Fault::Transient => self.max_retries,
            Fault::NeverReached => self.max_retries.min(RETRIES_IF_NEVER_REACHED),
            Fault::Overflow { .. } | Fault::Refused { .. } | Fault::Permanent => 0,
        }
    }

    /// The wait before retry number `attempt` (from 1).
    pub fn delay(&self, attempt: u32, error: &ProviderError) -> Duration {
        let doubled = self.base_delay.saturating_mul(2_u32.saturating_pow(attempt - 1)).min(self.max_delay);
        error.retry_after.unwrap_or_else(|| doubled.mul_f64(1.0 - fastrand::f64() / 4.0))
    }
}
