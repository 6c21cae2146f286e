//! Imports, freezes and sends a long list, and times single messages beside the first two.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::product::{Api, Installation, Setup};
use crate::sink::Sink;
use crate::{content, http_client, latency};

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value = "1000000")]
    readers: usize,
    /// Also wait until the sink has every copy
    #[arg(long)]
    send: bool,
}

pub async fn run(setup: &Setup, Options { readers, send }: Options) -> anyhow::Result<()> {
    let (sink, side) = (Sink::start(Duration::ZERO).await?, Sink::start(Duration::ZERO).await?);
    let installation = Installation::new(setup, &[]).await?;
    let node = installation.serve().await?;
    let api = &node.api;
    api.account(sink.url(), json!("unlimited")).await?;
    let account = api.account(side.url(), json!("unlimited")).await?["id"].take();
    let csv = content::csv(readers);

    let (newsletter, importing, during_import) = beside(api, &account, api.newsletter(csv)).await?;
    println!("{readers} readers: imported in {importing:.1?}, peak memory {:.0} MB", node.peak_megabytes()?);
    let issue = api.draft(&newsletter, 30_000).await?;
    let pressed = Instant::now();
    api.post(&format!("{issue}/send"), json!({})).await?;
    let press = pressed.elapsed();
    let (_, freezing, during_freeze) = beside(api, &account, sink.reach(1)).await?;
    println!(
        "Send answered in {press:.1?}; frozen and first copy out in {freezing:.1?}, peak memory {:.0} MB",
        node.peak_megabytes()?
    );
    if send {
        let took = sink.reach(readers).await? - pressed;
        sink.check_once_each(readers)?;
        println!("all sent in {took:.1?}, peak memory {:.0} MB", node.peak_megabytes()?);
    }
    println!("\n| what | p50 | p99 | worst |\n|---|---|---|---|");
    latency::print_row("an enqueue during the import", during_import);
    latency::print_row("an enqueue during the freeze", during_freeze);
    Ok(())
}

/// Runs `work` while one client enqueues 20 messages a second. Returns its result, its time and theirs.
async fn beside<T>(
    api: &Api,
    account: &serde_json::Value,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<(T, Duration, Vec<Duration>)> {
    let (began, mut times) = (Instant::now(), Vec::new());
    let enqueue = async {
        loop {
            times.extend(
                http_client::feed(api, 0..1, 1, json!({"text_body": "Your reset link", "account_id": account})).await?,
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let result = tokio::select! {
        result = work => result,
        failure = enqueue => failure,
    };
    Ok((result?, began.elapsed(), times))
}
