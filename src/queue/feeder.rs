//! Keeps the board supplied from the database: with lanes, their next deliveries, and rate slots.
//!
//! A commit wakes it at once. It also reads everything afresh each second, which is the safety net
//! for a signal that was lost, and how it notices a quota that has room again.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::board::Wants;
use super::delivery::Delivery;
use super::lanes::Lane;
use super::lines::Line;
use super::pace::Booking;
use super::pick::{Pick, give_up, pick};
use super::shares::{self, Needs};
use super::{Shared, pace, quota, rows};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{AccountId, DeliveryId, LaneId, NodeId};
use crate::store::Signal;
use crate::tenancy::accounts::Account;
use crate::transport::Session;

const POLL: Duration = Duration::from_secs(1);
/// Lanes filled in one transaction, so that it stays short when a thousand are waiting.
const PICKS_AT_ONCE: usize = 50;

struct Feeder {
    shared: Arc<Shared>,
    next_poll: Timestamp,
    next_due: Option<Timestamp>,
    /// The needs that the database last heard of.
    declared: Needs,
    /// Leases of a commit that failed, and may have happened.
    doubtful: Vec<DeliveryId>,
}

pub async fn run(shared: Arc<Shared>) {
    let mut feeder = Feeder {
        shared: shared.clone(),
        next_poll: Timestamp::default(),
        next_due: None,
        declared: Needs::new(),
        doubtful: Vec::new(),
    };
    let app = &shared.app;
    loop {
        match feeder.round().await {
            Ok(wake_at) => tokio::select! {
                () = app.store.signals.queue.rung() => {}
                () = shared.wake_feeder.notified() => {}
                () = app.clock.sleep_until(wake_at) => {}
            },
            Err(error) => {
                tracing::error!(%error, "cannot read the queue");
                feeder.next_poll = Timestamp::default();
                tokio::time::sleep(POLL).await;
            }
        }
    }
}

impl Feeder {
    /// Does what there is to do, and says when there will be more.
    async fn round(&mut self) -> Result<Timestamp> {
        let shared = self.shared.clone();
        let app = &shared.app;
        let signals = app.store.signals.queue.take();
        let out_of_date = std::mem::take(&mut shared.board.lock().out_of_date);
        let asked_for_shares = signals.contains(&Signal::Shares);
        let afresh = out_of_date || signals.contains(&Signal::Queue) || app.now() >= self.next_poll;

        if afresh || signals.contains(&Signal::Due) {
            self.next_due = rows::next_due(&app.store).await?;
        }
        if self.next_due.is_some_and(|due| due <= app.now()) {
            let tx = app.store.write().await?;
            rows::advance(&tx, app.now()).await?;
            self.next_due = rows::next_due(&tx).await?;
            tx.commit().await?;
        }
        if afresh {
            self.next_poll = app.now() + POLL;
            self.load(None).await?;
        } else {
            let unknown = self.mark_lanes(signals);
            if !unknown.is_empty() {
                self.load(Some(&unknown)).await?;
            }
        }

        let needs = shared.board.lock().needs();
        let is_shrinking = needs.values().any(|need| need.excess > 0);
        if needs != self.declared || !needs.is_empty() && (afresh || asked_for_shares) {
            self.share(needs).await?;
            return Ok(app.now());
        }
        let wants = shared.board.lock().wants(app.now());
        if wants.picks.is_empty() && wants.bookings.is_empty() {
            let shrunk = is_shrinking.then(|| app.now() + POLL / 20);
            return Ok([wants.later, self.next_due, shrunk].into_iter().flatten().fold(self.next_poll, Timestamp::min));
        }
        self.fetch(wants).await?;
        Ok(app.now())
    }

    /// Notes which lanes have new deliveries, and returns those that the board does not know.
    fn mark_lanes(&self, signals: HashSet<Signal>) -> Vec<LaneId> {
        let mut board = self.shared.board.lock();
        let lanes =
            signals.into_iter().filter_map(|signal| if let Signal::Lane(lane) = signal { Some(lane) } else { None });
        lanes.filter(|lane| board.update_line(*lane, Line::look_again).is_none()).collect()
    }

    /// Reads the lanes that can send: those `among` some, or all, which then replace the board's.
    async fn load(&self, among: Option<&[LaneId]>) -> Result<()> {
        let Shared { app, board, .. } = &*self.shared;
        let mut lanes = Vec::new();
        for lane in Lane::runnable(&app.store, among).await? {
            if quota::left(&app.store, &lane, app.now()).await? > 0 {
                lanes.push(lane);
            }
        }
        let accounts = Account::load(app, lanes.iter().map(|lane| lane.account_id).collect::<HashSet<_>>()).await?;
        let mut board = board.lock();
        if among.is_none() {
            board
                .keep_only(&lanes, app.now())
                .into_iter()
                .for_each(|stale| drop(self.shared.tasks.spawn(stale.close())));
        }
        board.add(lanes, accounts);
        self.shared.wake_dispatcher.notify_one();
        Ok(())
    }

    async fn share(&mut self, needs: Needs) -> Result<()> {
        let Shared { app, node, board, .. } = &*self.shared;
        let tx = app.store.write().await?;
        let shares = shares::reserve(&tx, node.id(), &needs).await?;
        tx.commit().await?;
        self.declared = needs;
        let spare = board.lock().keep_to(shares);
        // They still count until they are closed.
        futures_util::future::join_all(spare.into_iter().map(Session::close)).await;
        self.shared.wake_dispatcher.notify_one();
        Ok(())
    }

    async fn fetch(&mut self, mut wants: Wants) -> Result<()> {
        let Shared { app, node, board, ledger, composer, .. } = &*self.shared;
        let holder = node.id();
        wants.picks.sort_by_key(|want| std::cmp::Reverse(want.lane.priority.min(0)));
        wants.picks.truncate(PICKS_AT_ONCE);

        let (writing, mut doubtful) = (app.clone(), std::mem::take(&mut self.doubtful));
        let leasing =
            app.store.spawn_writer(async move { (lease(&writing, wants, holder, &mut doubtful).await, doubtful) });
        let leased;
        (leased, self.doubtful) = AbortOnDropHandle::new(leasing).await.map_err(Error::internal)?;
        let Leased { mut picks, bookings } = leased?;
        composer.look_ahead(picks.iter_mut().flat_map(|(pick, _)| &mut pick.rows).collect()).await;

        let mut board = board.lock();
        for (pick, lane) in picks {
            // Made at once, so that they are given back if the line is gone.
            let delivery = |row| Delivery::new(row, lane.clone(), holder, ledger.clone());
            let deliveries = pick.rows.into_iter().map(delivery).collect();
            board.update_line(lane.id, |line| {
                line.extend(deliveries, app.now());
                (line.more, line.reached) = (pick.more, pick.reached);
            });
        }
        for (booking, account) in bookings {
            if let Some(outlet) = board.outlet(account) {
                outlet.pace.add(booking);
            }
        }
        self.shared.wake_dispatcher.notify_one();
        Ok(())
    }
}

#[derive(Default)]
struct Leased {
    picks: Vec<(Pick, Arc<Lane>)>,
    bookings: Vec<(Booking, AccountId)>,
}

/// Takes what is wanted in one transaction. If that fails, its leases stay among the `doubtful`.
async fn lease(app: &App, wants: Wants, holder: NodeId, doubtful: &mut Vec<DeliveryId>) -> Result<Leased> {
    let (tx, mut leased) = (app.store.write().await?, Leased::default());
    give_up(&tx, doubtful, holder).await?;
    for want in wants.picks {
        leased.picks.push((pick(&tx, &want, holder, app.now()).await?, want.lane));
    }
    for (account, gap) in wants.bookings {
        leased.bookings.push((pace::book(&tx, account, gap, app.now()).await?, account));
    }
    doubtful.extend(leased.picks.iter().flat_map(|(pick, _)| &pick.rows).map(|row| row.id));
    tx.commit().await?;
    doubtful.clear();
    Ok(leased)
}
