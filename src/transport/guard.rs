//! Tells the public internet from the networks that this server sits in.
//!
//! An organisation must not be able to aim the server at its own machine, its neighbours or a
//! cloud's metadata service.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use url::Host;

use crate::dns;
use crate::settings::Settings;

/// Endings that no public name has.
const PRIVATE_NAMES: [&str; 6] = [".localhost", ".local", ".internal", ".lan", ".home.arpa", ".localdomain"];

/// Whether `host` is this machine, going by its spelling.
pub fn is_loopback(host: &Host<impl AsRef<str>>) -> bool {
    match host {
        Host::Domain(name) => name.as_ref() == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.to_canonical().is_loopback(),
    }
}

/// Whether `host` may be public, going by its spelling. What a name resolves to is checked on connecting.
pub fn is_public(host: &Host<impl AsRef<str>>) -> bool {
    match host {
        Host::Domain(name) => {
            let name = name.as_ref().trim_end_matches('.');
            name.contains('.') && !PRIVATE_NAMES.iter().any(|ending| name.ends_with(ending))
        }
        Host::Ipv4(address) => is_public_v4(*address),
        Host::Ipv6(address) => is_public_v6(*address),
    }
}

/// Whether readers anywhere can follow a link to this server.
pub fn has_public_url(settings: &Settings) -> bool {
    settings
        .public_url
        .as_ref()
        .is_some_and(|url| url.scheme() == "https" && url.host().is_some_and(|host| is_public(&host)))
}

/// The host's addresses. Unless it is `trusted`, a private one among them is an error. The caller must
/// connect to these, and not look the name up again.
///
/// A trusted name may be one that only this machine's own resolver knows, so `dns_server` is not asked for it.
pub async fn resolve(
    host: &str,
    port: u16,
    trusted: bool,
    dns_server: Option<SocketAddr>,
) -> io::Result<Vec<SocketAddr>> {
    let addresses: Vec<_> = match dns_server.filter(|_| !trusted && host.parse::<IpAddr>().is_err()) {
        Some(server) => {
            let found = dns::addresses(server, host).await.map_err(io::Error::other)?;
            found.into_iter().map(|address| SocketAddr::new(address, port)).collect()
        }
        None => tokio::net::lookup_host((host, port)).await?.collect(),
    };
    if !trusted && !addresses.iter().all(|address| is_public_address(address.ip())) {
        let cause = "it resolves to a private address, which only an operator may allow";
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, cause));
    }
    Ok(addresses)
}

pub fn is_public_address(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    // "This network", carrier-grade NAT, protocol assignments, benchmarking, multicast and beyond.
    let special =
        matches!(address.octets(), [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
    !(special || address.is_loopback() || address.is_private() || address.is_link_local())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| is_public_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            embedded(high, low)
        }
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}
