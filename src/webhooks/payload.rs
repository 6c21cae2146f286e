//! The body of a call. Who it is about is read when it is made, so an erased address is not in it.

use serde_json::{Value, json};

use super::Topic;
use crate::clock::Timestamp;
use crate::ids::{IssueId, NewsletterId, SubscriberId, WebhookCallId};
use crate::mail::{NoValues, Stencil};
use crate::store::Fragment;

#[derive(sqlx::FromRow)]
pub struct Payload {
    pub id: WebhookCallId,
    pub topic: Topic,
    pub created_at: Timestamp,
    data: String,
    email: Option<String>,
    external_id: Option<String>,
    tag: Option<String>,
    issue_id: Option<IssueId>,
    newsletter_id: Option<NewsletterId>,
    reader_id: Option<SubscriberId>,
    message_link: Option<String>,
    issue_link: Option<String>,
}

/// Each call `c` with the columns of [`Payload`].
pub const CALLS: Fragment = Fragment(
    "SELECT c.*, COALESCE(d.email, s.email) AS email, m.external_id, m.tag, i.id AS issue_id,
            COALESCE(i.newsletter_id, s.newsletter_id) AS newsletter_id, COALESCE(d.subscriber_id, c.subscriber_id) AS reader_id,
            (SELECT target FROM message_links WHERE c.topic = 'email.clicked' AND message_id = m.id AND number = c.occasion) AS message_link,
            (SELECT target FROM links WHERE c.topic = 'email.clicked' AND issue_id = i.id AND number = c.occasion) AS issue_link
     FROM webhook_calls c LEFT JOIN deliveries d ON d.id = c.delivery_id LEFT JOIN messages m ON m.id = d.message_id
     LEFT JOIN issues i ON i.lane_id = d.lane_id LEFT JOIN subscribers s ON s.id = c.subscriber_id",
);

impl Payload {
    /// The time is in it because a restored database gives the same ids out again.
    pub fn message_id(&self) -> String {
        format!("msg_{:x}_{:x}", self.created_at.micros(), self.id.0)
    }

    pub fn body(&self) -> Value {
        let issue_link = self.issue_link.as_deref().and_then(|json| serde_json::from_str::<Stencil>(json).ok());
        let known = [
            ("email", json!(self.email)),
            ("external_id", json!(self.external_id)),
            ("tag", json!(self.tag)),
            ("issue_id", json!(self.issue_id)),
            ("newsletter_id", json!(self.newsletter_id)),
            ("subscriber_id", json!(self.reader_id)),
            ("url", json!(issue_link.map(|link| link.fill(&NoValues)).or(self.message_link.clone()))),
        ];
        let mut data: serde_json::Map<_, _> = serde_json::from_str(&self.data).unwrap_or_default();
        data.extend(known.into_iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.into(), value)));
        json!({"type": self.topic, "timestamp": self.created_at, "data": data})
    }
}
