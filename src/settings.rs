//! Every setting, defined once.
//!
//! Each field below is a flag (`--batch-size`), a variable (`POSTRIDER_BATCH_SIZE`) and a key in
//! `postrider.toml` (`batch_size`), which win over each other in that order. The file's values
//! are installed as the flags' defaults, so all three pass through the same parsers.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::{ArgAction, Args, Command, FromArgMatches, ValueEnum, value_parser};
use ipnet::IpNet;
use url::Url;

use crate::mail::Mailbox;

pub const MIN_RATE: f64 = 0.001;
pub const MAX_RATE: f64 = 1_000_000.0;

#[derive(Clone, Args)]
#[command(next_help_heading = "Settings")]
pub struct Settings {
    /// Folder for the SQLite database and the generated secret key
    #[arg(long, default_value = "./postrider-data")]
    pub data_dir: PathBuf,

    /// A postgres:// URL; without it, SQLite in the data folder
    #[arg(long, hide_env_values = true, hide_default_value = true)]
    pub database_url: Option<String>,

    /// Text of 32 characters or more, the same on every node; without it, one is kept in the data folder
    #[arg(long, hide_env_values = true, hide_default_value = true)]
    pub secret_key: Option<String>,

    /// Address and port for HTTP
    #[arg(long, default_value = "127.0.0.1:8725")]
    pub listen: SocketAddr,

    /// Where readers reach this server; without it, the listening address
    #[arg(long, value_parser = web_url)]
    pub public_url: Option<Url>,

    /// Addresses or networks of the proxies in front of this server; without it, one hop from any private address
    #[arg(long, value_parser = networks, hide_short_help = true)]
    pub trusted_proxies: Option<Networks>,

    /// Address and port for SMTP submission and for bounces; without it, none
    #[arg(long)]
    pub smtp_listen: Option<SocketAddr>,

    /// PEM certificate chain for STARTTLS on submission; without it, passwords are taken on loopback only
    #[arg(long, hide_short_help = true)]
    pub smtp_tls_cert: Option<PathBuf>,

    /// PEM private key of that certificate
    #[arg(long, hide_short_help = true)]
    pub smtp_tls_key: Option<PathBuf>,

    /// Send issues and marketing although the public URL is not public https
    #[arg(long, default_value = "false", action = ArgAction::Set, hide_short_help = true)]
    pub allow_private_links: bool,

    /// Sender of summaries and alerts; without it, the newsletter's sender
    #[arg(long, hide_short_help = true)]
    pub system_from: Option<Mailbox>,

    /// Start with all sending paused, until an operator resumes it
    #[arg(long, default_value = "false", action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true", hide_short_help = true)]
    pub paused: bool,

    /// Hand-overs at once on this node
    #[arg(long, default_value = "25", value_parser = value_parser!(u16).range(1..=1000))]
    pub concurrency: u16,

    /// Whether organisations take turns, or all mail goes by priority and age alone
    #[arg(long, default_value = "fair", hide_short_help = true)]
    pub queue_order: QueueOrder,

    /// Readers in one batch of an issue
    #[arg(long, default_value = "200", value_parser = value_parser!(u16).range(1..=10_000), hide_short_help = true)]
    pub batch_size: u16,

    /// Recipients a second through a shared account that has no rate of its own
    #[arg(long, default_value = "12", value_parser = rate, hide_short_help = true)]
    pub shared_rate: f64,

    /// Recipients a second through an organisation's account that has no rate of its own
    #[arg(long, default_value = "10", value_parser = rate, hide_short_help = true)]
    pub own_rate: f64,

    /// Waits before each further attempt at an issue's throttled batch or deferred reader
    #[arg(long, default_value = "30s,2m", value_parser = waits, hide_short_help = true)]
    pub throttle_waits: Waits,

    /// First wait before a deferred message is tried again; it doubles up to 4 hours
    #[arg(long, default_value = "30s", value_parser = duration, hide_short_help = true)]
    pub retry_base: Duration,

    /// How long a deferred message is tried
    #[arg(long, default_value = "4d", value_parser = duration, hide_short_help = true)]
    pub retry_for: Duration,

    /// First wait before a paused account is probed; it doubles up to twelve times that
    #[arg(long, default_value = "5s", value_parser = duration, hide_short_help = true)]
    pub probe_interval: Duration,

    /// How long after its send an issue's report is mailed
    #[arg(long, default_value = "24h", value_parser = duration, hide_short_help = true)]
    pub report_delay: Duration,

    /// How overdue a scheduled issue may be and still go without asking
    #[arg(long, default_value = "6h", value_parser = duration, hide_short_help = true)]
    pub schedule_grace: Duration,

    /// How long the bodies of finished messages, webhooks' logs and imports' rejected rows are kept
    #[arg(long, default_value = "90d", value_parser = age, hide_short_help = true)]
    pub keep_bodies: Duration,

    /// How long finished deliveries, their attempts and events, and the audit trail are kept; without it, for ever
    #[arg(long, value_parser = age, hide_short_help = true)]
    pub keep_history: Option<Duration>,

    /// How long an HTTP client may be silent; an SMTP client gets ten times that
    #[arg(long, default_value = "30s", value_parser = duration, hide_short_help = true)]
    pub client_timeout: Duration,

    /// Silence after which another node's work is taken over
    #[arg(long, default_value = "15s", value_parser = duration, hide_short_help = true)]
    pub node_timeout: Duration,

    /// Longest wait for a provider to accept a connection and greet
    #[arg(long, default_value = "30s", value_parser = duration, hide_short_help = true)]
    pub connect_timeout: Duration,

    /// Longest wait for the answer to an SMTP command
    #[arg(long, default_value = "60s", value_parser = duration, hide_short_help = true)]
    pub command_timeout: Duration,

    /// Longest wait for the answer to the final dot
    #[arg(long, default_value = "10m", value_parser = duration, hide_short_help = true)]
    pub final_timeout: Duration,

    /// Longest wait for hand-overs in flight when stopping
    #[arg(long, default_value = "30s", value_parser = duration, hide_short_help = true)]
    pub shutdown_timeout: Duration,

    /// Name to greet providers with; without it, the public URL's host or this end's address
    #[arg(long, value_parser = host_name, hide_short_help = true)]
    pub ehlo_name: Option<String>,

    /// PEM file of certificate authorities to trust for providers, beside the system's
    #[arg(long, hide_short_help = true)]
    pub tls_ca_file: Option<PathBuf>,

    /// Address and port of the DNS server for senders' domains and for hosts that no operator entered; without it, the system's
    #[arg(long, hide_short_help = true)]
    pub dns_server: Option<SocketAddr>,

    /// What to log: a level, or a filter such as info,postrider::queue=debug
    #[arg(long, default_value = "info")]
    pub log: String,

    /// How to write the log
    #[arg(long, default_value = "text", hide_short_help = true)]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum QueueOrder {
    Fair,
    Strict,
}

#[derive(Clone)]
pub struct Waits(Vec<Duration>);

impl Waits {
    /// The wait that follows `earlier` others, if any is left.
    pub fn after(&self, earlier: i64) -> Option<Duration> {
        self.0.get(usize::try_from(earlier).ok()?).copied()
    }
}

#[derive(Clone)]
pub struct Networks(Vec<IpNet>);

impl Networks {
    pub fn contain(&self, address: IpAddr) -> bool {
        self.0.iter().any(|network| network.contains(&address))
    }
}

impl Settings {
    /// The key of every setting.
    pub fn keys() -> Vec<String> {
        Self::command().get_arguments().map(|arg| arg.get_id().to_string()).collect()
    }

    /// The variable that stands for `key`.
    pub fn variable(key: &str) -> String {
        format!("POSTRIDER_{}", key.to_uppercase())
    }

    /// The defaults with the given TOML laid over them, whatever the environment says.
    pub fn from_toml(text: &str) -> anyhow::Result<Self> {
        let command = with_defaults(Self::command(), &file_values(text)?);
        Ok(Self::from_arg_matches(&command.try_get_matches_from([""])?)?)
    }

    /// Makes a command that takes these settings read their variables, and then the given file.
    pub fn with_sources(command: Command, file: &[(String, String)]) -> Command {
        let with_variable = |command: Command, key: &String| command.mut_arg(key, |arg| arg.env(Self::variable(key)));
        Self::keys().iter().fold(with_defaults(command, file), with_variable)
    }

    /// What every link in a mail starts with. It has no trailing slash.
    pub fn public_base(&self) -> String {
        match &self.public_url {
            Some(url) => url.as_str().trim_end_matches('/').into(),
            None if self.listen.ip().is_unspecified() => format!("http://127.0.0.1:{}", self.listen.port()),
            None => format!("http://{}", self.listen),
        }
    }

    /// The settings as flags, with their descriptions and defaults.
    pub fn command() -> Command {
        Self::augment_args(Command::new("settings"))
    }
}

/// The settings in a TOML file, each checked, as the text that its flag would take.
pub fn file_values(text: &str) -> anyhow::Result<Vec<(String, String)>> {
    let keys = Settings::keys();
    let mut values = Vec::new();
    for (key, value) in text.parse::<toml::Table>()? {
        if !keys.contains(&key) {
            bail!("unknown setting `{key}`; the settings are: {}", keys.join(", "));
        }
        let value = flag_text(&value);
        let flag = format!("--{}={value}", key.replace('_', "-"));
        if let Err(error) = Settings::command().try_get_matches_from(["", &flag]) {
            let cause = std::error::Error::source(&error).map_or(error.kind().to_string(), ToString::to_string);
            bail!("`{key}` cannot be {value:?}: {cause}");
        }
        values.push((key, value));
    }
    Ok(values)
}

fn flag_text(value: &toml::Value) -> String {
    match value {
        toml::Value::String(text) => text.clone(),
        toml::Value::Array(items) => items.iter().map(flag_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

fn with_defaults(command: Command, values: &[(String, String)]) -> Command {
    values.iter().fold(command, |command, (key, value)| command.mut_arg(key, |arg| arg.default_value(value)))
}

fn any_duration(text: &str) -> anyhow::Result<Duration> {
    humantime::parse_duration(text.trim()).ok().context("write a duration as 250ms, 30s, 2m or 24h")
}

fn duration(text: &str) -> anyhow::Result<Duration> {
    const YEAR: Duration = Duration::from_secs(366 * 24 * 3600);
    let duration = any_duration(text)?;
    anyhow::ensure!(!duration.is_zero() && duration <= YEAR, "must be above zero and at most a year");
    Ok(duration)
}

/// The least is a day, so that `6m` is never taken for six months.
fn age(text: &str) -> anyhow::Result<Duration> {
    Some(any_duration(text)?)
        .filter(|age| age.as_secs() >= 24 * 3600)
        .context("must be a day or more, such as 90d or 2y")
}

fn waits(text: &str) -> anyhow::Result<Waits> {
    text.split(',').map(duration).collect::<Result<_, _>>().map(Waits)
}

fn networks(text: &str) -> anyhow::Result<Networks> {
    let network = |text: &str| text.parse().or(text.parse::<IpAddr>().map(IpNet::from)).ok();
    let networks = text.split(',').map(str::trim).filter(|text| !text.is_empty()).map(network).collect::<Option<_>>();
    networks.map(Networks).context("write addresses or networks, such as 127.0.0.1,10.0.0.0/8")
}

fn rate(text: &str) -> anyhow::Result<f64> {
    let rate: f64 = text.parse()?;
    anyhow::ensure!((MIN_RATE..=MAX_RATE).contains(&rate), "must be between {MIN_RATE} and {MAX_RATE}");
    Ok(rate)
}

fn web_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("must start with https:// or http://")?;
    let plain = url.query().is_none() && url.fragment().is_none() && url.username().is_empty();
    anyhow::ensure!(plain && url.as_str().len() <= 500, "must be a plain address such as https://mail.example.com");
    Ok(url)
}

fn host_name(text: &str) -> anyhow::Result<String> {
    idna::domain_to_ascii_strict(text).ok().context("must be a host name such as mail.example.com")
}
