//! Whose request it is, when a proxy stands in front of the server.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Once;

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::request::Parts;
use axum::http::{Version, header};

use crate::app::App;
use crate::settings::Settings;
use crate::transport::{has_public_url, is_public_address};

pub struct Client {
    /// Anyone can write X-Forwarded-For, so it is read from its end, and only as far as proxies wrote it.
    pub address: IpAddr,
    /// The address seems to be that of a proxy which does not say for whom it asks.
    is_hidden: bool,
}

impl Client {
    /// Whether the request is known to come from this machine or its own network.
    pub fn is_private(&self) -> bool {
        !self.is_hidden && !is_public_address(self.address)
    }

    /// What its tries are counted under.
    pub fn name(&self) -> String {
        static WARNED: Once = Once::new();
        if self.is_hidden {
            WARNED.call_once(|| {
                tracing::warn!(
                    "a proxy seems to set no X-Forwarded-For, so all its visitors share one client's limits on \
                     signing up and signing in"
                )
            });
        }
        self.address.to_string()
    }
}

impl FromRequestParts<App> for Client {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Infallible> {
        let peer = parts.extensions.get::<ConnectInfo<SocketAddr>>();
        let mut client = peer.map_or(IpAddr::from([0; 4]), |peer| peer.ip().to_canonical());
        let lines = parts.headers.get_all("x-forwarded-for").iter().rev();
        let hops = lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(',')).map(str::trim);
        let hops =
            hops.map_while(|hop| hop.parse().ok().or(hop.parse().ok().map(|with_port: SocketAddr| with_port.ip())));
        for (passed, hop) in hops.enumerate() {
            let is_proxy = match &app.settings.trusted_proxies {
                Some(proxies) => proxies.contain(client),
                None => passed == 0 && !is_public_address(client),
            };
            if !is_proxy {
                break;
            }
            client = IpAddr::to_canonical(&hop);
        }
        Ok(Self { address: client, is_hidden: !is_public_address(client) && is_silent_proxy(&app.settings, parts) })
    }
}

/// It names no client, yet asks for the public host, or speaks HTTP/1.0 as a bare `proxy_pass` may.
fn is_silent_proxy(settings: &Settings, Parts { version, headers, .. }: &Parts) -> bool {
    let asked = headers.get(header::HOST).and_then(|host| host.to_str().ok()?.split(':').next());
    let public = settings.public_url.as_ref().filter(|_| has_public_url(settings)).and_then(|url| url.host_str());
    let is_proxied = public.is_some_and(|public| {
        *version == Version::HTTP_10 || asked.is_some_and(|asked| asked.eq_ignore_ascii_case(public))
    });
    is_proxied && !headers.contains_key("x-forwarded-for")
}
