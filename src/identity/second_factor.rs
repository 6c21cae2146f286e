//! Codes from an authenticator app (RFC 6238), and recovery codes for when the app is lost.
//!
//! Each code of either kind works once.

use serde::Deserialize;
use totp_rs::{Builder, Secret, Totp};

use super::people::Person;
use super::sessions::{self, Session};
use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::PersonId;
use crate::secrets::{random, sha256, token};
use crate::store::{Rows, Tx, sql};

const RECOVERY_CODES: usize = 10;

/// A secret for an app to take on. Nothing is stored until a code shows that it has.
pub struct Offer {
    pub secret: String,
    /// What the QR code holds.
    pub url: String,
}

#[derive(Deserialize)]
pub struct Enrolment {
    pub secret: String,
    pub code: String,
    pub current_password: String,
}

fn generator(person: &Person, secret: &str) -> Option<Totp> {
    let builder = Builder::new().with_secret(Secret::try_from_base32(secret).ok()?).with_issuer(Some("Postrider"));
    builder.with_account_name(person.email.as_str().replace(':', "")).build().ok()
}

/// Offers the `earlier` secret again if there is one, so that a mistyped code needs no second scan.
pub fn offer(person: &Person, earlier: Option<&str>) -> Result<Offer> {
    let secret = match earlier.filter(|secret| generator(person, secret).is_some()) {
        Some(secret) => secret.into(),
        None => Secret::from(random::<20>()?.to_vec()).to_base32(),
    };
    let url = generator(person, &secret).and_then(|totp| totp.to_url().ok());
    Ok(Offer { secret, url: url.ok_or_else(|| anyhow::anyhow!("cannot make a TOTP URL"))? })
}

fn plain(code: &str) -> String {
    code.replace([' ', '-'], "").to_ascii_lowercase()
}

/// The 30-second step that the code belongs to, if that is this one or a neighbour.
fn step_of(app: &App, person: &Person, secret: &str, code: &str) -> Option<i64> {
    generator(person, secret)?.check(&plain(code), app.now().seconds().unsigned_abs())?.try_into().ok()
}

fn wrong_code() -> Error {
    Error::invalid("code", "is not right, or has been used")
}

fn seal_owner(person: PersonId) -> String {
    format!("person {person}")
}

/// Returns the recovery codes, which are shown only now.
pub async fn enable(app: &App, session: &Session, enrolment: Enrolment) -> Result<Vec<String>> {
    let (person, id) = (&session.person, session.person.id);
    person.prove(app, enrolment.current_password).await?;
    let step = step_of(app, person, &enrolment.secret, &enrolment.code).ok_or_else(wrong_code)?;
    let sealed = app.secrets.seal(&seal_owner(id), &enrolment.secret)?;
    let tx = app.store.write().await?;
    sql!(tx, "UPDATE people SET sealed_totp = {sealed}, totp_step = {step} WHERE id = {id}", sealed, step, id)
        .run()
        .await?;
    sessions::end_all(&tx, id, Some(session)).await?;
    let codes = replace_recovery_codes(&tx, id, RECOVERY_CODES).await?;
    tx.commit().await.map(|()| codes)
}

pub async fn disable(app: &App, person: &Person, current_password: String) -> Result<()> {
    person.prove(app, current_password).await?;
    let tx = app.store.write().await?;
    remove(&tx, person.id).await?;
    tx.commit().await
}

pub async fn renew_recovery_codes(app: &App, person: &Person, current_password: String) -> Result<Vec<String>> {
    person.prove(app, current_password).await?;
    let tx = app.store.write().await?;
    let codes = replace_recovery_codes(&tx, person.id, RECOVERY_CODES).await?;
    tx.commit().await.map(|()| codes)
}

pub async fn recovery_codes_left(app: &App, person: &Person) -> Result<i64> {
    sql!(app.store, "SELECT COUNT(*) FROM recovery_codes WHERE person_id = {id}", id = person.id).value().await
}

pub(super) async fn remove(tx: &Tx, id: PersonId) -> Result<()> {
    sql!(tx, "UPDATE people SET sealed_totp = NULL WHERE id = {id}", id).run().await?;
    replace_recovery_codes(tx, id, 0).await.map(drop)
}

async fn replace_recovery_codes(tx: &Tx, id: PersonId, count: usize) -> Result<Vec<String>> {
    let make = |_| anyhow::Ok([token::<2>()?, token::<2>()?, token::<2>()?, token::<2>()?].join("-"));
    let codes = (0..count).map(make).collect::<anyhow::Result<Vec<_>>>()?;
    sql!(tx, "DELETE FROM recovery_codes WHERE person_id = {id}", id).run().await?;
    let hashes = Rows::new("hash TEXT", codes.iter().map(|code| (sha256(plain(code)),)));
    sql!(tx, "INSERT INTO recovery_codes SELECT {id}, hash FROM {hashes} AS r", id, hashes).run().await?;
    Ok(codes)
}

/// Uses up a code of either kind.
pub(super) async fn spend(app: &App, tx: &Tx, id: PersonId, code: &str) -> Result<()> {
    let person = Person::load(tx, id).await?;
    let secret = app.secrets.unseal(&seal_owner(id), person.sealed_totp.as_ref().ok_or(Error::Unauthenticated)?)?;
    let spending = match step_of(app, &person, &secret, code) {
        Some(step) => sql!(tx, "UPDATE people SET totp_step = {step} WHERE id = {id} AND totp_step < {step}", step, id),
        None => {
            sql!(
                tx,
                "DELETE FROM recovery_codes WHERE person_id = {id} AND hash = {hash}",
                id,
                hash = sha256(plain(code))
            )
        }
    };
    if spending.run().await? > 0 { Ok(()) } else { Err(wrong_code()) }
}
