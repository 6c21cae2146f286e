//! Benchmarks and crash runs for the `postrider` binary, all on loopback.
//!
//! Every run checks that the sink got each message exactly once, so a figure cannot come from
//! skipped work. Machines are noisy: only ratios within one run mean much.

mod admin;
mod content;
mod crash;
mod faults;
mod http_client;
mod latency;
mod limits;
mod list;
mod pace;
mod postfix;
mod product;
mod ses;
mod signing;
mod sink;
mod smtp_client;
mod soak;
mod speed;
mod wide;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(about)]
struct Cli {
    /// The binary to measure; the postrider beside this program unless given
    #[arg(long, global = true)]
    binary: Option<PathBuf>,
    /// A PostgreSQL server on which databases may be made; SQLite unless given
    #[arg(long, global = true)]
    postgres: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure rates, beside a private Postfix and a client that stores nothing
    Speed(speed::Options),
    /// Measure how long single messages take, alone and beside other work
    Latency,
    /// Time the other features, each at a usual size and at ten times that
    Wide(wide::Options),
    /// Import and freeze a million readers
    List(list::Options),
    /// Time every page of the admin beside a million readers and ten million deliveries
    Admin(admin::Options),
    /// Kill the server again and again during a send, and compare the sink with its report
    Crash(crash::Options),
    /// Send while nodes, the database, the disk and the relay fail, and compare the relay with the ledger
    Faults(faults::Options),
    /// Measure how well three nodes keep to one rate
    Pace(pace::Options),
    /// Try input just below and just past each limit
    Limits(limits::Options),
    /// Watch memory under a long, mixed load
    Soak(soak::Options),
}

// One thread, so that the sink and the clients leave as much of the machine as they can.
#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let cli = Cli::parse();
    let binary = match cli.binary {
        Some(binary) => binary,
        None => std::env::current_exe()?.with_file_name("postrider"),
    };
    anyhow::ensure!(binary.exists(), "there is no {}; run `cargo build --release --workspace`", binary.display());
    let setup = product::Setup { binary, postgres: cli.postgres };
    match cli.command {
        Command::Speed(options) => speed::run(&setup, options).await,
        Command::Latency => latency::run(&setup).await,
        Command::Wide(options) => wide::run(&setup, options).await,
        Command::List(options) => list::run(&setup, options).await,
        Command::Admin(options) => admin::run(&setup, options).await,
        Command::Crash(options) => crash::run(&setup, options).await,
        Command::Faults(options) => faults::run(&setup, options).await,
        Command::Pace(options) => pace::run(&setup, options).await,
        Command::Limits(options) => limits::run(&setup, options).await,
        Command::Soak(options) => soak::run(&setup, options).await,
    }
}
