//! Who did what, and when. A line is written in the transaction of its action.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Editor, Tenant, Viewer};
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::{KeyId, MemberId, OrganisationId};
use crate::mail::Address;
use crate::page::{Page, Paging};
use crate::store::{Tx, sql};

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct AuditEntry {
    pub id: i64,
    pub at: Timestamp,
    /// The member's address, or the key's name and first characters.
    pub actor: String,
    pub key_id: Option<KeyId>,
    pub member_id: Option<MemberId>,
    #[schema(example = "issue.send")]
    pub action: String,
    /// The id or the name of what was acted on.
    pub subject: String,
}

/// Writes a line in the trail of `organisation`, which for an operator may be another's.
pub(super) async fn record(
    by: &Tenant,
    tx: &Tx,
    organisation: OrganisationId,
    action: &str,
    subject: String,
) -> Result<()> {
    sql!(
        tx,
        "INSERT INTO audit (organisation_id, key_id, member_id, actor, action, subject, at)
         VALUES ({organisation}, {key}, {member}, {actor}, {action}, {subject}, {now})",
        organisation,
        key = by.actor.key,
        member = by.actor.member,
        actor = &by.actor.name,
        action,
        subject,
        now = by.now(),
    )
    .run()
    .await
    .map(drop)
}

pub async fn list(by: &Viewer, paging: &Paging) -> Result<Page<AuditEntry>> {
    let rows = sql!(
        by.store,
        "SELECT * FROM audit WHERE organisation_id = {organisation} AND id < {before} ORDER BY id DESC LIMIT {limit}",
        organisation = by.organisation,
        before = paging.before(),
        limit = paging.fetch()?,
    );
    Ok(paging.page(rows.all().await?, |entry: &AuditEntry| entry.id))
}

/// Takes an erased person's address out of the lines about lifted suppressions, the only ones that name readers.
pub async fn forget(by: &Editor, email: &Address) -> Result<()> {
    let likely = sql!(
        by.store,
        "SELECT id, subject FROM audit
         WHERE organisation_id = {organisation} AND action = 'suppression.lift' AND subject LIKE {pattern}",
        organisation = by.organisation,
        pattern = email.loose_pattern(),
    );
    let (key, likely) = (email.key(), likely.all::<(i64, String)>().await?);
    let tx = by.store.write().await?;
    for (id, subject) in likely {
        let names: Vec<_> = subject.split(", ").map(|name| if name == key { "(erased)" } else { name }).collect();
        sql!(tx, "UPDATE audit SET subject = {subject} WHERE id = {id}", subject = names.join(", "), id).run().await?;
    }
    tx.commit().await
}
