//! The server's own mail, to an organisation's owners or to a newsletter's reader, queued in the transaction that causes it.

use serde_json::{Value, json};

use super::prepare::{Origin, Prepared, prepare};
use super::{Mailboxes, MessageFields, Source, intake};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::{AccountId, OrganisationId, SubscriberId};
use crate::mail::Mailbox;
use crate::queue::rows;
use crate::store::{Tx, sql};
use crate::tenancy::accounts::{Account, PauseKind};
use crate::tenancy::members::owners;
use crate::tenancy::organisations::usual_sender;

/// Stands in the stored body of a notice for its secret, which only the copy that leaves has.
pub const SECRET: &str = "secret-known-only-to-the-recipient";

/// A secret follows from its message's id, so no other message can be made to carry it.
pub(super) fn secret_of(app: &App, external_id: &str) -> String {
    hex::encode(&app.secrets.sign(format!("secret of {external_id}").as_bytes()).as_ref()[..20])
}

pub struct Notice(Vec<Prepared>);

impl Notice {
    /// A message for each owner, if there are any. It is from `system_from`, else from `sender`, else from the organisation's usual sender.
    pub async fn new(
        app: &App,
        organisation: OrganisationId,
        template: &str,
        data: Value,
        sender: Option<Mailbox>,
    ) -> Result<Self> {
        let from = match app.settings.system_from.clone().or(sender) {
            None => usual_sender(&app.store, organisation).await?,
            given => given,
        };
        let mut messages = Vec::new();
        for owner in owners(&app.store, organisation).await? {
            let fields = MessageFields {
                from: from.clone(),
                to: Some(Mailboxes(vec![owner.into()])),
                template: template.to_string().try_into().ok(),
                data: data.as_object().cloned(),
                headers: Some([("Auto-Submitted".into(), "auto-generated".into())].into()),
                ..MessageFields::default()
            };
            messages
                .push(prepare(&Origin { app, organisation, actor: None, source: Source::System }, fields, None).await?);
        }
        Ok(Self(messages))
    }

    /// A notice with [`SECRET`] in its body, and what its recipient will find there. Whoever reads the
    /// organisation's log learns nothing of that.
    pub async fn with_secret(app: &App, organisation: OrganisationId, fields: MessageFields) -> Result<(Self, String)> {
        let message = prepare(&Origin { app, organisation, actor: None, source: Source::System }, fields, None).await?;
        let secret = secret_of(app, &message.external_id);
        Ok((Self(vec![message]), secret))
    }

    /// Of its first message.
    pub fn external_id(&self) -> Option<&str> {
        self.0.first().map(|message| message.external_id.as_str())
    }

    /// Ordinary messages of the organisation. With a `subscriber`, they stop when she leaves.
    pub async fn for_reader(
        app: &App,
        organisation: OrganisationId,
        all: Vec<MessageFields>,
        subscriber: Option<SubscriberId>,
    ) -> Result<Self> {
        let mut messages = Vec::new();
        for fields in all {
            let mut message =
                prepare(&Origin { app, organisation, actor: None, source: Source::Rule }, fields, None).await?;
            message.subscriber = subscriber;
            messages.push(message);
        }
        Ok(Self(messages))
    }

    pub async fn queue(&self, app: &App, tx: &Tx) -> Result<()> {
        intake::insert(tx, &self.0.iter().collect::<Vec<_>>(), app.now()).await
    }
}

/// Cancels a notice that is no longer true, if it is still waiting.
pub async fn withdraw(tx: &Tx, external_id: &str, now: Timestamp) -> Result<()> {
    for id in sql!(tx, "SELECT id FROM messages WHERE external_id = {external_id}", external_id).column().await? {
        rows::cancel_message(tx, id, now).await?;
    }
    Ok(())
}

/// Tells an account's owners that the provider refuses it, if it still does.
pub async fn alert_owners(app: &App, id: AccountId) -> Result<()> {
    let account = Account::load(app, [id]).await?.pop().filter(|account| account.pause == Some(PauseKind::Refused));
    let Some(Account { name, reason, organisation_id, .. }) = account else { return Ok(()) };
    let notice =
        Notice::new(app, organisation_id, "account_paused", json!({"account": name, "reason": reason}), None).await?;
    let tx = app.store.write().await?;
    notice.queue(app, &tx).await?;
    tx.commit().await
}
