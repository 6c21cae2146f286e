//! All that an organisation knows of one address, and so why she did or did not get each mail.

use crate::clock::Timestamp;
use crate::error::Result;
use crate::feedback::history::{self, Heard};
use crate::ids::{DeliveryId, IssueId, LaneId, SubscriberId};
use crate::mail::{Address, with_defaults};
use crate::messages::log::{self, Message, MessageFilter};
use crate::newsletters::issues::{IssueStatus, Segments};
use crate::newsletters::privacy::{self, ReaderData};
use crate::newsletters::subscribers::{self, SubscriberStatus};
use crate::newsletters::{self, Newsletter};
use crate::page::{Page, Paging};
use crate::queue::report::{self, Attempt};
use crate::queue::{Lane, Status};
use crate::store::sql;
use crate::stored::Stored;
use crate::suppression::{self, Reason, Suppression, SuppressionFilter};
use crate::tenancy::Viewer;

/// Of each newsletter, the newest.
const ISSUES: i64 = 200;

pub struct Dossier {
    pub email: Address,
    pub was_erased: bool,
    pub suppressions: Vec<Suppression>,
    pub places: Vec<Place>,
    /// The newsletters that she is not on.
    pub absent_from: Vec<Newsletter>,
    /// Each with her as its only recipient, and only the attempts at her.
    pub messages: Page<Message>,
}

/// Her place on one newsletter's list.
pub struct Place {
    pub newsletter: Newsletter,
    pub reader: ReaderData,
    /// Newest first.
    pub issues: Vec<Fate>,
}

/// What became of one issue, for her.
#[derive(sqlx::FromRow)]
pub struct Fate {
    pub id: IssueId,
    pub subject: String,
    pub issue_status: IssueStatus,
    pub started_at: Timestamp,
    #[sqlx(try_from = "String")]
    segments: Stored<Segments>,
    lane_id: LaneId,
    frozen: bool,
    /// Its rows are gone, so nothing is known of her copy.
    pub is_pruned: bool,
    frozen_to: SubscriberId,
    delivery: Option<DeliveryId>,
    /// `None` if she was not on its list.
    pub status: Option<Status>,
    /// Why she was not, or why her copy has that status.
    pub note: Option<String>,
    #[sqlx(skip)]
    pub opened_at: Option<Timestamp>,
    #[sqlx(skip)]
    pub attempts: Vec<Attempt>,
    #[sqlx(skip)]
    pub events: Vec<Heard>,
}

impl Dossier {
    /// Whether no mail at all would reach her, so that trying again is of no use.
    pub fn is_barred(&self) -> bool {
        self.suppressions.iter().any(|entry| entry.reason.stops_all_mail())
    }

    /// Whether anything stands between her and some of the organisation's mail.
    pub fn has_obstacle(&self) -> bool {
        let is_off = |place: &Place| place.reader.subscriber.status != SubscriberStatus::Active;
        self.was_erased || !self.suppressions.is_empty() || self.places.iter().any(is_off)
    }
}

pub async fn look_up(by: &Viewer, email: Address, paging: &Paging) -> Result<Dossier> {
    let filter = SuppressionFilter { email: Some(email.clone()), reason: None };
    let suppressions = suppression::list(by, &filter, &Paging::default()).await?.data;
    let mut absent_from = newsletters::list(by, &Paging::new(1000, None)).await?.data;
    let was_erased = match absent_from.first() {
        Some(any) => subscribers::was_erased(by, any.id, &email).await?,
        None => false,
    };
    let mut places = Vec::new();
    for id in subscribers::by_address(by, &email).await? {
        let reader = privacy::export(by, id).await?;
        absent_from.retain(|newsletter| newsletter.id != reader.subscriber.newsletter_id);
        let newsletter = newsletters::get(by, reader.subscriber.newsletter_id).await?;
        places.push(Place { newsletter, issues: fates(by, &reader, &suppressions).await?, reader });
    }
    let mut messages =
        log::search(by, &MessageFilter { to: Some(email.clone()), ..Default::default() }, paging).await?;
    for message in &mut messages.data {
        message.recipients.retain(|recipient| recipient.email.key() == email.key());
        message.attempts.retain(|attempt| attempt.recipient.key() == email.key());
    }
    Ok(Dossier { email, was_erased, suppressions, places, absent_from, messages })
}

async fn fates(by: &Viewer, reader: &ReaderData, suppressions: &[Suppression]) -> Result<Vec<Fate>> {
    let mut fates: Vec<Fate> = sql!(
        by.store,
        "SELECT i.id, i.subject, i.status AS issue_status, i.started_at, i.segments, i.lane_id, i.frozen, i.frozen_to,
                (SELECT final_report IS NOT NULL FROM lanes WHERE id = i.lane_id) AS is_pruned, d.id AS delivery, d.status, d.note
         FROM issues i LEFT JOIN deliveries d ON d.lane_id = i.lane_id AND d.subscriber_id = {reader}
         WHERE i.newsletter_id = {newsletter} AND i.lane_id IS NOT NULL ORDER BY i.id DESC LIMIT {ISSUES}",
        reader = reader.subscriber.id,
        newsletter = reader.subscriber.newsletter_id,
        ISSUES,
    )
    .all()
    .await?;
    let mut attempts = report::attempts(&by.store, fates.iter().filter_map(|fate| fate.delivery)).await?;
    let mut heard = history::of(&by.store, fates.iter().filter_map(|fate| fate.delivery)).await?;
    for fate in &mut fates {
        fate.events = fate.delivery.and_then(|id| heard.remove(&id)).unwrap_or_default();
        fate.subject = with_defaults(&fate.subject);
        fate.attempts = fate.delivery.and_then(|id| attempts.remove(&id)).unwrap_or_default();
        let sent = reader.issues.iter().find(|sent| sent.issue_id == fate.id);
        fate.opened_at = sent.and_then(|sent| sent.opened_at.or(sent.clicked_at));
        fate.note = match fate.status {
            None => Some(exclusion(fate, reader, suppressions).into()),
            Some(Status::InQueue) if fate.issue_status == IssueStatus::Sending => {
                Lane::obstacle(&by.store, fate.lane_id, by.now()).await?.or(Some("waiting for its turn".into()))
            }
            Some(Status::InQueue) => Some("the send stopped before this copy's turn came".into()),
            Some(_) => fate.note.take().filter(|note| fate.attempts.last().is_none_or(|last| last.reply != *note)),
        };
    }
    Ok(fates)
}

/// Why an issue's list was frozen without her.
fn exclusion(issue: &Fate, reader: &ReaderData, suppressions: &[Suppression]) -> &'static str {
    let then = reader.consents.iter().rfind(|consent| consent.at <= issue.started_at).map(|consent| consent.status);
    let stops_issues =
        |entry: &&Suppression| entry.reason != Reason::Unsubscribed && entry.created_at <= issue.started_at;
    // An import can bring an earlier join date, so only her id tells that she came later.
    match (then.filter(|_| reader.subscriber.id <= issue.frozen_to), suppressions.iter().find(stops_issues)) {
        _ if issue.is_pruned => "it is older than the history that this server keeps",
        _ if !issue.frozen => "its list is still being made",
        (None, _) => "was not on the list yet",
        (Some(SubscriberStatus::Pending), _) => "had not confirmed the subscription",
        (Some(SubscriberStatus::Unsubscribed), _) => "had unsubscribed",
        (Some(SubscriberStatus::Undeliverable), _) => "was marked as undeliverable",
        (_, Some(entry)) => entry.reason.explanation(),
        _ if !issue.segments.include.is_empty() || !issue.segments.exclude.is_empty() => {
            "was outside the issue's segments"
        }
        _ => "was suppressed at the time",
    }
}
