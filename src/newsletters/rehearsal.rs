//! Seeing an issue before it goes: as any reader, or in one's own inbox.
//!
//! A rehearsal carries no reader's codes, so nothing done with it counts or unsubscribes anyone.

use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::Publication;
use super::issues::drafts::Typed;
use super::issues::{self, IssueRow};
use super::reader::Reader;
use super::subscribers::many::{self, SubscriberFilter};
use super::subscribers::{self, Subscriber, SubscriberStatus};
use crate::error::{Error, Result};
use crate::ids::{IssueId, SubscriberId};
use crate::mail::template::Texts;
use crate::mail::{self, Address, Mailbox};
use crate::messages::intake::{self, Receipt};
use crate::messages::{Mailboxes, MessageFields, Source};
use crate::page::Paging;
use crate::tenancy::{Editor, Right, Sender, Tenant, Viewer};
use crate::text::{one_line, shortened};

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AsReader {
    /// Whose merge fields to fill in; the defaults unless given.
    pub subscriber_id: Option<SubscriberId>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TestSend {
    pub to: Mailboxes,
    /// Whose merge fields to fill in; the defaults unless given.
    pub subscriber_id: Option<SubscriberId>,
}

/// The reader with this address, or without one the first who is active, to stand in for them all.
pub async fn stand_in(by: &Viewer, id: IssueId, email: Option<Address>) -> Result<Option<Subscriber>> {
    let newsletter = IssueRow::load(by, &by.store, id).await?.newsletter_id;
    let is_named = email.is_some();
    // Only the list's start is looked at, since it may hold no active reader at all.
    let readers =
        many::list(by, newsletter, SubscriberFilter { email, ..Default::default() }, &Paging::new(20, None)).await?;
    match readers.data.into_iter().find(|reader| is_named || reader.status == SubscriberStatus::Active) {
        None if is_named => Err(Error::invalid("as", "nobody on this list has that address")),
        found => Ok(found),
    }
}

pub async fn preview(by: &Viewer, id: IssueId, reader: AsReader) -> Result<Texts> {
    preview_typed(by, id, None, reader).await
}

/// With what is `typed` in place of the issue's content.
pub async fn preview_typed(by: &Viewer, id: IssueId, typed: Option<&Typed>, reader: AsReader) -> Result<Texts> {
    render(by, &publication_of(by, id).await?, id, typed, reader.subscriber_id).await
}

async fn publication_of(by: &Viewer, id: IssueId) -> Result<Publication> {
    Publication::by_id(&by.store, IssueRow::load(by, &by.store, id).await?.newsletter_id).await
}

async fn render(
    by: &Viewer,
    publication: &Publication,
    id: IssueId,
    typed: Option<&Typed>,
    subscriber_id: Option<SubscriberId>,
) -> Result<Texts> {
    let (mut email, mut name, mut fields) = ("reader@example.org".to_string(), None, None);
    if let Some(id) = subscriber_id {
        let reader = subscribers::get(by, id).await?;
        (email, name, fields) = (reader.email.to_string(), reader.name, serde_json::to_string(&reader.fields).ok());
    }
    let source = issues::load_source(&by.store, id).await?;
    let rendition =
        mail::render(if let Some(typed) = typed { typed.applied_to(source)? } else { source }, None).await?;
    let reader = Reader::without_codes(&email, name.as_deref(), fields.as_deref(), publication.url(&by.settings));
    Ok(Texts {
        subject: one_line(&rendition.subject.fill(&reader)).into(),
        html: rendition.html.fill(&reader),
        text: Some(rendition.text.fill(&reader)),
    })
}

pub async fn test_send(by: &Editor, id: IssueId, TestSend { to, subscriber_id }: TestSend) -> Result<Receipt> {
    let publication = publication_of(by, id).await?;
    if to.0.len() > 10 {
        return Err(Error::invalid("to", "a test may go to 10 addresses"));
    }
    let Texts { subject, html, text } = render(by, &publication, id, None, subscriber_id).await?;
    let fields = MessageFields {
        to: Some(Mailboxes(to.0.into_iter().map(|to| Mailbox::from(to.address)).collect())),
        subject: format!("[Test] {}", shortened(&subject, 900)).try_into().ok(),
        html_body: Some(html),
        text_body: text,
        tag: format!("issue.test.{id}").try_into().ok(),
        ..publication.message()
    };
    let source = if by.actor.member.is_some() { Source::Admin } else { Source::Api };
    intake::send(&Sender::of(Tenant::clone(by))?, source, fields, None).await
}
