//! What the tests share.

mod api;
mod copy;
mod database;
mod dns;
mod possessions;
mod poster;
mod process;
mod relay;
mod smtp;
mod web;
mod world;

use std::time::{Duration, Instant};

pub use api::{Answer, Api};
pub use copy::Copy;
pub use database::{Database, is_on_postgres};
pub use dns::Dns;
pub use possessions::{Possessions, SECRET};
pub use poster::{Poster, Told};
pub use process::{Installation, Output, Running};
pub use relay::{Act, At, Relay, Setup, Tls};
pub use serde_json::{Value, json};
pub use smtp::Smtp;
pub use web::{Play, Web};
pub use world::World;

pub const OWNER: &str = "owner@example.com";
pub const SENDER: &str = "news@example.com";

/// Looks until `look` finds something. The deadline only ends a test that has failed.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(40);
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

/// How often a seeded test runs: `usual` times, multiplied by `FUZZ` if that is set.
pub fn rounds(usual: u64) -> u64 {
    usual * std::env::var("FUZZ").map_or(1, |factor| factor.parse().unwrap())
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn hours(count: u64) -> Duration {
    Duration::from_hours(count)
}

/// `r1@example.org` and so on.
pub fn readers(count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("r{number}@example.org")).collect()
}

/// `base` with each field of `changes` replaced.
pub fn merged(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

/// A plain message to the first reader, with these fields changed.
pub fn receipt(changes: Value) -> Value {
    merged(json!({"from": SENDER, "to": "r1@example.org", "subject": "Receipt", "text_body": "Thank you"}), changes)
}

pub fn time(value: &Value) -> postrider::clock::Timestamp {
    text(value).parse().unwrap()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}

/// Checks an issue's counts: those named, that all others are zero, and that they add up.
#[track_caller]
pub fn assert_counts(issue: &Value, expected: &[(&str, u64)]) {
    let mut counts = json!({"sent": 0, "failed": 0, "unconfirmed": 0, "skipped": 0, "waiting": 0});
    expected.iter().for_each(|(name, count)| counts[name] = json!(count));
    counts["total"] = json!(expected.iter().map(|(_, count)| count).sum::<u64>());
    assert_eq!(issue["counts"], counts, "{issue}");
    assert_eq!(issue["recipient_count"], counts["sent"]);
}
