//! The frozen list of an issue, reader by reader.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::issues::IssueRow;
use crate::error::Result;
use crate::events::EventKind;
use crate::feedback::history::{self, Heard};
use crate::feedback::visits::{BY_A_PERSON, OPENED};
use crate::ids::{DeliveryId, IssueId, LaneId, SubscriberId};
use crate::mail::Address;
use crate::page::{Page, Paging};
use crate::queue::Status;
use crate::queue::report::{self, Attempt};
use crate::store::{Param, Params, Past, Rows, When, sql};
use crate::tenancy::Viewer;

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct IssueRecipient {
    #[serde(skip)]
    id: DeliveryId,
    pub subscriber_id: SubscriberId,
    pub email: Address,
    pub status: Status,
    /// Why it has that status: the provider's last words, or ours.
    pub note: Option<String>,
    pub opened: bool,
    /// The numbers of the links that she clicked, as in the report.
    #[sqlx(skip)]
    pub clicked: Vec<i64>,
    #[sqlx(skip)]
    pub attempts: Vec<Attempt>,
    /// What was heard of her copy after the hand-over.
    #[sqlx(skip)]
    pub events: Vec<Heard>,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RecipientFilter {
    /// A delivery's status, or one of the groups `failed`, `skipped` and `waiting` in an issue's counts.
    #[param(value_type = Option<String>)]
    pub status: Option<Group>,
    pub email: Option<Address>,
    /// Only those whose copy has had such an event.
    pub event: Option<EventKind>,
}

/// The statuses that a filter stands for.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Group(Vec<Status>);

impl TryFrom<String> for Group {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let those = |fits: fn(Status) -> bool| Status::ALL.into_iter().filter(|status| fits(*status)).collect();
        Ok(Self(match name.as_str() {
            "failed" => those(Status::is_failure),
            "skipped" => those(Status::is_skipped),
            "waiting" => those(Status::is_pending),
            _ => vec![serde_json::from_value(name.into()).map_err(|error| error.to_string())?],
        }))
    }
}

/// The ids of a lane's first deliveries that have one of some statuses.
///
/// The index is by status, so each is read in order by itself. That has to be one statement, or a
/// row whose status changes meanwhile would be missed.
struct First {
    lane: Option<LaneId>,
    statuses: Vec<Status>,
    only: Option<DeliveryId>,
    event: Option<EventKind>,
    after: i64,
    count: i64,
}

impl Param<'_> for First {
    fn add_to(self, params: &mut Params<'_>) -> Cow<'static, str> {
        let (lane, count) = (params.add(self.lane), params.add(self.count));
        let only = params.add(When("id = ?", self.only));
        if let Some(kind) = self.event {
            let (kind, statuses) = (params.add(kind), self.statuses.iter().map(|status| (status,)));
            let (statuses, after) = (params.add(Rows::new("status TEXT", statuses)), params.add(self.after));
            let rows = format!(
                "events e CROSS JOIN deliveries WHERE e.lane_id = {lane} AND kind = {kind} AND delivery_id > {after}"
            );
            let fits = format!("id = delivery_id AND status IN {statuses} AND {only}");
            return format!("(SELECT DISTINCT delivery_id AS id FROM {rows} AND {fits} ORDER BY 1 LIMIT {count})")
                .into();
        }
        let each = self.statuses.into_iter().map(|status| {
            let next = params.add(Past("status", status, self.after));
            let rows = format!("deliveries WHERE lane_id = {lane} AND {next} AND {only}");
            format!("SELECT id FROM (SELECT id FROM {rows} ORDER BY status, id LIMIT {count}) AS part")
        });
        format!("({} ORDER BY id LIMIT {count})", each.collect::<Vec<_>>().join(" UNION ALL ")).into()
    }
}

pub async fn list(by: &Viewer, id: IssueId, filter: RecipientFilter, paging: &Paging) -> Result<Page<IssueRecipient>> {
    let issue = IssueRow::load(by, &by.store, id).await?;
    let mut reader = None;
    if let Some(email) = &filter.email {
        let found = sql!(
            by.store,
            "SELECT d.id FROM subscribers s JOIN deliveries d ON d.lane_id = {lane} AND d.subscriber_id = s.id
             WHERE s.newsletter_id = {newsletter} AND s.email_key = {key}",
            lane = issue.lane_id,
            newsletter = issue.newsletter_id,
            key = email.key(),
        );
        reader = Some(found.column().await?.pop().unwrap_or(DeliveryId(0)));
    }
    let statuses = filter.status.map_or(Status::ALL.to_vec(), |group| group.0);
    let rows: Vec<IssueRecipient> = sql!(
        by.store,
        "SELECT d.id, d.subscriber_id, d.email, d.status, d.note, {OPENED} AS opened
         FROM {first} AS r CROSS JOIN deliveries d WHERE d.id = r.id ORDER BY d.id",
        OPENED,
        first = First {
            lane: issue.lane_id,
            statuses,
            only: reader,
            event: filter.event,
            after: paging.after(),
            count: paging.fetch()?
        },
    )
    .all()
    .await?;

    let mut page = paging.page(rows, |row| row.id.0);
    let mut attempts = report::attempts(&by.store, page.data.iter().map(|row| row.id)).await?;
    let clicks: Vec<(DeliveryId, i64)> = sql!(
        by.store,
        "SELECT e.delivery_id, e.link FROM {ids} AS r CROSS JOIN events e
         WHERE e.lane_id = {lane} AND e.kind = 'click' AND e.delivery_id = r.id AND {BY_A_PERSON} ORDER BY e.link",
        ids = Rows::ids(page.data.iter().filter(|row| row.opened).map(|row| row.id)),
        lane = issue.lane_id,
        BY_A_PERSON,
    )
    .all()
    .await?;
    let mut heard = history::of(&by.store, page.data.iter().map(|row| row.id)).await?;
    for row in &mut page.data {
        row.events = heard.remove(&row.id).unwrap_or_default();
        row.clicked = clicks.iter().filter(|(id, _)| *id == row.id).map(|(_, link)| *link).collect();
        row.attempts = attempts.remove(&row.id).unwrap_or_default();
        row.note = row.note.take().or(row.attempts.last().map(|attempt| attempt.reply.clone()));
    }
    Ok(page)
}
