//! The heads of one account's lanes, kept in the order of their turns.
//!
//! The board asks for each message whose turn it is and who needs more, so neither answer may take
//! a look at every line: one account can carry the mail of a thousand organisations. A line is
//! therefore changed only through [`Lines`], which files it anew.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::delivery::Delivery;
use super::lanes::Lane;
use super::order::{Place, Rank};
use crate::clock::Timestamp;
use crate::ids::{DeliveryId, LaneId};

/// Deliveries that have had no slot for this long are given back, for another node to try.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// The head of a lane.
pub struct Line {
    pub lane: Arc<Lane>,
    pub place: Place,
    pub held: VecDeque<Delivery>,
    /// The database may have more for this lane.
    pub more: bool,
    /// Where the next pick goes on.
    pub reached: DeliveryId,
    /// The reason of the last refusals, and how many in a row had it.
    refusals: (String, u32),
    moved_at: Timestamp,
}

impl Line {
    fn new(lane: Arc<Lane>, place: Place) -> Self {
        Self {
            lane,
            place,
            held: VecDeque::new(),
            more: true,
            reached: DeliveryId(0),
            refusals: Default::default(),
            moved_at: Timestamp::default(),
        }
    }

    /// Deliveries may have come into the lane, or back into it.
    pub fn look_again(&mut self) {
        (self.more, self.reached) = (true, DeliveryId(0));
    }

    pub fn extend(&mut self, deliveries: Vec<Delivery>, now: Timestamp) {
        self.held.extend(deliveries);
        // A delivery that was given back is older than those that were picked meanwhile.
        self.held.make_contiguous().sort_by_key(|delivery| delivery.row.id);
        self.moved_at = now;
    }

    pub fn give_back_if_stuck(&mut self, now: Timestamp) {
        if now.since(self.moved_at) > LONGEST_WAIT {
            self.held.clear();
        }
    }

    /// Notes an answer, with its reason if it was a refusal, and says how many in a row had that reason.
    pub fn count_refusal(&mut self, reason: Option<&str>) -> u32 {
        let (last, count) = &mut self.refusals;
        match reason {
            None => *count = 0,
            Some(reason) if reason == last => *count += 1,
            Some(reason) => (*last, *count) = (reason.into(), 1),
        }
        *count
    }

    /// `None` if it has nothing to send.
    fn rank(&self) -> Option<Rank> {
        let next = self.held.front().map(|next| next.row.id);
        (self.more || next.is_some()).then(|| self.place.rank(next))
    }
}

#[derive(Default)]
pub struct Lines {
    /// Each with the rank under which it is filed.
    lines: HashMap<LaneId, (Line, Option<Rank>)>,
    /// A turn taken by one lane also moves its organisation's other lanes, but only ever backwards.
    /// So it is enough that the first here is filed under its present rank.
    by_rank: BTreeSet<(Rank, LaneId)>,
    /// Those that the database may have more for, by how many they hold.
    by_held: BTreeSet<(usize, LaneId)>,
    held: usize,
}

impl Lines {
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The deliveries in all lines.
    pub fn held(&self) -> usize {
        self.held
    }

    pub fn get(&self, id: LaneId) -> Option<&Line> {
        self.lines.get(&id).map(|(line, _)| line)
    }

    /// The line whose turn it is. It may be empty, if its next delivery is being fetched: nothing
    /// less urgent should take the slot meanwhile.
    pub fn first(&self) -> Option<(Rank, &Line)> {
        self.by_rank.first().and_then(|&(rank, id)| Some((rank, self.get(id)?)))
    }

    /// Those that hold no more than `most` and could get more, the emptiest first.
    pub fn hungry(&self, most: usize) -> impl Iterator<Item = &Line> {
        self.by_held.iter().take_while(move |(held, _)| *held <= most).filter_map(|(_, id)| self.get(*id))
    }

    /// Takes in a lane, or has the line that it already has look again.
    pub fn add(&mut self, lane: Lane, place: Place) {
        let id = lane.id;
        if self.update(id, Line::look_again).is_none() {
            self.lines.insert(id, (Line::new(Arc::new(lane), place), None));
            self.file(id);
        }
    }

    pub fn remove(&mut self, id: LaneId) {
        self.unfile(id);
        self.lines.remove(&id);
        self.follow_turns();
    }

    /// Changes a line, if it is here.
    pub fn update<T>(&mut self, id: LaneId, change: impl FnOnce(&mut Line) -> T) -> Option<T> {
        self.unfile(id);
        let result = change(&mut self.lines.get_mut(&id)?.0);
        self.file(id);
        self.follow_turns();
        Some(result)
    }

    pub fn update_all(&mut self, change: impl Fn(&mut Line)) {
        for id in Vec::from_iter(self.lines.keys().copied()) {
            self.update(id, &change);
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Lane) -> bool) {
        let unwanted = self.lines.iter().filter(|(_, (line, _))| !keep(&line.lane)).map(|(id, _)| *id);
        Vec::from_iter(unwanted).into_iter().for_each(|id| self.remove(id));
    }

    /// Must be called when a lane of any account has had a turn.
    pub fn follow_turns(&mut self) {
        while let Some((_, line)) = self.first().filter(|(filed, line)| line.rank() != Some(*filed)) {
            let id = line.lane.id;
            self.unfile(id);
            self.file(id);
        }
    }

    fn file(&mut self, id: LaneId) {
        let Some((line, filed)) = self.lines.get_mut(&id) else { return };
        *filed = line.rank();
        self.by_rank.extend(filed.map(|rank| (rank, id)));
        self.by_held.extend(line.more.then_some((line.held.len(), id)));
        self.held += line.held.len();
    }

    fn unfile(&mut self, id: LaneId) {
        let Some((line, filed)) = self.lines.get(&id) else { return };
        if let Some(rank) = filed {
            self.by_rank.remove(&(*rank, id));
        }
        self.by_held.remove(&(line.held.len(), id));
        self.held -= line.held.len();
    }
}
