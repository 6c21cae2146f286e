//! The command line.

mod backups;
mod bounces;
mod client;
mod demo;
mod doctor;
mod import;
mod password;
mod send;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use crate::app::App;
use crate::clock::Clock;
use crate::mail::Address;
use crate::server::Server;
use crate::settings::{self, LogFormat, Settings};
use crate::tenancy::organisations;
use crate::text::Name;

const CONFIG_VARIABLE: &str = "POSTRIDER_CONFIG";

/// A self-hosted e-mail sending server that never mails a reader twice
#[derive(Parser)]
#[command(name = "postrider", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Try it: a real server in a temporary folder, sending to an inbox of its own
    Demo(demo::Demo),
    /// Make the database, the operator and the first organisation
    Init(Init),
    /// Run the server
    Serve(Configured),
    /// Import a file of readers into a running server
    Import(import::Import),
    /// Send an issue through a running server, and follow it
    Send(send::Send),
    /// Check the database, the accounts and the domains, and say what to mend
    Doctor(Configured),
    /// Write the database to one file, while the server runs
    Backup(backups::Backup),
    /// Put a backup into an empty data folder or database, with sending paused
    Restore(backups::Restore),
    /// Move a stopped server from SQLite to PostgreSQL
    CopyTo(backups::CopyTo),
    /// Print a link with which someone chooses a new password for the admin
    ResetPassword(password::ResetPassword),
    /// Say what kind of bounce each file is, as a line of JSON
    InspectBounce(bounces::InspectBounce),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

/// The commands that open the database themselves, and so take settings.
const CONFIGURED: &[&str] = &["init", "serve", "doctor", "backup", "restore", "copy-to", "reset-password"];

#[derive(Args)]
struct Configured {
    /// Settings file; postrider.toml if there is one
    #[arg(long, env = CONFIG_VARIABLE)]
    config: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Args)]
struct Init {
    /// The operator's address, which gets summaries and alerts
    #[arg(long)]
    email: Address,
    /// The first organisation's name; the address's domain unless given
    #[arg(long)]
    name: Option<String>,
    /// Print the key and the organisation's id as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    configured: Configured,
}

pub fn main() -> ExitCode {
    let result = parse().and_then(|command| tokio::runtime::Runtime::new()?.block_on(run(command)));
    if let Err(error) = &result {
        eprintln!("error: {error:#}");
    }
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Parses twice: once to learn which settings file to read, and again with its values as defaults.
fn parse() -> anyhow::Result<Command> {
    let first = Cli::command().ignore_errors(true).get_matches();
    let mut command = Cli::command();
    if let Some((name, matches)) = first.subcommand().filter(|(name, _)| CONFIGURED.contains(name)) {
        let usual = Some(PathBuf::from("postrider.toml")).filter(|path| path.exists());
        let mut values = Vec::new();
        if let Some(path) = matches.get_one::<PathBuf>("config").or(usual.as_ref()) {
            let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            values = settings::file_values(&text).with_context(|| path.display().to_string())?;
        }
        command = command.mut_subcommand(name, |command| Settings::with_sources(command, &values));
    }
    Ok(Cli::from_arg_matches(&command.get_matches())?.command)
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Demo(demo) => demo.run().await,
        Command::Init(init) => init.run().await,
        Command::Serve(configured) => serve(configured.settings).await,
        Command::ResetPassword(reset) => reset.run().await,
        Command::Import(import) => import.run().await,
        Command::Send(send) => send.run().await,
        Command::Doctor(configured) => doctor::run(configured.settings).await,
        Command::Backup(backup) => backup.run().await,
        Command::Restore(restore) => restore.run().await,
        Command::CopyTo(copy) => copy.run().await,
        Command::InspectBounce(inspect) => inspect.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "postrider", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
    }
}

impl Init {
    async fn run(self) -> anyhow::Result<()> {
        let name = Name::try_from(self.name.unwrap_or(self.email.domain().into()));
        let name = name.map_err(|cause| anyhow::anyhow!("--name {cause}"))?;
        let app = App::open(self.configured.settings, Clock::default()).await?;
        let founded = organisations::found(&app, name, self.email).await;
        app.store.close().await;
        let founded = founded?;
        if self.json {
            println!("{}", serde_json::to_string(&founded)?);
        } else {
            println!("Postrider is set up. This is the operator's API key, which is shown only now:\n");
            println!(
                "    export POSTRIDER_API_KEY={}\n\nStart the server with `postrider serve`. It prints your link to the admin.",
                founded.api_key
            );
        }
        Ok(())
    }
}

async fn serve(settings: Settings) -> anyhow::Result<()> {
    start_logging(&settings)?;
    warn_of_unknown_variables();
    // The usual soft limit of 1,024 would let clients' connections crowd out those to the providers.
    if let Err(error) = rlimit::increase_nofile_limit(16_384) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let stop = stop_signal()?;
    let server = Server::start(settings, Clock::default()).await?;
    if let Some(address) = server.app.settings.smtp_listen {
        tracing::info!("taking SMTP submission on {address}");
    }
    tracing::info!("listening on http://{}", server.app.settings.listen);
    if let Some(step) = crate::identity::first_step(&server.app).await? {
        tracing::warn!("{step}");
    }
    if let Some(reason) = crate::operations::hold::state(&server.app.store).await?.paused {
        tracing::warn!("sending is paused, because {reason}; POST /api/v1/sending/resume lets it go on");
    }
    stop.await;
    tracing::info!("stopping");
    server.stop().await;
    Ok(())
}

fn start_logging(settings: &Settings) -> anyhow::Result<()> {
    let filter = EnvFilter::try_new(&settings.log).with_context(|| format!("log cannot be {:?}", settings.log))?;
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match settings.log_format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).with_target(false).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    Ok(())
}

/// Only a warning, since platforms such as Kubernetes invent variables from a service's name.
fn warn_of_unknown_variables() {
    let mut known: Vec<_> = Settings::keys().iter().map(|key| Settings::variable(key)).collect();
    known.extend([CONFIG_VARIABLE, client::URL_VARIABLE, client::KEY_VARIABLE].map(String::from));
    for (name, _) in std::env::vars_os() {
        let name = name.to_string_lossy().into_owned();
        if name.starts_with("POSTRIDER_") && !known.contains(&name) {
            tracing::warn!("{name} is not a setting, and is ignored");
        }
    }
}

/// Listens for SIGTERM and SIGINT from now on, and returns the wait for the first.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
