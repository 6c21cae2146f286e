//! Signing in and out. A session is a random token, of which only the hash is stored.
//!
//! Memberships and roles are read for each request, so a change to them holds at once.

use std::time::Duration;

use serde::Deserialize;

use super::guesses::Guess;
use super::people::Person;
use super::{password, second_factor};
use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::{MemberId, OrganisationId, PersonId};
use crate::mail::Address;
use crate::secrets::{sha256, token};
use crate::store::{Tx, sql};
use crate::tenancy::Tenant;
use crate::tenancy::members::{self, Membership};

pub const LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
/// Between the password and the code.
const HALF_LIFE: Duration = Duration::from_secs(10 * 60);

/// What the browser keeps.
pub struct Token {
    pub secret: String,
    /// It is good for nothing until a code has been given.
    pub needs_code: bool,
}

pub struct Session {
    hash: String,
    pub person: Person,
    /// The one that they are acting in comes first. Someone who was removed everywhere has none.
    pub memberships: Vec<Membership>,
}

impl Session {
    pub async fn find(app: &App, secret: &str) -> Result<Option<Self>> {
        let hash = sha256(secret);
        let Some((person, member)) = stored(app, &hash, false).await? else { return Ok(None) };
        let mut memberships = members::of_person(&app.store, person).await?;
        memberships.sort_by_key(|membership| Some(membership.id) != member);
        Ok(Some(Self { hash, person: Person::load(&app.store, person).await?, memberships }))
    }

    pub fn tenant(&self, app: &App) -> Result<Tenant> {
        let none = || Error::Forbidden("you are not a member of any organisation; ask an owner to invite you".into());
        Ok(self.memberships.first().ok_or_else(none)?.tenant(app))
    }

    pub async fn switch(&self, app: &App, organisation: OrganisationId) -> Result<()> {
        let membership = self.memberships.iter().find(|membership| membership.organisation_id == organisation);
        let member = membership.ok_or(Error::NotFound("organisation"))?.id;
        let tx = app.store.write().await?;
        self.enter(&tx, member).await?;
        tx.commit().await
    }

    pub(super) async fn enter(&self, tx: &Tx, member: MemberId) -> Result<()> {
        sql!(tx, "UPDATE sessions SET member_id = {member} WHERE hash = {hash}", member, hash = &self.hash)
            .run()
            .await?;
        sql!(tx, "UPDATE people SET last_member_id = {member} WHERE id = {id}", member, id = self.person.id)
            .run()
            .await?;
        Ok(())
    }

    pub async fn end(&self, app: &App) -> Result<()> {
        let tx = app.store.write().await?;
        sql!(tx, "DELETE FROM sessions WHERE hash = {hash}", hash = &self.hash).run().await?;
        tx.commit().await
    }
}

async fn stored(app: &App, hash: &str, needs_code: bool) -> Result<Option<(PersonId, Option<MemberId>)>> {
    sql!(
        app.store,
        "SELECT person_id, member_id FROM sessions WHERE hash = {hash} AND needs_code = {needs_code} AND expires_at > {now}",
        hash,
        needs_code,
        now = app.now(),
    )
    .optional()
    .await
}

pub(super) async fn open(app: &App, tx: &Tx, person: PersonId, needs_code: bool) -> Result<Token> {
    let (secret, now) = (token::<32>()?, app.now());
    sql!(tx, "DELETE FROM sessions WHERE person_id = {person} AND expires_at < {now}", person, now).run().await?;
    sql!(
        tx,
        "INSERT INTO sessions SELECT {hash}, id, last_member_id, {needs_code}, {expires_at} FROM people WHERE id = {person}",
        hash = sha256(&secret),
        needs_code,
        expires_at = now + if needs_code { HALF_LIFE } else { LIFE },
        person,
    )
    .run()
    .await?;
    Ok(Token { secret, needs_code })
}

pub(super) async fn end_all(tx: &Tx, person: PersonId, keep: Option<&Session>) -> Result<()> {
    let kept = keep.map_or("", |session| &session.hash);
    sql!(tx, "DELETE FROM sessions WHERE person_id = {person} AND hash <> {kept}", person, kept).run().await.map(drop)
}

#[derive(Deserialize)]
pub struct Credentials {
    pub email: Address,
    pub password: String,
}

/// The limit for an address is looser than for one client at that address, so that a stranger cannot
/// easily lock its owner out.
pub async fn sign_in(app: &App, Credentials { email, password }: Credentials, client: &str) -> Result<Token> {
    let key = email.key();
    let limits = [(format!("{key} from {client}"), 5), (format!("as {key}"), 30), (format!("from {client}"), 50)];
    let guess = Guess::make(app, &limits).await?;
    let hash = Person::find(&app.store, &email).await?.map(|person| person.password_hash);
    let wrong = || Error::invalid("password", "is not right for this address");
    password::matches(password, hash.clone()).await?.ok_or_else(wrong)?;
    guess.was_right(app).await?;

    let tx = app.store.write().await?;
    // A reset may have come while the old password was being checked.
    let person = Person::find(&tx, &email).await?.filter(|person| Some(&person.password_hash) == hash.as_ref());
    let person = person.ok_or_else(wrong)?;
    let token = open(app, &tx, person.id, person.has_second_factor()).await?;
    tx.commit().await.map(|()| token)
}

/// Exchanges a token that needs a code for one that does not.
pub async fn give_code(app: &App, secret: &str, code: &str) -> Result<Token> {
    let hash = sha256(secret);
    let (person, _) = stored(app, &hash, true).await?.ok_or(Error::Unauthenticated)?;
    let guess = Guess::make(app, &[(format!("code of {person}"), 5)]).await?;
    let tx = app.store.write().await?;
    if sql!(tx, "DELETE FROM sessions WHERE hash = {hash}", hash).run().await? == 0 {
        return Err(Error::Unauthenticated);
    }
    second_factor::spend(app, &tx, person, code).await?;
    let token = open(app, &tx, person, false).await?;
    tx.commit().await?;
    guess.was_right(app).await.map(|()| token)
}
