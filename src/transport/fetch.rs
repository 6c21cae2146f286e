//! Fetches a URL that an organisation entered.

use std::time::Duration;

use anyhow::{Context, ensure};
use url::Url;

use super::guard::resolve;

/// The body at `url`, if it has at most `most` bytes. A redirect is not followed, since it could
/// lead where the URL itself may not.
pub async fn fetch(url: &str, most: usize, trusted: bool) -> anyhow::Result<Vec<u8>> {
    let url =
        Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).context("it is not a web URL")?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let addresses = resolve(host, url.port_or_known_default().unwrap_or(443), trusted).await?;
    let client = reqwest::Client::builder()
        .resolve_to_addrs(host, &addresses)
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .timeout(Duration::from_secs(30));
    let mut response = client.build()?.get(url).send().await?;
    ensure!(response.status().is_success(), "it answered {}", response.status());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= most, "it is too large");
    }
    Ok(body)
}
