//! The SMTP door. With an API key as the password it takes any ordinary message, and without one only
//! mail to an account's return path.

use std::sync::Arc;

use anyhow::{Context, bail};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::app::App;
use crate::error::{Error, Result};
use crate::feedback::returns;
use crate::mail::submitted::{Head, with_crlf};
use crate::mail::{Address, Base64, Mailbox};
use crate::messages::intake::{self, Call, IdempotencyKey, Receipt};
use crate::messages::{MAX_BYTES, MAX_RECIPIENTS, Mailboxes, MessageFields, Source, Submitted};
use crate::settings::Settings;
use crate::smtp_in::{Desk, Mail, Options, Reply};
use crate::tenancy::{Right, Sender, keys};
use crate::text::shortened;

pub struct Submission(pub App);

pub fn options(settings: &Settings) -> anyhow::Result<Options> {
    let tls = match (&settings.smtp_tls_cert, &settings.smtp_tls_key) {
        (Some(chain), Some(key)) => {
            let chain = CertificateDer::pem_file_iter(chain)
                .and_then(Iterator::collect)
                .context("cannot read smtp_tls_cert")?;
            let key = PrivateKeyDer::from_pem_file(key).context("cannot read smtp_tls_key")?;
            let config =
                rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
            let config =
                config.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key);
            Some(TlsAcceptor::from(Arc::new(config.context("smtp_tls_key does not fit smtp_tls_cert")?)))
        }
        (None, None) => None,
        _ => bail!("smtp_tls_cert and smtp_tls_key must be set together"),
    };
    let name = settings.ehlo_name.as_deref().or(settings.public_url.as_ref().and_then(|url| url.domain()));
    let usual = Options::new(name.unwrap_or("localhost"), MAX_BYTES, MAX_RECIPIENTS);
    // A bounce says what it has to say long before the end of the mail that it returns.
    Ok(Options { tls, kept_of_strangers: 128 * 1024, patience: 10 * settings.client_timeout, ..usual })
}

const LOG_IN_FIRST: &str = "530 5.7.0 Log in first, with an API key as the password";

#[async_trait::async_trait]
impl Desk for Submission {
    /// The key itself. It is checked again for each message, so revoking it ends open connections too.
    type Client = String;

    async fn log_in(&self, password: &str) -> Result<String, Reply> {
        keys::authenticate(&self.0, password).await.map(|_| password.into()).map_err(refusal)
    }

    async fn check_recipient(&self, key: Option<&String>, _: Option<&Address>, to: &Address) -> Result<(), Reply> {
        if key.is_some() || returns::account_of(&self.0, to).await.map_err(refusal)?.is_some() {
            Ok(())
        } else {
            Err(LOG_IN_FIRST.into())
        }
    }

    async fn take(&self, key: Option<&String>, mail: Mail) -> Result<String, Reply> {
        let Some(key) = key else {
            return returns::take(&self.0, &mail.to, mail.bytes).await.map(|()| "Noted".into()).map_err(refusal);
        };
        let by = keys::authenticate(&self.0, key).await.and_then(Sender::of).map_err(refusal)?;
        submit(&by, mail).await.map(|receipt| format!("Queued as {}", receipt.external_id)).map_err(refusal)
    }
}

async fn submit(by: &Sender, mail: Mail) -> Result<Receipt> {
    let bytes = with_crlf(mail.bytes);
    let head = Head::read(&bytes).map_err(|cause| Error::invalid("the message", cause))?;

    // The envelope says who gets it. The headers only say how each of them is shown.
    let mut blind = mail.to;
    let mut named = |shown: Vec<Mailbox>| {
        let is_recipient = |mailbox: &Mailbox| blind.extract_if(.., |to| to.key() == mailbox.address.key()).count() > 0;
        Some(Mailboxes(shown.into_iter().filter(is_recipient).collect()))
    };
    let mut fields = MessageFields {
        from: head.senders.first().cloned().or(mail.from.clone().map(Mailbox::from)),
        to: named(head.to),
        cc: named(head.cc),
        bcc: Some(Mailboxes(blind.into_iter().map(Mailbox::from).collect())),
        reply_to: Some(Mailboxes(head.reply_to)),
        subject: shortened(&head.subject, 997).into_owned().try_into().ok(),
        ..MessageFields::default()
    };
    let mut key = None;
    for (name, value) in head.options {
        let invalid = |cause: String| Error::invalid(format!("X-Postrider-{name}"), cause);
        match name.as_str() {
            "tag" => fields.tag = Some(value.try_into().map_err(invalid)?),
            "priority" => fields.priority = Some(value.parse().map_err(|_| invalid("must be a whole number".into()))?),
            // A client that repeats a message gives it a new Date, so only who gets it and why are compared.
            "idempotency-key" => {
                key = Some(IdempotencyKey::new(
                    &value,
                    serde_json::json!([&fields.to, &fields.cc, &fields.bcc, &fields.subject]).to_string(),
                )?)
            }
            _ => return Err(invalid("is not known; there are Tag, Priority and Idempotency-Key".into())),
        }
    }
    let senders = mail.from.into_iter().chain(head.senders.into_iter().map(|sender| sender.address)).collect();
    intake::send_one(Call::new(by, Source::Smtp, key), fields, Some(Submitted { bytes: Base64(bytes), senders })).await
}

fn refusal(error: Error) -> Reply {
    match error {
        Error::Unauthenticated => "535 5.7.8 The password must be a valid API key".into(),
        Error::Forbidden(_) => format!("550 5.7.1 {error}"),
        Error::TooLarge(_) => format!("552 5.3.4 {error}"),
        Error::Database(_) | Error::Internal(_) => {
            tracing::error!(%error, "cannot take a submitted message");
            "451 4.3.0 It cannot be stored just now; try again".into()
        }
        _ => format!("554 5.6.0 {error}"),
    }
}
