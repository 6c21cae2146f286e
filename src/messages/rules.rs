//! Rules turn an event into mail: an event type, a condition, a template and a delay.
//!
//! The built-in rule for a type applies until the organisation has one of its own for that type,
//! even a disabled one.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::intake::{Call, IdempotencyKey, Receipt};
use super::{Mailboxes, MessageFields, Source};
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{OrganisationId, RuleId};
use crate::mail::template::{self, Data};
use crate::mail::{Attachment, Locale, Mailbox, off_thread};
use crate::page::{Page, Paging};
use crate::store::{Db, sql};
use crate::templates;
use crate::tenancy::organisations::usual_sender;
use crate::tenancy::{Editor, Sender, Viewer};
use crate::text::{Line, Name};

const BUILT_IN: [(&str, &str); 3] = [
    ("order.status_changed", "order_status"),
    ("invoice.sent", "invoice_sent"),
    ("workflow.escalated", "workflow_escalated"),
];
const MAX_PER_TYPE: i64 = 50;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleFields {
    #[schema(value_type = String, min_length = 1, max_length = 64, example = "order.status_changed")]
    pub event_type: Line<64>,
    /// An expression over the event's data.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 1000, example = "status == 'shipped' and total > 100")]
    pub condition: Option<Line<1000>>,
    pub template: Name,
    #[schema(example = "3d")]
    pub delay: Option<String>,
    /// The event's, or else the organisation's usual sender, unless given.
    pub from: Option<Mailbox>,
    /// True unless given.
    pub enabled: Option<bool>,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Rule {
    pub id: RuleId,
    pub event_type: String,
    pub condition: Option<String>,
    pub template: String,
    #[sqlx(rename = "delay")]
    pub delay_seconds: i64,
    #[sqlx(rename = "sender")]
    pub from: Option<String>,
    pub enabled: bool,
    pub created_at: Timestamp,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Event {
    /// Becomes the tag of the messages that it makes.
    #[serde(rename = "type")]
    #[schema(value_type = String, min_length = 1, max_length = 64, example = "invoice.sent")]
    pub kind: Line<64>,
    pub to: Mailboxes,
    pub from: Option<Mailbox>,
    pub locale: Option<Locale>,
    #[schema(value_type = Option<Object>)]
    pub data: Option<Data>,
    pub attachments: Option<Vec<Attachment>>,
}

pub async fn get(by: &Viewer, id: RuleId) -> Result<Rule> {
    let organisation = by.organisation;
    sql!(by.store, "SELECT * FROM rules WHERE id = {id} AND organisation_id = {organisation}", id, organisation)
        .one("rule")
        .await
}

pub async fn list(by: &Viewer, paging: &Paging) -> Result<Page<Rule>> {
    let rows = sql!(
        by.store,
        "SELECT * FROM rules WHERE organisation_id = {organisation} AND id > {after} ORDER BY id LIMIT {limit}",
        organisation = by.organisation,
        after = paging.after(),
        limit = paging.fetch()?,
    );
    Ok(paging.page(rows.all().await?, |rule: &Rule| rule.id.0))
}

/// Makes a rule, or replaces the one with that id.
pub async fn save(by: &Editor, id: Option<RuleId>, fields: RuleFields) -> Result<Rule> {
    let organisation = by.organisation;
    let condition = fields.condition.map(|condition| condition.as_str().to_string());
    if let Some(condition) = condition.clone() {
        off_thread(move || template::check_condition(&condition))
            .await?
            .map_err(|cause| Error::invalid("condition", cause))?;
    }
    let delay = fields.delay.as_deref().map_or(Ok(Duration::ZERO), humantime::parse_duration).ok();
    let delay = delay
        .filter(|delay| delay.as_secs() <= 366 * 24 * 3600)
        .ok_or(Error::invalid("delay", "must be like 10m or 3d, and at most a year"))?;

    let tx = by.store.write().await?;
    let id = match id {
        Some(id) => {
            sql!(tx, "SELECT id FROM rules WHERE id = {id} AND organisation_id = {organisation}", id, organisation)
        }
        None => sql!(
            tx,
            "INSERT INTO rules (organisation_id, event_type, template, delay, enabled, created_at) VALUES ({organisation}, '', '', 0, TRUE, {now}) RETURNING id",
            organisation,
            now = by.now(),
        ),
    };
    let (id,): (RuleId,) = id.one("rule").await?;
    templates::named(&tx, organisation, &fields.template, None).await?;
    let rule = sql!(
        tx,
        "UPDATE rules SET event_type = {event_type}, condition = {condition}, template = {template}, delay = {delay},
                          sender = {sender}, enabled = {enabled}
         WHERE id = {id} RETURNING *",
        event_type = fields.event_type.as_str(),
        condition,
        template = fields.template.as_str(),
        delay = delay.as_secs() as i64,
        sender = fields.from.map(String::from),
        enabled = fields.enabled.unwrap_or(true),
        id,
    );
    let rule: Rule = rule.one("rule").await?;
    if of_type(&tx, organisation, &rule.event_type).await?.len() as i64 > MAX_PER_TYPE {
        return Err(Error::invalid("event_type", format!("one type may have {MAX_PER_TYPE} rules")));
    }
    by.commit(tx, "rule.save", id).await?;
    Ok(rule)
}

pub async fn delete(by: &Editor, id: RuleId) -> Result<()> {
    let tx = by.store.write().await?;
    sql!(
        tx,
        "DELETE FROM rules WHERE id = {id} AND organisation_id = {organisation} RETURNING id",
        id,
        organisation = by.organisation
    )
    .one::<(RuleId,)>("rule")
    .await?;
    by.commit(tx, "rule.delete", id).await
}

async fn of_type(db: &Db, organisation: OrganisationId, kind: &str) -> Result<Vec<Rule>> {
    sql!(
        db,
        "SELECT * FROM rules WHERE organisation_id = {organisation} AND event_type = {kind} ORDER BY id",
        organisation,
        kind
    )
    .all()
    .await
}

/// The messages that the organisation's rules make of this event.
pub async fn messages_for(
    db: &Db,
    organisation: OrganisationId,
    event: Event,
    now: Timestamp,
) -> Result<Vec<MessageFields>> {
    let rules = of_type(db, organisation, event.kind.as_str()).await?;
    let from = match event.from {
        Some(given) => Some(given),
        None => usual_sender(db, organisation).await?,
    };
    let base = MessageFields {
        from,
        to: Some(event.to),
        data: event.data,
        locale: event.locale,
        attachments: event.attachments,
        tag: Some(event.kind.clone()),
        ..MessageFields::default()
    };
    let built_in = BUILT_IN.iter().filter(|(kind, _)| rules.is_empty() && *kind == event.kind.as_str());
    let mut messages: Vec<_> = built_in
        .map(|(_, name)| MessageFields { template: name.to_string().try_into().ok(), ..base.clone() })
        .collect();
    for rule in rules.into_iter().filter(|rule| rule.enabled) {
        if let Some(condition) = rule.condition {
            let data = base.data.clone().unwrap_or_default();
            let holds = off_thread(move || template::holds(&condition, &data)).await?;
            if !holds.map_err(|cause| {
                Error::invalid("data", format!("the condition of rule {} cannot be decided: {cause}", rule.id))
            })? {
                continue;
            }
        }
        messages.push(MessageFields {
            from: rule.from.and_then(|from| from.parse().ok()).or(base.from.clone()),
            template: rule.template.try_into().ok(),
            send_earliest_at: (rule.delay_seconds > 0)
                .then(|| now + Duration::from_secs(rule.delay_seconds.unsigned_abs())),
            ..base.clone()
        });
    }
    Ok(messages)
}

/// Queues a message for each rule that fits, all or none.
pub async fn fire(by: &Sender, event: Event, key: Option<IdempotencyKey>) -> Result<Vec<Receipt>> {
    let mut call = Call::new(by, Source::Rule, key);
    if let Some(receipts) = call.replay().await? {
        return Ok(receipts);
    }
    for fields in messages_for(&by.store, by.organisation, event, by.now()).await? {
        call.add(fields, None).await?;
    }
    call.commit().await
}
