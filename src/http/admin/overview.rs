//! The first page: what needs a person, what is under way, and how the last while has gone.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::chart::{Bar, Chart};
use super::prelude::*;
use crate::insight::figures;
use crate::insight::overview::{self, Checklist, Concern, Depth};
use crate::newsletters::issues::Issue;
use crate::queue::report::Counts;
use crate::stats::Trend;

/// The spans to choose from: the query's word, the link's, and how many steps of how many hours.
const SPANS: [(&str, &str, u32, u64); 3] =
    [("week", "7 days", 28, 6), ("day", "24 hours", 24, 1), ("month", "30 days", 30, 24)];

pub fn routes() -> Router {
    Router::new().route("/", get(home))
}

fn charts(trend: &Trend) -> Vec<Chart> {
    if trend.whole.sent + trend.whole.failed + trend.whole.retry_count == 0 {
        return Vec::new();
    }
    let steps = || trend.steps.iter();
    vec![
        Chart::counts("Sent", "accent", steps().map(|step| (step.since, step.sent))),
        Chart::shares(
            "Bounce rate",
            "bad",
            trend.whole.bounce_rate,
            steps().map(|step| (step.since, step.bounce_rate)),
        ),
        Chart::shares("Open rate", "good", trend.whole.open_rate, steps().map(|step| (step.since, step.open_rate))),
        Chart::counts("Retries", "warn", steps().map(|step| (step.since, step.retry_count))),
    ]
}

fn bar(counts: &Counts) -> Bar {
    Bar::new([
        ("good", counts.sent),
        ("bad", counts.failed),
        ("quiet", counts.skipped + counts.unconfirmed),
        ("none", counts.waiting),
    ])
}

async fn home(mut page: Page, By(by): By<Viewer>) -> Shown {
    let (span, _, steps, hours) =
        SPANS.into_iter().find(|span| Some(span.0) == page.query.get("span")).unwrap_or(SPANS[0]);
    let (running, checklist) = (overview::under_way(&by).await?, overview::checklist(&by).await?);
    let (trend, depth, concerns, progress) = tokio::try_join!(
        overview::trend(&by, steps, Duration::from_hours(hours)),
        overview::depth(&by),
        overview::concerns(&by),
        try_join_all(running.iter().map(|issue| figures::progress(&by, issue))),
    )?;
    let (charts, depth, concerns) =
        (page.figures(trend).as_deref().map(charts), page.figures(depth), page.figures(concerns));
    page.live |=
        running.iter().any(|issue| issue.status.is("sending")) || depth.as_ref().is_some_and(|depth| depth.queued > 0);
    let counts = progress.into_iter().map(|progress| page.figures(progress).map_or_default(|progress| progress.counts));
    let running = running.into_iter().zip(counts).collect();
    let age = depth.as_ref().and_then(|depth| depth.oldest).map(|oldest| oldest.age(by.now()));
    show!(
        page,
        "Overview",
        "admin/overview.html",
        span: &'static str,
        charts: Option<Vec<Chart>>,
        depth: Option<Arc<Depth>>,
        age: Option<String>,
        concerns: Option<Arc<Vec<Concern>>>,
        running: Vec<(Issue, Counts)>,
        checklist: Option<Checklist>,
    )
}
