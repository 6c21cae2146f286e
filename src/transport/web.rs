//! Calls URLs that an organisation entered.
//!
//! Unless an operator entered it, a URL may not lead to a private address. No redirect is followed,
//! since it could lead where the URL itself may not, and no request is repeated.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Method, RequestBuilder, Response};
use url::Url;

use super::Dialer;
use super::guard::{is_public, resolve};

struct Guarded {
    trusted: bool,
    dns_server: Option<SocketAddr>,
}

impl Resolve for Guarded {
    fn resolve(&self, name: Name) -> Resolving {
        let Self { trusted, dns_server } = *self;
        Box::pin(
            async move { Ok(Box::new(resolve(name.as_str(), 0, trusted, dns_server).await?.into_iter()) as Addrs) },
        )
    }
}

/// `text` as a URL that may be called, as far as its spelling shows.
pub fn web_url(text: &str, trusted: bool) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("must start with https:// or http://")?;
    if trusted || url.host().is_some_and(|host| is_public(&host)) {
        Ok(url)
    } else {
        Err("names a loopback or private address, which only an operator may enter")
    }
}

impl Dialer {
    pub async fn request(&self, method: Method, url: &str, trusted: bool) -> anyhow::Result<RequestBuilder> {
        // An address that is written out never reaches the resolver.
        let url = web_url(url, trusted).map_err(|cause| anyhow::anyhow!("it {cause}"))?;
        let client = self.web[usize::from(trusted)].get_or_try_init(async || {
            let client = Client::builder()
                .tls_backend_preconfigured(rustls::ClientConfig::clone(&*self.tls().await?))
                .dns_resolver(Guarded { trusted, dns_server: self.dns_server })
                .redirect(reqwest::redirect::Policy::none())
                .retry(reqwest::retry::never())
                .no_proxy()
                .pool_idle_timeout(Duration::from_secs(4))
                .user_agent(concat!("Postrider/", env!("CARGO_PKG_VERSION")));
            anyhow::Ok(client.build()?)
        });
        Ok(client.await?.request(method, url))
    }

    /// The body at `url`, if it has at most `most` bytes.
    pub async fn fetch(&self, url: &str, most: usize, trusted: bool) -> anyhow::Result<Vec<u8>> {
        let request = self.request(Method::GET, url, trusted).await?.timeout(Duration::from_secs(30));
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        let body = start_of_body(response, most + 1).await.context("its answer was cut off")?;
        ensure!(body.len() <= most, "it is too large");
        Ok(body)
    }
}

/// Reads no more than the first `most` bytes.
pub async fn start_of_body(mut response: Response, most: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() < most
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    body.truncate(most);
    Ok(body)
}

/// The innermost cause of a failure, which is the one that says something.
pub fn cause_of(error: impl Into<anyhow::Error>) -> String {
    error.into().root_cause().to_string()
}
