//! Prometheus metrics.
//!
//! Without an operator's key there are only totals, which name no organisation, account or host. Counters
//! are this node's; the gauges are read from the database, and are the same on every node.

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{AccountId, OrganisationId};
use crate::queue::{self, QUEUED};
use crate::recent::Recent;
use crate::store::{Fragment, sql};
use crate::tenancy::Operator;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Each gauge's name, what it says, and the query for it.
const GAUGES: [(&str, &str, &str); 8] = [
    (
        "queued_messages",
        "Recipients of messages whose turn can come now",
        "SELECT COUNT(*) FROM lanes l CROSS JOIN deliveries d WHERE l.open AND l.kind <> 'issue' AND d.lane_id = l.id AND d.status = 'in-queue'",
    ),
    (
        "queued_issue_copies",
        "Readers that running issues have yet to reach",
        "SELECT COUNT(*) FROM lanes l CROSS JOIN deliveries d WHERE l.open AND l.kind = 'issue' AND d.lane_id = l.id AND d.status = 'in-queue'",
    ),
    ("accounts_paused", "Sending accounts that do not work", "SELECT COUNT(*) FROM accounts WHERE pause IS NOT NULL"),
    (
        "issues_stopped",
        "Issues that failed or closed with readers waiting",
        "SELECT COUNT(*) FROM issues WHERE status IN ('failed', 'partial')",
    ),
    ("sending_paused", "1 while all sending is paused, as after a restore", "SELECT COUNT(paused) FROM installation"),
    ("webhook_calls_pending", "Calls in the outbox", "SELECT COUNT(*) FROM webhook_calls WHERE due_at IS NOT NULL"),
    (
        "jobs_failing",
        "Background jobs that have failed three times in a row",
        "SELECT COUNT(*) FROM jobs WHERE failures >= 3",
    ),
    ("nodes", "Servers that share the database", "SELECT COUNT(*) FROM nodes"),
];

/// However often anyone asks, the database is asked once a second.
type Gauges = Recent<(), Vec<(&'static str, &'static str, i64)>>;

pub async fn text(app: &App, operator: Option<&Operator>) -> Result<String> {
    let (mut registry, meters) = (Registry::with_prefix("postrider"), &app.meters);
    registry.register("messages_accepted", "Messages acknowledged", meters.messages_accepted.clone());
    registry.register("attempts", "Attempts at a hand-over, by how they ended", meters.attempts.clone());
    registry.register("attempt_seconds", "How long they took", meters.attempt_seconds.clone());
    registry.register("events", "Deliveries, bounces and complaints that were heard of", meters.events.clone());
    registry.register("webhook_calls", "Calls made to webhooks", meters.webhook_calls.clone());
    registry.register("http_responses", "Answers given, by their first digit", meters.http_responses.clone());

    // The counters are still worth having while the database is away.
    let gauges = app.part::<Gauges>().get_or_read((), gauges(app)).await;
    let is_up = gauges.is_ok() && app.store.check_health().await.is_ok();
    registry.register("database_up", "1 if the database can be read and written", ConstGauge::new(i64::from(is_up)));
    for (name, help, value) in gauges.unwrap_or_default() {
        registry.register(name, help, ConstGauge::new(value));
    }
    if let Some(by) = operator.filter(|_| is_up) {
        add_accounts(by, &mut registry).await?;
    }
    let mut text = String::new();
    encode(&mut text, &registry).map_err(Error::internal)?;
    Ok(text)
}

async fn gauges(app: &App) -> Result<Vec<(&'static str, &'static str, i64)>> {
    let mut gauges = Vec::new();
    for (name, help, query) in GAUGES {
        gauges.push((name, help, sql!(app.store, "{query}", query = Fragment(query)).value().await?));
    }
    // One that was put off or scheduled has not been waiting for its turn since it was made.
    let oldest = sql!(
        app.store,
        "SELECT MIN((SELECT m.created_at FROM deliveries d CROSS JOIN messages m
                     WHERE d.lane_id = l.id AND d.status {QUEUED} AND d.failed_attempts = 0
                       AND m.id = d.message_id
                       AND m.record LIKE '%\"send_earliest_at\":null%' ORDER BY d.status, d.id LIMIT 1))
         FROM lanes l JOIN organisations o ON o.id = l.organisation_id WHERE l.open AND l.kind = 'transactional' AND NOT o.suspended",
 QUEUED,
    );
    let age = oldest.value::<Option<Timestamp>>().await?.map_or(0, |made| app.now().since(made).as_secs() as i64);
    gauges.push((
        "transactional_wait_seconds",
        "How long the oldest transactional message has waited for its turn",
        age,
    ));
    Ok(gauges)
}

async fn add_accounts(by: &Operator, registry: &mut Registry) -> Result<()> {
    let (paused, connections) = <(Family<[(&str, i64); 2], Gauge>, Family<[(&str, i64); 1], Gauge>)>::default();
    let accounts = sql!(by.store, "SELECT id, organisation_id, pause IS NOT NULL FROM accounts");
    for (AccountId(id), OrganisationId(owner), is_paused) in accounts.all::<(_, _, bool)>().await? {
        paused.get_or_create(&[("account", id), ("organisation", owner)]).set(is_paused.into());
    }
    for pool in queue::pools(by) {
        connections
            .get_or_create(&[("account", pool.account_id.0)])
            .set((pool.working + pool.idle + pool.dialling) as i64);
    }
    registry.register("account_paused", "1 while the account does not work", paused);
    registry.register("account_connections", "This node's connections to its provider", connections);
    Ok(())
}
