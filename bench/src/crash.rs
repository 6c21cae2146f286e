//! Stops the server at random points of a send, and holds its report against what the sink got.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::ensure;
use serde_json::json;

use crate::content;
use crate::product::{Api, Installation, Setup};
use crate::sink::Sink;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value = "50000")]
    readers: usize,
    #[arg(long, default_value = "20")]
    stops: usize,
    /// KILL or TERM
    #[arg(long, default_value = "KILL")]
    signal: String,
    #[arg(long, default_value = "1")]
    seed: u64,
}

pub async fn run(setup: &Setup, options: Options) -> anyhow::Result<()> {
    let Options { readers, stops, signal, seed } = options;
    let sink = Sink::start(Duration::ZERO).await?;
    let installation = Installation::new(setup, &[("NODE_TIMEOUT", "2s")]).await?;
    let mut node = installation.serve().await?;
    node.api.account(sink.url(), json!("unlimited")).await?;
    let issue = node.api.draft(&node.api.newsletter(content::csv(readers)).await?, 30_000).await?;
    node.api.post(&format!("{issue}/send"), json!({})).await?;

    let (mut random, stretch) = (fastrand::Rng::with_seed(seed), readers * 4 / 5 / stops.max(1));
    let mut after_each = vec![0];
    for stop in 0..stops {
        sink.reach(stop * stretch + random.usize(..stretch.max(1))).await?;
        node.stop(&signal).await?;
        node = installation.serve().await?;
        after_each.push(unconfirmed(&node.api, &issue).await?.len());
    }
    let report = node.api.wait(&issue, |issue| issue["status"] == "sent").await?;
    let in_doubt = unconfirmed(&node.api, &issue).await?;

    let tally = sink.tally();
    let copies = |number: usize| tally.copies.get(number).copied().unwrap_or(0);
    let twice = (0..readers).filter(|number| copies(*number) > 1).count();
    let missing: Vec<_> = (0..readers).filter(|number| copies(*number) == 0).map(content::reader).collect();
    let unreported = missing.iter().filter(|reader| !in_doubt.contains(*reader)).count();
    println!("{stops} times SIG{signal} during a send to {readers}: {}", report["counts"]);
    println!(
        "mailed twice: {twice}; not at the sink: {}, of whom not reported unconfirmed: {unreported}",
        missing.len()
    );

    let allowed = if signal == "TERM" { 0 } else { 25 };
    ensure!(twice == 0 && unreported == 0 && in_doubt.len() <= allowed * stops, "the guarantee does not hold");
    ensure!(
        report["counts"]["sent"] == readers - in_doubt.len() && report["counts"]["total"] == readers,
        "the report does not add up"
    );
    // On PostgreSQL a dead node's claims are settled a timeout later, perhaps several stops' together.
    if setup.postgres.is_none() {
        let most = after_each.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
        println!("most left in doubt by one stop: {most}");
        ensure!(most <= allowed, "one stop left too many in doubt");
    }
    Ok(())
}

async fn unconfirmed(api: &Api, issue: &str) -> anyhow::Result<HashSet<String>> {
    let rows = api.all(&format!("{issue}/recipients?status=unconfirmed")).await?;
    Ok(rows.iter().filter_map(|row| row["email"].as_str().map(String::from)).collect())
}
