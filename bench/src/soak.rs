//! A steady mix of issues, messages, imports and reading, to see whether memory stays flat.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::product::{Installation, Setup};
use crate::sink::Sink;
use crate::{content, http_client};

const ROUND: Duration = Duration::from_secs(5);
const READERS: usize = 1000;
const MESSAGES: usize = 250;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value = "30")]
    minutes: u64,
}

pub async fn run(setup: &Setup, Options { minutes }: Options) -> anyhow::Result<()> {
    let (sink, hooks) = (Sink::start(Duration::ZERO).await?, Sink::speaking(crate::wide::count_calls).await?);
    let installation = Installation::new(setup, &[]).await?;
    let node = installation.serve().await?;
    let api = &node.api;
    api.account(sink.url(), json!("unlimited")).await?;
    api.post("/webhooks", json!({"url": format!("http://{}", hooks.address)})).await?;
    api.post("/templates", json!({"name": "receipt", "subject": "Receipt", "html": "<p>Thank you, {{ name }}</p>"}))
        .await?;

    let (began, mut samples) = (Instant::now(), Vec::new());
    while began.elapsed() < Duration::from_secs(60 * minutes) {
        let next = Instant::now() + ROUND;
        let issue = api.draft(&api.newsletter(content::csv(READERS)).await?, 30_000).await?;
        api.post(&format!("{issue}/send"), json!({})).await?;
        http_client::feed(api, 0..MESSAGES - 10, 5, json!({"text_body": content::text(4000)})).await?;
        http_client::feed(api, 0..10, 2, json!({"template": "receipt", "data": {"name": "Ana"}, "track": true}))
            .await?;
        for path in [&format!("{issue}/report"), &format!("{issue}/recipients"), "/messages"] {
            api.get(path).await?;
        }
        sink.reach((samples.len() + 1) * (READERS + MESSAGES)).await?;
        samples.push(node.megabytes("VmRSS")?);
        tokio::time::sleep_until(next.into()).await;
    }

    let means: Vec<f64> =
        samples.chunks(samples.len().div_ceil(6)).map(|part| part.iter().sum::<f64>() / part.len() as f64).collect();
    println!(
        "{} deliveries in {minutes} minutes. Mean memory in each sixth of that, in MB: {means:.1?}",
        sink.tally().total
    );
    // The first two sixths fill the caches, each of which has a bound.
    anyhow::ensure!(means.last() <= means.get(2).map(|settled| settled * 1.05).as_ref(), "memory keeps growing");
    Ok(())
}
