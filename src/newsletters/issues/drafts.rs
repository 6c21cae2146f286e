//! An issue while someone is typing it.
//!
//! Whatever is typed is kept. If it renders it becomes the issue's content, and if not it waits
//! beside that as unfinished. Each save names the revision that it started from, so that nobody
//! overwrites what they have not seen.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::IssueRow;
use super::content::{IssueFields, load_source, note_edit, required_fields, store_content};
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{IssueId, NewsletterId};
use crate::jobs::Job;
use crate::mail::{Format, Source};
use crate::store::{Db, sql};
use crate::tenancy::{Editor, Viewer};

/// Saves by one person with no longer pause than this are one line in the audit trail.
const SITTING: Duration = Duration::from_secs(15 * 60);

/// What is in the editor, which may not be fit to send.
#[derive(Serialize, Deserialize)]
pub struct Typed {
    pub subject: String,
    pub preheader: String,
    pub is_html: bool,
    pub source: String,
    pub revision: i64,
}

#[derive(Serialize, sqlx::FromRow)]
pub struct Standing {
    pub revision: i64,
    pub edited_by: Option<String>,
    pub edited_at: Timestamp,
    /// Why what was last typed is not the issue's content.
    pub fault: Option<String>,
}

impl Typed {
    fn format(&self) -> Format {
        if self.is_html { Format::Html } else { Format::Markdown }
    }

    /// `source` with this content.
    pub(in crate::newsletters) fn applied_to(&self, source: Source) -> Result<Source> {
        let preheader = Some(self.preheader.clone()).filter(|text| !text.trim().is_empty());
        let fields = IssueFields {
            subject: Some(self.subject.clone().try_into().map_err(|cause| Error::invalid("subject", cause))?),
            preheader: Some(
                preheader.map(TryInto::try_into).transpose().map_err(|cause| Error::invalid("preheader", cause))?,
            ),
            markdown: (!self.is_html).then(|| self.source.clone()),
            html: self.is_html.then(|| self.source.clone()),
            ..IssueFields::default()
        };
        fields.applied_to(source)
    }
}

async fn standing(db: &Db, id: IssueId) -> Result<Standing> {
    sql!(
        db,
        "SELECT revision, edited_by, edited_at, (SELECT fault FROM unfinished_issues WHERE issue_id = {id}) AS fault
         FROM issues WHERE id = {id}",
        id,
    )
    .one("issue")
    .await
}

impl Standing {
    pub(super) async fn at(db: &Db, id: IssueId, revision: i64) -> Result<Self> {
        match standing(db, id).await? {
            current if current.revision == revision => Ok(current),
            Self { edited_by, .. } => {
                Err(Error::Conflict(format!("{} has changed this issue meanwhile", edited_by.unwrap_or_default())))
            }
        }
    }
}

pub async fn open(by: &Viewer, id: IssueId) -> Result<(Typed, Standing)> {
    IssueRow::load(by, &by.store, id).await?;
    // The revision is read first: content that is newer than it leads to a conflict, and not to a loss.
    let standing = standing(&by.store, id).await?;
    let unfinished =
        sql!(by.store, "SELECT subject, preheader, format, source FROM unfinished_issues WHERE issue_id = {id}", id);
    let (subject, preheader, format, source) = match unfinished.optional().await? {
        Some(unfinished) => unfinished,
        None => {
            let Source { subject, preheader, format, source, .. } = load_source(&by.store, id).await?;
            (subject, preheader.unwrap_or_default(), format, source)
        }
    };
    Ok((Typed { subject, preheader, is_html: format == Format::Html, source, revision: standing.revision }, standing))
}

pub async fn save(by: &Editor, id: IssueId, typed: &Typed) -> Result<Standing> {
    IssueRow::load(by, &by.store, id).await?;
    let rendered = async {
        let source = typed.applied_to(load_source(&by.store, id).await?)?;
        Ok((required_fields(&source).await?, source))
    };
    let rendered = match rendered.await {
        Err(error @ (Error::Database(_) | Error::Internal(_))) => return Err(error),
        other => other,
    };
    let tx = by.store.write().await?;
    IssueRow::any(&tx, id).await?.check_unsent()?;
    let before = Standing::at(&tx, id, typed.revision).await?;
    match rendered {
        Ok((required, source)) => store_content(by, &tx, id, source, required).await?,
        Err(fault) => {
            note_edit(by, &tx, id).await?;
            sql!(
                tx,
                "INSERT INTO unfinished_issues VALUES ({id}, {subject}, {preheader}, {format}, {source}, {fault})",
                id,
                subject = &typed.subject,
                preheader = &typed.preheader,
                format = typed.format(),
                source = &typed.source,
                fault = fault.to_string(),
            )
            .run()
            .await?;
        }
    }
    let after = standing(&tx, id).await?;
    if before.edited_by == after.edited_by && after.edited_at.since(before.edited_at) < SITTING {
        tx.commit().await?;
    } else {
        by.commit(tx, "issue.edit", id).await?;
    }
    Ok(after)
}

/// A new draft, to start from or with what is `typed`.
pub async fn start(by: &Editor, newsletter: NewsletterId, typed: Option<Typed>) -> Result<IssueId> {
    let markdown = "Hello {{ first_name | default(\"there\") }},\n\n".to_string();
    let fields =
        IssueFields { subject: "Untitled".to_string().try_into().ok(), markdown: Some(markdown), ..Default::default() };
    let id = super::create(by, newsletter, fields).await?.id;
    if let Some(typed) = typed {
        save(by, id, &Typed { revision: standing(&by.store, id).await?.revision, ..typed }).await?;
    }
    Ok(id)
}

/// Refuses unless the issue is as someone saw it at `revision`.
pub async fn check_reviewed(by: &Viewer, id: IssueId, revision: i64) -> Result<()> {
    IssueRow::load(by, &by.store, id).await?;
    Standing::at(&by.store, id, revision).await.map(drop)
}

/// Refuses unless the issue's content is all that was typed. What rendered last may be half of a change.
pub(in crate::newsletters) async fn check_finished(db: &Db, id: IssueId) -> Result<()> {
    match standing(db, id).await?.fault {
        Some(fault) => Err(Error::Conflict(format!("the draft has a fault to mend first: {fault}"))),
        None => Ok(()),
    }
}

/// Only an issue that never started can be deleted: the others are on record.
pub async fn delete(by: &Editor, id: IssueId) -> Result<NewsletterId> {
    let tx = by.store.write().await?;
    let issue = IssueRow::load(by, &tx, id).await?;
    if issue.lane_id.is_some() {
        return Err(Error::Conflict(format!("the issue is {}, and only a draft can be deleted", issue.status)));
    }
    Job::StartScheduled(id).cancel(&tx).await?;
    sql!(tx, "DELETE FROM unfinished_issues WHERE issue_id = {id}", id).run().await?;
    sql!(tx, "DELETE FROM cards WHERE issue_id = {id}", id).run().await?;
    sql!(tx, "DELETE FROM issue_bodies WHERE issue_id = {id}", id).run().await?;
    sql!(tx, "DELETE FROM issues WHERE id = {id}", id).run().await?;
    by.commit(tx, "issue.delete", id).await.map(|()| issue.newsletter_id)
}
