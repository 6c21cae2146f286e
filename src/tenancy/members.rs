//! The people of an organisation, and their roles.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Manager, Viewer};
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{MemberId, OrganisationId};
use crate::mail::Address;
use crate::page::{Page, Paging};
use crate::store::{Db, Tx, sql};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Role {
    /// Manages accounts, keys and members, and gets the summaries and alerts.
    Owner,
    /// Writes and sends.
    Editor,
    /// Only looks.
    Viewer,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMember {
    pub email: Address,
    pub role: Role,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MemberEdit {
    pub role: Role,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Member {
    pub id: MemberId,
    pub email: Address,
    pub role: Role,
    pub created_at: Timestamp,
}

pub(super) async fn insert(tx: &Tx, organisation: OrganisationId, new: &NewMember, now: Timestamp) -> Result<Member> {
    let member = sql!(
        tx,
        "INSERT INTO members (organisation_id, email, email_key, role, created_at)
         VALUES ({organisation}, {email}, {key}, {role}, {now}) ON CONFLICT DO NOTHING RETURNING *",
        organisation,
        email = &new.email,
        key = new.email.key(),
        role = new.role,
        now,
    );
    member.optional().await?.ok_or_else(|| Error::Conflict(format!("{} is a member already", new.email)))
}

/// The owners of the operator's organisation are the operators, so its members are theirs to choose.
fn check_may_choose(by: &Manager) -> Result<()> {
    if by.is_home && !by.is_operator() {
        return Err(Error::Forbidden("only an operator can change the members of the operator's organisation".into()));
    }
    Ok(())
}

pub async fn add(by: &Manager, new: NewMember) -> Result<Member> {
    check_may_choose(by)?;
    let tx = by.store.write().await?;
    let member = insert(&tx, by.organisation, &new, by.now()).await?;
    by.commit(tx, "member.add", &member.email).await?;
    Ok(member)
}

pub async fn list(by: &Viewer, paging: &Paging) -> Result<Page<Member>> {
    let rows = sql!(
        by.store,
        "SELECT * FROM members WHERE organisation_id = {organisation} AND id > {after} ORDER BY id LIMIT {limit}",
        organisation = by.organisation,
        after = paging.after(),
        limit = paging.fetch()?,
    );
    Ok(paging.page(rows.all().await?, |member: &Member| member.id.0))
}

pub async fn edit(by: &Manager, id: MemberId, MemberEdit { role }: MemberEdit) -> Result<Member> {
    let tx = by.store.write().await?;
    let member = changing(by, &tx, id, role == Role::Owner).await?;
    sql!(tx, "UPDATE members SET role = {role} WHERE id = {id}", role, id).run().await?;
    by.commit(tx, "member.edit", &member.email).await?;
    Ok(Member { role, ..member })
}

pub async fn remove(by: &Manager, id: MemberId) -> Result<()> {
    let tx = by.store.write().await?;
    let member = changing(by, &tx, id, false).await?;
    sql!(tx, "DELETE FROM members WHERE id = {id}", id).run().await?;
    by.commit(tx, "member.remove", member.email).await
}

/// The member, if changing them leaves the organisation with an owner.
async fn changing(by: &Manager, tx: &Tx, id: MemberId, stays_owner: bool) -> Result<Member> {
    let organisation = by.organisation;
    let member: Member =
        sql!(tx, "SELECT * FROM members WHERE id = {id} AND organisation_id = {organisation}", id, organisation)
            .one("member")
            .await?;
    check_may_choose(by)?;
    if member.role == Role::Owner && !stays_owner && owners(tx, organisation).await?.len() == 1 {
        return Err(Error::Conflict("this is the last owner; make someone else an owner first".into()));
    }
    Ok(member)
}

/// Oldest first.
pub async fn owners(db: &Db, organisation: OrganisationId) -> Result<Vec<Address>> {
    sql!(
        db,
        "SELECT email FROM members WHERE organisation_id = {organisation} AND role = 'owner' ORDER BY id",
        organisation
    )
    .column()
    .await
}
