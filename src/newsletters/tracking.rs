//! Where an issue's links lead, and what a reader can do through her unsubscribe link.
//!
//! A link leads only to a target that was stored with its issue, so the redirector is not an open one.

use super::Publication;
use super::consent::{self, Via};
use super::reader::Reader;
use super::subscribers::{SubscriberStatus, clean_name};
use crate::app::App;
use crate::error::{Error, Result};
use crate::events::EventKind;
use crate::feedback::codes::{Codes, Copy};
use crate::feedback::visits::{Subscription, Visit};
use crate::ids::{IssueId, SubscriberId};
use crate::mail::{Locale, Stencil};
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

/// `None` if she has been erased.
pub async fn subscription(app: &App, id: SubscriberId) -> Result<Option<Subscription>> {
    let reader = sql!(
        app.store,
        "SELECT newsletter_id, email, name, locale, status = 'unsubscribed' FROM subscribers WHERE id = {id}",
        id
    );
    let Some((newsletter, email, name, locale, has_left)) = reader.optional::<(_, _, Option<String>, _, _)>().await?
    else {
        return Ok(None);
    };
    let branding = Publication::by_id(&app.store, newsletter).await?.branding;
    Ok(Some(Subscription { branding, email, locale, has_left, name: Some(name.unwrap_or_default()) }))
}

/// Acts at once, and counts once however often it is asked.
pub async fn unsubscribe(app: &App, subscriber: SubscriberId, copy: Copy) -> Result<()> {
    let tx = app.store.write().await?;
    if consent::set_statuses(&tx, &[(subscriber, SubscriberStatus::Unsubscribed)], Via::Link, None, app.now()).await?
        > 0
    {
        Visit::write(app, &tx, &[Visit { copy, kind: EventKind::Unsubscribe, link: 0 }]).await?;
    }
    tx.commit().await
}

/// Takes back an unsubscribe that was a slip.
pub async fn resubscribe(app: &App, id: SubscriberId, client: String) -> Result<()> {
    let tx = app.store.write().await?;
    if sql!(tx, "SELECT EXISTS (SELECT 1 FROM subscribers WHERE id = {id} AND status = 'unsubscribed')", id)
        .value()
        .await?
    {
        consent::set_statuses(&tx, &[(id, SubscriberStatus::Active)], Via::Link, Some(client), app.now()).await?;
    }
    tx.commit().await
}

pub async fn set_preferences(app: &App, id: SubscriberId, name: Option<&str>, locale: Option<Locale>) -> Result<()> {
    let name = clean_name(name).map_err(|cause| Error::invalid("name", cause))?;
    let tx = app.store.write().await?;
    let (old_name, fields): (Option<String>, String) =
        sql!(tx, "SELECT name, fields FROM subscribers WHERE id = {id}", id).one("link").await?;
    // The parts of her old name would otherwise go on greeting her.
    let mut fields: super::subscribers::Fields = serde_json::from_str(&fields).map_err(Error::internal)?;
    fields.retain(|field, _| name == old_name || !matches!(field.as_str(), "first_name" | "last_name"));
    let fields = serde_json::to_string(&fields).map_err(Error::internal)?;
    sql!(
        tx,
        "UPDATE subscribers SET name = {name}, fields = {fields}, locale = COALESCE({locale}, locale) WHERE id = {id}",
        name,
        fields,
        locale,
        id
    )
    .run()
    .await?;
    tx.commit().await
}
