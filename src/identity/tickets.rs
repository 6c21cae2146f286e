//! Links that let their holder do one thing without being signed in.
//!
//! Opening a link uses nothing up, since mail scanners open them all. Acting on it ends every link
//! that has the same purpose and subject. A mail that is still waiting when its link ends is withdrawn.

use std::time::Duration;

use askama::Template;

use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{AccountId, OrganisationId};
use crate::mail::Address;
use crate::messages::notices::{self, Notice, SECRET};
use crate::messages::{Mailboxes, MessageFields};
use crate::secrets::{sha256, token};
use crate::store::{Tx, When, sql};
use crate::templates::Kind;
use crate::tenancy::organisations::usual_sender;
use crate::text::shortened;

#[derive(Debug, Clone, Copy, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Purpose {
    SetUp,
    /// Its subject is a member. That of the rest is a person.
    Invitation,
    Reset,
    /// A reset from an operator, which also takes the second factor away.
    Rescue,
    /// Signs in to the demo, any number of times.
    Demo,
}

impl Purpose {
    fn life(self) -> Duration {
        Duration::from_hours(match self {
            Self::Reset => 1,
            Self::SetUp | Self::Rescue => 24,
            Self::Invitation | Self::Demo => 7 * 24,
        })
    }
}

#[derive(sqlx::FromRow)]
pub struct Ticket {
    hash: String,
    pub purpose: Purpose,
    pub(super) subject: i64,
}

impl Ticket {
    pub async fn find(app: &App, secret: &str) -> Result<Self> {
        let (hash, now) = (sha256(secret), app.now());
        sql!(app.store, "SELECT * FROM tickets WHERE hash = {hash} AND expires_at > {now}", hash, now).one("link").await
    }

    /// Fails if it has been used meanwhile, or is not for this `purpose`.
    pub(super) async fn spend(&self, tx: &Tx, purpose: Purpose, now: Timestamp) -> Result<()> {
        let ended = end(tx, Some(purpose), Some(self.subject), now).await?;
        if ended.contains(&self.hash) { Ok(()) } else { Err(Error::NotFound("link")) }
    }
}

/// Ends the links that have this purpose and subject, where those are given, and returns their hashes.
pub async fn end(tx: &Tx, purpose: Option<Purpose>, subject: Option<i64>, now: Timestamp) -> Result<Vec<String>> {
    let ended = sql!(
        tx,
        "DELETE FROM tickets WHERE {purpose} AND {subject} RETURNING hash, mail",
        purpose = When("purpose = ?", purpose),
        subject = When("subject = ?", subject),
    );
    let (hashes, mails): (Vec<String>, Vec<Option<String>>) = ended.all::<(_, _)>().await?.into_iter().unzip();
    for mail in mails.into_iter().flatten() {
        notices::withdraw(tx, &mail, now).await?;
    }
    Ok(hashes)
}

fn link(app: &App, secret: &str) -> String {
    format!("{}/admin/link/{secret}", app.settings.public_base())
}

async fn store(app: &App, tx: &Tx, secret: &str, purpose: Purpose, subject: i64, mail: Option<&str>) -> Result<()> {
    let (hash, now) = (sha256(secret), app.now());
    sql!(tx, "DELETE FROM tickets WHERE expires_at < {now}", now).run().await?;
    let expires_at = now + purpose.life();
    sql!(
        tx,
        "INSERT INTO tickets VALUES ({hash}, {purpose}, {subject}, {expires_at}, {mail})",
        hash,
        purpose,
        subject,
        expires_at,
        mail
    )
    .run()
    .await
    .map(drop)
}

/// Makes a ticket, and returns its link.
pub(super) async fn issue(app: &App, tx: &Tx, purpose: Purpose, subject: i64) -> Result<String> {
    let secret = token::<20>()?;
    store(app, tx, &secret, purpose, subject, None).await.map(|()| link(app, &secret))
}

/// The words around a mailed link. They are not a template that an organisation can replace, which
/// could send the link on to somewhere else.
pub(super) struct Letter<'a> {
    pub heading: &'a str,
    pub text: &'a str,
    pub button: &'a str,
}

#[derive(Template)]
#[template(path = "admin/mail.html")]
struct Body<'a> {
    letter: &'a Letter<'a>,
    link: String,
}

/// A ticket in a mail that is ready to be queued.
pub(super) struct Mailed {
    notice: Notice,
    secret: String,
    purpose: Purpose,
}

impl Letter<'_> {
    pub async fn carry(
        &self,
        app: &App,
        purpose: Purpose,
        to: Address,
        (organisation, account_id): (OrganisationId, Option<AccountId>),
    ) -> Result<Mailed> {
        let fields = MessageFields {
            from: app.settings.system_from.clone().or(usual_sender(&app.store, organisation).await?),
            to: Some(Mailboxes(vec![to.into()])),
            subject: shortened(self.heading, 500).into_owned().try_into().ok(),
            html_body: Some(Body { letter: self, link: link(app, SECRET) }.to_string()),
            layout: Some(true),
            kind: Some(Kind::Transactional),
            expires_at: Some(app.now() + purpose.life()),
            account_id,
            ..MessageFields::default()
        };
        let (notice, secret) = Notice::with_secret(app, organisation, fields).await?;
        Ok(Mailed { notice, secret, purpose })
    }
}

impl Mailed {
    pub async fn queue(&self, app: &App, tx: &Tx, subject: i64) -> Result<()> {
        store(app, tx, &self.secret, self.purpose, subject, self.notice.external_id()).await?;
        self.notice.queue(app, tx).await
    }
}
