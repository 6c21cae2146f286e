//! Carries out what the board chooses: opening a connection, or handing deliveries over on one.
//!
//! Everything before the claim gives way to a shutdown at once, since it can all be undone.

use std::sync::Arc;
use std::time::Duration;

use super::board::Step;
use super::delivery::Delivery;
use super::ledger::{Attempt, Effect};
use super::outlet::{Noted, Outlet};
use super::policy::Outcome;
use super::stamp::stamp;
use super::{Shared, quota};
use crate::clock::Timestamp;
use crate::error::Error;
use crate::tenancy::accounts::Account;
use crate::text::{one_line, word};
use crate::transport::{Answer, Outgoing, Session, Stage, Verdict};

/// Starts a courier for each step that the board allows.
pub async fn dispatch(shared: Arc<Shared>) {
    let clock = &shared.app.clock;
    loop {
        let step = shared.board.lock().next_step(clock.now());
        let courier = |account, dialling| Courier { shared: shared.clone(), account, dialling, session: None };
        match step {
            Ok(Step::Dial(account, evicted)) => {
                shared.spawn_until(&shared.stopping, courier(account, true).dial(evicted))
            }
            Ok(Step::Send(account, session, delivery)) => {
                shared.spawn_until(&shared.out_of_time, courier(account, false).send(session, *delivery));
            }
            Err(later) => {
                shared.wake_feeder.notify_one();
                tokio::select! {
                    () = shared.wake_dispatcher.notified() => {}
                    () = clock.sleep_until(later.unwrap_or_default()), if later.is_some() => {}
                }
            }
        }
    }
}

/// Holds one of the node's places until it is dropped, however that comes about.
struct Courier {
    shared: Arc<Shared>,
    account: Arc<Account>,
    dialling: bool,
    /// A connection to leave in the pool.
    session: Option<Session>,
}

/// A delivery with its bytes.
struct Parcel {
    delivery: Delivery,
    mail: Outgoing,
}

/// How a hand-over leaves its connection.
enum After {
    /// The envelope of this parcel is already on its way.
    Next(Box<Parcel>),
    Free,
    /// It is waiting for a body that will not come, or is broken.
    Spoiled,
}

impl Courier {
    fn now(&self) -> Timestamp {
        self.shared.app.now()
    }

    /// The outlet is there for as long as one of its couriers is.
    fn with_outlet<T: Default>(&self, act: impl FnOnce(&mut Outlet) -> T) -> T {
        self.shared.board.lock().outlet(self.account.id).map_or_default(act)
    }

    async fn dial(mut self, evicted: Option<Session>) {
        if let Some(evicted) = evicted {
            evicted.close().await;
        }
        self.session = self.open().await;
    }

    async fn open(&self) -> Option<Session> {
        let opened = self.account.connect(&self.shared.app).await;
        let failed = |answer| {
            let effect = self.with_outlet(|outlet| {
                let others = outlet.pool.idle() + outlet.pool.working - usize::from(!self.dialling);
                outlet.note_no_connection(&self.account, &answer, others, self.now())
            });
            self.shared.ledger.apply(effect.into_iter().collect());
        };
        opened.map_err(failed).ok()
    }

    async fn send(mut self, mut session: Session, delivery: Delivery) {
        let mut after = self.compose(delivery).await.map_or(After::Free, After::Next);
        while let After::Next(parcel) = after {
            after = self.hand_over(&mut session, *parcel).await;
        }
        self.session = matches!(after, After::Free).then_some(session);
    }

    async fn compose(&self, delivery: Delivery) -> Option<Box<Parcel>> {
        let started_at = self.now();
        let composed = async {
            let mail = self.shared.composer.compose(&delivery.lane, &delivery.row).await?;
            stamp(&self.shared.app, &self.account, &delivery.lane, &delivery.row, mail).await
        };
        match composed.await {
            Ok(mail) => return Some(Box::new(Parcel { delivery, mail })),
            Err(error @ Error::Database(_)) => {
                tracing::error!(%error, "cannot read a delivery's content");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            Err(error) => {
                let verdict =
                    if matches!(error, Error::Forbidden(_)) { Verdict::SenderFault } else { Verdict::Refused };
                self.settle(
                    delivery,
                    None,
                    Answer::new(Stage::Compose, verdict, one_line(&error.to_string())),
                    started_at,
                );
            }
        }
        None
    }

    async fn hand_over(&self, session: &mut Session, Parcel { mut delivery, mail }: Parcel) -> After {
        let Shared { stopping, app, .. } = &*self.shared;
        let started_at = self.now();
        match stopping.run_until_cancelled(self.prepare(session, &mail)).await.flatten() {
            Some(Ok(())) => {}
            Some(Err(refusal)) => {
                self.settle(delivery, Some(&mail), refusal, started_at);
                return After::Free;
            }
            None => return After::Spoiled,
        }

        let lane = delivery.lane.id;
        let (pipelined, asked) = (session.can_pipeline(), std::time::Instant::now());
        let claim = async { delivery.claim().await.map(|claim| (claim, asked.elapsed())) };
        let claiming = async { tokio::join!(claim, self.take_ahead(pipelined)) };
        let Some((Some((claim, took)), next)) = stopping.run_until_cancelled(claiming).await else {
            let mut board = self.shared.board.lock();
            board.out_of_date = true;
            board.update_line(lane, |line| line.held.clear());
            return After::Spoiled;
        };
        app.clock.sleep_until(self.with_outlet(|outlet| outlet.pace.pass_after_claim(self.now(), took))).await;
        let answer = claim.commit(session, &mail, next.as_ref().map(|next| &next.mail)).await;

        // An old connection that ended while we were claiming is no news about anything.
        if answer.stage == Stage::Message || session.is_fresh() {
            self.settle(delivery, Some(&mail), answer, started_at);
        }
        match next {
            _ if !session.is_open() => After::Spoiled,
            Some(next) => After::Next(next),
            None => After::Free,
        }
    }

    /// Brings `mail` to the point of the claim, or to a refusal. `None` if there is no connection.
    async fn prepare(&self, session: &mut Session, mail: &Outgoing) -> Option<Result<(), Answer>> {
        let mut prepared = session.prepare(mail).await;
        if !session.is_fresh() && prepared.as_ref().is_err_and(|answer| answer.verdict == Verdict::Outage) {
            session.hang_up().await;
            *session = self.open().await?;
            prepared = session.prepare(mail).await;
        }
        if prepared.is_ok() {
            let turn = self.with_outlet(|outlet| outlet.pace.pass_before_claim(self.now()));
            self.shared.app.clock.sleep_until(turn).await;
        }
        Some(prepared)
    }

    async fn take_ahead(&self, pipelined: bool) -> Option<Box<Parcel>> {
        let delivery = pipelined.then(|| self.shared.board.lock().take_ahead(&self.account, self.now())).flatten()?;
        self.shared.wake_feeder.notify_one();
        self.compose(delivery).await
    }

    fn settle(&self, delivery: Delivery, mail: Option<&Outgoing>, answer: Answer, started_at: Timestamp) {
        let (settings, now, account) = (&self.shared.app.settings, self.now(), &*self.account);
        let outcome = Outcome::of(&delivery.row, &answer, now, settings);
        tracing::debug!(delivery = %delivery.row.id, verdict = ?answer.verdict, answer.text, "attempted");

        let meters = &self.shared.app.meters;
        meters.attempts.get_or_create(&[("verdict", word(&answer.verdict))]).inc();
        meters.attempt_seconds.observe(now.since(started_at).as_secs_f64());
        let noted = Noted {
            account,
            delivery: &delivery,
            from: mail.map(|mail| &mail.author),
            answer: &answer,
            outcome: &outcome,
            now,
        };
        let mut effects = self.with_outlet(|outlet| outlet.note(noted, settings.own_rate));
        let claimed_in_vain =
            answer.stage == Stage::Message && !matches!(answer.verdict, Verdict::Accepted | Verdict::Doubt);
        if claimed_in_vain && quota::applies(&delivery.lane) {
            effects.push(Effect::Refund(delivery.lane.clone()));
        }
        let provider_id = answer.provider_id().filter(|_| account.events_from.is_some()).map(String::from);
        let attempt = Attempt { provider_id, ..Attempt::new(&delivery.row, Some(account.id), answer, started_at, now) };
        delivery.record(outcome, attempt, effects);
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        let mut board = self.shared.board.lock();
        if let Some(outlet) = board.outlet(self.account.id) {
            *(if self.dialling { &mut outlet.pool.dialling } else { &mut outlet.pool.working }) -= 1;
        }
        if let Some(spare) = self.session.take().and_then(|session| board.put(&self.account, session, self.now())) {
            self.shared.tasks.spawn(spare.close());
        }
        self.shared.wake_dispatcher.notify_one();
    }
}
