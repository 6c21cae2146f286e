//! The people who sign in.
//!
//! A person has one password for all the organisations that they are a member of, so nothing that an
//! organisation can do may lead to it. An invitation joins a person who exists only once they are
//! signed in, and a reset is mailed only through an account that an operator entered.

mod guesses;
pub mod invitations;
mod password;
pub mod people;
pub mod resets;
pub mod second_factor;
pub mod sessions;
pub mod tickets;

use serde::Deserialize;

pub use password::Password;

use crate::app::App;
use crate::error::Result;
use crate::ids::MemberId;
use crate::mail::Address;
use crate::store::sql;
use crate::tenancy::organisations;
use crate::text::Name;
use sessions::Token;
use tickets::{Purpose, Ticket};

/// What to tell whoever starts a server at which no operator can sign in yet.
pub async fn first_step(app: &App) -> Result<Option<String>> {
    let operators = sql!(
        app.store,
        "SELECT m.id, m.email, m.person_id IS NOT NULL FROM organisations o JOIN members m ON m.organisation_id = o.id
         WHERE o.is_operator AND m.role = 'owner' ORDER BY m.id",
    );
    let operators: Vec<(MemberId, Address, bool)> = operators.all().await?;
    let (purpose, subject, advice) = match operators.first() {
        _ if operators.iter().any(|(.., has_joined)| *has_joined) => return Ok(None),
        Some((member, email, _)) => (Purpose::Invitation, member.0, format!("to choose a password for {email}")),
        None => (Purpose::SetUp, 0, "to set this server up".into()),
    };
    let tx = app.store.write().await?;
    let link = tickets::issue(app, &tx, purpose, subject).await?;
    tx.commit().await?;
    Ok(Some(format!("{advice}, open {link}")))
}

#[derive(Deserialize)]
pub struct SetUp {
    pub name: Name,
    pub email: Address,
    pub password: Password,
}

/// Makes the operator and their organisation, and signs them in.
pub async fn set_up(app: &App, ticket: &Ticket, SetUp { name, email, password }: SetUp) -> Result<Token> {
    let hash = password.hash().await?;
    let tx = app.store.write().await?;
    ticket.spend(&tx, Purpose::SetUp, app.now()).await?;
    let organisation = organisations::insert_first(&tx, name, email.clone(), app.now()).await?;
    let person = people::insert(&tx, &email, hash, app.now()).await?;
    sql!(tx, "UPDATE members SET person_id = {person} WHERE organisation_id = {organisation}", person, organisation)
        .run()
        .await?;
    let token = sessions::open(app, &tx, person, false).await?;
    tx.commit().await.map(|()| token)
}
