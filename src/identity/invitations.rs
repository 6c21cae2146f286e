//! Invitations, which make a member of a person.
//!
//! The link is mailed, and is also shown to whoever invites, since a new organisation may have no way
//! to send yet. So holding it proves nothing about the address, and it never opens an existing person.

use super::Password;
use super::guesses::Guess;
use super::people::{self, Person};
use super::sessions::{self, Session, Token};
use super::tickets::{self, Letter, Purpose, Ticket};
use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::{MemberId, PersonId};
use crate::mail::Address;
use crate::store::{Tx, sql};
use crate::tenancy::Manager;
use crate::tenancy::members::{self, Membership};

/// In a quarter of an hour.
const MAX_AT_ONCE: i64 = 50;

/// Mails an invitation to a member who has not joined yet, and returns a link that does the same.
pub async fn send(by: &Manager, id: MemberId) -> Result<String> {
    let member = members::invitable(by, id).await?;
    // Each is a mail to anyone, with the organisation's name in it, and perhaps from the operator's sender.
    Guess::make(by, &[(format!("invitations by {}", by.organisation), MAX_AT_ONCE)]).await?;
    let heading = format!("Join {} on Postrider", member.name);
    let text = format!("You are invited by {}. The link works for seven days.", by.actor.name);
    let letter = Letter { heading: &heading, text: &text, button: "See the invitation" };
    let mailed = letter.carry(by, Purpose::Invitation, member.email.clone(), (member.organisation_id, None)).await?;
    let tx = by.store.write().await?;
    tickets::end(&tx, Some(Purpose::Invitation), Some(id.0), by.now()).await?;
    mailed.queue(by, &tx, id.0).await?;
    let link = tickets::issue(by, &tx, Purpose::Invitation, id.0).await?;
    by.commit(tx, "member.invite", member.email).await.map(|()| link)
}

/// Removes a member, and withdraws an invitation that has yet to leave.
pub async fn remove_member(by: &Manager, id: MemberId) -> Result<()> {
    let tx = by.store.write().await?;
    tickets::end(&tx, Some(Purpose::Invitation), Some(id.0), by.now()).await?;
    members::remove(by, tx, id).await
}

pub struct Invitation {
    pub member: Membership,
    /// The person who has this address already, and who alone can accept.
    pub person: Option<PersonId>,
}

pub async fn find(app: &App, ticket: &Ticket) -> Result<Invitation> {
    let member = members::membership(&app.store, MemberId(ticket.subject)).await?.ok_or(Error::NotFound("link"))?;
    let person = Person::find(&app.store, &member.email).await?.map(|person| person.id);
    Ok(Invitation { member, person })
}

/// Accepts for someone new, and signs them in.
pub async fn accept_as_new(app: &App, ticket: &Ticket, password: Password) -> Result<Token> {
    let (Invitation { member, .. }, hash) = (find(app, ticket).await?, password.hash().await?);
    let tx = app.store.write().await?;
    let person = people::insert(&tx, &member.email, hash, app.now()).await?;
    join(app, &tx, ticket, person).await?;
    let token = sessions::open(app, &tx, person, false).await?;
    member.tenant(app).commit(tx, "member.join", &member.email).await.map(|()| token)
}

pub async fn accept(app: &App, ticket: &Ticket, session: &Session) -> Result<()> {
    let Invitation { member, person } = find(app, ticket).await?;
    if person != Some(session.person.id) {
        return Err(Error::Forbidden(format!("this invitation is for {}", member.email)));
    }
    let tx = app.store.write().await?;
    join(app, &tx, ticket, session.person.id).await?;
    session.enter(&tx, member.id).await?;
    member.tenant(app).commit(tx, "member.join", &member.email).await
}

async fn join(app: &App, tx: &Tx, ticket: &Ticket, person: PersonId) -> Result<()> {
    ticket.spend(tx, Purpose::Invitation, app.now()).await?;
    let joined = sql!(
        tx,
        "UPDATE members SET person_id = {person} WHERE id = {id} AND person_id IS NULL",
        person,
        id = ticket.subject,
    );
    if joined.run().await? > 0 { Ok(()) } else { Err(Error::NotFound("link")) }
}

/// Makes a person of the demo's owner, and returns a link that signs them in without the password.
pub async fn demo_link(app: &App, owner: &Address, password: Password) -> Result<String> {
    let hash = password.hash().await?;
    let tx = app.store.write().await?;
    let person = people::insert(&tx, owner, hash, app.now()).await?;
    sql!(tx, "UPDATE members SET person_id = {person} WHERE email_key = {key}", person, key = owner.key())
        .run()
        .await?;
    let link = tickets::issue(app, &tx, Purpose::Demo, person.0).await?;
    tx.commit().await.map(|()| link)
}

pub async fn enter_demo(app: &App, ticket: &Ticket) -> Result<Token> {
    (ticket.purpose == Purpose::Demo).ok_or(Error::NotFound("link"))?;
    let tx = app.store.write().await?;
    let token = sessions::open(app, &tx, PersonId(ticket.subject), false).await?;
    tx.commit().await.map(|()| token)
}
