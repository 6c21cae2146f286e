//! Charts, as inline SVG that takes its colours from the stylesheet.

use askama::Template;
use askama::filters::HtmlSafe;

use super::words::{Figure, Moment, percent};
use crate::clock::Timestamp;

/// A value for each step of a span of time. The drawing is 100 high, and 10 wide for each step.
#[derive(Template)]
#[template(path = "admin/parts/chart.html")]
pub struct Chart {
    title: &'static str,
    total: String,
    tone: &'static str,
    /// Shares are points on a line, and counts are bars.
    is_share: bool,
    top: String,
    points: Vec<Point>,
}

struct Point {
    at: Timestamp,
    x: usize,
    /// `None` where there was nothing to take a share of.
    height: Option<f64>,
    text: String,
}

impl HtmlSafe for Chart {}

/// The first of 1, 2, 3, 4, 6, 8, 10, 20 and so on, times `unit`, that is at least `most`.
fn round_top(most: f64, unit: f64) -> f64 {
    let steps = (0..15).flat_map(|power| [1.0, 2.0, 3.0, 4.0, 6.0, 8.0].map(|step| step * unit * 10_f64.powi(power)));
    { steps }.find(|top| *top >= most).unwrap_or(most)
}

impl Chart {
    pub fn counts(title: &'static str, tone: &'static str, steps: impl Iterator<Item = (Timestamp, i64)>) -> Self {
        let steps: Vec<_> = steps.map(|(at, count)| (at, Some(count as f64))).collect();
        let total = steps.iter().filter_map(|(_, count)| *count).sum();
        Self::new(title, tone, false, Some(total), steps)
    }

    pub fn shares(
        title: &'static str,
        tone: &'static str,
        whole: Option<f64>,
        steps: impl Iterator<Item = (Timestamp, Option<f64>)>,
    ) -> Self {
        Self::new(title, tone, true, whole, steps.collect())
    }

    fn new(
        title: &'static str,
        tone: &'static str,
        is_share: bool,
        total: Option<f64>,
        steps: Vec<(Timestamp, Option<f64>)>,
    ) -> Self {
        let write =
            |value: Option<f64>| if is_share { percent(value) } else { (value.unwrap_or(0.0) as i64).grouped() };
        let most = steps.iter().filter_map(|(_, value)| *value).fold(0.0, f64::max);
        let top = round_top(most, if is_share { 0.01 } else { 1.0 });
        let point = |(step, (at, value)): (usize, (Timestamp, Option<f64>))| Point {
            at,
            x: step * 10,
            // A bar of one among thousands is still to be seen.
            height: value.map(|value| if value > 0.0 { (value / top * 1000.0).round().max(15.0) / 10.0 } else { 0.0 }),
            text: write(value),
        };
        let points = steps.into_iter().enumerate().map(point).collect();
        Self { title, total: write(total), tone, is_share, top: write(Some(top)).replace(".0%", "%"), points }
    }

    fn line(&self) -> String {
        let known =
            self.points.iter().filter_map(|point| Some(format!("{},{:.1} ", point.x + 5, 100.0 - point.height?)));
        known.collect()
    }
}

/// One bar, cut into parts that add up.
#[derive(Template)]
#[template(path = "admin/parts/bar.html")]
pub struct Bar {
    /// Each part's tone, start and width, in percent.
    parts: Vec<(&'static str, f64, f64)>,
}

impl HtmlSafe for Bar {}

impl Bar {
    pub fn new(parts: impl IntoIterator<Item = (&'static str, i64)> + Clone) -> Self {
        let total = parts.clone().into_iter().map(|(_, count)| count).sum::<i64>().max(1) as f64;
        let placed = parts.into_iter().filter(|(_, count)| *count > 0).scan(0.0, |start, (tone, count)| {
            let width = count as f64 / total * 100.0;
            Some((tone, std::mem::replace(start, *start + width), width))
        });
        Self { parts: placed.collect() }
    }
}
