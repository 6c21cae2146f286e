//! What readers did with an issue, counted from its deliveries and events, and mailed a day later.
//!
//! Figures count readers, not visits, unless they say `total`. A click counts as an open too, since
//! many clients load no images. Machines are counted apart.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::issues::IssueRow;
use super::{Publication, archive};
use crate::app::App;
use crate::error::{Error, Result};
use crate::feedback::history::{self, Fates};
use crate::feedback::visits::{BY_A_PERSON, CLICKED, OPENED};
use crate::ids::{IssueId, LaneId};
use crate::mail::{NoValues, Stencil};
use crate::messages::notices::Notice;
use crate::queue::report::{self, Counts};
use crate::store::{Db, Fragment, sql};
use crate::tenancy::Viewer;
use crate::webhooks::{Topic, outbox};

/// The mailbox provider of delivery `d`, going by its domain.
const PROVIDER: Fragment = Fragment(
    "CASE WHEN d.email_key LIKE '%@gmail.com' OR d.email_key LIKE '%@googlemail.com' THEN 'Gmail'
          WHEN d.email_key LIKE '%@outlook.%' OR d.email_key LIKE '%@hotmail.%' OR d.email_key LIKE '%@live.%' OR d.email_key LIKE '%@msn.com' THEN 'Outlook'
          WHEN d.email_key LIKE '%@yahoo.%' OR d.email_key LIKE '%@ymail.com' OR d.email_key LIKE '%@aol.com' THEN 'Yahoo'
          WHEN d.email_key LIKE '%@icloud.com' OR d.email_key LIKE '%@me.com' OR d.email_key LIKE '%@mac.com' THEN 'iCloud'
          WHEN d.email_key LIKE '%@gmx.%' OR d.email_key LIKE '%@web.de' THEN 'GMX'
          WHEN d.email_key LIKE '%@seznam.cz' OR d.email_key LIKE '%@email.cz' THEN 'Seznam'
          WHEN d.email_key LIKE '%@proton.me' OR d.email_key LIKE '%@protonmail.%' THEN 'Proton'
          ELSE 'Other' END",
);

// This is stored as JSON when its issue is pruned, so a field that is added must have a default.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub counts: Counts,
    #[serde(flatten)]
    pub fates: Fates,
    /// False if it went out with tracking off, so that there are no opens or clicks to count.
    pub tracked: bool,
    #[serde(flatten)]
    pub engagement: Engagement,
    /// The most clicked first.
    pub links: Vec<LinkReport>,
    /// The largest first.
    pub providers: Vec<ProviderReport>,
}

#[derive(Default, Serialize, Deserialize, sqlx::FromRow, ToSchema)]
pub struct Engagement {
    pub opens: i64,
    pub clicks: i64,
    pub unsubscribes: i64,
    pub machine_opens: i64,
    pub machine_clicks: i64,
}

#[derive(Serialize, Deserialize, sqlx::FromRow, ToSchema)]
pub struct LinkReport {
    pub number: i64,
    /// With its merge fields blank.
    pub url: String,
    pub clicks: i64,
    pub total_clicks: i64,
    pub machine_clicks: i64,
}

#[derive(Serialize, Deserialize, sqlx::FromRow, ToSchema)]
pub struct ProviderReport {
    pub provider: String,
    pub sent: i64,
    pub failed: i64,
    pub opens: i64,
    pub clicks: i64,
}

pub async fn get(by: &Viewer, id: IssueId) -> Result<Report> {
    build(&by.store, &IssueRow::load(by, &by.store, id).await?).await
}

pub(super) async fn build(db: &Db, issue: &IssueRow) -> Result<Report> {
    let Some(lane) = issue.lane_id else { return Ok(Report::default()) };
    if let Some(kept) = report::kept(db, lane).await? {
        return Ok(kept);
    }
    let engagement = sql!(
        db,
        "SELECT COUNT(DISTINCT CASE WHEN kind IN ('open', 'click') AND human THEN delivery_id END) AS opens,
                COUNT(DISTINCT CASE WHEN kind = 'click' AND human THEN delivery_id END) AS clicks,
                COUNT(DISTINCT CASE WHEN kind = 'unsubscribe' THEN delivery_id END) AS unsubscribes,
                COUNT(DISTINCT CASE WHEN kind = 'machine_open' THEN delivery_id END) AS machine_opens,
                COUNT(DISTINCT CASE WHEN kind IN ('click', 'machine_click') AND NOT human THEN delivery_id END) AS machine_clicks
         FROM (SELECT e.kind, e.delivery_id, {BY_A_PERSON} AS human FROM events e
               WHERE e.lane_id = {lane} AND e.kind IN ('open', 'click', 'unsubscribe', 'machine_open', 'machine_click')) AS judged",
        BY_A_PERSON,
        lane,
    );
    Ok(Report {
        counts: report::counts(db, lane).await?,
        fates: history::fates(db, lane).await?,
        tracked: issue.tracked,
        engagement: engagement.one("row").await?,
        links: links(db, issue.id, lane).await?,
        providers: providers(db, lane).await?,
    })
}

async fn links(db: &Db, issue: IssueId, lane: LaneId) -> Result<Vec<LinkReport>> {
    let mut links: Vec<LinkReport> = sql!(
        db,
        "SELECT k.number, k.target AS url, c.clicks, c.total_clicks, c.machine_clicks
         FROM (SELECT link, COUNT(*) FILTER (WHERE human) AS clicks, CAST(COALESCE(SUM(times) FILTER (WHERE human), 0) AS BIGINT) AS total_clicks,
                      COUNT(*) FILTER (WHERE NOT human) AS machine_clicks
               FROM (SELECT e.link, e.times, {BY_A_PERSON} AS human FROM events e
                     WHERE e.lane_id = {lane} AND e.kind IN ('click', 'machine_click')) AS judged GROUP BY link) AS c
         CROSS JOIN links k WHERE k.issue_id = {issue} AND k.number = c.link ORDER BY c.clicks DESC, k.number LIMIT 1000",
        BY_A_PERSON,
        lane,
        issue,
    )
    .all()
    .await?;
    for link in &mut links {
        link.url = serde_json::from_str::<Stencil>(&link.url).map_err(Error::internal)?.fill(&NoValues);
    }
    Ok(links)
}

async fn providers(db: &Db, lane: LaneId) -> Result<Vec<ProviderReport>> {
    sql!(
        db,
        "SELECT {PROVIDER} AS provider, COUNT(*) FILTER (WHERE d.status = 'sent') AS sent,
                COUNT(*) FILTER (WHERE d.status <> 'sent') AS failed,
                COUNT(*) FILTER (WHERE {OPENED}) AS opens, COUNT(*) FILTER (WHERE {CLICKED}) AS clicks
         FROM deliveries d WHERE d.lane_id = {lane} AND d.status IN ('sent', 'preparing-error', 'sending-error', 'undeliverable')
         GROUP BY 1 ORDER BY 2 DESC, 1",
        PROVIDER, lane, OPENED, CLICKED,
    )
    .all()
    .await
}

/// The job that mails the report and makes the card. Each closed run gets one.
pub async fn mail(app: &App, id: IssueId) -> Result<()> {
    let issue = IssueRow::any(&app.store, id).await?;
    let mut report = build(&app.store, &issue).await?;
    if report.counts.sent == 0 {
        return Ok(());
    }
    archive::card(app, &issue).await?;
    report.links.retain(|link| link.clicks > 0);
    report.links.truncate(5);
    let publication = Publication::by_id(&app.store, issue.newsletter_id).await?;
    let data = serde_json::json!({"issue_id": id, "newsletter": publication.branding.name, "subject": issue.plain_subject(), "report": report});
    let notice =
        Notice::new(app, issue.organisation_id, "issue_report", data.clone(), Some(publication.from.clone())).await?;

    let tx = app.store.write().await?;
    let first = sql!(
        tx,
        "UPDATE issues SET reported_at = {now} WHERE id = {id} AND reported_at < closed_at",
        now = app.now(),
        id
    );
    if first.run().await? > 0 {
        notice.queue(app, &tx).await?;
        outbox::announce(&tx, issue.organisation_id, Topic::IssueReported, &data, app.now()).await?;
    }
    tx.commit().await
}
