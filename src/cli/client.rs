//! Calls a running server's API, for the commands that are its clients.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

pub const URL_VARIABLE: &str = "POSTRIDER_URL";
pub const KEY_VARIABLE: &str = "POSTRIDER_API_KEY";
/// How long a server may be away, restarting perhaps, before following its work is given up.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, clap::Args)]
pub struct Connection {
    /// The server
    #[arg(long, env = URL_VARIABLE, default_value = "http://127.0.0.1:8725")]
    pub url: url::Url,
    /// An API key with the scope `full`
    #[arg(long, env = KEY_VARIABLE, hide_env_values = true)]
    pub api_key: String,
}

pub struct Client {
    http: reqwest::Client,
    connection: Connection,
}

impl Client {
    pub fn new(connection: Connection) -> anyhow::Result<Self> {
        let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        if connection.url.host().is_some_and(|host| crate::transport::is_loopback(&host)) {
            http = http.no_proxy();
        }
        Ok(Self { http: http.build()?, connection })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let base = self.connection.url.as_str().trim_end_matches('/');
        self.http.request(method, format!("{base}/api/v1{path}")).bearer_auth(&self.connection.api_key)
    }

    /// The answer's JSON, or else the server's own words for what is wrong.
    pub async fn call(&self, request: RequestBuilder) -> anyhow::Result<Value> {
        let url = &self.connection.url;
        let response =
            request.send().await.with_context(|| format!("cannot reach {url}; is `postrider serve` running?"))?;
        let status = response.status();
        let body: Value =
            response.json().await.map_err(|_| anyhow!("{url} answered {status}, and not as Postrider does"))?;
        if !status.is_success() {
            bail!("{}", body["detail"].as_str().unwrap_or(status.as_str()));
        }
        Ok(body)
    }

    pub async fn get(&self, path: &str) -> anyhow::Result<Value> {
        self.call(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        self.call(self.request(Method::POST, path).json(&body)).await
    }

    /// Asks for `path` again and again until `is_done` says that its work is over.
    pub async fn follow(&self, path: &str, mut is_done: impl FnMut(&Value) -> bool) -> anyhow::Result<Value> {
        let mut last_answer = std::time::Instant::now();
        loop {
            let asked = std::time::Instant::now();
            match self.get(path).await {
                Ok(state) if is_done(&state) => return Ok(state),
                Ok(_) => last_answer = asked,
                Err(error) if last_answer.elapsed() > PATIENCE => {
                    return Err(error.context("the work goes on in the server"));
                }
                Err(_) => {}
            }
            // Counting a long list takes time that the server should spend on the work.
            tokio::time::sleep((asked.elapsed() * 10).clamp(Duration::from_millis(100), Duration::from_secs(2))).await;
        }
    }

    /// The id of the newsletter with this name or id, if there is one.
    pub async fn find_newsletter(&self, wanted: &str) -> anyhow::Result<Option<i64>> {
        let page = self.get("/newsletters?limit=1000").await?;
        let all = page["data"].as_array().map_or_default(Vec::as_slice);
        let has_name = |newsletter: &&Value| {
            newsletter["name"].as_str().is_some_and(|name| name.to_lowercase() == wanted.to_lowercase())
        };
        match all.iter().filter(has_name).collect::<Vec<_>>()[..] {
            [] => Ok(wanted.parse().ok()),
            [only] => Ok(only["id"].as_i64()),
            _ => bail!("several newsletters are called {wanted:?}; give the id of one"),
        }
    }
}

/// A bar on the terminal, and nothing anywhere else.
pub fn progress_bar(label: &'static str, figures: &str) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template(&format!("{{prefix:>10.bold}} {{bar:32}} {figures} {{wide_msg}}"))?;
    Ok(ProgressBar::no_length().with_style(style.progress_chars("━╸ ")).with_prefix(label))
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// `4,990 sent, 10 failed`, from the figures in `counts` that have these names and are not zero.
pub fn listed(counts: &Value, names: &[&str]) -> String {
    let figures = names.iter().enumerate().filter(|(at, name)| *at == 0 || number(&counts[**name]) > 0);
    let figures = figures
        .map(|(_, name)| format!("{} {}", indicatif::HumanCount(number(&counts[*name])), name.replace('_', " ")));
    figures.collect::<Vec<_>>().join(", ")
}
