//! Rates from the first call until the sink has the last message, as one table.

use std::path::Path;
use std::time::{Duration, Instant};

use encodify::base64::STANDARD;
use serde_json::json;

use crate::postfix::Postfix;
use crate::product::{Installation, Node, Setup, free_address};
use crate::signing::{self, NameServer};
use crate::sink::Sink;
use crate::{content, http_client, ses, smtp_client};

/// How long a provider at a distance makes each reply wait.
const FAR: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Options {
    /// Only the rows whose names have one of these words
    only: Vec<String>,
    /// Leave Postfix out, and with it the ratios
    #[arg(long)]
    no_postfix: bool,
    /// Multiplies the number of messages in each row
    #[arg(long, default_value = "1")]
    scale: f64,
}

#[derive(Clone, Copy, PartialEq)]
struct Load {
    bytes: usize,
    delay: Duration,
}

#[derive(Clone, Copy)]
enum Work {
    /// Shows what the sink can take.
    Bare,
    Issue,
    SecuredIssue,
    SignedIssue,
    SesIssue,
    /// A provider says of each copy of an issue that it was delivered, or of one in fifty that it bounced.
    Events,
    Http,
    Smtp,
}

const LARGE: Load = Load { bytes: 30_000, delay: Duration::ZERO };
const SMALL: Load = Load { bytes: 4000, ..LARGE };
const LARGE_FAR: Load = Load { delay: FAR, ..LARGE };

const ROWS: &[(&str, Work, Load, usize)] = &[
    ("a client that stores nothing, 30 KB", Work::Bare, LARGE, 50_000),
    ("an issue, 30 KB", Work::Issue, LARGE, 100_000),
    ("an issue, 30 KB, to a relay 20 ms away", Work::Issue, LARGE_FAR, 10_000),
    ("an issue, 30 KB, over TLS", Work::SecuredIssue, LARGE, 50_000),
    ("an issue, 30 KB, signed with DKIM", Work::SignedIssue, LARGE, 20_000),
    ("an issue, 30 KB, through SES's API", Work::SesIssue, LARGE, 40_000),
    ("events from a provider, one HTTP call each", Work::Events, SMALL, 40_000),
    ("messages, 4 KB, one HTTP call each", Work::Http, SMALL, 40_000),
    ("messages, 4 KB, over SMTP submission", Work::Smtp, SMALL, 40_000),
];

struct Measured {
    rate: f64,
    kilobytes: f64,
    /// The server's time for each message, and its peak megabytes.
    cost: Option<(Duration, f64)>,
}

pub async fn run(setup: &Setup, options: Options) -> anyhow::Result<()> {
    println!(
        "| work | KB each | a second | yardstick | ratio | CPU each | peak memory |\n|---|---|---|---|---|---|---|"
    );
    let mut yardsticks: Vec<(Load, f64)> = Vec::new();
    for &(name, work, load, count) in ROWS {
        if !options.only.is_empty() && !options.only.iter().any(|word| name.contains(word)) {
            continue;
        }
        let yardstick = match (work, yardsticks.iter().find(|(known, _)| *known == load)) {
            (Work::SignedIssue, _) => Some(("bare RSA", signing::bare_rate()?)),
            (Work::SecuredIssue | Work::SesIssue | Work::Events, _) => None,
            _ if options.no_postfix => None,
            (_, Some((_, rate))) => Some(("Postfix", *rate)),
            (_, None) => Some(("Postfix", yardsticks.push_mut((load, postfix(load).await?.rate)).1)),
        };
        let count = (count as f64 * options.scale) as usize;
        let authority = tempfile::NamedTempFile::new()?;
        let sink = match work {
            Work::SecuredIssue => {
                let (sink, certificate) = Sink::secured().await?;
                std::fs::write(&authority, certificate)?;
                sink
            }
            Work::SesIssue => Sink::speaking(ses::converse).await?,
            _ => Sink::start(load.delay).await?,
        };
        let Measured { rate, kilobytes, cost } = match work {
            Work::Bare => measure(&sink, count, None, smtp_client::feed(sink.address, count, load.bytes, None)).await?,
            Work::Issue | Work::SecuredIssue | Work::SignedIssue | Work::SesIssue | Work::Events => {
                issue(setup, &sink, count, load, work, authority.path()).await?
            }
            Work::Http | Work::Smtp => messages(setup, &sink, count, load, work).await?,
        };
        let ratio =
            yardstick.map_or(" | ".into(), |(name, theirs)| format!("{name}, {theirs:.0} | {:.2} x", rate / theirs));
        let cost = cost.map_or(" | ".into(), |(cpu, peak)| format!("{} µs | {peak:.0} MB", cpu.as_micros()));
        println!("| {name} | {kilobytes:.1} | {rate:.0} | {ratio} | {cost} |");
    }
    Ok(())
}

/// Times `start` and all that follows from it, until the sink has `count` messages, one each.
async fn measure(
    sink: &Sink,
    count: usize,
    node: Option<&Node>,
    start: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<Measured> {
    let cpu_before = node.map(Node::cpu).transpose()?.unwrap_or_default();
    let began = Instant::now();
    start.await?;
    let took = sink.reach(count).await? - began;
    sink.check_once_each(count)?;
    let cost =
        node.map(|node| anyhow::Ok(((node.cpu()? - cpu_before) / count as u32, node.peak_megabytes()?))).transpose()?;
    Ok(Measured {
        rate: count as f64 / took.as_secs_f64(),
        kilobytes: sink.tally().bytes as f64 / count as f64 / 1000.0,
        cost,
    })
}

async fn postfix(load: Load) -> anyhow::Result<Measured> {
    let sink = Sink::start(load.delay).await?;
    let postfix = Postfix::start(sink.address)?;
    let count = if load.delay.is_zero() { 5000 } else { 3000 };
    measure(&sink, count, None, smtp_client::feed(postfix.address, count, load.bytes, None)).await
}

/// `authority` has the sink's certificate, if it has one.
async fn issue(
    setup: &Setup,
    sink: &Sink,
    count: usize,
    load: Load,
    work: Work,
    authority: &Path,
) -> anyhow::Result<Measured> {
    let (name_server, address) = NameServer::start().await?;
    let (name, value) = match work {
        Work::SecuredIssue => ("TLS_CA_FILE", authority.display().to_string()),
        _ => ("DNS_SERVER", address.to_string()),
    };
    let installation = Installation::new(setup, &[(name, &value)]).await?;
    let node = installation.serve().await?;
    let mut account = json!({"name": "Sink", "url": sink.url(), "rate": "unlimited"});
    match work {
        Work::SecuredIssue => account["url"] = json!(format!("smtps://{}", sink.address)),
        Work::SignedIssue => name_server.verify(&node.api).await?,
        Work::SesIssue => {
            account["url"] = json!(format!("ses://KEY:SECRET@eu-west-1?endpoint=http://{}", sink.address));
            account["events"] = json!({"provider": "ses", "key": "arn:aws:sns:eu-west-1:1:bench"});
        }
        Work::Events => {
            account["events"] = json!({"provider": "postmark", "key": node.api.key});
            sink.tally().kept = Some(Vec::new());
        }
        _ => {}
    }
    node.api.post("/accounts", account).await?;
    let issue = node.api.draft(&node.api.newsletter(content::csv(count)).await?, load.bytes).await?;
    let press = async { node.api.post(&format!("{issue}/send"), json!({})).await.map(drop) };
    let sending = measure(sink, count, Some(&node), press).await?;
    let Some(copies) = sink.tally().kept.take() else { return Ok(sending) };
    let copies = String::from_utf8(copies)?;
    let marks = copies.split("X-Postrider-Id: ").skip(1).filter_map(|rest| rest.lines().next());
    events(&node, &issue, marks.map(String::from).collect(), count).await
}

/// `marks` are what the copies are known by.
async fn events(node: &Node, issue: &str, marks: Vec<String>, count: usize) -> anyhow::Result<Measured> {
    let event = move |number: usize| {
        let (kind, mark) = (if number.is_multiple_of(50) { "Bounce" } else { "Delivery" }, &marks[number]);
        json!({"RecordType": kind, "Type": "HardBounce", "Details": "550 5.1.1 no such user", "Metadata": {"postrider_id": mark}}).to_string()
    };
    let (login, kilobytes) =
        (format!("Basic {}", STANDARD.encode(format!("bench:{}", node.api.key))), event(1).len() as f64 / 1000.0);
    let (cpu_before, began) = (node.cpu()?, Instant::now());
    http_client::post_each(&node.api, "/hooks/1", &login, 0..count, smtp_client::CLIENTS, event).await?;
    let (rate, cpu) = (count as f64 / began.elapsed().as_secs_f64(), (node.cpu()? - cpu_before) / count as u32);
    let report = node.api.get(&format!("{issue}/report")).await?;
    let bounces = count.div_ceil(50);
    anyhow::ensure!(
        report["hard_bounces"] == bounces && report["delivered"] == count - bounces,
        "events are missing: {report}"
    );
    Ok(Measured { rate, kilobytes, cost: Some((cpu, node.peak_megabytes()?)) })
}

async fn messages(setup: &Setup, sink: &Sink, count: usize, load: Load, door: Work) -> anyhow::Result<Measured> {
    let smtp = free_address()?;
    let installation = Installation::new(setup, &[("SMTP_LISTEN", &smtp.to_string())]).await?;
    let node = installation.serve().await?;
    node.api.account(sink.url(), json!("unlimited")).await?;
    let login = smtp_client::login(&node.api.key);
    let feed = async {
        match door {
            Work::Smtp => smtp_client::feed(smtp, count, load.bytes, Some(login)).await,
            _ => http_client::feed(
                &node.api,
                0..count,
                smtp_client::CLIENTS,
                json!({"text_body": content::text(load.bytes)}),
            )
            .await
            .map(drop),
        }
    };
    measure(sink, count, Some(&node), feed).await
}
