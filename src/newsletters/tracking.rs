//! Where an issue's links lead, and what its unsubscribe link does.
//!
//! A link leads only to a target that was stored with its issue, so the redirector is not an open one.

use super::reader::Reader;
use super::subscribers::{SubscriberStatus, set_status};
use crate::app::App;
use crate::error::{Error, Result};
use crate::feedback::codes::{Codes, Copy};
use crate::feedback::visits::{EventKind, Subscription, Visit};
use crate::ids::{IssueId, SubscriberId};
use crate::mail::Stencil;
use crate::store::sql;
use crate::together::Together;

pub async fn target(app: &App, issue: IssueId, subscriber: SubscriberId, link: i64) -> Result<String> {
    let (target, email, name, fields): (String, Option<String>, Option<String>, Option<String>) = sql!(
        app.store,
        "SELECT k.target, s.email, s.name, s.fields FROM links k LEFT JOIN subscribers s ON s.id = {subscriber}
         WHERE k.issue_id = {issue} AND k.number = {link}",
        subscriber,
        issue,
        link,
    )
    .one("link")
    .await?;
    let target: Stencil = serde_json::from_str(&target).map_err(Error::internal)?;
    let codes = Codes::new(&app.secrets, Copy::Issue(issue, subscriber));
    Ok(target.fill(&Reader::new(email.as_deref().unwrap_or_default(), name.as_deref(), fields.as_deref(), &codes, "")))
}

pub async fn subscription(app: &App, id: SubscriberId) -> Result<Subscription> {
    sql!(
        app.store,
        "SELECT n.name, s.email, s.status = 'unsubscribed' AS has_left
         FROM subscribers s JOIN newsletters n ON n.id = s.newsletter_id WHERE s.id = {id}",
        id,
    )
    .one("link")
    .await
}

/// Acts at once, and counts once however often it is asked.
pub async fn unsubscribe(app: &App, issue: IssueId, subscriber: SubscriberId) -> Result<()> {
    let tx = app.store.write().await?;
    if set_status(&tx, subscriber, SubscriberStatus::Unsubscribed, app.now()).await? {
        Visit::write(
            app,
            &tx,
            &[Visit { copy: Copy::Issue(issue, subscriber), kind: EventKind::Unsubscribe, link: 0 }],
        )
        .await?;
    }
    tx.commit().await
}
