//! Instants, and the one clock that tells them.
//!
//! Everything that waits for a moment (a back-off, a schedule, a rate slot) asks [`Clock`], so a
//! test can jump over the wait. Network timeouts are the exception: they measure a real peer.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tokio::sync::watch;

/// An instant, as microseconds since 1970. It is stored as that integer, which sorts the same in
/// both databases, and shown as RFC 3339.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, sqlx::Type, utoipa::ToSchema)]
#[sqlx(transparent)]
#[schema(value_type = String, format = DateTime)]
pub struct Timestamp(i64);

impl Timestamp {
    pub fn micros(self) -> i64 {
        self.0
    }

    pub fn seconds(self) -> i64 {
        self.0.div_euclid(1_000_000)
    }

    /// The day in UTC, as `2027-03-28`.
    pub fn date(self) -> String {
        self.to_string().split('T').next().unwrap_or_default().into()
    }

    /// The time from `earlier` to this instant, or zero if `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(instant: jiff::Timestamp) -> Self {
        Self(instant.as_microsecond())
    }
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let instant = jiff::Timestamp::from_microsecond(self.0).unwrap_or(jiff::Timestamp::MAX);
        write!(f, "{instant:.3}")
    }
}

impl FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<jiff::Timestamp>() {
            // RFC 3339 has no year before 0.
            Ok(instant) if !text.starts_with(['-', '+']) => Ok(instant.into()),
            _ => Err(format!("{text:?} is not a time with an offset, such as 2027-03-28T09:00:00+02:00")),
        }
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Cow::<str>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// The system's time, corrected by that of a database server if there is one, plus however far a
/// test has moved it on. Clones share one time.
#[derive(Debug, Clone, Default)]
pub struct Clock {
    correction_micros: Arc<AtomicI64>,
    ahead: Arc<watch::Sender<Duration>>,
    behind: Duration,
    stopped_at: Arc<OnceLock<Timestamp>>,
}

impl Clock {
    /// A clock that starts in the past, and tells the real time once it has been moved on by as much.
    pub fn behind(behind: Duration) -> Self {
        Self { behind, ..Self::default() }
    }

    pub fn now(&self) -> Timestamp {
        self.stopped_at.get().copied().unwrap_or_else(|| self.corrected()) + *self.ahead.borrow() - self.behind
    }

    /// From now on it moves only by [`advance`](Self::advance).
    pub fn stop(&self) {
        self.stopped_at.get_or_init(|| self.corrected());
    }

    fn corrected(&self) -> Timestamp {
        Timestamp(jiff::Timestamp::now().as_microsecond() + self.correction_micros.load(Relaxed))
    }

    /// Takes over another machine's time, which it told at some moment of the last `round_trip`. A
    /// difference that the trip could explain is left alone, so that the clock does not jitter.
    pub(crate) fn agree_with(&self, theirs: Timestamp, round_trip: Duration) {
        let difference = (theirs + round_trip / 2).0 - self.corrected().0;
        if difference.abs() > micros(round_trip + Duration::from_millis(5)) {
            self.correction_micros.fetch_add(difference, Relaxed);
        }
    }

    /// Jumps forward, waking every sleeper whose moment has then come.
    pub fn advance(&self, by: Duration) {
        self.ahead.send_modify(|ahead| *ahead += by);
    }

    pub async fn sleep_until(&self, moment: Timestamp) {
        let mut jumps = self.ahead.subscribe();
        loop {
            let left = moment.since(self.now());
            if left.is_zero() {
                return;
            }
            let _ = tokio::time::timeout(left, jumps.changed()).await;
        }
    }

    pub async fn sleep(&self, duration: Duration) {
        self.sleep_until(self.now() + duration).await;
    }
}

/// `first`, doubled `times` times, but no more than `most`.
pub fn doubled(first: Duration, times: i64, most: Duration) -> Duration {
    first.saturating_mul(1 << times.clamp(0, 30)).min(most)
}
