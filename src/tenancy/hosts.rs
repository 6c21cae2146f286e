//! The operator's limits on connections to a host that several accounts use.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Operator;
use crate::error::{Error, Result};
use crate::store::{Signal, sql};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewHostCap {
    #[schema(example = "smtp.example.com")]
    pub host: String,
    /// Of all accounts together; null lifts the limit.
    #[schema(value_type = Option<u16>, minimum = 1)]
    pub max_connections: Option<std::num::NonZeroU16>,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct HostCap {
    pub host: String,
    pub max_connections: Option<i64>,
}

pub async fn set(by: &Operator, new: NewHostCap) -> Result<HostCap> {
    let host = url::Host::parse(&new.host).ok().map(|host| host.to_string()).filter(|host| host.len() <= 253);
    let host = host.ok_or(Error::invalid("host", "must be a host name or an IP address"))?;
    let max_connections = new.max_connections.map(|count| i64::from(count.get()));
    let tx = by.store.write().await?;
    sql!(tx, "DELETE FROM host_caps WHERE host = {host}", host = &host).run().await?;
    if let Some(count) = max_connections {
        sql!(tx, "INSERT INTO host_caps VALUES ({host}, {count})", host = &host, count).run().await?;
    }
    tx.signal(Signal::Queue);
    by.commit(tx, "host.cap", &host).await?;
    Ok(HostCap { host, max_connections })
}

pub async fn list(by: &Operator) -> Result<Vec<HostCap>> {
    sql!(by.store, "SELECT * FROM host_caps ORDER BY host").all().await
}
