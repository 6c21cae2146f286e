//! Three nodes on one account's rate, as the relay sees it, while one of them is frozen and thawed.

use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::json;
use tokio::time::sleep;

use crate::content;
use crate::product::{Installation, Setup};
use crate::sink::Sink;

const WINDOW: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value = "100")]
    rate: usize,
}

pub async fn run(setup: &Setup, Options { rate }: Options) -> anyhow::Result<()> {
    ensure!(setup.postgres.is_some(), "several nodes need --postgres");
    let (sink, installation) = (Sink::start(Duration::from_millis(5)).await?, Installation::new(setup, &[]).await?);
    sink.tally().watch_from = Some(0);
    let nodes = [installation.serve().await?, installation.serve().await?, installation.serve().await?];
    let api = &nodes[0].api;
    api.account(sink.url(), json!(rate)).await?;
    let issue = api.draft(&api.newsletter(content::csv(rate * 100)).await?, 4000).await?;
    api.post(&format!("{issue}/send"), json!({})).await?;
    sink.reach(2 * rate).await?;

    println!("| three nodes at {rate} a second | fewest in 2 s | most in 2 s | mean |\n|---|---|---|---|");
    // The last freeze is long enough for the others to take its work over.
    for (name, freezes) in [("all running", &[][..]), ("one frozen for 1 s, 3 s and 20 s", &[1, 3, 20])] {
        let began = Instant::now();
        for seconds in freezes {
            nodes[2].signal("STOP").await?;
            sleep(Duration::from_secs(*seconds)).await;
            nodes[2].signal("CONT").await?;
            sleep(Duration::from_secs(4)).await;
        }
        tokio::time::sleep_until((began + Duration::from_secs(20)).into()).await;
        let (mut times, ended) =
            (Vec::from_iter(sink.tally().watched.values().copied().filter(|at| *at >= began)), Instant::now());
        times.sort();
        let in_window = |(at, start): (usize, &Instant)| times.partition_point(|time| *time < *start + WINDOW) - at;
        let counts: Vec<_> =
            times.iter().enumerate().filter(|(_, start)| **start + WINDOW < ended).map(in_window).collect();
        let share = |count: Option<&usize>| count.map_or(0.0, |count| *count as f64 * 50.0 / rate as f64);
        let (fewest, most) = (share(counts.iter().min()), share(counts.iter().max()));
        println!(
            "| {name} | {fewest:.1}% | {most:.1}% | {:.1}% |",
            times.len() as f64 * 100.0 / (ended - began).as_secs_f64() / rate as f64
        );
        ensure!(most <= 105.0, "the rate was passed");
    }
    ensure!(sink.tally().copies.iter().all(|copies| *copies <= 1), "someone was mailed twice");
    Ok(())
}
