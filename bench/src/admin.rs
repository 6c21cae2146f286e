//! How long the admin's pages take beside a long history.
//!
//! The readers are imported, and the history is written straight into the database by `sqlite3` or
//! `psql`: ten issues to every reader over the last month, and a message for every tenth reader.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use reqwest::header::{COOKIE, SET_COOKIE};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::content;
use crate::latency::print_row;
use crate::product::{Api, Installation, Setup};
use crate::sink::Sink;

const ISSUES: i64 = 10;
const DAY: i64 = 24 * 3600 * 1_000_000;
const ROUNDS: usize = 10;
/// What a page says while a figure of it has never been counted.
const UNFINISHED: [&str; 4] = ["Counting…", "Searching…", "Checking…", "<dd>…"];

const PAGES: &str = "
    ?span=day ?span=week ?span=month /health /newsletters /newsletters/1 /newsletters/1/form /newsletters/1/settings
    /newsletters/1/readers /newsletters/1/readers?cursor=900000 /newsletters/1/readers?q=nobody /readers/7
    /newsletters/1/readers?status=pending /newsletters/1/segments /newsletters/1/segments/new /segments/1
    /newsletters/1/imports /imports/1 /issues/10 /issues/10/readers /issues/10/readers?status=failed
    /issues/10/readers?event=click /issues/11 /issues/11/send /search?q={reader} /search?q=nobody@example.org
    /messages /messages?status=sent /messages?status=sending-error /messages?status=expired /messages?tag=none
    /messages?to={reader} /messages?until:day=2020-01-01 /messages?since:day=2999-01-01 /messages/{message} /messages/new
    /templates /templates/edit?name=order_status /rules /accounts /accounts/1 /accounts/new /domains /suppressions
    /suppressions?reason=manual /bounces /webhooks /branding /members /keys /audit /organisations /organisations/1 /me";

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value = "1000000")]
    readers: usize,
}

pub async fn run(setup: &Setup, Options { readers }: Options) -> anyhow::Result<()> {
    // A port where nothing answers, so that the preflight's look-ups stay on this machine.
    let dns = std::net::UdpSocket::bind("127.0.0.1:0")?;
    let installation = Installation::new(setup, &[("DNS_SERVER", &dns.local_addr()?.to_string())]).await?;
    let secret = invitation(&installation).await?;
    let (node, sink) = (installation.serve().await?, Sink::start(Duration::ZERO).await?);
    let pages = furnish(&node.api, &sink, readers).await?;
    node.stop("TERM").await?;
    installation.sql(&history(readers))?;

    let node = installation.serve().await?;
    let (api, cookie) = (&node.api, sign_in(&node.api, &secret).await?);
    let visit = async |path: &str| {
        let began = Instant::now();
        let response = api.http.get(format!("{}/admin{path}", api.base)).header(COOKIE, &cookie).send().await?;
        ensure!(response.status() == 200, "{path} answered {}", response.status());
        Ok((response.text().await?, began.elapsed()))
    };
    let (mut first, mut later, mut waits) = (Vec::new(), Vec::new(), Vec::new());
    for path in &pages {
        let began = Instant::now();
        let (mut html, took) = visit(path).await?;
        first.push((took, path));
        while UNFINISHED.iter().any(|words| html.contains(words)) {
            ensure!(began.elapsed() < Duration::from_secs(600), "{path} never got its figures");
            tokio::time::sleep(Duration::from_millis(250)).await;
            let took;
            (html, took) = visit(path).await?;
            later.push((took, path));
        }
        waits.push((began.elapsed(), path));
    }
    for path in pages.iter().cycle().take(ROUNDS * pages.len()) {
        later.push((visit(path).await?.1, path));
    }
    let (report, _) = visit("/issues/10").await?;
    let total = format!("{} of {readers} sent", readers - readers / 100);
    ensure!(report.replace(',', "").contains(&total), "the report does not say {total}");

    println!("| what | p50 | p99 | worst |\n|---|---|---|---|");
    let times = |visits: &[(Duration, _)]| visits.iter().map(|(took, _)| *took).collect();
    print_row(&format!("each of {} admin pages, first after a start", pages.len()), times(&first));
    print_row("the same pages again, while large figures are counted", times(&later));
    for (what, mut times) in
        [("The slowest answers", [first, later].concat()), ("The longest waits for a first count", waits)]
    {
        times.sort_by_key(|(took, _)| std::cmp::Reverse(*took));
        println!("\n{what}:");
        times.iter().take(6).for_each(|(took, path)| println!("  {took:>8.1?}  /admin{path}"));
    }
    Ok(())
}

/// Makes one of each thing that the pages show, and returns their paths.
async fn furnish(api: &Api, sink: &Sink, readers: usize) -> anyhow::Result<Vec<String>> {
    api.account(sink.url(), json!("unlimited")).await?;
    let newsletter = api.newsletter(content::csv(readers)).await?;
    for _ in 0..=ISSUES {
        api.draft(&newsletter, 30_000).await?;
    }
    api.post(&format!("{newsletter}/segments"), json!({"name": "Keen", "filter": {"opened_within_days": 7}})).await?;
    let reader = api.get("/subscribers/10").await?["email"].as_str().context("no reader")?.to_string();
    let message =
        json!({"from": "shop@example.com", "to": reader, "subject": "Receipt", "text_body": "Thanks", "ready": false});
    let message = api.post("/messages", message).await?["external_id"].as_str().context("no message")?.to_string();
    Ok(PAGES.split_whitespace().map(|path| path.replace("{reader}", &reader).replace("{message}", &message)).collect())
}

/// Of each issue, one copy in a hundred has failed, a third were opened and a tenth of those clicked.
fn history(readers: usize) -> String {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
    let (start, failed) = (format!("{now} - {DAY} / 2 - ({ISSUES} - id) * 2 * {DAY}"), "CASE WHEN s.id % 100 = 0 THEN");
    format!(
        "BEGIN;
         INSERT INTO lanes (id, organisation_id, kind, priority, open) SELECT 100 + id, 1, 'issue', -10, FALSE FROM issues WHERE id <= {ISSUES};
         UPDATE issues SET status = 'sent', lane_id = 100 + id, tracked = TRUE, frozen = TRUE, frozen_to = {readers},
                           started_at = {start}, closed_at = {start} + {readers} WHERE id <= {ISSUES};
         INSERT INTO deliveries (lane_id, subscriber_id, email, email_key, status, repeatable, version, changed_at, note)
         SELECT i.lane_id, s.id, s.email, s.email_key, {failed} 'sending-error' ELSE 'sent' END, FALSE, 1, i.started_at + s.id,
                {failed} '552 5.2.2 <' || s.email || '> is full' END
         FROM issues i CROSS JOIN subscribers s WHERE i.id <= {ISSUES};
         INSERT INTO messages (external_id, organisation_id, tracked, record, created_at)
         SELECT 'past' || s.id, 1, FALSE, m.record, {now} - ({readers} - s.id) * (28 * {DAY} / {readers})
         FROM messages m CROSS JOIN subscribers s WHERE m.id = 1 AND s.id % 10 = 0 ORDER BY s.id;
         INSERT INTO deliveries (lane_id, message_id, email, email_key, status, repeatable, version, changed_at)
         SELECT 1, m.id, s.email, s.email_key, {failed} 'sending-error' ELSE 'sent' END, TRUE, 1, m.created_at
         FROM messages m CROSS JOIN subscribers s WHERE m.id > 1 AND s.id = (m.id - 1) * 10;
         INSERT INTO attempts SELECT id, 1, 1, changed_at, 900, 'message', CASE WHEN status = 'sent' THEN 'accepted' ELSE 'refused' END,
                                     COALESCE(note, '250 Ok') FROM deliveries WHERE id > 1;
         INSERT INTO events (lane_id, kind, delivery_id, link, times, first_at, last_at)
         SELECT lane_id, CASE WHEN subscriber_id % 30 = 1 THEN 'click' ELSE 'open' END, id, CASE WHEN subscriber_id % 30 = 1 THEN 1 ELSE 0 END,
                1, changed_at, changed_at FROM deliveries WHERE subscriber_id % 3 = 1 AND status = 'sent';
         INSERT INTO suppressions (email_key, reason, evidence, evidence_of, created_at)
         SELECT email_key, 'hard_bounce', '550 5.1.1 No such user', 1, {now} FROM subscribers WHERE id % 100 = 0;
         COMMIT;"
    )
}

/// The link with which its owner chooses a password, which a server prints when it starts.
async fn invitation(installation: &Installation) -> anyhow::Result<String> {
    let mut command = installation.command();
    command.arg("serve").envs([("POSTRIDER_LOG", "warn"), ("POSTRIDER_LISTEN", "127.0.0.1:0")]);
    let mut server = command.stderr(Stdio::piped()).spawn()?;
    let mut log = BufReader::new(server.stderr.take().context("no log")?).lines();
    loop {
        if let Some((_, secret)) = log.next_line().await?.context("no link was printed")?.split_once("/admin/link/") {
            return Ok(server.kill().await.map(|()| secret.into())?);
        }
    }
}

/// Returns the session's cookie.
async fn sign_in(api: &Api, secret: &str) -> anyhow::Result<String> {
    let request = api.http.post(format!("{}/admin/link/{secret}", api.base)).body("password=only+for+the+benchmark");
    let response = request.header("content-type", "application/x-www-form-urlencoded").send().await?;
    let cookie = response.headers().get(SET_COOKIE).context("cannot sign in")?.to_str()?;
    Ok(cookie.split(';').next().unwrap_or_default().into())
}
