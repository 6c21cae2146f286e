//! An organisation's figures over a span of time, counted from the rows of the mail made in it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::feedback::visits::OPENED;
use crate::queue::{IS_FAILURE, IS_PENDING};
use crate::store::{Fragment, sql};
use crate::tenancy::Viewer;

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Span {
    /// A day before `until` unless given.
    pub since: Option<Timestamp>,
    /// Now unless given.
    pub until: Option<Timestamp>,
}

/// Everything counts recipients, of messages and issues alike.
#[derive(Default, Serialize, ToSchema)]
pub struct Stats {
    pub since: Timestamp,
    pub until: Timestamp,
    pub sent: i64,
    pub failed: i64,
    /// Dead addresses, whether the provider refused them at once or they bounced later.
    pub bounced: i64,
    pub waiting: i64,
    /// Attempts beyond each recipient's first.
    pub retry_count: i64,
    /// Sent with tracking.
    pub tracked: i64,
    pub opened: i64,
    /// Of those sent or failed, from 0 to 1; null if there are none.
    pub bounce_rate: Option<f64>,
    /// Of those tracked, from 0 to 1; null if there are none.
    pub open_rate: Option<f64>,
    /// The hours in which anything was sent, oldest first.
    pub throughput: Vec<Hour>,
}

#[derive(Serialize, ToSchema)]
pub struct Hour {
    pub hour: Timestamp,
    pub sent: i64,
}

#[derive(sqlx::FromRow)]
struct Tally {
    hour: Timestamp,
    sent: i64,
    failed: i64,
    bounced: i64,
    waiting: i64,
    retries: i64,
    tracked: i64,
    opened: i64,
}

/// Most columns of [`Tally`], over deliveries `d` that have a column `tracked`.
const TALLY: Fragment = Fragment(
    "d.changed_at / 3600000000 * 3600000000 AS hour,
     COUNT(*) FILTER (WHERE d.status = 'sent') AS sent,
     COUNT(*) FILTER (WHERE d.status = 'undeliverable' AND d.failed_attempts > 0 OR EXISTS (
         SELECT 1 FROM events WHERE lane_id = d.lane_id AND kind = 'hard_bounce' AND delivery_id = d.id)) AS bounced,
     CAST(COALESCE(SUM(CASE WHEN d.version > 1 THEN (SELECT NULLIF(COUNT(*), 0) - 1 FROM attempts WHERE delivery_id = d.id) END), 0) AS BIGINT) AS retries,
     COUNT(*) FILTER (WHERE d.status = 'sent' AND d.tracked) AS tracked",
);

pub async fn get(by: &Viewer, span: Span) -> Result<Stats> {
    let until = span.until.unwrap_or(by.now() + Duration::from_millis(1));
    let since = span.since.unwrap_or(until - DAY);
    if since >= until {
        return Err(Error::invalid("since", "must be before until"));
    }
    Ok(Stats::of(&hours(by, since, until).await?, since, until))
}

pub struct Trend {
    pub whole: Stats,
    /// Each has the recipients whose mail last moved in it.
    pub steps: Vec<Stats>,
}

/// From `since` until now, as a whole and in steps of some hours.
pub async fn trend(by: &Viewer, since: Timestamp, step: Duration) -> Result<Trend> {
    let until = by.now() + Duration::from_millis(1);
    let hours = hours(by, since, until).await?;
    let place = |time| hours.partition_point(|tally| tally.hour < time);
    let starts = std::iter::successors(Some(since), |start| Some(*start + step)).take_while(|start| *start < until);
    let steps = starts.map(|start| Stats::of(&hours[place(start)..place(start + step)], start, start + step)).collect();
    Ok(Trend { whole: Stats::of(&hours, since, until), steps })
}

/// Oldest first.
async fn hours(by: &Viewer, since: Timestamp, until: Timestamp) -> Result<Vec<Tally>> {
    sql!(
        by.store,
        "SELECT {TALLY}, COUNT(*) FILTER (WHERE {IS_FAILURE}) AS failed, COUNT(*) FILTER (WHERE {IS_PENDING}) AS waiting,
                COUNT(*) FILTER (WHERE d.tracked AND {OPENED}) AS opened FROM (
             SELECT d.*, m.tracked FROM messages m CROSS JOIN deliveries d
             WHERE m.organisation_id = {organisation} AND m.created_at >= {since} AND m.created_at < {until} AND d.message_id = m.id
               AND m.id > COALESCE((SELECT id FROM messages WHERE organisation_id = {organisation} AND created_at < {since}
                                    ORDER BY id DESC LIMIT 1), 0)
             UNION ALL
             SELECT d.*, i.tracked FROM newsletters n CROSS JOIN issues i CROSS JOIN deliveries d
             WHERE n.organisation_id = {organisation} AND i.newsletter_id = n.id AND i.started_at >= {since}
               AND i.started_at < {until} AND d.lane_id = i.lane_id
         ) AS d GROUP BY 1 ORDER BY 1",
        TALLY, IS_FAILURE, IS_PENDING, OPENED,
        organisation = by.organisation,
        since,
        until,
    )
    .all()
    .await
}

impl Stats {
    fn of(hours: &[Tally], since: Timestamp, until: Timestamp) -> Self {
        let sum = |figure: fn(&Tally) -> i64| hours.iter().map(figure).sum::<i64>();
        let share = |part: i64, whole: i64| (whole > 0).then(|| part as f64 / whole as f64);
        let (sent, failed, bounced) = (sum(|hour| hour.sent), sum(|hour| hour.failed), sum(|hour| hour.bounced));
        let (tracked, opened) = (sum(|hour| hour.tracked), sum(|hour| hour.opened));
        Self {
            since,
            until,
            sent,
            failed,
            bounced,
            waiting: sum(|hour| hour.waiting),
            retry_count: sum(|hour| hour.retries),
            tracked,
            opened,
            bounce_rate: share(bounced, sent + failed),
            open_rate: share(opened, tracked),
            throughput: hours
                .iter()
                .filter(|hour| hour.sent > 0)
                .map(|&Tally { hour, sent, .. }| Hour { hour, sent })
                .collect(),
        }
    }
}
