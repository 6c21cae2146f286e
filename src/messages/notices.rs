//! The server's own mail to an organisation's owners, queued in the transaction that causes it.

use askama::Template;

use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::{AccountId, OrganisationId};
use crate::mail::{self, Mailbox};
use crate::queue::rows::{self, Recipient, Start};
use crate::queue::{LaneKind, LaneSpec};
use crate::secrets::token;
use crate::store::{Tx, sql};
use crate::tenancy::accounts::{Account, PauseKind};
use crate::tenancy::members::owners;

pub struct Notice {
    subject: String,
    html: String,
    text: String,
}

impl Notice {
    pub fn new(subject: String, page: impl Template) -> Result<Self> {
        let (html, text) = mail::finish(&page.to_string()).map_err(|cause| Error::invalid("notice", cause))?;
        Ok(Self { subject, html, text })
    }

    /// Queues it for each owner, from `system_from` or else from `sender`.
    pub async fn queue(&self, app: &App, tx: &Tx, organisation: OrganisationId, sender: &Mailbox) -> Result<()> {
        let owners = owners(tx, organisation).await?;
        if owners.is_empty() {
            return Ok(());
        }
        let message = sql!(
            tx,
            "INSERT INTO messages (external_id, organisation_id, sender, subject, html_body, text_body, created_at)
             VALUES ({external_id}, {organisation}, {sender}, {subject}, {html}, {text}, {now}) RETURNING id",
            external_id = token::<16>()?,
            organisation,
            sender = app.settings.system_from.as_ref().unwrap_or(sender).to_string(),
            subject = &self.subject,
            html = &self.html,
            text = &self.text,
            now = app.now(),
        );
        let message = message.value().await?;
        let lane = LaneSpec { organisation, kind: LaneKind::Notice, account: None, priority: 0 }.lane(tx).await?;
        let recipient =
            |address| Recipient { lane, message, address, repeatable: true, start: Start::Now, expires_at: None };
        rows::add_recipients(tx, &owners.iter().map(recipient).collect::<Vec<_>>(), app.now()).await
    }
}

#[derive(Template)]
#[template(path = "mail/account_alert.html")]
struct Alert<'a> {
    title: &'a str,
    account: &'a str,
    reason: &'a str,
}

/// Tells an account's owners that the provider refuses it, if it still does.
pub async fn alert_owners(app: &App, id: AccountId) -> Result<()> {
    let account = Account::load(app, [id]).await?.pop().filter(|account| account.pause == Some(PauseKind::Refused));
    let Some(Account { name, reason, organisation_id, last_sender, .. }) = account else { return Ok(()) };
    let page = Alert { title: "Postrider", account: &name, reason: &reason.unwrap_or_default() };
    let notice = Notice::new(format!("The sending account \"{name}\" is paused"), page)?;

    let tx = app.store.write().await?;
    let newsletter = sql!(
        tx,
        "SELECT sender FROM newsletters WHERE organisation_id = {organisation_id} ORDER BY id LIMIT 1",
        organisation_id
    );
    let newsletter = newsletter.column::<String>().await?.pop().and_then(|sender| sender.parse().ok());
    let owner = owners(&tx, organisation_id).await?.into_iter().next();
    if let Some(sender) = newsletter.or(last_sender.or(owner).map(Mailbox::from)) {
        notice.queue(app, &tx, organisation_id, &sender).await?;
    }
    tx.commit().await
}
