//! Issues as drafts, and how one stands.
//!
//! A source is rendered when it is saved, so whatever could not be sent is refused then, with its
//! line. Once Send is pressed nothing of it can change.

pub mod drafts;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::segments::{self, Audience};
use super::{Newsletter, Publication};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{IssueId, LaneId, NewsletterId, OrganisationId, SegmentId};
use crate::mail::{self, Format, Source};
use crate::page::{Page, Paging};
use crate::patch::nullable;
use crate::queue::Lane;
use crate::queue::report::{self, Counts};
use crate::store::{Db, Fragment, Tx, sql};
use crate::stored::Stored;
use crate::tenancy::{Editor, Tenant, Viewer};
use crate::text::{Line, Subject, shortened};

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
    /// What an inbox shows after the subject.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>, min_length = 1, max_length = 500)]
    pub preheader: Option<Option<Line<500>>>,
    pub markdown: Option<String>,
    pub html: Option<String>,
    pub segments: Option<Segments>,
    /// Whether it is in its newsletter's archive. Unless given, it is if it names no segment.
    pub public: Option<bool>,
}

/// It goes to those in any segment to `include`, or to everyone if there is none, less those in any to `exclude`.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Segments {
    pub include: Vec<SegmentId>,
    pub exclude: Vec<SegmentId>,
}

#[derive(Serialize, ToSchema)]
pub struct Issue {
    pub id: IssueId,
    pub newsletter_id: NewsletterId,
    pub subject: String,
    pub preheader: Option<String>,
    pub segments: Segments,
    pub public: Option<bool>,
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
    pub preheader: Option<String>,
    #[sqlx(try_from = "String")]
    pub segments: Stored<Segments>,
    pub public: Option<bool>,
    pub tracked: bool,
    pub frozen: bool,
    pub revision: i64,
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

    /// A newsletter's public issues before the one with the id `before`, newest first.
    pub async fn public(db: &Db, newsletter: NewsletterId, before: i64, limit: i64) -> Result<Vec<Self>> {
        sql!(
            db,
            "{ROWS} WHERE i.newsletter_id = {newsletter} AND i.id < {before} AND n.archive AND i.lane_id IS NOT NULL
               AND i.status <> 'cancelled' AND COALESCE(i.public, i.segments = {everyone}) ORDER BY i.id DESC LIMIT {limit}",
            ROWS,
            newsletter,
            before,
            everyone = serde_json::json!(Segments::default()).to_string(),
            limit,
        )
        .all()
        .await
    }

    pub async fn audience(&self, db: &Db, now: Timestamp) -> Result<Audience> {
        segments::audience(db, self.newsletter_id, &self.segments.include, &self.segments.exclude, now).await
    }

    /// Its subject with every merge field at its default.
    pub fn plain_subject(&self) -> String {
        shortened(&mail::with_defaults(&self.subject), 200).into()
    }

    pub fn is_unsent(&self) -> bool {
        matches!(self.status, IssueStatus::Draft | IssueStatus::Scheduled)
    }

    fn check_unsent(&self) -> Result<()> {
        let refusal = || format!("the issue is {}, and only a draft or a scheduled one can be edited", self.status);
        if self.is_unsent() { Ok(()) } else { Err(Error::Conflict(refusal())) }
    }

    pub async fn view(self, app: &App) -> Result<Issue> {
        let mut issue = self.view_explained(app).await?;
        if let Some(lane) = self.lane_id.filter(|_| self.frozen) {
            issue.counts = report::counts(&app.store, lane).await?;
            issue.recipient_count = issue.counts.sent;
        }
        Ok(issue)
    }

    /// Uncounted, but with what keeps a send from moving.
    async fn view_explained(&self, app: &App) -> Result<Issue> {
        let mut issue = self.view_uncounted();
        if let Some(lane) = self.lane_id.filter(|_| self.status == IssueStatus::Sending) {
            issue.reason = Lane::obstacle(&app.store, lane, app.now()).await?;
        }
        Ok(issue)
    }

    pub fn view_uncounted(&self) -> Issue {
        Issue {
            id: self.id,
            newsletter_id: self.newsletter_id,
            subject: self.subject.clone(),
            preheader: self.preheader.clone(),
            segments: self.segments.0.clone(),
            public: self.public,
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

/// As [`get`] with all counts left at zero, which takes the same time for any list.
pub async fn get_uncounted(by: &Viewer, id: IssueId) -> Result<Issue> {
    IssueRow::load(by, &by.store, id).await?.view_explained(by).await
}

async fn rows(by: &Viewer, newsletter: NewsletterId, paging: &Paging) -> Result<Page<IssueRow>> {
    Newsletter::load(by, &by.store, newsletter).await?;
    let rows = sql!(
        by.store,
        "{ROWS} WHERE i.newsletter_id = {newsletter} AND i.id < {before} ORDER BY i.id DESC LIMIT {limit}",
        ROWS,
        newsletter,
        before = paging.before(),
        limit = paging.fetch()?,
    );
    Ok(paging.page(rows.all().await?, |row: &IssueRow| row.id.0))
}

pub async fn list(by: &Viewer, newsletter: NewsletterId, paging: &Paging) -> Result<Page<Issue>> {
    let Page { data: rows, next } = rows(by, newsletter, paging).await?;
    let mut data = Vec::new();
    for row in rows {
        data.push(row.view(by).await?);
    }
    Ok(Page { data, next })
}

pub async fn list_uncounted(by: &Viewer, newsletter: NewsletterId, paging: &Paging) -> Result<Page<Issue>> {
    Ok(rows(by, newsletter, paging).await?.map(|row| row.view_uncounted()))
}

pub(super) async fn load_source(db: &Db, id: IssueId) -> Result<Source> {
    sql!(
        db,
        "SELECT n.name, o.locale, o.logo_url, o.colour, o.background, o.postal_address, i.subject, i.preheader, b.format, b.source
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
async fn required_fields(source: &Source) -> Result<String> {
    let rendition = mail::render(source.clone(), None).await?;
    Ok(Vec::from_iter(rendition.required_fields().collect::<BTreeSet<_>>()).join(" "))
}

impl IssueFields {
    fn changes_content(&self) -> bool {
        self.subject.is_some() || self.preheader.is_some() || self.markdown.is_some() || self.html.is_some()
    }

    /// `source` with these changes.
    fn applied_to(&self, source: Source) -> Result<Source> {
        let (format, text) = body(self.markdown.clone(), self.html.clone())?.unwrap_or((source.format, source.source));
        Ok(Source {
            subject: self.subject.as_ref().map_or(source.subject, |subject| subject.as_str().into()),
            preheader: self
                .preheader
                .as_ref()
                .map_or(source.preheader, |line| line.as_ref().map(|line| line.as_str().into())),
            format,
            source: text,
            ..source
        })
    }
}

pub async fn create(by: &Editor, newsletter: NewsletterId, fields: IssueFields) -> Result<Issue> {
    let branding = Publication::by_id(&by.store, Newsletter::load(by, &by.store, newsletter).await?.id).await?.branding;
    let blank =
        Source { branding, subject: String::new(), preheader: None, format: Format::Markdown, source: String::new() };
    let source = fields.applied_to(blank)?;
    if source.subject.is_empty() {
        return Err(Error::invalid("subject", "is missing"));
    } else if source.source.is_empty() {
        return Err(Error::invalid("markdown", "give markdown or html"));
    }
    let required = required_fields(&source).await?;

    let tx = by.store.write().await?;
    let id = sql!(
        tx,
        "INSERT INTO issues (newsletter_id, subject, segments, public, status, created_at)
         VALUES ({newsletter}, '', '{{}}', {public}, 'draft', {now}) RETURNING id",
        newsletter,
        public = fields.public,
        now = by.now(),
    );
    let id = id.value().await?;
    store_content(by, &tx, id, source, required).await?;
    store_segments(by, &tx, id, fields.segments.unwrap_or_default()).await?;
    by.commit(tx, "issue.create", id).await?;
    get(by, id).await
}

/// Once it has been sent, only `public` can change.
pub async fn edit(by: &Editor, id: IssueId, fields: IssueFields) -> Result<Issue> {
    let revision = IssueRow::load(by, &by.store, id).await?.revision;
    let mut content = None;
    if fields.changes_content() {
        let source = fields.applied_to(load_source(&by.store, id).await?)?;
        content = Some((required_fields(&source).await?, source));
    }
    let tx = by.store.write().await?;
    let issue = IssueRow::any(&tx, id).await?;
    if let Some((required, source)) = content {
        issue.check_unsent()?;
        drafts::Standing::at(&tx, id, revision).await?;
        store_content(by, &tx, id, source, required).await?;
    }
    if let Some(segments) = fields.segments {
        issue.check_unsent()?;
        store_segments(by, &tx, id, segments).await?;
    }
    sql!(tx, "UPDATE issues SET public = {public} WHERE id = {id}", public = fields.public.or(issue.public), id)
        .run()
        .await?;
    by.commit(tx, "issue.edit", id).await?;
    get(by, id).await
}

async fn store_segments(app: &App, tx: &Tx, id: IssueId, segments: Segments) -> Result<()> {
    let segments = serde_json::json!(segments).to_string();
    sql!(tx, "UPDATE issues SET segments = {segments} WHERE id = {id}", segments, id).run().await?;
    IssueRow::any(tx, id).await?.audience(tx, app.now()).await.map(drop)
}

/// Starts a new revision, which takes the place of anything unfinished.
async fn note_edit(by: &Tenant, tx: &Tx, id: IssueId) -> Result<()> {
    sql!(tx, "DELETE FROM unfinished_issues WHERE issue_id = {id}", id).run().await?;
    sql!(
        tx,
        "UPDATE issues SET revision = revision + 1, edited_by = {actor}, edited_at = {now} WHERE id = {id}",
        actor = &by.actor.name,
        now = by.now(),
        id,
    )
    .run()
    .await
    .map(drop)
}

async fn store_content(by: &Tenant, tx: &Tx, id: IssueId, source: Source, required: String) -> Result<()> {
    let Source { subject, preheader, format, source, .. } = source;
    note_edit(by, tx, id).await?;
    sql!(tx, "UPDATE issues SET subject = {subject}, preheader = {preheader} WHERE id = {id}", subject, preheader, id)
        .run()
        .await?;
    sql!(
        tx,
        "INSERT INTO issue_bodies (issue_id, format, source, required_fields) VALUES ({id}, {format}, {source}, {required})
         ON CONFLICT (issue_id) DO UPDATE SET format = {format}, source = {source}, required_fields = {required}",
        id,
        format,
        source,
        required,
    )
    .run()
    .await
    .map(drop)
}
