//! How an account hears what became of its mail: a provider's webhook, a return path, a mailbox.

use encodify::base64::STANDARD;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::AccountFields;
use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::AccountId;
use crate::jobs::Job;
use crate::mail::Address;
use crate::store::{Tx, sql};
use crate::tenancy::Manager;
use crate::transport::{Endpoint, is_public};

/// With a mark after it, the local part must still fit in 64 bytes.
const MAX_RETURN_NAME: usize = 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Provider {
    Ses,
    Postmark,
    Mailgun,
    Sendgrid,
    Resend,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EventSource {
    pub provider: Provider,
    /// What proves that an event is the provider's. SES: the SNS topic's ARN. Postmark: a password of
    /// your choice. Mailgun: the webhook signing key. SendGrid: the verification key. Resend: the signing secret.
    pub key: String,
}

impl EventSource {
    pub async fn load(app: &App, id: AccountId) -> Result<Self> {
        let found = sql!(
            app.store,
            "SELECT events_from, sealed_events_key FROM accounts WHERE id = {id} AND events_from IS NOT NULL",
            id
        );
        let (provider, sealed): (_, Vec<u8>) = found.one("account that takes events").await?;
        Ok(Self { provider, key: app.secrets.unseal(&format!("events {id}"), &sealed)? })
    }

    /// The region in an SNS topic's ARN.
    pub fn region(&self) -> Option<&str> {
        let ["arn", _, "sns", region, _, _] = self.key.split(':').collect::<Vec<_>>()[..] else { return None };
        Some(region).filter(|region| {
            !region.is_empty() && region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        })
    }

    /// The bytes of a key that is written in base64.
    pub fn decoded(&self) -> Option<Vec<u8>> {
        STANDARD.decode(self.key.trim_start_matches("whsec_")).ok()
    }

    fn check(&self) -> Result<(), &'static str> {
        let bytes = self.decoded().unwrap_or_default().len();
        let (fits, shape) = match self.provider {
            Provider::Ses => {
                (self.region().is_some(), "must be a topic's ARN, such as arn:aws:sns:eu-west-1:123456789012:mail")
            }
            Provider::Postmark => (self.key.len() >= 16, "must be a password of at least 16 characters"),
            Provider::Mailgun => (self.key.len() >= 16, "must be Mailgun's HTTP webhook signing key"),
            // A P-256 key in X.509's form.
            Provider::Sendgrid => (bytes == 91, "must be SendGrid's verification key, which starts with MFkw"),
            Provider::Resend => (bytes >= 16, "must be Resend's signing secret, which starts with whsec_"),
        };
        if fits && self.key.len() <= 1000 { Ok(()) } else { Err(shape) }
    }
}

/// The account's bounce mailbox, if it has one, and whether that may be at a private address.
pub async fn mailbox(app: &App, id: AccountId) -> Result<Option<(Endpoint, bool)>> {
    let found =
        sql!(app.store, "SELECT sealed_mailbox, trusted FROM accounts WHERE id = {id} AND mailbox IS NOT NULL", id);
    let Some((sealed, trusted)) = found.optional::<(Vec<u8>, bool)>().await? else { return Ok(None) };
    let url = app.secrets.unseal(&format!("mailbox {id}"), &sealed)?;
    Ok(Some((Endpoint::mailbox(&url).map_err(anyhow::Error::msg)?, trusted)))
}

/// Stores those of the three that `fields` has.
pub(super) async fn apply(by: &Manager, tx: &Tx, id: AccountId, fields: &AccountFields) -> Result<()> {
    if let Some(source) = &fields.events {
        let source =
            source.as_ref().map(|given| EventSource { provider: given.provider, key: given.key.trim().into() });
        source.iter().try_for_each(EventSource::check).map_err(|cause| Error::invalid("events.key", cause))?;
        let sealed = source.as_ref().map(|source| by.secrets.seal(&format!("events {id}"), &source.key)).transpose()?;
        let provider = source.map(|source| source.provider);
        sql!(
            tx,
            "UPDATE accounts SET events_from = {provider}, sealed_events_key = {sealed} WHERE id = {id}",
            provider,
            sealed,
            id
        )
        .run()
        .await?;
    }
    if let Some(address) = &fields.return_path {
        let is_plain = |name: &str| {
            name.len() <= MAX_RETURN_NAME
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        };
        if address
            .as_ref()
            .is_some_and(|address| !address.as_str().rsplit_once('@').is_some_and(|(name, _)| is_plain(name)))
        {
            return Err(Error::invalid(
                "return_path",
                format!("may have {MAX_RETURN_NAME} letters, digits, dots and hyphens before its @"),
            ));
        }
        let address = address.as_ref().map(Address::key);
        sql!(tx, "UPDATE accounts SET return_path = {address} WHERE id = {id}", address, id).run().await?;
    }
    if let Some(url) = &fields.bounce_mailbox {
        let endpoint = url
            .as_deref()
            .map(Endpoint::mailbox)
            .transpose()
            .map_err(|cause| Error::invalid("bounce_mailbox", cause))?;
        if !by.is_operator() && endpoint.as_ref().is_some_and(|endpoint| !is_public(&endpoint.host)) {
            return Err(Error::invalid("bounce_mailbox", super::PRIVATE_HOST));
        }
        sql!(
            tx,
            "UPDATE accounts SET mailbox = {shown}, sealed_mailbox = {sealed}, mailbox_read_to = 0, mailbox_fault = NULL
             WHERE id = {id}",
            shown = endpoint.map(|endpoint| endpoint.to_string()),
            sealed = url.as_ref().map(|url| by.secrets.seal(&format!("mailbox {id}"), url)).transpose()?,
            id,
        )
        .run()
        .await?;
        Job::ReadMailbox(id).schedule(tx, by.now()).await?;
    }
    Ok(())
}
