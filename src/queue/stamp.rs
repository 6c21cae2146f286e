//! The last changes to a copy: what lets news of it find its way back, and then its signature.

use super::mark::{HEADER, Mark};
use super::{Lane, Picked};
use crate::app::App;
use crate::error::{Error, Result};
use crate::mail::submitted::has_header;
use crate::tenancy::accounts::{Account, Provider};
use crate::tenancy::domains;
use crate::transport::Outgoing;

pub async fn stamp(app: &App, account: &Account, lane: &Lane, row: &Picked, mut mail: Outgoing) -> Result<Outgoing> {
    let mark = Mark::new(&app.secrets, row.id, account.id, &row.email.key());
    let mark = mark.as_str();
    let mut headers = format!("{HEADER}: {mark}\r\n");
    // A sender's own header of that name stays, and the provider's id then finds the copy.
    if let Some((name, value)) = metadata(account, mark).filter(|(name, _)| !has_header(&mail.bytes, name)) {
        headers += &format!("{name}: {value}\r\n");
    }
    mail.prepend(&headers);
    if let Some(base) = &account.return_path {
        let address = base.as_str().replacen('@', &format!("+{mark}@"), 1);
        mail.envelope.from = address.parse().map_err(|cause| Error::invalid("return_path", cause))?;
    }
    mail.mark = Some(mark.into());
    domains::sign(app, lane.organisation_id, account, mail).await
}

/// The header in which a provider takes a value over SMTP, to repeat it in its events.
fn metadata(account: &Account, mark: &str) -> Option<(String, String)> {
    const KEY: &str = Outgoing::MARK;
    Some(match account.events_from.filter(|_| account.endpoint.ses.is_none())? {
        Provider::Ses => ("X-SES-MESSAGE-TAGS".into(), format!("{KEY}={mark}")),
        Provider::Postmark => (format!("X-PM-Metadata-{KEY}"), mark.into()),
        Provider::Mailgun => ("X-Mailgun-Variables".into(), format!(r#"{{"{KEY}": "{mark}"}}"#)),
        Provider::Sendgrid => ("X-SMTPAPI".into(), format!(r#"{{"unique_args": {{"{KEY}": "{mark}"}}}}"#)),
        // Its events repeat the headers.
        Provider::Resend => return None,
    })
}
