//! Whose turn it is.
//!
//! Within an organisation the highest priority goes first and then the oldest, and its running
//! issues take turns. Between organisations, bulk mail (priority below 0) yields to the rest, and
//! otherwise they take turns: an organisation's numbers only ever order its own mail.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::lanes::{Lane, LaneKind};
use crate::ids::{DeliveryId, LaneId, OrganisationId};
use crate::settings::QueueOrder;

/// The least goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    bulk: bool,
    organisation_served: u64,
    priority: Reverse<i64>,
    lane_served: u64,
    /// `None` while the lane's next delivery is being fetched, which may prove the oldest.
    next: Option<DeliveryId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Taker {
    /// Bulk mail has turns of its own, so sending receipts does not cost an issue its place.
    Organisation(OrganisationId, bool),
    Issue(LaneId),
    /// All of an organisation's messages take one turn among its issues, and go by age within it.
    Messages(OrganisationId),
}

pub struct Turns {
    order: QueueOrder,
    turn: u64,
    /// The turn that each had last.
    served: HashMap<Taker, Arc<AtomicU64>>,
}

/// A lane's view of its takers' turns. A lane is ranked for each message, so that must take no look-up.
pub struct Place {
    priority: i64,
    served: [Arc<AtomicU64>; 2],
}

impl Place {
    pub fn rank(&self, next: Option<DeliveryId>) -> Rank {
        let [organisation_served, lane_served] = self.served.each_ref().map(|turn| turn.load(Relaxed));
        Rank { bulk: self.priority < 0, organisation_served, priority: Reverse(self.priority), lane_served, next }
    }
}

fn takers(lane: &Lane) -> [Taker; 2] {
    let within =
        if lane.kind == LaneKind::Issue { Taker::Issue(lane.id) } else { Taker::Messages(lane.organisation_id) };
    [Taker::Organisation(lane.organisation_id, lane.priority < 0), within]
}

impl Turns {
    pub fn new(order: QueueOrder) -> Self {
        Self { order, turn: 0, served: HashMap::new() }
    }

    pub fn place(&mut self, lane: &Lane) -> Place {
        Place {
            priority: lane.priority,
            served: takers(lane).map(|taker| self.served.entry(taker).or_default().clone()),
        }
    }

    pub fn serve(&mut self, place: &Place) {
        // With no turns on record, ranks differ by priority and age alone.
        if self.order == QueueOrder::Fair {
            self.turn += 1;
            place.served.iter().for_each(|turn| turn.store(self.turn, Relaxed));
        }
    }

    /// Forgets all but these lanes.
    pub fn retain<'a>(&mut self, lanes: impl Iterator<Item = &'a Lane>) {
        self.served =
            lanes.flat_map(takers).filter_map(|taker| Some((taker, self.served.get(&taker)?.clone()))).collect();
    }
}
