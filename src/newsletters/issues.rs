//! Issues as drafts, and how one stands.
//!
//! A source is rendered when it is saved, so whatever could not be sent is refused then, with its
//! line. Once Send is pressed nothing of it can change.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Newsletter;
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::feedback::codes;
use crate::ids::{IssueId, LaneId, NewsletterId, OrganisationId};
use crate::mail::{self, Branding, Format, Rendition, Source};
use crate::page::{Page, Paging};
use crate::queue::Lane;
use crate::queue::report::{self, Counts};
use crate::store::{Db, Fragment, sql};
use crate::tenancy::{Editor, Tenant, Viewer, organisations};
use crate::text::Subject;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum IssueStatus {
    Draft,
    Scheduled,
    Sending,
    Paused,
    Sent,
    /// Closed with readers still waiting.
    Partial,
    /// Stopped by a fault of the account or the sender.
    Failed,
    Cancelled,
}

impl std::fmt::Display for IssueStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A new issue needs a subject, and either `markdown` or `html`.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct IssueFields {
    pub subject: Option<Subject>,
    pub markdown: Option<String>,
    pub html: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Issue {
    pub id: IssueId,
    pub newsletter_id: NewsletterId,
    pub subject: String,
    pub status: IssueStatus,
    /// Why it stopped, was held, or is not moving.
    pub reason: Option<String>,
    /// How many readers' copies the provider took on.
    pub recipient_count: i64,
    /// All zero until the list is frozen.
    pub counts: Counts,
    pub scheduled_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub closed_at: Option<Timestamp>,
    pub created_at: Timestamp,
}

#[derive(Serialize, ToSchema)]
pub struct IssueSource {
    pub subject: String,
    pub markdown: Option<String>,
    pub html: Option<String>,
}

#[derive(sqlx::FromRow)]
pub(super) struct IssueRow {
    pub id: IssueId,
    pub newsletter_id: NewsletterId,
    pub organisation_id: OrganisationId,
    pub subject: String,
    pub status: IssueStatus,
    pub reason: Option<String>,
    pub scheduled_at: Option<Timestamp>,
    pub lane_id: Option<LaneId>,
    pub started_at: Option<Timestamp>,
    pub frozen: bool,
    pub closed_at: Option<Timestamp>,
    pub created_at: Timestamp,
}

const ROWS: Fragment =
    Fragment("SELECT i.*, n.organisation_id FROM issues i JOIN newsletters n ON n.id = i.newsletter_id");

impl IssueRow {
    /// For the server's own work, which acts for no one.
    pub async fn any(db: &Db, id: IssueId) -> Result<Self> {
        sql!(db, "{ROWS} WHERE i.id = {id}", ROWS, id).one("issue").await
    }

    pub async fn load(by: &Tenant, db: &Db, id: IssueId) -> Result<Self> {
        Some(Self::any(db, id).await?)
            .filter(|row| row.organisation_id == by.organisation)
            .ok_or(Error::NotFound("issue"))
    }

    pub fn is_unsent(&self) -> bool {
        matches!(self.status, IssueStatus::Draft | IssueStatus::Scheduled)
    }

    pub async fn view(self, app: &App) -> Result<Issue> {
        let mut issue = self.view_uncounted();
        if let Some(lane) = self.lane_id {
            if self.frozen {
                issue.counts = report::counts(&app.store, lane).await?;
                issue.recipient_count = issue.counts.sent;
            }
            if self.status == IssueStatus::Sending {
                issue.reason = Lane::obstacle(&app.store, lane, app.now()).await?;
            }
        }
        Ok(issue)
    }

    pub fn view_uncounted(&self) -> Issue {
        Issue {
            id: self.id,
            newsletter_id: self.newsletter_id,
            subject: self.subject.clone(),
            status: self.status,
            reason: self.reason.clone(),
            recipient_count: 0,
            counts: Counts::default(),
            scheduled_at: self.scheduled_at,
            started_at: self.started_at,
            closed_at: self.closed_at,
            created_at: self.created_at,
        }
    }
}

pub async fn get(by: &Viewer, id: IssueId) -> Result<Issue> {
    IssueRow::load(by, &by.store, id).await?.view(by).await
}

pub async fn list(by: &Viewer, newsletter: NewsletterId, paging: &Paging) -> Result<Page<Issue>> {
    Newsletter::load(by, &by.store, newsletter).await?;
    let rows = sql!(
        by.store,
        "{ROWS} WHERE i.newsletter_id = {newsletter} AND i.id < {before} ORDER BY i.id DESC LIMIT {limit}",
        ROWS,
        newsletter,
        before = paging.before(),
        limit = paging.fetch()?,
    );
    let Page { data: rows, next } = paging.page(rows.all().await?, |row: &IssueRow| row.id.0);
    let mut data = Vec::new();
    for row in rows {
        data.push(row.view(by).await?);
    }
    Ok(Page { data, next })
}

pub(super) async fn load_source(db: &Db, id: IssueId) -> Result<Source> {
    sql!(
        db,
        "SELECT n.name, o.locale, o.logo_url, o.colour, o.background, o.postal_address, i.subject, b.format, b.source
         FROM issues i JOIN newsletters n ON n.id = i.newsletter_id JOIN organisations o ON o.id = n.organisation_id
         JOIN issue_bodies b ON b.issue_id = i.id WHERE i.id = {id}",
        id,
    )
    .one("issue")
    .await
}

pub async fn source(by: &Viewer, id: IssueId) -> Result<IssueSource> {
    IssueRow::load(by, &by.store, id).await?;
    let Source { subject, format, source, .. } = load_source(&by.store, id).await?;
    let (markdown, html) = if format == Format::Markdown { (Some(source), None) } else { (None, Some(source)) };
    Ok(IssueSource { subject, markdown, html })
}

pub(super) async fn render(app: &App, source: Source) -> Result<Rendition> {
    mail::render(source, codes::links(&app.settings)).await
}

fn body(markdown: Option<String>, html: Option<String>) -> Result<Option<(Format, String)>> {
    let body = match (markdown, html) {
        (Some(_), Some(_)) => return Err(Error::invalid("html", "give either markdown or html, not both")),
        (markdown, html) => markdown.map(|text| (Format::Markdown, text)).or(html.map(|text| (Format::Html, text))),
    };
    match body {
        Some((format, text)) if text.trim().is_empty() => Err(Error::invalid(format.field(), "must not be empty")),
        body => Ok(body),
    }
}

/// Checks that `source` renders, and returns the merge fields that it cannot do without.
async fn required_fields(app: &App, source: &Source) -> Result<String> {
    let rendition = render(app, source.clone()).await?;
    Ok(Vec::from_iter(rendition.required_fields().collect::<BTreeSet<_>>()).join(" "))
}

pub async fn create(by: &Editor, newsletter: NewsletterId, fields: IssueFields) -> Result<Issue> {
    let name = Newsletter::load(by, &by.store, newsletter).await?.name;
    let branding = Branding { name, ..organisations::load(&by.store, by.organisation).await?.branding };
    let subject = fields.subject.ok_or(Error::invalid("subject", "is missing"))?.as_str().into();
    let (format, source) =
        body(fields.markdown, fields.html)?.ok_or(Error::invalid("markdown", "give markdown or html"))?;
    let source = Source { branding, subject, format, source };
    let required = required_fields(by, &source).await?;

    let Source { subject, source, .. } = source;
    let tx = by.store.write().await?;
    let id: IssueId = sql!(
        tx,
        "INSERT INTO issues (newsletter_id, subject, status, created_at) VALUES ({newsletter}, {subject}, 'draft', {now}) RETURNING id",
        newsletter,
        subject,
        now = by.now(),
    )
    .value()
    .await?;
    sql!(
        tx,
        "INSERT INTO issue_bodies (issue_id, format, source, required_fields) VALUES ({id}, {format}, {source}, {required})",
        id,
        format,
        source,
        required,
    )
    .run()
    .await?;
    by.commit(tx, "issue.create", id).await?;
    get(by, id).await
}

pub async fn edit(by: &Editor, id: IssueId, fields: IssueFields) -> Result<Issue> {
    IssueRow::load(by, &by.store, id).await?;
    let mut source = load_source(&by.store, id).await?;
    source.subject = fields.subject.map_or(source.subject, |subject| subject.as_str().into());
    (source.format, source.source) = body(fields.markdown, fields.html)?.unwrap_or((source.format, source.source));
    let required = required_fields(by, &source).await?;

    let Source { subject, format, source, .. } = source;
    let tx = by.store.write().await?;
    let issue = IssueRow::any(&tx, id).await?;
    if !issue.is_unsent() {
        return Err(Error::Conflict(format!(
            "the issue is {}, and only a draft or a scheduled one can be edited",
            issue.status
        )));
    }
    sql!(tx, "UPDATE issues SET subject = {subject} WHERE id = {id}", subject, id).run().await?;
    sql!(
        tx,
        "UPDATE issue_bodies SET format = {format}, source = {source}, required_fields = {required} WHERE issue_id = {id}",
        format,
        source,
        required,
        id,
    )
    .run()
    .await?;
    by.commit(tx, "issue.edit", id).await?;
    get(by, id).await
}
