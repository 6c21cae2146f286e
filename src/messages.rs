//! Single messages. So far these are the server's own notices to an organisation's owners.

pub mod notices;

use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::MessageId;
use crate::mail::{Address, Body, Letter, Mailbox, NoValues, Stencil};
use crate::store::sql;
use crate::transport::{Envelope, Outgoing};

/// The copy of a message that goes `to` one of its recipients.
pub async fn compose(app: &App, id: MessageId, to: &Address) -> Result<Outgoing> {
    let row = sql!(
        app.store,
        "SELECT external_id, sender, subject, html_body, text_body, created_at FROM messages WHERE id = {id}",
        id
    );
    let (external_id, sender, subject, html, text, date): (String, String, String, String, String, Timestamp) =
        row.one("message").await?;
    let from: Mailbox = sender.parse().map_err(|cause| Error::invalid("from", cause))?;
    let letter = Letter {
        from: &from,
        to: &[to.clone().into()],
        subject: &subject,
        date,
        id: &external_id,
        unsubscribe_url: None,
        automatic: true,
        text: &Body::from(Stencil::from(text)),
        html: Some(&Body::from(Stencil::from(html))),
    };
    Ok(Outgoing { bytes: letter.compose(&NoValues), envelope: Envelope { from: from.address, to: to.clone() } })
}
