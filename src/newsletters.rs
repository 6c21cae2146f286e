//! Newsletters: their readers, and the issues that are sent to them.
//!
//! Readers come through `import`, `signup` and `subscribers`. An issue's life is spread over a few
//! modules: `issues` keeps drafts, `rehearsal` and `preflight` show what would go, `send` has the
//! buttons, `launch` renders it and freezes its list, `editions` makes each reader's copy for the
//! queue, `guard` may pause it, and `close_out` ends it. Then come `tracking`, `report` and `archive`.

pub mod archive;
mod card;
pub mod close_out;
mod consent;
pub mod editions;
mod guard;
pub mod images;
pub mod import;
pub mod issues;
pub mod launch;
pub mod preflight;
pub mod privacy;
mod publication;
mod reader;
pub mod recipients;
pub mod rehearsal;
pub mod report;
pub mod retention;
pub mod schedule;
pub mod segments;
pub mod send;
pub mod signup;
mod slugs;
pub mod subscribers;
mod summary;
pub mod tracking;

use askama::Template;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use publication::Publication;

use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{AccountId, NewsletterId};
use crate::mail::{Locale, Mailbox};
use crate::page::{Page, Paging};
use crate::patch::nullable;
use crate::store::{Db, Tx, sql};
use crate::tenancy::{Editor, Tenant, Viewer, accounts};
use crate::text::{Line, Name};

/// A new newsletter needs a `name` and a `from`.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewsletterFields {
    pub name: Option<Name>,
    pub from: Option<Mailbox>,
    /// The account to send through; the organisation's default unless given.
    #[serde(default, deserialize_with = "nullable")]
    pub account_id: Option<Option<AccountId>>,
    /// Shown on its page.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>, min_length = 1, max_length = 1000)]
    pub description: Option<Option<Line<1000>>>,
    /// The end of its page's URL; made from its name unless given. Earlier ones go on working.
    #[schema(pattern = "^[a-z0-9-]{1,60}$")]
    pub slug: Option<String>,
    /// Whether visitors can sign up; true unless given.
    pub signup: Option<bool>,
    /// Whether sent issues are on the web; false unless given.
    pub archive: Option<bool>,
    /// Whether opens and clicks are counted; true unless given.
    pub tracking: Option<bool>,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Newsletter {
    pub id: NewsletterId,
    pub name: String,
    #[sqlx(rename = "sender", try_from = "String")]
    pub from: Mailbox,
    pub account_id: Option<AccountId>,
    pub description: Option<String>,
    /// Its page is `/n/{slug}`.
    pub slug: String,
    pub signup: bool,
    pub archive: bool,
    pub tracking: bool,
    pub created_at: Timestamp,
}

#[derive(Serialize, ToSchema)]
pub struct SignUpForm {
    /// The sign-up page.
    pub url: String,
    /// A form to paste into any site.
    pub html: String,
}

impl Newsletter {
    async fn load(by: &Tenant, db: &Db, id: NewsletterId) -> Result<Self> {
        sql!(
            db,
            "SELECT * FROM newsletters WHERE id = {id} AND organisation_id = {organisation}",
            id,
            organisation = by.organisation
        )
        .one("newsletter")
        .await
    }
}

pub async fn get(by: &Viewer, id: NewsletterId) -> Result<Newsletter> {
    Newsletter::load(by, &by.store, id).await
}

pub async fn form(by: &Viewer, id: NewsletterId) -> Result<SignUpForm> {
    #[derive(Template)]
    #[template(path = "public/form.html")]
    struct Snippet<'a> {
        url: &'a str,
        locale: &'a Locale,
    }
    let publication = Publication::by_id(&by.store, get(by, id).await?.id).await?;
    let url = publication.url(&by.settings);
    Ok(SignUpForm { html: Snippet { url: &url, locale: &publication.branding.locale }.to_string(), url })
}

pub async fn list(by: &Viewer, paging: &Paging) -> Result<Page<Newsletter>> {
    let rows = sql!(
        by.store,
        "SELECT * FROM newsletters WHERE organisation_id = {organisation} AND id > {after} ORDER BY id LIMIT {limit}",
        organisation = by.organisation,
        after = paging.after(),
        limit = paging.fetch()?,
    );
    Ok(paging.page(rows.all().await?, |newsletter: &Newsletter| newsletter.id.0))
}

pub async fn create(by: &Editor, fields: NewsletterFields) -> Result<Newsletter> {
    let name = fields.name.as_ref().ok_or(Error::invalid("name", "is missing"))?.as_str();
    let from = fields.from.as_ref().ok_or(Error::invalid("from", "is missing"))?;

    let tx = by.store.write().await?;
    let made = sql!(
        tx,
        "INSERT INTO newsletters (organisation_id, name, sender, slug, created_at) VALUES ({organisation}, {name}, {from}, {slug}, {now}) RETURNING id",
        organisation = by.organisation,
        name,
        from = from.to_string(),
        slug = slugs::made_from(name)?,
        now = by.now(),
    );
    let id = made.value().await?;
    let newsletter = apply(by, &tx, Newsletter::load(by, &tx, id).await?, fields).await?;
    by.commit(tx, "newsletter.create", id).await?;
    Ok(newsletter)
}

/// An issue that is being sent keeps its sender and its account until it is resumed.
pub async fn edit(by: &Editor, id: NewsletterId, fields: NewsletterFields) -> Result<Newsletter> {
    let tx = by.store.write().await?;
    let before = Newsletter::load(by, &tx, id).await?;
    if fields.slug.as_ref().is_some_and(|slug| *slug != before.slug) {
        slugs::keep(&tx, id, &before.slug).await?;
    }
    let newsletter = apply(by, &tx, before, fields).await?;
    by.commit(tx, "newsletter.edit", id).await?;
    Ok(newsletter)
}

async fn apply(by: &Editor, tx: &Tx, before: Newsletter, fields: NewsletterFields) -> Result<Newsletter> {
    if let Some(Some(account)) = fields.account_id {
        accounts::check_usable(tx, by.organisation, account).await?;
    }
    let (id, slug) = (before.id, fields.slug.unwrap_or(before.slug));
    slugs::check(tx, id, &slug).await?;
    sql!(
        tx,
        "UPDATE newsletters SET name = {name}, sender = {sender}, account_id = {account}, description = {description}, slug = {slug},
                                signup = {signup}, archive = {archive}, tracking = {tracking}
         WHERE id = {id} RETURNING *",
        name = fields.name.as_ref().map_or(before.name.as_str(), Name::as_str),
        sender = fields.from.unwrap_or(before.from).to_string(),
        account = fields.account_id.unwrap_or(before.account_id),
        description = fields.description.map_or(before.description, |line| line.map(|line| line.as_str().into())),
        slug,
        signup = fields.signup.unwrap_or(before.signup),
        archive = fields.archive.unwrap_or(before.archive),
        tracking = fields.tracking.unwrap_or(before.tracking),
        id,
    )
    .one("newsletter")
    .await
}
