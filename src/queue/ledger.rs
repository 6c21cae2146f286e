//! Writes claims and outcomes, many to a commit.
//!
//! One task takes all that is waiting and stores it with a few set-based statements. Entries are
//! stored in the order that they were made, so a connection's next claim never commits before its
//! last outcome. If the database is away the same entries are tried until they are stored; every
//! statement here may be repeated, since a commit whose answer was lost may have happened.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::delivery::Picked;
use super::health::{self, Pause};
use super::lanes::{Lane, RUNNABLE};
use super::policy::Outcome;
use super::{Status, quota, rows};
use crate::app::App;
use crate::clock::{Timestamp, doubled};
use crate::error::Result;
use crate::ids::{AccountId, DeliveryId, LaneId, NodeId};
use crate::jobs::Job;
use crate::store::{Rows, Signal, Tx, sql};
use crate::suppression::{self, BARRED};
use crate::transport::Answer;
use crate::webhooks::outbox;

/// Keeps one transaction short when a backlog of entries has built up.
const MAX_GROUP: usize = 2000;

pub struct Attempt {
    pub delivery: DeliveryId,
    pub version: i64,
    pub account: Option<AccountId>,
    pub started_at: Timestamp,
    pub took: Duration,
    pub answer: Answer,
    /// What the provider will call it in its events.
    pub provider_id: Option<String>,
}

/// What an answer changes beyond its own delivery.
pub enum Effect {
    Suppress(suppression::Entry),
    /// It counts towards that entry.
    SoftBounce(suppression::Entry, DeliveryId),
    /// The rest of a throttled batch waits as its throttled delivery does.
    Park {
        batch: Range<DeliveryId>,
        like: Outcome,
    },
    Halt {
        lane: LaneId,
        fault: String,
    },
    Pause(Pause),
    Slow {
        account: AccountId,
        rate: Option<f64>,
    },
    /// A claim that the provider did not take uses none of the day's quota.
    Refund(Arc<Lane>),
}

struct Request {
    id: DeliveryId,
    version: i64,
    holder: NodeId,
    lane: Arc<Lane>,
    granted: oneshot::Sender<bool>,
}

enum Entry {
    Claim(Request),
    Record(Option<Outcome>, Option<Attempt>, Vec<Effect>),
    Close(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Ledger {
    app: App,
    entries: mpsc::UnboundedSender<Entry>,
}

impl Ledger {
    pub fn start(app: App) -> Self {
        let (entries, waiting) = mpsc::unbounded_channel();
        app.store.spawn_writer(run(app.clone(), waiting));
        Self { app, entries }
    }

    /// Whether the delivery is now `sending`, on disk.
    pub async fn claim(&self, row: &Picked, lane: &Arc<Lane>, holder: NodeId) -> bool {
        let (granted, answer) = oneshot::channel();
        let request = Request { id: row.id, version: row.version, holder, lane: lane.clone(), granted };
        let _ = self.entries.send(Entry::Claim(request));
        answer.await.unwrap_or(false)
    }

    /// Stores these together, soon.
    pub fn record(&self, outcome: Outcome, attempt: Option<Attempt>, effects: Vec<Effect>) {
        let _ = self.entries.send(Entry::Record(Some(outcome), attempt, effects));
    }

    pub fn apply(&self, effects: Vec<Effect>) {
        let _ = self.entries.send(Entry::Record(None, None, effects));
    }

    pub fn attempt_now(&self, row: &Picked, account: Option<AccountId>, answer: Answer) -> Attempt {
        Attempt::new(row, account, answer, self.app.now(), self.app.now())
    }

    /// Returns once all that was entered before is stored.
    pub async fn close(&self) {
        let (done, closed) = oneshot::channel();
        let _ = self.entries.send(Entry::Close(done));
        let _ = closed.await;
    }
}

impl Attempt {
    pub fn new(
        row: &Picked,
        account: Option<AccountId>,
        answer: Answer,
        started_at: Timestamp,
        now: Timestamp,
    ) -> Self {
        Self {
            delivery: row.id,
            version: row.version,
            account,
            started_at,
            took: now.since(started_at),
            answer,
            provider_id: None,
        }
    }
}

#[derive(Default)]
struct Group {
    entries: usize,
    outcomes: Vec<Outcome>,
    attempts: Vec<Attempt>,
    effects: Vec<Effect>,
    claims: Vec<Request>,
    closer: Option<oneshot::Sender<()>>,
}

impl Group {
    fn add(&mut self, entry: Entry) {
        self.entries += 1;
        match entry {
            Entry::Claim(request) => self.claims.push(request),
            Entry::Record(outcome, attempt, effects) => {
                self.outcomes.extend(outcome);
                self.attempts.extend(attempt);
                self.effects.extend(effects);
            }
            Entry::Close(done) => self.closer = Some(done),
        }
    }
}

async fn run(app: App, mut waiting: mpsc::UnboundedReceiver<Entry>) {
    while let Some(first) = waiting.recv().await {
        let mut group = Group::default();
        group.add(first);
        let mut failures = 0;
        let granted = loop {
            match store(&app, &mut group, &mut waiting).await {
                Ok(granted) => break granted,
                Err(error) => {
                    tracing::error!(%error, "cannot store claims and outcomes; nothing is sent until that works")
                }
            }
            tokio::time::sleep(doubled(Duration::from_millis(50), failures, Duration::from_secs(2))).await;
            failures += 1;
        };
        for request in group.claims {
            let _ = request.granted.send(granted.contains(&(request.id, request.version)));
        }
        if let Some(done) = group.closer {
            let _ = done.send(());
            return;
        }
    }
}

type Granted = HashSet<(DeliveryId, i64)>;

async fn store(app: &App, group: &mut Group, waiting: &mut mpsc::UnboundedReceiver<Entry>) -> Result<Granted> {
    let tx = app.store.write().await?;
    // Only now, so that whatever came while we waited for the turn shares this commit.
    while group.entries < MAX_GROUP
        && let Ok(entry) = waiting.try_recv()
    {
        group.add(entry);
    }
    let now = app.now();
    store_outcomes(&tx, &group.outcomes, now).await?;
    store_attempts(&tx, &group.attempts).await?;
    store_provider_ids(&tx, &group.attempts, now).await?;
    for effect in &group.effects {
        apply(app, &tx, effect).await?;
    }
    let granted = store_claims(&tx, &group.claims, now).await?;
    tx.commit().await?;
    Ok(granted)
}

/// A row that no longer has a holder was taken from its writer, by recovery or by a person. Such a
/// writer may still say that the provider took the mail, and nothing else.
pub async fn store_outcomes(tx: &Tx, outcomes: &[Outcome], now: Timestamp) -> Result<()> {
    if outcomes.is_empty() {
        return Ok(());
    }
    let rows = Rows::new(
        "id BIGINT, version BIGINT, status TEXT, due_at BIGINT, failed_attempts BIGINT, throttles BIGINT, \
         doubts BIGINT, suspect BOOLEAN, note TEXT",
        outcomes.iter().map(|o| {
            let due_at = o.due_at.map(Timestamp::micros);
            (o.id, o.version, o.status, due_at, o.failed_attempts, o.throttles, o.doubts, o.suspect, &o.note)
        }),
    );
    sql!(
        tx,
        "UPDATE deliveries AS d
         SET status = r.status, due_at = r.due_at, holder = NULL, changed_at = {now}, suspect = r.suspect,
             failed_attempts = r.failed_attempts, throttles = r.throttles, doubts = r.doubts,
             note = CASE WHEN r.status <> 'sent' THEN COALESCE(r.note, d.note) END
         FROM {rows} AS r
         WHERE d.id = r.id AND d.version = r.version AND (d.holder IS NOT NULL OR r.status = 'sent')",
        now,
        rows,
    )
    .run()
    .await?;
    for outcome in outcomes {
        if outcome.status == Status::InQueue {
            tx.signal(Signal::Lane(outcome.lane));
        } else if outcome.due_at.is_some() {
            tx.signal(Signal::Due);
        }
    }
    if outcomes.iter().any(|outcome| outcome.of_issue) {
        tx.signal(Signal::Settled);
    }
    let told = outcomes
        .iter()
        .filter(|outcome| !outcome.of_issue || !matches!(outcome.status, Status::Sent | Status::Skipped));
    let calls =
        told.filter_map(|outcome| rows::ending(outcome.id, outcome.version, outcome.status, outcome.note.as_deref()));
    outbox::about_deliveries(tx, calls.collect(), now).await
}

pub async fn store_attempts(tx: &Tx, attempts: &[Attempt]) -> Result<()> {
    if attempts.is_empty() {
        return Ok(());
    }
    let rows = Rows::new(
        "delivery_id BIGINT, version BIGINT, account_id BIGINT, started_at BIGINT, micros BIGINT, stage TEXT, \
         verdict TEXT, reply TEXT",
        attempts.iter().map(|a| {
            let Answer { stage, verdict, text } = &a.answer;
            (a.delivery, a.version, a.account, a.started_at.micros(), a.took.as_micros(), stage, verdict, text)
        }),
    );
    // A node that was given up for dead knows better than the entry that recovery made for it.
    sql!(
        tx,
        "INSERT INTO attempts (delivery_id, version, account_id, started_at, micros, stage, verdict, reply)
         SELECT * FROM {rows} AS r WHERE TRUE
         ON CONFLICT (delivery_id, version) DO UPDATE
         SET micros = excluded.micros, stage = excluded.stage, verdict = excluded.verdict, reply = excluded.reply",
        rows,
    )
    .run()
    .await
    .map(drop)
}

async fn store_provider_ids(tx: &Tx, attempts: &[Attempt], now: Timestamp) -> Result<()> {
    let ids: Vec<_> = attempts.iter().filter_map(|a| Some((a.account, a.provider_id.as_ref()?, a.delivery))).collect();
    if ids.is_empty() {
        return Ok(());
    }
    let rows = || Rows::new("account_id BIGINT, provider_id TEXT, delivery_id BIGINT", &ids);
    sql!(tx, "INSERT INTO provider_ids SELECT * FROM {rows} AS r WHERE TRUE ON CONFLICT DO NOTHING", rows = rows())
        .run()
        .await?;
    let awaited = sql!(
        tx,
        "SELECT DISTINCT r.account_id FROM {rows} AS r CROSS JOIN unmatched u
         WHERE u.account_id = r.account_id AND u.provider_id = r.provider_id",
        rows = rows(),
    );
    for account in awaited.column().await? {
        Job::MatchEarly(account).schedule(tx, now).await?;
    }
    Ok(())
}

async fn apply(app: &App, tx: &Tx, effect: &Effect) -> Result<()> {
    match effect {
        Effect::Suppress(entry) => suppression::add_all(tx, std::slice::from_ref(entry), app.now()).await.map(drop),
        Effect::SoftBounce(entry, delivery) => suppression::soft::note(tx, entry, *delivery, app.now()).await,
        Effect::Park { batch, like } => rows::park(tx, batch, like).await,
        Effect::Halt { lane, fault } => Lane::halt(tx, *lane, fault).await,
        Effect::Pause(pause) => health::pause(app, tx, pause).await,
        Effect::Slow { account, rate } => health::slow_down(tx, *account, *rate, app.now()).await,
        Effect::Refund(lane) => quota::count(tx, lane, -1, app.now()).await,
    }
}

async fn store_claims(tx: &Tx, requests: &[Request], now: Timestamp) -> Result<Granted> {
    let (metered, free): (Vec<_>, Vec<_>) = requests.iter().partition(|request| quota::applies(&request.lane));
    let mut granted = claim(tx, &free, now).await?;

    let mut by_lane: HashMap<LaneId, Vec<&Request>> = HashMap::new();
    metered.into_iter().for_each(|request| by_lane.entry(request.lane.id).or_default().push(request));
    for mut requests in by_lane.into_values() {
        let lane = &requests[0].lane;
        requests.truncate(quota::left(tx, lane, now).await?);
        let claimed = claim(tx, &requests, now).await?;
        quota::count(tx, lane, claimed.len() as i64, now).await?;
        granted.extend(claimed);
    }
    Ok(granted)
}

async fn claim(tx: &Tx, requests: &[&Request], now: Timestamp) -> Result<Granted> {
    if requests.is_empty() {
        return Ok(Granted::new());
    }
    let rows = || {
        let rows =
            requests.iter().map(|request| (request.id, request.version, request.holder, request.lane.account_id));
        Rows::new("id BIGINT, version BIGINT, holder BIGINT, account_id BIGINT", rows)
    };
    let ways: HashSet<_> =
        requests.iter().map(|request| (request.lane.id, request.lane.account_id, request.holder)).collect();
    // What holds for a whole lane is looked up once.
    let claimed = sql!(
        tx,
        "WITH ways AS MATERIALIZED (
            SELECT w.*, l.kind, l.organisation_id
            FROM {ways} AS w CROSS JOIN nodes n CROSS JOIN lanes l CROSS JOIN organisations o CROSS JOIN accounts a
            WHERE n.id = w.holder AND l.id = w.lane_id AND o.id = l.organisation_id AND a.id = w.account_id AND {RUNNABLE})
         UPDATE deliveries AS d SET status = 'sending', account_id = r.account_id, changed_at = {now}
         FROM {rows} AS r
         WHERE d.id = r.id AND d.version = r.version AND d.holder = r.holder AND d.status IN ('in-queue', 'sending')
           AND (d.expires_at IS NULL OR d.expires_at > {now})
           AND EXISTS (SELECT 1 FROM ways l
                       WHERE l.lane_id = d.lane_id AND l.account_id = r.account_id AND l.holder = r.holder
                         AND {BARRED} IS NULL)
           AND (d.subscriber_id IS NULL
                OR EXISTS (SELECT 1 FROM subscribers WHERE id = d.subscriber_id AND status = 'active'))",
        ways = Rows::new("lane_id BIGINT, account_id BIGINT, holder BIGINT", ways),
        rows = rows(),
        now,
        RUNNABLE,
        BARRED,
    );
    // Nearly always every claim holds, and then no row needs reading back.
    if claimed.run().await? == requests.len() as u64 {
        return Ok(requests.iter().map(|request| (request.id, request.version)).collect());
    }
    let granted = sql!(
        tx,
        "SELECT d.id, d.version FROM {rows} AS r JOIN deliveries d ON d.id = r.id
         WHERE d.version = r.version AND d.status = 'sending' AND d.changed_at = {now}",
        rows = rows(),
        now,
    );
    Ok(granted.all().await?.into_iter().collect())
}
