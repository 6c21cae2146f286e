//! Newsletters: their readers, and the issues that are sent to them.
//!
//! An issue's life is spread over a few modules: `issues` keeps drafts, `send` has the buttons,
//! `launch` renders it and freezes its list, `editions` makes each reader's copy for the queue, and
//! `close_out` ends it. What readers then do arrives in `tracking`.

pub mod close_out;
pub mod editions;
pub mod import;
pub mod issues;
pub mod launch;
mod reader;
pub mod recipients;
pub mod send;
pub mod subscribers;
mod summary;
pub mod tracking;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::{AccountId, NewsletterId};
use crate::mail::Mailbox;
use crate::page::{Page, Paging};
use crate::patch::nullable;
use crate::store::{Db, sql};
use crate::tenancy::{Editor, Tenant, Viewer, accounts};
use crate::text::Name;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewNewsletter {
    pub name: Name,
    pub from: Mailbox,
    /// The account to send through; the organisation's default unless given.
    pub account_id: Option<AccountId>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewsletterEdit {
    pub name: Option<Name>,
    pub from: Option<Mailbox>,
    #[serde(default, deserialize_with = "nullable")]
    pub account_id: Option<Option<AccountId>>,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Newsletter {
    pub id: NewsletterId,
    pub name: String,
    #[sqlx(rename = "sender", try_from = "String")]
    pub from: Mailbox,
    pub account_id: Option<AccountId>,
    pub created_at: Timestamp,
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

pub async fn create(by: &Editor, new: NewNewsletter) -> Result<Newsletter> {
    let tx = by.store.write().await?;
    if let Some(account) = new.account_id {
        accounts::check_usable(&tx, by.organisation, account).await?;
    }
    let newsletter: Newsletter = sql!(
        tx,
        "INSERT INTO newsletters (organisation_id, name, sender, account_id, created_at)
         VALUES ({organisation}, {name}, {sender}, {account}, {now}) RETURNING *",
        organisation = by.organisation,
        name = new.name.as_str(),
        sender = new.from.to_string(),
        account = new.account_id,
        now = by.now(),
    )
    .one("newsletter")
    .await?;
    by.commit(tx, "newsletter.create", newsletter.id).await?;
    Ok(newsletter)
}

/// An issue that is being sent keeps its sender and its account until it is resumed.
pub async fn edit(by: &Editor, id: NewsletterId, edit: NewsletterEdit) -> Result<Newsletter> {
    let tx = by.store.write().await?;
    let before = Newsletter::load(by, &tx, id).await?;
    if let Some(Some(account)) = edit.account_id {
        accounts::check_usable(&tx, by.organisation, account).await?;
    }
    let after = sql!(
        tx,
        "UPDATE newsletters SET name = {name}, sender = {sender}, account_id = {account} WHERE id = {id} RETURNING *",
        name = edit.name.as_ref().map_or(before.name.as_str(), Name::as_str),
        sender = edit.from.unwrap_or(before.from).to_string(),
        account = edit.account_id.unwrap_or(before.account_id),
        id,
    )
    .one("newsletter")
    .await?;
    by.commit(tx, "newsletter.edit", id).await?;
    Ok(after)
}
