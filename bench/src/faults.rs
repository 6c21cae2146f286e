//! Sends issues and messages while everything around the server goes wrong, and then holds the ledger
//! against what the relay got.
//!
//! The seed decides which faults come in which order. Where each one hits is up to the machine.

mod database;
mod disk;
mod havoc;
mod traffic;
mod verdict;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::product::{Installation, Setup, free_address};
use crate::sink::Sink;
use database::Postgres;
use disk::Disk;
use havoc::Havoc;
use traffic::Traffic;

/// The relay refuses one address in this many as dead.
const DEAD_EVERY: usize = 997;
/// Only waits are shortened, so that a thousand faults fit in minutes.
const SETTINGS: [(&str, &str); 6] = [
    ("NODE_TIMEOUT", "2s"),
    ("PROBE_INTERVAL", "10ms"),
    ("RETRY_BASE", "100ms"),
    ("THROTTLE_WAITS", "200ms,400ms"),
    ("FINAL_TIMEOUT", "1s"),
    ("LOG", "off"),
];

#[derive(clap::Args)]
pub struct Options {
    /// It goes on until there have been this many faults
    #[arg(long, default_value = "1000")]
    faults: usize,
    /// and this many deliveries
    #[arg(long, default_value = "1000000")]
    deliveries: usize,
    /// With more than one, it starts a PostgreSQL of its own
    #[arg(long, default_value = "1", value_parser = clap::value_parser!(u8).range(1..10))]
    nodes: u8,
    #[arg(long, default_value = "1")]
    seed: u64,
    /// Leave out the full disk, which is a small file system that only root can mount
    #[arg(long)]
    no_disk: bool,
}

pub async fn run(setup: &Setup, options: Options) -> anyhow::Result<()> {
    anyhow::ensure!(setup.postgres.is_none(), "this run stops its database, so it takes none of yours; use --nodes");
    let (disk, sink) = (Disk::new(!options.no_disk).await?, Sink::start(Duration::ZERO).await?);
    sink.tally().dead_every = Some(DEAD_EVERY);
    let postgres = if options.nodes > 1 { Some(Postgres::start(disk.path()).await?) } else { None };
    let setup = Setup { binary: setup.binary.clone(), postgres: postgres.as_ref().map(Postgres::url) };
    let folder = disk.path().join("data").display().to_string();
    let mut installation = Installation::new(&setup, &[&SETTINGS[..], &[("DATA_DIR", &folder)]].concat()).await?;
    if let Some(postgres) = &postgres {
        installation.reach_database_through(postgres.cable.address)?;
    }
    let mut nodes = Vec::new();
    for _ in 0..options.nodes {
        nodes.push(installation.serve_at(free_address()?).await?);
    }
    nodes[0].api.account(sink.url(), json!("unlimited")).await?;

    let began = Instant::now();
    let traffic = Arc::new(Traffic::new(nodes.iter().map(|node| node.api.clone()).collect(), options.deliveries));
    let mut havoc = Havoc {
        installation: &installation,
        nodes,
        sink: &sink,
        disk: &disk,
        postgres: postgres.as_ref(),
        done: Default::default(),
    };
    let wreak = async {
        let mut random = fastrand::Rng::with_seed(options.seed);
        for number in 0..options.faults {
            // Spread over the deliveries, but also landing while those stand still.
            let (due, waiting) = (options.deliveries * number / options.faults, Instant::now());
            while sink.tally().total < due && waiting.elapsed() < Duration::from_secs(2) {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            tokio::time::sleep(Duration::from_millis(random.u64(10..80))).await;
            havoc.strike(&mut random).await?;
        }
        sink.tally().trouble = None;
        traffic.wind_down();
        anyhow::Ok(())
    };
    let ((), sent) = tokio::try_join!(wreak, traffic.clone().run())?;

    println!("{} faults on {} node(s) in {:.0?}: {:?}", options.faults, options.nodes, began.elapsed(), havoc.done);
    verdict::judge(&havoc.nodes[0].api, &sink, &sent).await
}
