//! Each of the other features at a usual size and at ten times that, to show any cost that grows faster than its job.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::product::{Api, Installation, Node, Setup, output};
use crate::sink::{Sink, Tally, lock};
use crate::smtp_client::CLIENTS;
use crate::{content, http_client};

const BROWSER: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";

#[derive(clap::Args)]
pub struct Options {
    /// Only these; all unless given
    only: Vec<Area>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Area {
    Messages,
    Large,
    List,
    Commands,
    Visits,
    Organisations,
    Backlog,
    /// Needs `sqlite3` or `psql`
    Pruning,
}

/// A fresh server, and what has been timed on it.
struct Run {
    api: Api,
    sink: Sink,
    scale: usize,
    /// What was done, to how many, and in what time.
    times: Vec<(&'static str, usize, Duration)>,
    node: Node,
    installation: Installation,
}

pub async fn run(setup: &Setup, Options { only }: Options) -> anyhow::Result<()> {
    println!("| work | how many | each | ten times as many | growth | peak memory |\n|---|---|---|---|---|---|");
    for &area in if only.is_empty() { <Area as clap::ValueEnum>::value_variants() } else { &only } {
        let ((usual, usual_peak), (large, large_peak)) =
            (measure(setup, area, 1).await?, measure(setup, area, 10).await?);
        for ((name, count, took), (_, more, longer)) in usual.into_iter().zip(large) {
            let (each, then) = (took / count as u32, longer / more as u32);
            let growth = then.div_duration_f64(each);
            println!(
                "| {name} | {count} | {each:.1?} | {then:.1?} | {growth:.2} x | {usual_peak:.0}, {large_peak:.0} MB |"
            );
        }
    }
    Ok(())
}

async fn measure(
    setup: &Setup,
    area: Area,
    scale: usize,
) -> anyhow::Result<(Vec<(&'static str, usize, Duration)>, f64)> {
    let settings: &[_] = if matches!(area, Area::Pruning) { &[("KEEP_HISTORY", "1d")] } else { &[] };
    let (sink, installation) = (Sink::start(Duration::ZERO).await?, Installation::new(setup, settings).await?);
    let node = installation.serve().await?;
    node.api.post("/accounts", json!({"name": "Sink", "url": sink.url(), "rate": "unlimited", "shared": true})).await?;
    let mut run = Run { api: node.api.clone(), sink, scale, times: Vec::new(), node, installation };
    match area {
        Area::Messages => run.messages().await?,
        Area::Large => run.large().await?,
        Area::List => run.list().await?,
        Area::Commands => run.commands().await?,
        Area::Visits => run.visits().await?,
        Area::Organisations => run.organisations().await?,
        Area::Backlog => run.backlog().await?,
        Area::Pruning => run = run.pruning().await?,
    }
    Ok((run.times, run.node.peak_megabytes()?))
}

fn receipt(to: Value) -> Value {
    json!({"from": "shop@example.com", "to": to, "subject": "Receipt", "text_body": "Thank you"})
}

impl Run {
    /// Times `work` on `count` things, until the sink has `mails` more than it had.
    async fn time<T>(
        &mut self,
        name: &'static str,
        count: usize,
        mails: usize,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let (before, began) = (self.sink.tally().total, Instant::now());
        let result = work.await.context(name)?;
        self.sink.reach(before + mails).await?;
        self.times.push((name, count, began.elapsed()));
        ensure!(self.sink.tally().total == before + mails, "{name}: too many mails came");
        Ok(result)
    }

    async fn messages(&mut self) -> anyhow::Result<()> {
        let (api, count) = (&self.api.clone(), 500 * self.scale);
        let feed = |fields| http_client::feed(api, 0..count, CLIENTS, fields);
        api.post("/templates", json!({"name": "receipt", "subject": "Receipt", "html": content::html(4000)})).await?;
        self.time(
            "a message from a template",
            count,
            count,
            feed(json!({"template": "receipt", "data": {"town": "Brno"}})),
        )
        .await?;
        self.time("a tracked message", count, count, feed(json!({"html_body": content::html(4000), "track": true})))
            .await?;

        let email = |number| {
            json!({"from": "shop@example.com", "to": content::reader(number), "subject": "S", "text": "T"}).to_string()
        };
        let login = format!("Bearer {}", api.key);
        self.time(
            "a message by Resend's API",
            count,
            count,
            http_client::post_each(api, "/resend/emails", &login, 0..count, CLIENTS, email),
        )
        .await?;
        let batch = |_| json!(vec![receipt(json!(content::reader(0))); 500]).to_string();
        let batches = http_client::post_each(api, "/api/v1/messages/batch", &login, 0..count / 500, 1, batch);
        self.time("a message in a batch of 500", count, count, batches).await?;

        let endpoint = Sink::speaking(count_calls).await?;
        api.post("/webhooks", json!({"url": format!("http://{}", endpoint.address), "events": ["email.sent"]})).await?;
        let told = async { feed(json!({"text_body": "Thank you"})).await.and(endpoint.reach(count).await) };
        self.time("a message and its webhook call", count, count, told).await.map(drop)
    }

    async fn large(&mut self) -> anyhow::Result<()> {
        let (api, megabytes, kilobytes) = (&self.api.clone(), 2 * self.scale, 200 * self.scale);
        let mut message = receipt(json!(content::reader(0)));
        message["attachments"] = json!([{"filename": "a.bin", "content": "AAEC".repeat(megabytes * 1_000_000 / 3)}]);
        self.time("a megabyte of one attachment", megabytes, 1, api.post("/messages", message)).await?;
        let newsletter = api.newsletter(content::csv(100)).await?;
        let send =
            async { api.post(&format!("{}/send", api.draft(&newsletter, kilobytes * 1000).await?), json!({})).await };
        self.time("a kilobyte of an issue to 100 readers", kilobytes, 100, send).await.map(drop)
    }

    async fn list(&mut self) -> anyhow::Result<()> {
        let (api, count) = (&self.api.clone(), 20_000 * self.scale);
        let newsletter = self.time("a reader imported", count, 0, api.newsletter(content::csv(count))).await?;
        let (readers, segments) = (format!("{newsletter}/subscribers"), format!("{newsletter}/segments"));
        let segment = json!({"name": "Town", "filter": {"fields": [{"field": "town", "op": "is", "value": "Town 7"}]}});
        self.time("a reader held against a segment", count, 0, api.post(&segments, segment)).await?;
        self.time("a reader searched in vain", count, 0, api.get(&format!("{readers}?q=nobody"))).await?;
        let export = async { Ok(api.request(Method::GET, &format!("{readers}.csv")).send().await?.text().await?) };
        ensure!(
            self.time("a reader exported", count, 0, export).await?.lines().count() == count + 1,
            "the export is short"
        );

        let issue = api.draft(&newsletter, 4000).await?;
        self.time("a reader mailed", count, count, api.post(&format!("{issue}/send"), json!({}))).await?;
        self.time("a reader in a report", count, 0, api.get(&format!("{issue}/report"))).await?;
        let (folder, mut backup) = (tempfile::tempdir()?, self.installation.command());
        self.time(
            "a reader and her delivery backed up",
            count,
            0,
            output(backup.arg("backup").arg(folder.path().join("backup"))),
        )
        .await
        .map(drop)
    }

    async fn commands(&mut self) -> anyhow::Result<()> {
        let (count, folder) = (10_000 * self.scale, tempfile::tempdir()?);
        std::fs::write(folder.path().join("readers.csv"), content::csv(count))?;
        std::fs::write(folder.path().join("issue.html"), content::html(4000))?;
        let [mut import, mut send] =
            [["import", "readers.csv", "--from", "news@example.com"], ["send", "issue.html", "--subject", "News"]].map(
                |words| {
                    let mut command = self.installation.command();
                    command.current_dir(&folder).args(words).args(["--newsletter", "Bench", "--url", &self.api.base]);
                    command.env("POSTRIDER_API_KEY", &self.api.key);
                    command
                },
            );
        self.time("a reader imported by `postrider import`", count, 0, output(&mut import)).await?;
        self.time("a reader mailed by `postrider send`", count, count, output(&mut send)).await.map(drop)
    }

    async fn visits(&mut self) -> anyhow::Result<()> {
        let (api, count) = (&self.api.clone(), 1000 * self.scale);
        self.sink.tally().kept = Some(Vec::new());
        let newsletter = api.newsletter(content::csv(count)).await?;
        let issue = api.draft(&newsletter, 2000).await?;
        api.post(&format!("{issue}/send"), json!({})).await?;
        self.sink.reach(count).await?;
        let copies = String::from_utf8(self.sink.tally().kept.take().unwrap_or_default())?.replace("=\r\n", "");
        for (name, path) in [("an open", "/o/"), ("a click", "/c/"), ("an unsubscribe page", "/u/")] {
            let start = format!("\"{}{path}", api.base);
            let codes = copies.split(&start).skip(1).filter_map(|rest| rest.split('"').next());
            let urls: Vec<_> = codes.map(|code| format!("{}{path}{code}", api.base)).collect();
            ensure!(urls.len() >= count, "the copies lack their links");
            self.time(name, urls.len(), 0, fetch_each(api, urls)).await?;
        }
        let home = format!("{}/n/{}", api.base, api.get(&newsletter).await?["slug"].as_str().context("no slug")?);
        self.time("a newsletter's public page", count, 0, fetch_each(api, vec![home; count])).await?;
        api.wait(&format!("{issue}/report"), |report| report["opens"] == count).await.map(drop)
    }

    async fn organisations(&mut self) -> anyhow::Result<()> {
        let (api, count) = (&self.api.clone(), 100 * self.scale);
        api.post("/sending/pause", json!({})).await?;
        for number in 0..count {
            let made = api.post("/organisations", json!({"name": "Shop", "owner": "owner@example.com"})).await?;
            let (path, domain) = (format!("/organisations/{}", made["id"]), format!("shop{number}.example"));
            api.post(&format!("{path}/domains"), json!({"name": domain, "granted": true})).await?;
            let key = api.post(&format!("{path}/keys"), json!({"scope": "full"})).await?;
            let mut message = receipt(json!(content::reader(number)));
            message["from"] = json!(format!("shop@{domain}"));
            let theirs = Api { key: key["key"].as_str().context("no key")?.into(), ..api.clone() };
            theirs.post("/messages/batch", json!(vec![message; 20])).await?;
        }
        self.time("an organisation with 20 messages waiting", count, 20 * count, api.post("/sending/resume", json!({})))
            .await
            .map(drop)
    }

    async fn backlog(&mut self) -> anyhow::Result<()> {
        let api = &self.api.clone();
        let mut later = receipt((0..50).map(content::reader).collect());
        later["send_earliest_at"] = json!("2100-01-01T00:00:00Z");
        for _ in 0..20 * self.scale {
            api.post("/messages/batch", json!(vec![&later; 100])).await?;
        }
        let feed = http_client::feed(api, 0..5000, CLIENTS, json!({"text_body": content::text(4000)}));
        self.time("a message beside 100,000 that are not yet due", 5000, 5000, feed).await.map(drop)
    }

    async fn pruning(mut self) -> anyhow::Result<Self> {
        let (api, count) = (&self.api.clone(), 5000 * self.scale);
        let mut message = receipt(json!(content::reader(0)));
        message["text_body"] = json!(content::text(4000));
        for _ in 0..count / 500 {
            api.post("/messages/batch", json!(vec![&message; 500])).await?;
        }
        self.sink.reach(count).await?;
        let address = self.node.address;
        self.node.stop("TERM").await?;
        self.installation.sql(
            "UPDATE messages SET created_at = 0; UPDATE deliveries SET changed_at = 0; UPDATE jobs SET due_at = 0",
        )?;
        self.node = self.installation.serve_at(address).await?;
        let emptied = api.wait("/messages?limit=1", |page| page["data"] == json!([]));
        self.time("a message pruned", count, 0, emptied).await?;
        Ok(self)
    }
}

async fn fetch_each(api: &Api, urls: Vec<String>) -> anyhow::Result<()> {
    let mut clients = JoinSet::new();
    for share in urls.chunks(urls.len().div_ceil(CLIENTS)) {
        let (http, share) = (api.http.clone(), share.to_vec());
        clients.spawn(async move {
            for url in share {
                http.get(url).header("User-Agent", BROWSER).send().await?.error_for_status()?.bytes().await?;
            }
            anyhow::Ok(())
        });
    }
    clients.join_all().await.into_iter().collect()
}

/// A webhook's endpoint.
pub async fn count_calls(socket: TcpStream, tally: Arc<Mutex<Tally>>) -> anyhow::Result<()> {
    let mut socket = BufReader::new(socket);
    loop {
        let (_, body) = http_client::read_message(&mut socket).await?;
        lock(&tally).count(0, body.len());
        socket.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await?;
    }
}
