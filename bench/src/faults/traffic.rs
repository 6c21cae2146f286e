//! Publishers and applications that keep sending, and try again whenever a call fails.
//!
//! Issues go to the even readers and messages to the odd, and nobody is meant to get more than one mail.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use anyhow::ensure;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::content;
use crate::product::Api;

const PUBLISHERS: usize = 2;
const APPLICATIONS: usize = 4;
/// An issue's readers for each message.
const READERS_A_MESSAGE: usize = 10;
const PATIENCE: Duration = Duration::from_secs(400);

pub struct Traffic {
    nodes: Vec<Api>,
    deliveries: usize,
    readers: AtomicUsize,
    messages: AtomicUsize,
    publishers: AtomicUsize,
    ending: AtomicBool,
}

#[derive(Default)]
pub struct Sent {
    /// Each issue's path, and half the numbers of its readers.
    pub issues: Vec<(String, Range<usize>)>,
    /// The reader of each message that was acknowledged.
    pub messages: Vec<usize>,
}

pub fn is_at_most_once(reader: usize) -> bool {
    reader % 4 == 1
}

impl Traffic {
    pub fn new(nodes: Vec<Api>, deliveries: usize) -> Self {
        let (readers, messages, ending) = Default::default();
        Self { nodes, deliveries, readers, messages, publishers: PUBLISHERS.into(), ending }
    }

    /// It ends once there have been enough deliveries.
    pub fn wind_down(&self) {
        self.ending.store(true, Relaxed);
    }

    pub async fn run(self: Arc<Self>) -> anyhow::Result<Sent> {
        let (mut tasks, mut all) = (JoinSet::new(), Sent::default());
        (0..PUBLISHERS).for_each(|_| drop(tasks.spawn(self.clone().publish())));
        (0..APPLICATIONS).for_each(|_| drop(tasks.spawn(self.clone().post())));
        while let Some(sent) = tasks.join_next().await {
            let Sent { issues, messages } = sent??;
            all.issues.extend(issues);
            all.messages.extend(messages);
        }
        Ok(all)
    }

    async fn publish(self: Arc<Self>) -> anyhow::Result<Sent> {
        let (mut sent, size) = (Sent::default(), (self.deliveries / 8).clamp(100, 25_000));
        while !self.ending.load(Relaxed) || self.readers.load(Relaxed) + self.messages.load(Relaxed) < self.deliveries {
            let first = self.readers.fetch_add(size, Relaxed);
            let csv: String = (first..first + size).map(|half| content::reader(2 * half) + "\n").collect();
            let newsletter =
                self.post_to("/newsletters", json!({"name": "Faults", "from": "news@example.com"})).await?["id"].take();
            let import = self
                .insist(|api| {
                    api.request(Method::POST, &format!("/newsletters/{newsletter}/imports")).body(csv.clone())
                })
                .await?;
            self.wait(&format!("/imports/{}", import["id"]), |import| import["status"] == "done").await?;
            let issue = self
                .post_to(&format!("/newsletters/{newsletter}/issues"), json!({"subject": "News", "markdown": "Hello"}))
                .await?;
            let issue = format!("/issues/{}", issue["id"]);
            self.post_to(&format!("{issue}/send"), json!({})).await?;
            // After three throttles of one batch, it takes a person.
            while self.wait(&issue, |issue| !issue["closed_at"].is_null()).await?["status"] == "partial" {
                self.post_to(&format!("{issue}/resume"), json!({})).await?;
            }
            sent.issues.push((issue, first..first + size));
        }
        self.publishers.fetch_sub(1, Relaxed);
        Ok(sent)
    }

    async fn post(self: Arc<Self>) -> anyhow::Result<Sent> {
        let mut sent = Sent::default();
        while self.publishers.load(Relaxed) > 0 {
            let is_ahead = self.messages.load(Relaxed) * READERS_A_MESSAGE > self.readers.load(Relaxed);
            tokio::time::sleep(Duration::from_millis(if is_ahead { 100 } else { 8 })).await;
            let reader = 2 * self.messages.fetch_add(1, Relaxed) + 1;
            let guarantee = if is_at_most_once(reader) { "at_most_once" } else { "at_least_once" };
            let message = json!({"from": "shop@example.com", "to": content::reader(reader), "subject": "Receipt", "text_body": "Thanks", "guarantee": guarantee});
            self.insist(|api| api.request(Method::POST, "/messages").header("Idempotency-Key", reader).json(&message))
                .await?;
            sent.messages.push(reader);
        }
        Ok(sent)
    }

    async fn post_to(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        self.insist(|api| api.request(Method::POST, path).json(&body)).await
    }

    async fn wait(&self, path: &str, is_done: impl Fn(&Value) -> bool) -> anyhow::Result<Value> {
        let began = Instant::now();
        loop {
            let state = self.insist(|api| api.request(Method::GET, path)).await?;
            if is_done(&state) {
                return Ok(state);
            }
            ensure!(began.elapsed() < PATIENCE, "it never ends: {state}");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// Tries any node until one answers. The only refusal that may come is a 503, or a 409 for a press that
    /// had got through before.
    async fn insist(&self, request: impl Fn(&Api) -> RequestBuilder) -> anyhow::Result<Value> {
        let (began, mut has_tried) = (Instant::now(), false);
        loop {
            let request = request(&self.nodes[fastrand::usize(..self.nodes.len())]).timeout(Duration::from_secs(5));
            if let Ok(answer) = request.send().await
                && let (status, Ok(body)) = (answer.status().as_u16(), answer.json::<Value>().await)
                && status != 503
            {
                let was_pressed = has_tried
                    && status == 409
                    && body["detail"].as_str().is_some_and(|text| text.starts_with("the issue is"));
                ensure!(status < 300 || was_pressed, "the server answered {body}");
                return Ok(body);
            }
            ensure!(began.elapsed() < PATIENCE, "no node answers");
            has_tried = true;
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
    }
}
