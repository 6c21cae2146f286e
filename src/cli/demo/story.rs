//! A week in the life of a small publisher, played through the API: receipts every few hours, an issue
//! every other day with readers who open it, and at the end one that is still being sent.

use std::fmt::Write;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use regex::Regex;
use reqwest::Method;
use serde_json::{Value, json};

use super::inbox::{DEAD, FULL, Inbox, SLOW};
use crate::cli::client::Client;
use crate::cli::{import, send};
use crate::clock::Clock;
use crate::secrets::token;

const STEP: Duration = Duration::from_hours(6);
const STEPS: u32 = 26;
pub const LENGTH: Duration = STEP.saturating_mul(STEPS);
/// Long enough for any wait before a second attempt.
const A_WHILE: Duration = Duration::from_mins(5);
/// Each past issue's step and subject, and how many in a hundred open it.
const ISSUES: [(u32, &str, usize); 3] =
    [(2, "The first mile", 58), (10, "Letters that arrived late", 46), (19, "A map of the old routes", 52)];
/// How long the last issue takes, however many readers there are.
const LAST_SEND: f64 = 300.0;

pub struct Story<'a> {
    pub client: Client,
    pub clock: &'a Clock,
    pub inbox: &'a Inbox,
    pub readers: u32,
}

fn browser() -> reqwest::Result<reqwest::Client> {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).user_agent("Mozilla/5.0 (Demo reader)");
    builder.redirect(reqwest::redirect::Policy::none()).build()
}

fn address(number: u32) -> String {
    let odd = [(97, DEAD), (83, FULL), (61, SLOW)].into_iter().find(|(every, _)| number.is_multiple_of(*every));
    format!("{}{number}@example.org", odd.map_or("reader", |(_, name)| name))
}

impl Story<'_> {
    pub async fn play(&self) -> anyhow::Result<()> {
        let url = format!("smtp://{}?tls=none", self.inbox.smtp);
        let account =
            self.client.post("/accounts", json!({"name": "Demo inbox", "url": url, "rate": "unlimited"})).await?;
        let branding = json!({"postal_address": "1 Example Lane, Leeds", "from": "Post Road Press <shop@example.com>"});
        self.patch("/organisation", branding).await?;
        let newsletter = self.newsletter().await?;
        for step in 0..STEPS {
            let messages = self.orders(step).await?;
            let issue = match ISSUES.iter().find(|(at, ..)| *at == step) {
                Some((_, subject, openers)) => Some((self.send(&newsletter, subject).await?, *openers)),
                None => None,
            };
            let paths = issue.iter().map(|(id, _)| format!("/issues/{id}")).chain(messages);
            let waited = self.see_through(paths.collect()).await?;
            if let Some((issue, openers)) = issue {
                println!("{}", send::describe(&self.client.get(&format!("/issues/{issue}")).await?));
                self.read(openers).await?;
            }
            self.clock.advance(STEP.saturating_sub(waited));
        }
        let webhook =
            json!({"url": format!("http://{}/events", self.inbox.web), "events": ["email.failed", "issue.closed"]});
        self.client.post("/webhooks", webhook).await?;
        let order = json!({"type": "order.status_changed", "to": format!("{FULL}@example.org"), "data": {"order_number": 1999, "status": "paid"}});
        self.client.post("/events", order).await?;
        self.stray_bounce(&account).await?;
        let rate = (f64::from(self.readers) / LAST_SEND).ceil();
        self.patch(&format!("/accounts/{}", account["id"]), json!({"rate": rate})).await?;
        self.client.post("/organisations/1/domains", json!({"name": "example.com"})).await?;
        let rule =
            json!({"event_type": "order.status_changed", "condition": "status != 'draft'", "template": "order_status"});
        self.client.post("/rules", rule).await?;
        self.client.post("/members", json!({"email": "editor@example.com", "role": "editor"})).await?;
        self.client.post("/organisations", json!({"name": "The Corner Shop"})).await?;
        self.draft(&newsletter, "Notes for next week").await?;
        self.send(&newsletter, "News from {{ town | default('the road') }}").await.map(drop)
    }

    async fn patch(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        self.client.call(self.client.request(Method::PATCH, path).json(&body)).await
    }

    /// Returns its path.
    async fn newsletter(&self) -> anyhow::Result<String> {
        let new = json!({"name": "The Post Road", "from": "The Post Road <news@example.com>", "slug": "demo", "archive": true});
        let path = format!("/newsletters/{}", self.client.post("/newsletters", new).await?["id"]);
        let started =
            self.client.call(self.client.request(Method::POST, &format!("{path}/imports")).body(self.list())).await?;
        import::report(&self.client, &import::follow(&self.client, &started["id"]).await?).await?;
        for (name, filter) in
            [("Patrons", json!({"any_tags": ["patron"]})), ("Quiet lately", json!({"silent_for_days": 30}))]
        {
            self.client.post(&format!("{path}/segments"), json!({"name": name, "filter": filter})).await?;
        }
        Ok(path)
    }

    /// A list as lists are: with a few bad addresses, a repeat and a typing mistake.
    fn list(&self) -> String {
        const TOWNS: [&str; 5] = ["Brno", "Ghent", "Leeds", "Graz", "Tromsø"];
        let mut csv = String::from("Email,Name,Town,Tags\n");
        for (number, town) in (1..=self.readers).zip(TOWNS.iter().cycle()) {
            let (email, tags) = (address(number), if number % 7 == 0 { "patron" } else { "" });
            let _ = writeln!(csv, "{email},Reader {number},{town},{tags}");
        }
        csv + "READER1@example.org,,,\nreader.example.org,,,\n"
    }

    /// Reports a few orders, and returns the paths of the messages that they make.
    async fn orders(&self, step: u32) -> anyhow::Result<Vec<String>> {
        let mut paths = Vec::new();
        for number in (0..2 + step * 7 % 5).map(|order| step * 10 + order) {
            let to = address(number + 1);
            let data = json!({"order_number": 1000 + number, "status": "shipped", "items": [{"name": "Writing paper", "price": "€18.00"}]});
            let made =
                self.client.post("/events", json!({"type": "order.status_changed", "to": to, "data": data})).await?;
            paths.extend(made["data"][0]["external_id"].as_str().map(|id| format!("/messages/{id}")));
        }
        Ok(paths)
    }

    /// Reports, as a provider would, a bounce that fits none of our mail.
    async fn stray_bounce(&self, account: &Value) -> anyhow::Result<()> {
        let key = token::<16>()?;
        self.patch(&format!("/accounts/{}", account["id"]), json!({"events": {"provider": "postmark", "key": key}}))
            .await?;
        let bounce = json!({"RecordType": "Bounce", "Type": "HardBounce", "Email": "stranger@example.net", "Details": "550 5.1.1 User unknown"});
        let request = browser()?.post(account["events_url"].as_str().unwrap_or_default()).basic_auth("demo", Some(key));
        Ok(request.json(&bounce).send().await?.error_for_status().map(drop)?)
    }

    async fn draft(&self, newsletter: &str, subject: &str) -> anyhow::Result<Value> {
        let issue = json!({"subject": subject, "markdown": include_str!("issue.md")});
        Ok(self.client.post(&format!("{newsletter}/issues"), issue).await?["id"].take())
    }

    async fn send(&self, newsletter: &str, subject: &str) -> anyhow::Result<Value> {
        let issue = self.draft(newsletter, subject).await?;
        self.client.post(&format!("/issues/{issue}/send"), json!({})).await.map(|_| issue)
    }

    /// Waits until these messages and issues have ended, jumping over the waits before their retries.
    /// Returns how far it has moved the clock.
    async fn see_through(&self, paths: Vec<String>) -> anyhow::Result<Duration> {
        let mut waited = Duration::ZERO;
        for path in paths {
            let mut before = Value::Null;
            loop {
                let now = self.client.get(&path).await?;
                let is_stuck = now["status"] == "waiting-for-next-attempt"
                    || now["counts"]["sent"].as_u64() > Some(0) && now["counts"] == before["counts"];
                match now["status"].as_str() {
                    Some("sending" | "in-queue" | "waiting-for-next-attempt") => before = now,
                    _ => break,
                }
                if is_stuck && waited + A_WHILE < STEP {
                    self.clock.advance(A_WHILE);
                    waited += A_WHILE;
                }
                tokio::time::sleep(Duration::from_millis(if path.starts_with("/issues") { 100 } else { 5 })).await;
            }
        }
        Ok(waited)
    }

    /// Has that many in a hundred open the newest issue, and some of those follow its link.
    async fn read(&self, openers: usize) -> anyhow::Result<()> {
        let (pixel, link) = (Regex::new(r#"http://[^"]+/o/[^"]+"#)?, Regex::new(r#"http://[^"]+/c/[^"]+"#)?);
        let browser = browser()?;
        let mails = self.inbox.newest(self.readers as usize);
        let visits = mails.iter().enumerate().filter_map(|(number, html)| match number * 37 % 100 {
            lot if lot < openers / 4 => link.find(html),
            lot if lot < openers => pixel.find(html),
            _ => None,
        });
        let requests: Vec<_> = visits.map(|url| browser.get(url.as_str()).send()).collect();
        Ok(stream::iter(requests).buffer_unordered(16).try_for_each(async |_| Ok(())).await?)
    }
}
