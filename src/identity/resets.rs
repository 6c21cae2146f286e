//! Ways back in for someone who has lost their password.

use super::guesses::Guess;
use super::people::{self, Person};
use super::sessions::{self, Token};
use super::tickets::{self, Letter, Purpose, Ticket};
use super::{Password, second_factor};
use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::PersonId;
use crate::mail::Address;
use crate::store::{Fragment, Tx, sql};
use crate::tenancy::Operator;
use crate::tenancy::accounts::usable_by;

/// Mails a link, if this is anyone's address. The caller is not told whether it is.
pub async fn request(app: &App, email: Address, client: &str) -> Result<()> {
    Guess::make(app, &[(format!("reset of {}", email.key()), 3), (format!("reset from {client}"), 20)]).await?;
    // Whoever enters an account's URL can read all mail through it, so it has to be an operator's.
    let route = sql!(
        app.store,
        "SELECT o.id, a.id FROM organisations o JOIN accounts a ON {usable}
         WHERE o.is_operator AND a.trusted
         ORDER BY a.pause IS NOT NULL, a.id <> COALESCE(o.default_account_id, 0), a.id LIMIT 1",
        usable = usable_by(Fragment("o.id")),
    );
    let Some((organisation, account)) = route.optional().await? else {
        tracing::warn!("a password reset cannot be mailed, since the operator has no sending account");
        return Ok(());
    };
    let person = Person::find(&app.store, &email).await?;
    let text = "Someone has asked to reset your password. The link works for an hour.";
    let letter = Letter { heading: "Reset your Postrider password", text, button: "Choose a new password" };
    // Made whether or not it will go, so that the time taken tells nothing either.
    let to = person.as_ref().map_or(email, |person| person.email.clone());
    let mailed = letter.carry(app, Purpose::Reset, to, (organisation, Some(account))).await?;
    let tx = app.store.write().await?;
    if let Some(person) = person {
        mailed.queue(app, &tx, person.id.0).await?;
    }
    tx.commit().await
}

/// A link for an operator to hand over, to someone who cannot get mail or has lost their second factor.
pub async fn rescue(by: &Operator, email: &Address) -> Result<String> {
    let tx = by.store.write().await?;
    let link = issue_rescue(by, &tx, email).await?;
    by.commit(tx, "person.rescue", email).await.map(|()| link)
}

/// The same, for whoever holds the database and its key.
pub async fn rescue_locally(app: &App, email: &Address) -> Result<String> {
    let tx = app.store.write().await?;
    let link = issue_rescue(app, &tx, email).await?;
    tx.commit().await.map(|()| link)
}

async fn issue_rescue(app: &App, tx: &Tx, email: &Address) -> Result<String> {
    let person = Person::find(tx, email).await?.ok_or(Error::invalid(
        "email",
        "nobody signs in with this address yet; it takes an invitation, or the set-up link that `serve` logs",
    ))?;
    tickets::issue(app, tx, Purpose::Rescue, person.id.0).await
}

pub async fn holder(app: &App, ticket: &Ticket) -> Result<Address> {
    Ok(Person::load(&app.store, PersonId(ticket.subject)).await?.email)
}

/// Sets the password and ends every session. A mailed link does not get past the second factor.
pub async fn complete(app: &App, ticket: &Ticket, password: Password) -> Result<Token> {
    let (id, hash) = (PersonId(ticket.subject), password.hash().await?);
    let tx = app.store.write().await?;
    if ticket.purpose == Purpose::Rescue {
        ticket.spend(&tx, Purpose::Rescue, app.now()).await?;
        second_factor::remove(&tx, id).await?;
    } else {
        ticket.spend(&tx, Purpose::Reset, app.now()).await?;
    }
    people::set_password(&tx, id, hash, None, app.now()).await?;
    let token = sessions::open(app, &tx, id, Person::load(&tx, id).await?.has_second_factor()).await?;
    tx.commit().await.map(|()| token)
}
