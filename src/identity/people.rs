//! A person, and what they can change about themselves.

use serde::Deserialize;

use super::guesses::Guess;
use super::password::{self, Password};
use super::sessions::{self, Session};
use super::tickets::{self, Purpose};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::PersonId;
use crate::mail::Address;
use crate::store::{Db, Tx, sql};

#[derive(sqlx::FromRow)]
pub struct Person {
    pub id: PersonId,
    pub email: Address,
    pub(super) password_hash: String,
    pub(super) sealed_totp: Option<Vec<u8>>,
}

impl Person {
    pub(super) async fn load(db: &Db, id: PersonId) -> Result<Self> {
        sql!(db, "SELECT * FROM people WHERE id = {id}", id).one("person").await
    }

    pub(super) async fn find(db: &Db, email: &Address) -> Result<Option<Self>> {
        sql!(db, "SELECT * FROM people WHERE email_key = {key}", key = email.key()).optional().await
    }

    pub fn has_second_factor(&self) -> bool {
        self.sealed_totp.is_some()
    }

    /// Asked before each change to how they sign in, so that a browser left open is not enough.
    pub(super) async fn prove(&self, app: &App, current: String) -> Result<()> {
        let guess = Guess::make(app, &[(format!("proof of {}", self.id), 10)]).await?;
        match password::matches(current, Some(self.password_hash.clone())).await? {
            true => guess.was_right(app).await,
            false => Err(Error::invalid("current_password", "is not right")),
        }
    }
}

pub(super) async fn insert(tx: &Tx, email: &Address, hash: String, now: Timestamp) -> Result<PersonId> {
    let id = sql!(
        tx,
        "INSERT INTO people (email, email_key, password_hash, created_at) VALUES ({email}, {key}, {hash}, {now})
         ON CONFLICT DO NOTHING RETURNING id",
        email,
        key = email.key(),
        hash,
        now,
    );
    id.column().await?.pop().ok_or_else(|| Error::Conflict(format!("{email} has a password already; sign in first")))
}

/// Also ends every session but the one to `keep`, and every link that could set another password.
pub(super) async fn set_password(
    tx: &Tx,
    id: PersonId,
    hash: String,
    keep: Option<&Session>,
    now: Timestamp,
) -> Result<()> {
    sql!(tx, "UPDATE people SET password_hash = {hash} WHERE id = {id}", hash, id).run().await?;
    for purpose in [Purpose::Reset, Purpose::Rescue] {
        tickets::end(tx, Some(purpose), Some(id.0), now).await?;
    }
    sessions::end_all(tx, id, keep).await
}

#[derive(Deserialize)]
pub struct NewPassword {
    pub current_password: String,
    pub password: Password,
}

pub async fn change_password(app: &App, session: &Session, new: NewPassword) -> Result<()> {
    session.person.prove(app, new.current_password).await?;
    let hash = new.password.hash().await?;
    let tx = app.store.write().await?;
    set_password(&tx, session.person.id, hash, Some(session), app.now()).await?;
    tx.commit().await
}
