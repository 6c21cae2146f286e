//! What would happen if Send were pressed now: who would get it, when it would end, and what looks wrong.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::Serialize;
use utoipa::ToSchema;

use super::issues::{self, IssueRow};
use super::{Publication, send};
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::feedback::codes;
use crate::ids::IssueId;
use crate::mail::{self, NoValues};
use crate::store::sql;
use crate::suppression::BARRED;
use crate::tenancy::{Viewer, domains};

/// Gmail hides what follows, with the unsubscribe link and the pixel.
const GMAIL_CLIP: usize = 102 * 1024;
/// What a reader's code adds to each link.
const CODE_BYTES: usize = 32;

/// The merge tags of Mailchimp, Mailgun, Salesforce and others, which would go out as they are.
static FOREIGN_TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\*\|[\w: ]+\|\*|%%\w+%%|%recipient\.\w+%|\[\[\w+\]\]|\$\{\w+\}|%[A-Z_]{4,}%")
        .expect("the pattern is a constant")
});

#[derive(Serialize, ToSchema)]
pub struct Preflight {
    pub recipients: i64,
    pub excluded: Excluded,
    /// At the account's rate and daily quota, if nothing else is sent. Null without an account.
    pub finishes_at: Option<Timestamp>,
    /// Why Send would be refused.
    pub refusal: Option<String>,
    pub warnings: Vec<Warning>,
}

/// Each reader is counted once, under the first of these that applies.
#[derive(Default, Serialize, ToSchema)]
pub struct Excluded {
    pub unsubscribed: i64,
    pub undeliverable: i64,
    pub pending: i64,
    pub suppressed: i64,
    pub outside_segments: i64,
}

#[derive(Serialize, ToSchema)]
pub struct Warning {
    /// One of `dns`, `size`, `merge_tags`, `postal_address` and `account`.
    pub about: &'static str,
    pub text: String,
}

pub async fn run(by: &Viewer, id: IssueId) -> Result<Preflight> {
    let (db, now) = (&by.store, by.now());
    let issue = IssueRow::load(by, db, id).await?;
    let publication = Publication::by_id(db, issue.newsletter_id).await?;
    let counted = sql!(
        db,
        "SELECT CASE WHEN d.status <> 'active' THEN d.status WHEN {BARRED} IS NOT NULL THEN 'suppressed'
                     WHEN {audience} THEN 'recipient' ELSE 'outside' END, COUNT(*)
         FROM (SELECT CAST({organisation} AS BIGINT) AS organisation_id, 'issue' AS kind) AS l CROSS JOIN subscribers d
         WHERE d.newsletter_id = {newsletter} GROUP BY 1",
        BARRED,
        audience = &issue.audience(db, now).await?,
        organisation = by.organisation,
        newsletter = issue.newsletter_id,
    );
    let (mut recipients, mut excluded) = (0, Excluded::default());
    for (group, count) in counted.all::<(String, i64)>().await? {
        *match group.as_str() {
            "recipient" => &mut recipients,
            "unsubscribed" => &mut excluded.unsubscribed,
            "undeliverable" => &mut excluded.undeliverable,
            "pending" => &mut excluded.pending,
            "suppressed" => &mut excluded.suppressed,
            _ => &mut excluded.outside_segments,
        } = count;
    }
    let refusal = match send::check(by, db, &issue).await {
        Err(error @ Error::Database(_)) => return Err(error),
        checked => checked.err().map(|error| error.to_string()),
    };
    let takes: Option<Duration> = send::route(&publication).time_for(by, recipients).await?;

    let mut warnings = Vec::new();
    let mut warn = |about, text: String| warnings.push(Warning { about, text });
    let links = publication.tracking.then(|| codes::links(&by.settings));
    let source = issues::load_source(db, id).await?;
    // Looked for before rendering, since Markdown takes the stars off Mailchimp's.
    let written = [&source.subject, source.preheader.as_deref().unwrap_or_default(), &source.source];
    let foreign_tag = written.iter().find_map(|text| FOREIGN_TAG.find(text)).map(|tag| tag.as_str().to_string());
    let rendition = mail::render(source, links).await?;
    let html = rendition.html.fill(&NoValues);
    let size = html.len() + rendition.targets.len() * CODE_BYTES;
    if size > GMAIL_CLIP {
        warn("size", format!("its HTML has {} KB, and Gmail cuts a mail off at about 102", size / 1024));
    }
    if let Some(tag) = foreign_tag {
        warn("merge_tags", format!("{tag} looks like another service's merge tag, and would go out as it is"));
    }
    if publication.branding.postal_address.is_none() {
        warn(
            "postal_address",
            "the organisation has no postal address, which the law of many countries asks for in a newsletter".into(),
        );
    }
    if takes.is_none() {
        warn("account", "there is no sending account, so the issue would wait".into());
    }
    domains::sender_faults(&by.settings, publication.from.address.domain())
        .await
        .into_iter()
        .for_each(|text| warn("dns", text));

    let starts_at = issue.scheduled_at.map_or(now, |at| at.max(now));
    Ok(Preflight { recipients, excluded, finishes_at: takes.map(|takes| starts_at + takes), refusal, warnings })
}
