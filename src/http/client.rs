//! Whose request it is, when a proxy stands in front of the server.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::request::Parts;

use crate::app::App;
use crate::transport::is_public_address;

/// Anyone can write X-Forwarded-For, so it is read from its end, and only as far as proxies wrote it.
pub struct ClientAddress(pub IpAddr);

impl FromRequestParts<App> for ClientAddress {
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
        Ok(Self(client))
    }
}
