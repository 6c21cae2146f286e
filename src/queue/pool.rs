//! One account's connections on this node.
//!
//! The pool grows only while mail is waiting, at most doubling at each step, so a provider that is
//! down sees one attempt and not twenty-five. The connection used last is used first, which lets
//! the rest grow old and be closed.

use std::time::Duration;

use crate::clock::Timestamp;
use crate::transport::Session;

/// Below the ten seconds after which SES hangs up.
const IDLE_LIMIT: Duration = Duration::from_secs(5);
/// How long the pool keeps to the number of connections beyond which the provider refused one.
const CEILING_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Pool {
    /// Each with when it was last used, the latest last.
    idle: Vec<(Session, Timestamp)>,
    pub working: usize,
    pub dialling: usize,
    ceiling: Option<(usize, Timestamp)>,
}

impl Pool {
    pub fn idle(&self) -> usize {
        self.idle.len()
    }

    /// Connections that are open or being opened.
    pub fn size(&self) -> usize {
        self.idle() + self.working + self.dialling
    }

    /// Whether to open one more, for `waiting` deliveries and within `limit`.
    pub fn may_grow(&self, waiting: usize, limit: usize, now: Timestamp) -> bool {
        !self.is_full(limit, now) && self.dialling < self.working.max(1).min(waiting)
    }

    pub fn is_full(&self, limit: usize, now: Timestamp) -> bool {
        let ceiling = self.ceiling.filter(|(_, until)| now < *until).map_or(limit, |(ceiling, _)| ceiling);
        self.size() >= limit.min(ceiling)
    }

    /// Notes that a connection was refused. Says whether others are open, so that it was only one too many.
    pub fn cap(&mut self, others: usize, now: Timestamp) -> bool {
        if others > 0 {
            self.ceiling = Some((others, now + CEILING_TIME));
        }
        others > 0
    }

    pub fn put(&mut self, session: Session, now: Timestamp) {
        self.idle.push((session, now));
    }

    pub fn take(&mut self) -> Option<Session> {
        self.idle.pop().map(|(session, _)| session)
    }

    /// Takes out the idle connections that have grown old, or that the server has closed.
    pub fn take_stale(&mut self, now: Timestamp) -> impl Iterator<Item = Session> {
        let stale =
            move |(session, used): &mut (Session, Timestamp)| now.since(*used) >= IDLE_LIMIT || !session.is_idle();
        self.idle.extract_if(.., stale).map(|(session, _)| session)
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Session> {
        self.idle.drain(..).map(|(session, _)| session)
    }
}
