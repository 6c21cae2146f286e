//! What is written in an issue.
//!
//! A source is rendered when it is saved, so whatever could not be sent is refused then, with its
//! line. Once Send is pressed nothing of it can change.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Issue, IssueRow, Segments, drafts, get};
use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::{IssueId, NewsletterId};
use crate::mail::{self, Format, Source};
use crate::newsletters::{Newsletter, Publication, segments};
use crate::patch::nullable;
use crate::store::{Db, Tx, sql};
use crate::tenancy::{Editor, Tenant, Viewer};
use crate::text::{Line, Subject};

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

#[derive(Serialize, ToSchema)]
pub struct IssueSource {
    pub subject: String,
    pub markdown: Option<String>,
    pub html: Option<String>,
}

pub async fn load_source(db: &Db, id: IssueId) -> Result<Source> {
    let written = sql!(
        db,
        "SELECT i.newsletter_id, i.subject, i.preheader, b.format, b.source
         FROM issues i JOIN issue_bodies b ON b.issue_id = i.id WHERE i.id = {id}",
        id,
    );
    let (newsletter, subject, preheader, format, source) = written.one("issue").await?;
    Ok(Source { branding: Publication::by_id(db, newsletter).await?.branding, subject, preheader, format, source })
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
pub(super) async fn required_fields(source: &Source) -> Result<String> {
    let rendition = mail::render(source.clone(), None).await?;
    Ok(Vec::from_iter(rendition.required_fields().collect::<BTreeSet<_>>()).join(" "))
}

impl IssueFields {
    fn changes_content(&self) -> bool {
        self.subject.is_some() || self.preheader.is_some() || self.markdown.is_some() || self.html.is_some()
    }

    /// `source` with these changes.
    pub(super) fn applied_to(&self, source: Source) -> Result<Source> {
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
    store_segments(by, &tx, newsletter, id, fields.segments.unwrap_or_default()).await?;
    by.commit(tx, "issue.create", id).await?;
    get(by, id).await
}

/// Once it has been sent, only `public` can change.
pub async fn edit(by: &Editor, id: IssueId, fields: IssueFields) -> Result<Issue> {
    let before = IssueRow::load(by, &by.store, id).await?;
    let mut content = None;
    if fields.changes_content() {
        let source = fields.applied_to(load_source(&by.store, id).await?)?;
        content = Some((required_fields(&source).await?, source));
    }

    let tx = by.store.write().await?;
    if content.is_some() || fields.segments.is_some() {
        IssueRow::any(&tx, id).await?.check_unsent()?;
    }
    if let Some((required, source)) = content {
        drafts::Standing::at(&tx, id, before.revision).await?;
        store_content(by, &tx, id, source, required).await?;
    }
    if let Some(segments) = fields.segments {
        store_segments(by, &tx, before.newsletter_id, id, segments).await?;
    }
    if let Some(public) = fields.public {
        sql!(tx, "UPDATE issues SET public = {public} WHERE id = {id}", public, id).run().await?;
    }
    by.commit(tx, "issue.edit", id).await?;
    get(by, id).await
}

async fn store_segments(app: &App, tx: &Tx, newsletter: NewsletterId, id: IssueId, chosen: Segments) -> Result<()> {
    segments::audience(tx, newsletter, &chosen.include, &chosen.exclude, app.now()).await?;
    let chosen = serde_json::json!(chosen).to_string();
    sql!(tx, "UPDATE issues SET segments = {chosen} WHERE id = {id}", chosen, id).run().await.map(drop)
}

/// Starts a new revision, which takes the place of anything unfinished.
pub(super) async fn note_edit(by: &Tenant, tx: &Tx, id: IssueId) -> Result<()> {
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

pub(super) async fn store_content(by: &Tenant, tx: &Tx, id: IssueId, source: Source, required: String) -> Result<()> {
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
