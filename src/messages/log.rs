//! Messages as callers read them: one by its id, or a search.
//!
//! Each recipient has a state of her own. The message shows a pending status while any of them is
//! pending, then `sent` if any was sent, and else the failure.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::content::{Content, Record};
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::feedback::history::{self, Heard};
use crate::feedback::visits::{CLICKED, OPENED};
use crate::ids::{DeliveryId, LaneId, MessageId, OrganisationId, SubscriberId};
use crate::mail::{Address, off_thread, submitted};
use crate::page::{Page, Paging};
use crate::queue::report::{self, Attempt};
use crate::queue::{Lane, Status};
use crate::store::{Db, Rows, When, sql};
use crate::tenancy::{Tenant, Viewer};

#[derive(Serialize, ToSchema)]
pub struct Message {
    pub id: MessageId,
    pub external_id: String,
    pub organisation_id: OrganisationId,
    pub status: Status,
    pub status_id: u8,
    pub tag: Option<String>,
    #[serde(flatten)]
    pub record: Record,
    pub datetime_inserted: Timestamp,
    pub datetime_sent: Option<Timestamp>,
    pub failed_attempts_count: i64,
    pub send_earliest_next_attempt_at: Option<Timestamp>,
    pub recipients: Vec<MessageRecipient>,
    /// Oldest first.
    pub attempts: Vec<MessageAttempt>,
    #[serde(skip)]
    pub(super) revision: i64,
}

#[derive(Serialize, ToSchema)]
pub struct WholeMessage {
    #[serde(flatten)]
    pub message: Message,
    /// Empty once it is no longer kept.
    #[serde(flatten)]
    pub body: MessageBody,
}

#[derive(Default, Serialize, ToSchema)]
pub struct MessageBody {
    pub html_body: Option<String>,
    pub text_body: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub metadata: BTreeMap<String, String>,
    pub attachments: Vec<AttachmentInfo>,
}

#[derive(Serialize, ToSchema)]
pub struct AttachmentInfo {
    pub filename: String,
    pub content_type: String,
    pub content_id: Option<String>,
    pub size: usize,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct MessageRecipient {
    #[serde(skip)]
    id: DeliveryId,
    #[serde(skip)]
    message_id: MessageId,
    #[serde(skip)]
    pub(super) subscriber_id: Option<SubscriberId>,
    #[serde(skip)]
    lane_id: LaneId,
    #[serde(skip)]
    changed_at: Timestamp,
    pub email: Address,
    pub status: Status,
    pub failed_attempts: i64,
    pub next_attempt_at: Option<Timestamp>,
    /// Why it has that status: the provider's last words, or ours.
    pub note: Option<String>,
    pub opened: bool,
    pub clicked: bool,
    /// What was heard of her copy after the hand-over.
    #[sqlx(skip)]
    pub events: Vec<Heard>,
}

#[derive(Serialize, ToSchema)]
pub struct MessageAttempt {
    pub recipient: Address,
    #[serde(flatten)]
    pub attempt: Attempt,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct MessageFilter {
    pub tag: Option<String>,
    pub status: Option<Status>,
    /// Any recipient, cc and bcc among them.
    pub to: Option<Address>,
    /// Made at or after this time.
    pub since: Option<Timestamp>,
    /// Made before this time.
    pub until: Option<Timestamp>,
}

#[derive(sqlx::FromRow)]
struct Row {
    id: MessageId,
    external_id: String,
    organisation_id: OrganisationId,
    tag: Option<String>,
    record: String,
    revision: i64,
    created_at: Timestamp,
}

pub async fn load(by: &Tenant, db: &Db, external_id: &str) -> Result<Message> {
    let row: Row = sql!(
        db,
        "SELECT * FROM messages WHERE external_id = {external_id} AND organisation_id = {organisation}",
        external_id,
        organisation = by.organisation,
    )
    .one("message")
    .await?;
    complete(db, vec![row]).await?.pop().ok_or(Error::NotFound("message"))
}

/// Any key may follow a message whose id it knows.
pub async fn get(by: &Tenant, external_id: &str) -> Result<WholeMessage> {
    let mut message = load(by, &by.store, external_id).await?;
    if let Some(waiting) = message.recipients.iter().find(|recipient| recipient.status == Status::InQueue)
        && message.record.note.is_none()
    {
        message.record.note = Lane::obstacle(&by.store, waiting.lane_id, by.now()).await?;
    }
    let body = match Content::load(&by.store, message.id).await? {
        Some(content) => body(content).await?,
        None => MessageBody::default(),
    };
    Ok(WholeMessage { message, body })
}

async fn body(content: Content) -> Result<MessageBody> {
    let mut bodies = (content.html().map(Into::into), content.text().map(Into::into));
    if let Some(whole) = content.submitted {
        bodies = off_thread(move || submitted::bodies(&whole.bytes.0)).await?;
    }
    let attachments = content.fields.attachments.iter().flatten().map(|file| AttachmentInfo {
        filename: file.filename.as_str().into(),
        content_type: file.kind().into(),
        content_id: file.inline_id().map(Into::into),
        size: file.content.0.len(),
    });
    let (attachments, headers) = (attachments.collect(), content.fields.headers.unwrap_or_default());
    let metadata = content.fields.metadata.unwrap_or_default();
    Ok(MessageBody { html_body: bodies.0, text_body: bodies.1, headers, metadata, attachments })
}

/// Newest first, and without bodies.
pub async fn search(by: &Viewer, filter: &MessageFilter, paging: &Paging) -> Result<Page<Message>> {
    // Most messages are sent, so those are found by reading on. Any other status has its index.
    let stored = filter.status.filter(|status| *status != Status::Sent).map(|status| {
        let scheduled = (status == Status::InQueue).then_some(Status::WaitingForNextAttempt);
        [status].into_iter().chain(scheduled).map(|status| (by.organisation, status)).collect::<Vec<_>>()
    });
    let (wanted, mut before, mut found) = (paging.fetch()?, paging.before(), Vec::new());
    loop {
        let rows: Vec<Row> = sql!(
            by.store,
            "SELECT * FROM messages WHERE organisation_id = {organisation} AND id < {before}
             AND {tag} AND {to} AND {status} AND {since} AND {until} ORDER BY id DESC LIMIT {wanted}",
            organisation = by.organisation,
            before,
            tag = When("tag = ?", filter.tag.as_ref()),
            to = When("id IN (SELECT message_id FROM deliveries WHERE email_key = ? AND message_id IS NOT NULL)", filter.to.as_ref().map(Address::key)),
            status = When(
                "id IN (SELECT d.message_id FROM ? AS r CROSS JOIN lanes l CROSS JOIN deliveries d
                        WHERE l.organisation_id = r.organisation AND l.kind <> 'issue' AND d.lane_id = l.id AND d.status = r.status)",
                stored.as_ref().map(|statuses| Rows::new("organisation BIGINT, status TEXT", statuses)),
            ),
            since = When("created_at >= ?", filter.since),
            until = When("created_at < ?", filter.until),
            wanted,
        )
        .all()
        .await?;
        let more = rows.last().filter(|_| rows.len() as i64 == wanted).map(|last| last.id.0);
        let matching = complete(&by.store, rows)
            .await?
            .into_iter()
            .filter(|message| filter.status.is_none_or(|status| status == message.status));
        found.extend(matching.take(wanted as usize - found.len()));
        match more {
            Some(last) if (found.len() as i64) < wanted => before = last,
            _ => return Ok(paging.page(found, |message| message.id.0)),
        }
    }
}

/// The page before the one that starts with this message, newest first.
pub async fn newer_than(by: &Viewer, external_id: &str, limit: i64) -> Result<Page<Message>> {
    let paging = Paging::new(limit, Some(load(by, &by.store, external_id).await?.id.0));
    let rows = sql!(
        by.store,
        "SELECT * FROM messages WHERE organisation_id = {organisation} AND id > {after} ORDER BY id LIMIT {limit}",
        organisation = by.organisation,
        after = paging.after(),
        limit = paging.fetch()?,
    );
    let mut page = paging.page(complete(&by.store, rows.all().await?).await?, |message| message.id.0);
    page.data.reverse();
    Ok(page)
}

async fn complete(db: &Db, rows: Vec<Row>) -> Result<Vec<Message>> {
    // A delivery that only waits for its `send_earliest_at` has failed no attempt, and shows as in the queue.
    let mut all: Vec<MessageRecipient> = sql!(
        db,
        "SELECT d.id, d.message_id, d.subscriber_id, d.lane_id, d.changed_at, d.email, d.failed_attempts, d.due_at AS next_attempt_at, d.note,
                CASE WHEN d.status = 'waiting-for-next-attempt' AND d.failed_attempts + d.throttles = 0
                     THEN 'in-queue' ELSE d.status END AS status,
                {OPENED} AS opened, {CLICKED} AS clicked
         FROM {ids} AS r CROSS JOIN deliveries d WHERE d.message_id = r.id ORDER BY d.id",
        OPENED,
        CLICKED,
        ids = Rows::ids(rows.iter().map(|row| row.id)),
    )
    .all()
    .await?;
    let mut attempts = report::attempts(db, all.iter().map(|recipient| recipient.id)).await?;
    let mut heard = history::of(db, all.iter().map(|recipient| recipient.id)).await?;
    all.iter_mut().for_each(|recipient| recipient.events = heard.remove(&recipient.id).unwrap_or_default());
    let mut recipients: HashMap<_, Vec<_>> = HashMap::new();
    all.into_iter().for_each(|recipient| recipients.entry(recipient.message_id).or_default().push(recipient));
    rows.into_iter()
        .map(|row| Message::of(recipients.remove(&row.id).unwrap_or_default(), row, &mut attempts))
        .collect()
}

impl Message {
    fn of(
        mut recipients: Vec<MessageRecipient>,
        row: Row,
        known: &mut HashMap<DeliveryId, Vec<Attempt>>,
    ) -> Result<Self> {
        let mut attempts = Vec::new();
        for recipient in &mut recipients {
            let own = known.remove(&recipient.id).unwrap_or_default();
            recipient.note = recipient.note.take().or(own.last().map(|attempt| attempt.reply.clone()));
            attempts
                .extend(own.into_iter().map(|attempt| MessageAttempt { recipient: recipient.email.clone(), attempt }));
        }
        attempts.sort_by_key(|each| each.attempt.at);

        let weight = |recipient: &&MessageRecipient| match recipient.status {
            Status::Sending => 0,
            status if status.is_pending() => 1,
            Status::Sent => 2,
            Status::Unconfirmed => 3,
            status if status.is_failure() => 4,
            _ => 5,
        };
        let telling = recipients.iter().min_by_key(weight).ok_or(Error::NotFound("recipient"))?;
        let record: Record = serde_json::from_str(&row.record).map_err(Error::internal)?;
        let sent = recipients.iter().filter(|recipient| recipient.status == Status::Sent);
        Ok(Self {
            id: row.id,
            external_id: row.external_id,
            organisation_id: row.organisation_id,
            status: telling.status,
            status_id: telling.status.id(),
            tag: row.tag,
            record: Record { note: telling.note.clone().or(record.note), ..record },
            datetime_inserted: row.created_at,
            datetime_sent: sent.map(|recipient| recipient.changed_at).min(),
            failed_attempts_count: recipients.iter().map(|recipient| recipient.failed_attempts).max().unwrap_or(0),
            send_earliest_next_attempt_at: recipients.iter().filter_map(|recipient| recipient.next_attempt_at).min(),
            recipients,
            attempts,
            revision: row.revision,
        })
    }
}
