//! Work that must happen later, whatever becomes of this process.
//!
//! A job is a row, written in the transaction that causes it. There is at most one for each kind
//! and subject; scheduling it again moves it. One node at a time runs it, and at least once: a
//! handler must be safe to repeat, and to stop at any `await`. One that fails or panics is tried
//! again at growing intervals.

use std::collections::HashMap;
use std::time::Duration;

use tokio::task::JoinSet;

use crate::app::App;
use crate::clock::{Timestamp, doubled};
use crate::error::{Error, Result};
use crate::ids::{AccountId, BlobId, DomainId, ImportId, IssueId, WebhookId};
use crate::node::Node;
use crate::store::{Fragment, Rows, Signal, Tx, sql};

const POLL: Duration = Duration::from_secs(1);
const FREE: Fragment = Fragment("(holder IS NULL OR holder NOT IN (SELECT id FROM nodes))");

macro_rules! jobs {
    (
        for_each { $($(#[$doc:meta])* $name:ident($id:ident) = $kind:literal,)* }
        for_the_database { $($sole:ident = $sole_kind:literal,)* }
    ) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Job {
            $($(#[$doc])* $name($id),)*
            $($sole,)*
        }

        impl Job {
            const KINDS: &[(&str, fn(i64) -> Job)] = &[$(($kind, |id| Job::$name($id(id))),)* $(($sole_kind, |_| Job::$sole),)*];

            fn key(self) -> (&'static str, i64) {
                match self {
                    $(Job::$name(id) => ($kind, id.0),)*
                    $(Job::$sole => ($sole_kind, 0),)*
                }
            }
        }
    };
}

jobs! {
    for_each {
        /// See whether a paused account works again.
        Probe(AccountId) = "probe",
        /// Tell an account's owners that the provider refuses it.
        AlertOwners(AccountId) = "alert_owners",
        /// Press Send on a scheduled issue.
        StartScheduled(IssueId) = "start_scheduled",
        /// Render an issue, freeze its list and let the queue at it.
        Launch(IssueId) = "launch",
        /// Mail an issue's report, and make its card.
        Report(IssueId) = "report",
        /// Ask an account's provider for its quota.
        ReadStanding(AccountId) = "read_standing",
        ReadMailbox(AccountId) = "read_mailbox",
        /// Match the events that came before their delivery's outcome was stored.
        MatchEarly(AccountId) = "match_early",
        CheckDomain(DomainId) = "check_domain",
        CallWebhook(WebhookId) = "call_webhook",
        /// Delete the log of a webhook that is gone.
        DropWebhook(WebhookId) = "drop_webhook",
        Import(ImportId) = "import",
        DropBlob(BlobId) = "drop_blob",
    }
    for_the_database {
        Prune = "prune",
    }
}

impl Job {
    /// How many of its kind run at once on a node, so that slow imports never keep a probe waiting.
    fn at_once(self) -> usize {
        match self {
            // These mostly wait for other people's servers, and one that hangs must not hold up the rest.
            Self::CallWebhook(_) | Self::ReadMailbox(_) | Self::Probe(_) => 64,
            _ => 4,
        }
    }

    pub async fn cancel(self, tx: &Tx) -> Result<()> {
        let (kind, subject) = self.key();
        sql!(tx, "DELETE FROM jobs WHERE kind = {kind} AND subject = {subject}", kind, subject).run().await.map(drop)
    }

    pub async fn schedule_unless_there(self, tx: &Tx, due_at: Timestamp) -> Result<()> {
        let (kind, subject) = self.key();
        sql!(
            tx,
            "INSERT INTO jobs (kind, subject, due_at) VALUES ({kind}, {subject}, {due_at}) ON CONFLICT DO NOTHING",
            kind,
            subject,
            due_at
        )
        .run()
        .await
        .map(drop)
    }

    pub async fn schedule(self, tx: &Tx, due_at: Timestamp) -> Result<()> {
        let (kind, subject) = self.key();
        sql!(
            tx,
            "INSERT INTO jobs (kind, subject, due_at) VALUES ({kind}, {subject}, {due_at})
             ON CONFLICT (kind, subject) DO UPDATE SET due_at = {due_at}, version = jobs.version + 1",
            kind,
            subject,
            due_at,
        )
        .run()
        .await?;
        tx.signal(Signal::Jobs);
        Ok(())
    }
}

/// A job as this node took it.
#[derive(Clone, Copy)]
struct Taken {
    job: Job,
    version: i64,
    failures: i64,
}

/// Runs due jobs with `handle` until this future is dropped, which also stops those under way.
pub async fn run<F>(app: App, node: Node, handle: impl Fn(Job) -> F)
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let mut tasks = JoinSet::new();
    let mut running: HashMap<tokio::task::Id, Taken> = HashMap::new();
    loop {
        let mut wake_at = app.now() + POLL;
        match take_due(&app, &node, &running, &mut wake_at).await {
            Ok(due) => running.extend(due.into_iter().map(|taken| (tasks.spawn(handle(taken.job)).id(), taken))),
            Err(error) => tracing::error!(%error, "cannot look for due jobs"),
        }
        tokio::select! {
            () = app.store.signals.jobs.rung() => {}
            () = app.clock.sleep_until(wake_at) => {}
            Some(ended) = tasks.join_next_with_id() => {
                let (task, result) = ended.unwrap_or_else(|panic| (panic.id(), Err(Error::internal(panic))));
                if let Some(taken) = running.remove(&task) {
                    if let Err(error) = &result {
                        tracing::error!(job = ?taken.job, %error, "a job failed and will be tried again");
                    }
                    // Left unrecorded, it still bears this node's id and is taken up again below.
                    if let Err(error) = finish(&app, taken, result.is_ok()).await {
                        tracing::error!(job = ?taken.job, %error, "cannot record the end of a job");
                        app.clock.sleep(POLL).await;
                    }
                }
            }
        }
    }
}

/// Takes the jobs that are due and have room, and brings `wake_at` forward to the next that is not.
async fn take_due(
    app: &App,
    node: &Node,
    running: &HashMap<tokio::task::Id, Taken>,
    wake_at: &mut Timestamp,
) -> Result<Vec<Taken>> {
    let (now, holder) = (app.now(), node.id());
    let until = *wake_at;
    let kinds_soon: Vec<String> = sql!(
        app.store,
        "SELECT k.kind FROM {kinds} AS k WHERE (SELECT MIN(due_at) FROM jobs WHERE kind = k.kind) <= {until}",
        kinds = Rows::new("kind TEXT", Job::KINDS.iter().map(|(kind, _)| (kind,))),
        until,
    )
    .column()
    .await?;

    let mut due = Vec::new();
    for &(kind, job) in Job::KINDS.iter().filter(|(kind, _)| kinds_soon.iter().any(|soon| soon == kind)) {
        let under_way = Vec::from_iter(running.values().map(|taken| taken.job).filter(|job| job.key().0 == kind));
        let room = job(0).at_once().saturating_sub(under_way.len());
        if room == 0 {
            continue;
        }
        // Only the first few are read, since this runs at the end of each job, however many are waiting.
        let soon = sql!(
            app.store,
            "SELECT subject, due_at FROM jobs WHERE kind = {kind} AND due_at <= {until} AND ({FREE} OR holder = {holder})
             ORDER BY due_at LIMIT {at_once}",
            kind,
            until,
            FREE,
            holder,
            at_once = job(0).at_once() as i64,
        );
        let soon: Vec<(i64, Timestamp)> = soon.all().await?;
        for (subject, due_at) in soon.into_iter().filter(|(subject, _)| !under_way.contains(&job(*subject))).take(room)
        {
            if due_at <= now {
                due.push(job(subject));
            } else {
                *wake_at = due_at.min(*wake_at);
            }
        }
    }
    if due.is_empty() {
        return Ok(Vec::new());
    }

    let tx = app.store.write().await?;
    let mut taken = Vec::new();
    for job in due {
        let (kind, subject) = job.key();
        let row = sql!(
            tx,
            "UPDATE jobs SET holder = {holder}
             WHERE kind = {kind} AND subject = {subject} AND due_at <= {now} AND ({FREE} OR holder = {holder})
             RETURNING version, failures",
            holder,
            kind,
            subject,
            now,
            FREE,
        );
        taken.extend(row.optional().await?.map(|(version, failures)| Taken { job, version, failures }));
    }
    tx.commit().await?;
    Ok(taken)
}

/// Deletes a job that succeeded, or puts off one that failed. One that was scheduled again while
/// it ran has a new version, and is only released.
async fn finish(app: &App, Taken { job, version, failures }: Taken, succeeded: bool) -> Result<()> {
    let (kind, subject) = job.key();
    let tx = app.store.write().await?;
    if succeeded {
        sql!(
            tx,
            "DELETE FROM jobs WHERE kind = {kind} AND subject = {subject} AND version = {version}",
            kind,
            subject,
            version
        )
        .run()
        .await?;
    }
    sql!(
        tx,
        "UPDATE jobs SET holder = NULL, failures = {failures},
                         due_at = CASE WHEN version = {version} THEN {retry_at} ELSE due_at END
         WHERE kind = {kind} AND subject = {subject}",
        failures = if succeeded { 0 } else { failures + 1 },
        retry_at = app.now() + doubled(POLL, failures, Duration::from_secs(300)),
        version,
        kind,
        subject,
    )
    .run()
    .await?;
    tx.commit().await
}
