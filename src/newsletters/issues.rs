//! An issue, and how it stands. `content` has what is written in one, and `drafts` the typing of that.

mod content;
pub mod drafts;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(super) use content::load_source;
pub use content::{IssueFields, IssueSource, create, edit, source};

use super::Newsletter;
use super::segments::{self, Audience};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{IssueId, LaneId, NewsletterId, OrganisationId, SegmentId};
use crate::mail;
use crate::page::{Page, Paging};
use crate::queue::Lane;
use crate::queue::report::{self, Counts};
use crate::store::{Db, Fragment, sql};
use crate::stored::Stored;
use crate::tenancy::{Tenant, Viewer};
use crate::text::shortened;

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

impl IssueStatus {
    pub fn is_unsent(self) -> bool {
        matches!(self, Self::Draft | Self::Scheduled)
    }
}

impl std::fmt::Display for IssueStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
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
        self.status.is_unsent()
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
