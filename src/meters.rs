//! What this process has done since it started, for Prometheus. No report is made from these.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

/// Counts by the value of one label.
pub type Counters = Family<[(&'static str, String); 1], Counter>;

pub struct Meters {
    pub messages_accepted: Counter,
    pub attempts: Counters,
    pub attempt_seconds: Histogram,
    pub events: Counters,
    pub webhook_calls: Counters,
    pub http_responses: Counters,
}

impl Default for Meters {
    fn default() -> Self {
        let (messages_accepted, attempts, events, webhook_calls, http_responses) = Default::default();
        let attempt_seconds = Histogram::new(exponential_buckets(0.004, 4.0, 8));
        Self { messages_accepted, attempts, attempt_seconds, events, webhook_calls, http_responses }
    }
}
