//! Shares a limit on connections among nodes.
//!
//! A node opens only what it has reserved in the database. Those that have mail waiting get equal
//! parts. One that has too much first stops using it and only then gives it up, so the total holds at
//! every moment. A reservation is void once its node is gone.

use std::collections::HashMap;

use crate::error::Result;
use crate::ids::{AccountId, NodeId};
use crate::store::{Rows, Signal, Tx, sql};

/// What has a limit.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Limited {
    Account(AccountId),
    Host(url::Host),
}

/// How this node stands with one limit.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Need {
    pub limit: usize,
    pub has_mail: bool,
    /// What it may open now.
    pub allowed: usize,
    /// Connections that it has beyond those, which are yet to be closed.
    pub excess: usize,
}

pub type Needs = HashMap<Limited, Need>;
pub type Shares = HashMap<Limited, usize>;

#[derive(PartialEq, sqlx::FromRow)]
struct Reservation {
    name: String,
    node_id: NodeId,
    reserved: i64,
    has_mail: bool,
}

impl Limited {
    fn name(&self) -> String {
        match self {
            Self::Account(id) => format!("account {id}"),
            Self::Host(host) => format!("host {host}"),
        }
    }
}

/// Replaces this node's reservations, and returns what it may open once that has been committed.
pub async fn reserve(tx: &Tx, node: NodeId, needs: &Needs) -> Result<Shares> {
    let all = sql!(tx, "SELECT * FROM connection_shares WHERE node_id IN (SELECT id FROM nodes)").all().await?;
    let (before, rest): (Vec<Reservation>, _) = all.into_iter().partition(|row: &Reservation| row.node_id == node);
    let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
    rest.iter().for_each(|row| by_name.entry(&row.name).or_default().push(row));

    let (mut shares, mut after) = (Shares::new(), Vec::new());
    for (limited, need) in needs {
        let name = limited.name();
        let others = by_name.get(&name).map_or(&[][..], Vec::as_slice);
        let rivals: Vec<_> = others.iter().filter(|other| other.has_mail).collect();
        let ahead = rivals.iter().filter(|rival| rival.node_id < node).count();
        let fair = match need.has_mail {
            true => (need.limit + rivals.len() - ahead) / (rivals.len() + 1),
            // Its idle connections are worth keeping for the next message, unless another node has one now.
            false if rivals.is_empty() => need.allowed,
            false => 0,
        };
        let allowed = fair.min(need.limit.saturating_sub(others.iter().map(|other| other.reserved as usize).sum()));
        let reserved = allowed.max(need.allowed + need.excess) as i64;
        after.push(Reservation { name, node_id: node, reserved, has_mail: need.has_mail });
        shares.insert(limited.clone(), allowed);
    }

    let by_name: HashMap<_, _> = before.iter().map(|row| (&row.name, row)).collect();
    if before.len() != after.len() || after.iter().any(|row| by_name.get(&row.name) != Some(&row)) {
        sql!(tx, "DELETE FROM connection_shares WHERE node_id = {node} OR node_id NOT IN (SELECT id FROM nodes)", node)
            .run()
            .await?;
        let rows = Rows::new(
            "name TEXT, reserved BIGINT, has_mail BOOLEAN",
            after.iter().map(|row| (&row.name, row.reserved, row.has_mail)),
        );
        sql!(tx, "INSERT INTO connection_shares SELECT {node}, r.* FROM {rows} AS r", node, rows).run().await?;
        tx.signal(Signal::Shares);
    }
    Ok(shares)
}
