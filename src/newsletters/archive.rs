//! Issues on the web. The page is rendered apart from the mail, with no tracking and every merge field
//! at its default, so it cannot hold a reader's code or data.
//!
//! An issue is public only if its newsletter has an archive and it went to everyone, unless it says
//! otherwise itself.

use super::issues::{self, IssueRow};
use super::reader::Reader;
use super::{Publication, card};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::IssueId;
use crate::mail::{self, off_thread};
use crate::store::sql;

pub struct Entry {
    pub id: IssueId,
    pub title: String,
    pub summary: String,
    pub at: Timestamp,
    pub url: String,
}

impl Entry {
    fn of(app: &App, publication: &Publication, issue: &IssueRow) -> Self {
        Self {
            id: issue.id,
            title: issue.plain_subject(),
            summary: mail::with_defaults(issue.preheader.as_deref().unwrap_or_default()),
            at: issue.started_at.unwrap_or_default(),
            url: format!("{}/{}", publication.url(&app.settings), issue.id),
        }
    }
}

/// The newest public issues before the one with the id `before`.
pub async fn entries(app: &App, publication: &Publication, before: Option<IssueId>, count: i64) -> Result<Vec<Entry>> {
    let issues = IssueRow::public(&app.store, publication.id, before.map_or(i64::MAX, |id| id.0), count).await?;
    Ok(issues.iter().map(|issue| Entry::of(app, publication, issue)).collect())
}

async fn public(app: &App, publication: &Publication, id: IssueId) -> Result<IssueRow> {
    let found = IssueRow::public(&app.store, publication.id, id.0.saturating_add(1), 1).await?.pop();
    found.filter(|issue| issue.id == id).ok_or(Error::NotFound("issue"))
}

/// The issue's entry and its HTML, which is made on the first visit.
pub async fn page(app: &App, publication: &Publication, id: IssueId) -> Result<(Entry, String)> {
    let entry = Entry::of(app, publication, &public(app, publication, id).await?);
    if let Some(html) = sql!(app.store, "SELECT web_page FROM issue_bodies WHERE issue_id = {id}", id).value().await? {
        return Ok((entry, html));
    }
    let rendition = mail::render_for_web(issues::load_source(&app.store, id).await?).await?;
    let html = rendition.html.fill(&Reader::without_codes("", None, None, publication.url(&app.settings)));
    let tx = app.store.write().await?;
    sql!(tx, "UPDATE issue_bodies SET web_page = {html} WHERE issue_id = {id}", html = &html, id).run().await?;
    tx.commit().await?;
    Ok((entry, html))
}

pub async fn public_card(app: &App, publication: &Publication, id: IssueId) -> Result<Vec<u8>> {
    card(app, &public(app, publication, id).await?).await
}

/// The card of a sent issue is made once, by its report or by the first share. A draft's is made anew.
pub(super) async fn card(app: &App, issue: &IssueRow) -> Result<Vec<u8>> {
    let id = issue.id;
    if let Some(png) = sql!(app.store, "SELECT png FROM cards WHERE issue_id = {id}", id).column().await?.pop() {
        return Ok(png);
    }
    let (branding, title) =
        (Publication::by_id(&app.store, issue.newsletter_id).await?.branding, issue.plain_subject());
    let png = off_thread(move || card::draw(&branding, &title)).await??;
    if !issue.is_unsent() {
        let tx = app.store.write().await?;
        sql!(tx, "INSERT INTO cards VALUES ({id}, {png}) ON CONFLICT DO NOTHING", id, png = &png).run().await?;
        tx.commit().await?;
    }
    Ok(png)
}

pub async fn own_card(by: &crate::tenancy::Viewer, id: IssueId) -> Result<Vec<u8>> {
    card(by, &IssueRow::load(by, &by.store, id).await?).await
}
