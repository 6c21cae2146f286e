//! Signs the mail of verified domains. A signature whose key is not in DNS would only fail.

use std::sync::Arc;

use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::OrganisationId;
use crate::mail::dkim::Signer;
use crate::mail::submitted::has_header;
use crate::recent::Recent;
use crate::store::sql;
use crate::tenancy::accounts::{Account, Provider};
use crate::transport::Outgoing;

type Signers = Recent<(OrganisationId, String), Option<Arc<Signer>>>;

pub(super) fn forget(app: &App) {
    app.part::<Signers>().clear();
}

/// This has to be the last change to `mail`.
pub async fn sign(app: &App, organisation: OrganisationId, account: &Account, mut mail: Outgoing) -> Result<Outgoing> {
    let domain = mail.author.domain();
    let signers = app.part::<Signers>();
    let Some(signer) = signers.get_or_read((organisation, domain.into()), load(app, organisation, domain)).await?
    else {
        return Ok(mail);
    };
    let replaced: &[_] = match account.provider() {
        // SES refuses a mail that has two signatures.
        Some(Provider::Ses | Provider::Resend) if has_header(&mail.bytes, "dkim-signature") => return Ok(mail),
        Some(Provider::Ses | Provider::Resend | Provider::Postmark) => &["date", "message-id"],
        _ => &[],
    };
    let signed = tokio::task::spawn_blocking(move || {
        mail.prepend(&signer.sign(&mail.bytes, replaced)?);
        Ok(mail)
    });
    signed.await.map_err(Error::internal)?
}

async fn load(app: &App, organisation: OrganisationId, name: &str) -> Result<Option<Arc<Signer>>> {
    let found = sql!(
        app.store,
        "SELECT selector, sealed_key FROM domains WHERE organisation_id = {organisation} AND name = {name} AND verified",
        organisation,
        name,
    );
    let Some((selector, sealed)) = found.optional::<(String, Vec<u8>)>().await? else { return Ok(None) };
    let key = app.secrets.unseal(&super::seal_owner(organisation, name), &sealed)?;
    Ok(Some(Signer::new(name.into(), selector, &key)?.into()))
}
