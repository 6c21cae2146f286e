//! Looks up names.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use hickory_resolver::TokioResolver;
use hickory_resolver::config::{NameServerConfig, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::RData;

use crate::settings::Settings;

fn resolver(server: Option<SocketAddr>) -> anyhow::Result<TokioResolver> {
    let mut builder = match server {
        Some(address) => {
            let mut server = NameServerConfig::udp_and_tcp(address.ip());
            server.connections.iter_mut().for_each(|connection| connection.port = address.port());
            TokioResolver::builder_with_config(
                ResolverConfig::from_name_servers(vec![server]),
                TokioRuntimeProvider::default(),
            )
        }
        None => TokioResolver::builder_tokio()?,
    };
    (builder.options_mut().timeout, builder.options_mut().attempts) = (Duration::from_secs(2), 1);
    Ok(builder.build()?)
}

/// The addresses that `server` has for a name. It is an error if there are none.
pub async fn addresses(server: SocketAddr, name: &str) -> anyhow::Result<Vec<IpAddr>> {
    Ok(resolver(Some(server))?.lookup_ip(format!("{}.", name.trim_end_matches('.'))).await?.iter().collect())
}

/// Each record's strings joined. A name with none gives an empty list; an error means that nobody knows.
pub async fn txt(settings: &Settings, name: &str) -> anyhow::Result<Vec<String>> {
    let lookup = match resolver(settings.dns_server)?.txt_lookup(format!("{name}.")).await {
        Err(error) if error.is_no_records_found() => return Ok(Vec::new()),
        lookup => lookup?,
    };
    let records = lookup
        .answers()
        .iter()
        .filter_map(|record| if let RData::TXT(text) = &record.data { Some(text.to_string()) } else { None });
    Ok(records.collect())
}
