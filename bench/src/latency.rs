//! How long a single message takes: to be acknowledged, and to reach the relay past other mail.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::product::{Api, Installation, Setup};
use crate::sink::Sink;
use crate::{content, http_client};

const RESETS: usize = 20;
const IDLE: Duration = Duration::from_secs(10);

pub async fn run(setup: &Setup) -> anyhow::Result<()> {
    println!("| what | p50 | p99 | worst |\n|---|---|---|---|");
    let sink = Sink::start(Duration::ZERO).await?;
    let installation = Installation::new(setup, &[]).await?;
    let mut starts = Vec::new();
    for _ in 0..10 {
        let began = Instant::now();
        let node = installation.serve().await?;
        starts.push(began.elapsed());
        node.stop("TERM").await?;
    }
    print_row("serving, from the start of the process", starts);
    let node = installation.serve().await?;
    let api = &node.api;
    let account =
        api.post("/accounts", json!({"name": "Sink", "url": sink.url(), "rate": "unlimited", "shared": true})).await?;
    let fields = json!({"text_body": content::text(4000)});
    print_row("an enqueue, from one client", http_client::feed(api, 0..2000, 1, fields.clone()).await?);
    print_row("an enqueue, from 25 clients that never pause", http_client::feed(api, 0..20_000, 25, fields).await?);
    sink.reach(22_000).await?;
    let before = node.cpu()?;
    tokio::time::sleep(IDLE).await;
    let idle = (node.cpu()? - before).div_duration_f64(IDLE);

    api.call(api.request(reqwest::Method::PATCH, &format!("/accounts/{}", account["id"])).json(&json!({"rate": 12})))
        .await?;
    let issue = api.draft(&api.newsletter(content::csv(5000)).await?, 30_000).await?;
    api.post(&format!("{issue}/send"), json!({})).await?;
    sink.reach(22_005).await?;
    print_row("a reset to the relay, during an issue at 12 a second", resets(api, &sink, 200_000).await?);

    let organisation = format!("/organisations/{}", api.post("/organisations", json!({"name": "Greedy"})).await?["id"]);
    api.post(&format!("{organisation}/domains"), json!({"name": "example.com", "granted": true})).await?;
    let key = api.post(&format!("{organisation}/keys"), json!({"scope": "send"})).await?;
    let greedy = Api { key: key["key"].as_str().unwrap_or_default().into(), ..api.clone() };
    http_client::feed(&greedy, 0..100_000, 25, json!({"text_body": "Mine first", "priority": i32::MAX})).await?;
    print_row(
        "the same, with 100,000 of another organisation waiting at top priority",
        resets(api, &sink, 300_000).await?,
    );
    println!("\nIdle, it takes {:.1}% of a core.", idle * 100.0);
    Ok(())
}

/// Sends resets at random moments, one at a time, and returns how long each took to reach the sink.
async fn resets(api: &Api, sink: &Sink, first: usize) -> anyhow::Result<Vec<Duration>> {
    sink.tally().watch_from = Some(first);
    let mut times = Vec::new();
    for number in first..first + RESETS {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..200))).await;
        let began = Instant::now();
        http_client::feed(api, number..number + 1, 1, json!({"text_body": "Your reset link"})).await?;
        while !sink.tally().watched.contains_key(&number) {
            anyhow::ensure!(began.elapsed() < Duration::from_secs(30), "a reset is stuck");
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        times.push(sink.tally().watched[&number] - began);
    }
    Ok(times)
}

pub fn print_row(name: &str, mut times: Vec<Duration>) {
    times.sort();
    let at = |share: usize| {
        times.get(times.len().saturating_sub(1) * share / 100).map_or(0.0, |time| time.as_secs_f64() * 1000.0)
    };
    println!("| {name} | {:.1} ms | {:.1} ms | {:.1} ms |", at(50), at(99), at(100));
}
