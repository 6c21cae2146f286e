//! What this node could send now, and the choice of what it sends next.
//!
//! The board is plain state under one lock, with no I/O. The feeder fills it from the database, and
//! couriers draw from it. A delivery is chosen only when a live connection and a rate slot are both
//! there, so the choice is made as late as it can be and a password reset passes a running issue.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::delivery::Delivery;
use super::lanes::Lane;
use super::lines::Line;
use super::order::{Rank, Turns};
use super::outlet::Outlet;
use super::pick::Want;
use super::shares::{Limited, Needs, Shares};
use crate::clock::Timestamp;
use crate::ids::{AccountId, LaneId};
use crate::settings::Settings;
use crate::tenancy::accounts::Account;
use crate::transport::Session;

/// Hand-overs that each account leaves to the others, so that a slow provider cannot take them all.
const LEFT_TO_OTHERS: usize = 5;

pub struct Board {
    outlets: HashMap<AccountId, Outlet>,
    routes: HashMap<LaneId, AccountId>,
    turns: Turns,
    concurrency: usize,
    batch_size: usize,
    /// This node's part of each limit on connections; `None` if it is the only node there can be.
    shares: Option<Shares>,
    /// Set when a claim was refused: something has changed that this node has not heard of.
    pub out_of_date: bool,
}

pub enum Step {
    /// Open a connection, after closing that one to make room on its host.
    Dial(Arc<Account>, Option<Session>),
    Send(Arc<Account>, Session, Box<Delivery>),
}

/// What the feeder should fetch.
#[derive(Default)]
pub struct Wants {
    pub picks: Vec<Want>,
    /// Accounts that need slots, each with the gap between them.
    pub bookings: Vec<(AccountId, Duration)>,
    /// When there will be more to fetch, if nothing else happens.
    pub later: Option<Timestamp>,
}

#[derive(Clone, Copy)]
struct Choice {
    rank: Rank,
    account: AccountId,
    lane: LaneId,
}

impl Board {
    pub fn new(settings: &Settings, is_alone: bool) -> Self {
        Self {
            outlets: HashMap::new(),
            routes: HashMap::new(),
            turns: Turns::new(settings.queue_order),
            concurrency: settings.concurrency.into(),
            batch_size: settings.batch_size.into(),
            shares: (!is_alone).then(Shares::new),
            out_of_date: false,
        }
    }

    pub fn outlet(&mut self, account: AccountId) -> Option<&mut Outlet> {
        self.outlets.get_mut(&account)
    }

    pub fn outlets(&self) -> impl Iterator<Item = &Outlet> {
        self.outlets.values()
    }

    /// Changes a lane's line, if it has one.
    pub fn update_line<T>(&mut self, lane: LaneId, change: impl FnOnce(&mut Line) -> T) -> Option<T> {
        self.outlets.get_mut(self.routes.get(&lane)?)?.lines.update(lane, change)
    }

    /// Hand-overs and handshakes under way.
    pub fn busy(&self) -> usize {
        self.outlets.values().map(|outlet| outlet.pool.working + outlet.pool.dialling).sum()
    }

    /// Takes in lanes that can send, with their accounts.
    pub fn add(&mut self, lanes: Vec<Lane>, accounts: Vec<Account>) {
        for account in accounts.into_iter().map(Arc::new) {
            let outlet = self.outlets.entry(account.id).and_modify(|outlet| outlet.update(account.clone()));
            outlet.or_insert_with(|| Outlet::new(account));
        }
        for lane in lanes {
            let Some(outlet) = self.outlets.get_mut(&lane.account_id).filter(|outlet| outlet.works()) else { continue };
            self.routes.insert(lane.id, lane.account_id);
            let place = self.turns.place(&lane);
            outlet.lines.add(lane, place);
        }
    }

    /// Gives back the deliveries of every lane but these, and returns connections to close.
    pub fn keep_only(&mut self, lanes: &[Lane], now: Timestamp) -> Vec<Session> {
        let lanes: HashMap<_, _> = lanes.iter().map(|lane| (lane.id, lane)).collect();
        let mut stale = Vec::new();
        self.outlets.retain(|_, outlet| {
            outlet.lines.retain(|lane| lanes.get(&lane.id) == Some(&lane));
            outlet.lines.update_all(|line| line.give_back_if_stuck(now));
            stale.extend(outlet.pool.take_stale(now));
            !outlet.lines.is_empty() || outlet.pool.size() > 0
        });
        self.routes.retain(|id, _| lanes.contains_key(id));
        self.turns.retain(lanes.into_values());
        stale
    }

    /// Gives everything back, and returns the connections to close.
    pub fn clear(&mut self) -> Vec<Session> {
        self.outlets.drain().flat_map(|(_, mut outlet)| outlet.pool.take_all().collect::<Vec<_>>()).collect()
    }

    pub fn wants(&self, now: Timestamp) -> Wants {
        let mut wants = Wants::default();
        // What this node could not send must be left for one that can.
        for outlet in self.outlets.values().filter(|outlet| outlet.works() && self.limit(outlet) > 0) {
            // About a second's worth is held, so that other nodes get their share.
            let second = outlet.pace.rate(now).map_or(usize::MAX, |rate| rate.ceil() as usize);
            let size = (self.batch_size / outlet.lines.len().max(1)).max(8).min(second).min(self.batch_size);
            let hungry = outlet.lines.hungry(size / 2);
            wants.picks.extend(hungry.map(|line| Want { lane: line.lane.clone(), count: size, after: line.reached }));

            // Slots booked without a connection would lapse during the handshake.
            let could_use = outlet.pool.size() > outlet.pool.dialling && outlet.lines.held() > 0;
            match outlet.pace.next_booking(now).zip(outlet.pace.gap(now)).filter(|_| could_use) {
                Some((at, gap)) if at <= now => wants.bookings.push((outlet.account.id, gap)),
                Some((at, _)) => wants.later = Some(wants.later.map_or(at, |later| later.min(at))),
                None => {}
            }
        }
        wants
    }

    /// The next thing to do, or else when to ask again if nothing happens.
    pub fn next_step(&mut self, now: Timestamp) -> Result<Step, Option<Timestamp>> {
        if self.busy() >= self.concurrency {
            return Err(None);
        }
        let choice = self.choose(now, None)?;
        let crowded = self
            .outlets
            .get(&choice.account)
            .is_some_and(|outlet| outlet.pool.idle() == 0 && self.host_is_full(outlet));
        let evicted = if crowded { self.idle_neighbour(choice.account) } else { None };
        let evicted = evicted.and_then(|neighbour| self.outlet(neighbour)?.pool.take());

        let outlet = self.outlets.get_mut(&choice.account).ok_or(None)?;
        let account = outlet.account.clone();
        let Some(session) = outlet.pool.take() else {
            outlet.pool.dialling += 1;
            return Ok(Step::Dial(account, evicted));
        };
        let delivery = self.take(choice).ok_or(None)?;
        self.outlets.entry(account.id).and_modify(|outlet| outlet.pool.working += 1);
        Ok(Step::Send(account, session, delivery.into()))
    }

    /// A delivery to follow the one that a connection of `account` is about to finish.
    ///
    /// It will be stuck there if the provider is slow to answer, so it is only taken if it would
    /// have had to wait anyway: no other connection is to be had, and its lane has a backlog.
    pub fn take_ahead(&mut self, account: &Account, now: Timestamp) -> Option<Delivery> {
        let outlet = self.outlets.get(&account.id)?;
        let saturated = outlet.pool.idle() == 0 && outlet.pool.is_full(self.limit(outlet), now);
        let unchanged = outlet.account.revision == account.revision && outlet.pool.size() <= self.limit(outlet);
        if !(saturated || self.busy() >= self.concurrency) || !unchanged || account.host_cap.is_some() {
            return None;
        }
        let working = outlet.pool.working;
        let choice = self.choose(now, Some(account.id)).ok().filter(|choice| choice.account == account.id)?;
        self.outlets.get(&account.id)?.lines.get(choice.lane).filter(|line| line.more || line.held.len() > working)?;
        self.take(choice)
    }

    /// Puts a connection back, or returns it if the pool has no place for it.
    pub fn put(&mut self, account: &Account, mut session: Session, now: Timestamp) -> Option<Session> {
        let fits = |outlet: &Outlet| {
            outlet.account.revision == account.revision
                && outlet.pool.size() < self.limit(outlet)
                && !self.host_is_full(outlet)
        };
        let wanted = self.outlets.get(&account.id).is_some_and(fits) && session.is_idle();
        match self.outlet(account.id).filter(|_| wanted) {
            Some(outlet) => outlet.pool.put(session, now),
            None => return Some(session),
        }
        None
    }

    fn take(&mut self, choice: Choice) -> Option<Delivery> {
        let outlet = self.outlets.get_mut(&choice.account)?;
        let take = |line: &mut Line| line.held.pop_front().inspect(|_| self.turns.serve(&line.place));
        let delivery = outlet.lines.update(choice.lane, take)??;
        outlet.pace.start();
        self.outlets.values_mut().for_each(|outlet| outlet.lines.follow_turns());
        Some(delivery)
    }

    /// The most urgent lane whose account can take a step now, or else the time at which one can.
    /// The account `freeing` counts as having a connection.
    fn choose(&mut self, now: Timestamp, freeing: Option<AccountId>) -> Result<Choice, Option<Timestamp>> {
        let starts: Vec<_> = self.outlets.values_mut().map(|outlet| outlet.pace.next_start(now)).collect();
        let (mut best, mut later) = (None::<Choice>, None::<Timestamp>);
        for (outlet, start) in self.outlets.values().zip(starts) {
            let Some((rank, line)) = outlet.lines.first().filter(|(_, line)| !line.held.is_empty()) else {
                continue;
            };
            let (account, pool) = (outlet.account.id, &outlet.pool);
            let at = if pool.idle() > 0 || freeing == Some(account) {
                start
            } else if !pool.may_grow(outlet.lines.held(), self.limit(outlet), now)
                || (self.host_is_full(outlet) && self.idle_neighbour(account).is_none())
            {
                None
            } else if pool.size() == 0 {
                Some(outlet.pace.next_dial())
            } else {
                start
            };
            match at {
                Some(at) if at > now => later = Some(later.map_or(at, |later| later.min(at))),
                Some(_) if best.is_none_or(|best| rank < best.rank) => {
                    best = Some(Choice { rank, account, lane: line.lane.id })
                }
                _ => {}
            }
        }
        best.ok_or(later)
    }

    /// How many connections the outlet may have.
    fn limit(&self, outlet: &Outlet) -> usize {
        let left = if outlet.account.has_siblings { LEFT_TO_OTHERS.min(self.concurrency / 2) } else { 0 };
        let own = self.share(Limited::Account(outlet.account.id), outlet.account.max_connections);
        own.min(self.host_limit(&outlet.account).unwrap_or(usize::MAX)).min(self.concurrency - left)
    }

    fn share(&self, limited: Limited, whole: usize) -> usize {
        self.shares.as_ref().map_or(whole, |shares| shares.get(&limited).map_or(0, |share| whole.min(*share)))
    }

    fn host_limit(&self, account: &Account) -> Option<usize> {
        account.host_cap.map(|cap| self.share(Limited::Host(account.endpoint.host.clone()), cap))
    }

    /// How this node stands with each limit that it shares with other nodes.
    pub fn needs(&self) -> Needs {
        let mut needs = Needs::new();
        for outlet in self.outlets.values().filter(|_| self.shares.is_some()) {
            let host = outlet.account.host_cap.map(|cap| (Limited::Host(outlet.account.endpoint.host.clone()), cap));
            for (limited, limit) in
                host.into_iter().chain([(Limited::Account(outlet.account.id), outlet.account.max_connections)])
            {
                let allowed = self.share(limited.clone(), limit);
                let need = needs.entry(limited).or_default();
                (need.limit, need.allowed, need.excess) = (limit, allowed, need.excess + outlet.pool.size());
                need.has_mail |= !outlet.lines.is_empty();
            }
        }
        needs.values_mut().for_each(|need| need.excess = need.excess.saturating_sub(need.allowed));
        needs
    }

    /// Keeps to these shares from now on, and returns the idle connections that are too many.
    pub fn keep_to(&mut self, shares: Shares) -> Vec<Session> {
        self.shares = Some(shares);
        let mut spare = Vec::new();
        for id in Vec::from_iter(self.outlets.keys().copied()) {
            let (limit, excess) =
                self.outlets.get(&id).map_or_default(|outlet| (self.limit(outlet), self.excess(outlet)));
            let Some(outlet) = self.outlets.get_mut(&id) else { continue };
            spare.extend(std::iter::from_fn(|| outlet.pool.take()).take(excess));
            if limit == 0 {
                outlet.lines.update_all(|line| line.held.clear());
            }
        }
        spare
    }

    /// How many more connections the outlet, or its host, has than it may.
    fn excess(&self, outlet: &Outlet) -> usize {
        let on_host = || self.on_same_host(&outlet.account).map(|outlet| outlet.pool.size()).sum::<usize>();
        let of_host = self.host_limit(&outlet.account).map_or(0, |limit| on_host().saturating_sub(limit));
        of_host.max(outlet.pool.size().saturating_sub(self.limit(outlet)))
    }

    fn on_same_host<'a>(&'a self, account: &'a Account) -> impl Iterator<Item = &'a Outlet> {
        self.outlets.values().filter(|outlet| outlet.account.endpoint.host == account.endpoint.host)
    }

    fn host_is_full(&self, outlet: &Outlet) -> bool {
        let open = || self.on_same_host(&outlet.account).map(|outlet| outlet.pool.size()).sum::<usize>();
        self.host_limit(&outlet.account).is_some_and(|cap| open() >= cap)
    }

    /// Another account with an unused connection to this one's host. One whose turn comes first keeps
    /// its last, or two accounts could take it from each other for ever and never send.
    fn idle_neighbour(&self, account: AccountId) -> Option<AccountId> {
        let this = self.outlets.get(&account)?;
        let rank = this.lines.first()?.0;
        let yields = |other: &Outlet| other.pool.idle() > 1 || other.lines.first().is_none_or(|first| rank < first.0);
        let mut neighbours = self.on_same_host(&this.account).filter(|other| other.account.id != account);
        neighbours.find(|other| other.pool.idle() > 0 && yields(other)).map(|other| other.account.id)
    }
}
