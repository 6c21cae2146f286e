//! The people of an organisation, and their roles.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Actor, Level, Manager, Operator, Tenant, Viewer, audit, organisations};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{MemberId, OrganisationId, PersonId};
use crate::mail::Address;
use crate::page::{Page, Paging};
use crate::store::{Db, Fragment, Tx, sql};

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
    /// Who signs in as this member; null until an invitation has been accepted.
    pub person_id: Option<PersonId>,
    pub created_at: Timestamp,
}

/// A member, with what signing in needs to know of their organisation.
#[derive(sqlx::FromRow)]
pub struct Membership {
    pub id: MemberId,
    pub organisation_id: OrganisationId,
    pub email: Address,
    pub role: Role,
    person_id: Option<PersonId>,
    /// The organisation's.
    pub name: String,
    is_operator: bool,
    pub suspended: bool,
}

const MEMBERSHIPS: Fragment = Fragment(
    "SELECT m.*, o.name, o.is_operator, o.suspended FROM members m JOIN organisations o ON o.id = m.organisation_id",
);

impl Membership {
    pub fn level(&self) -> Level {
        match self.role {
            Role::Owner if self.is_operator => Level::Operate,
            Role::Owner => Level::Manage,
            Role::Editor => Level::Edit,
            Role::Viewer => Level::View,
        }
    }

    pub(crate) fn tenant(&self, app: &App) -> Tenant {
        Tenant {
            app: app.clone(),
            organisation: self.organisation_id,
            actor: Actor { key: None, member: Some(self.id), name: self.email.to_string() },
            level: self.level(),
            is_home: self.is_operator,
            suspended: self.suspended,
        }
    }
}

pub(crate) async fn of_person(db: &Db, person: PersonId) -> Result<Vec<Membership>> {
    sql!(db, "{MEMBERSHIPS} WHERE m.person_id = {person} ORDER BY m.id", MEMBERSHIPS, person).all().await
}

pub(crate) async fn membership(db: &Db, id: MemberId) -> Result<Option<Membership>> {
    sql!(db, "{MEMBERSHIPS} WHERE m.id = {id}", MEMBERSHIPS, id).optional().await
}

/// The member, if they have yet to join and `by` may invite them.
pub(crate) async fn invitable(by: &Manager, id: MemberId) -> Result<Membership> {
    check_may_choose(by)?;
    match membership(&by.store, id)
        .await?
        .filter(|member| member.organisation_id == by.organisation || by.is_operator())
    {
        Some(member) if member.person_id.is_some() => {
            Err(Error::Conflict(format!("{} has joined already", member.email)))
        }
        found => found.ok_or(Error::NotFound("member")),
    }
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
    add_in(by, by.organisation, new).await
}

pub async fn add_for(by: &Operator, organisation: OrganisationId, new: NewMember) -> Result<Member> {
    add_in(by, organisations::get(by, organisation).await?.id, new).await
}

async fn add_in(by: &Manager, organisation: OrganisationId, new: NewMember) -> Result<Member> {
    let tx = by.store.write().await?;
    let member = insert(&tx, organisation, &new, by.now()).await?;
    audit::record(by, &tx, organisation, "member.add", member.email.to_string()).await?;
    tx.commit().await.map(|()| member)
}

pub async fn list(by: &Viewer, paging: &Paging) -> Result<Page<Member>> {
    list_in(by, by.organisation, paging).await
}

pub async fn list_for(by: &Operator, organisation: OrganisationId, paging: &Paging) -> Result<Page<Member>> {
    list_in(by, organisation, paging).await
}

async fn list_in(by: &Viewer, organisation: OrganisationId, paging: &Paging) -> Result<Page<Member>> {
    let rows = sql!(
        by.store,
        "SELECT * FROM members WHERE organisation_id = {organisation} AND id > {after} ORDER BY id LIMIT {limit}",
        organisation,
        after = paging.after(),
        limit = paging.fetch()?,
    );
    Ok(paging.page(rows.all().await?, |member: &Member| member.id.0))
}

/// `None` if there is no member, or no longer is.
pub async fn address(by: &Viewer, id: Option<MemberId>) -> Result<Option<Address>> {
    let found = sql!(
        by.store,
        "SELECT email FROM members WHERE id = {id} AND organisation_id = {own}",
        id,
        own = by.organisation
    );
    Ok(found.column().await?.pop())
}

pub async fn edit(by: &Manager, id: MemberId, MemberEdit { role }: MemberEdit) -> Result<Member> {
    let tx = by.store.write().await?;
    let member = changing(by, &tx, id, role == Role::Owner).await?;
    sql!(tx, "UPDATE members SET role = {role} WHERE id = {id}", role, id).run().await?;
    by.commit(tx, "member.edit", &member.email).await?;
    Ok(Member { role, ..member })
}

/// Commits `tx`, in which the caller has ended what else was the member's.
pub async fn remove(by: &Manager, tx: Tx, id: MemberId) -> Result<()> {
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
