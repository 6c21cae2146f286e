//! The faults.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;
use reqwest::Method;
use serde_json::json;
use tokio::time::sleep;

use super::database::{Postgres, State};
use super::disk::Disk;
use crate::product::{Installation, Node};
use crate::sink::{Act, Sink, Step, Trouble};

/// Each connection may finish what it had claimed, and the relay may be yet to read as much again.
const MOST_IN_FLIGHT: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    Terminate,
    Freeze,
    RelayStalls,
    RelayThrottles,
    RelayHangsUp,
    RelayLosesAnswers,
    DiskFull,
    DatabaseCut,
    DatabaseSilent,
    DatabaseCrashes,
}

/// How often each comes. A throttle halves the rate for seconds, so it is rare.
const WEIGHTS: [(Fault, usize); 11] = [
    (Fault::Kill, 16),
    (Fault::Terminate, 4),
    (Fault::Freeze, 6),
    (Fault::RelayStalls, 10),
    (Fault::RelayThrottles, 1),
    (Fault::RelayHangsUp, 30),
    (Fault::RelayLosesAnswers, 20),
    (Fault::DiskFull, 3),
    (Fault::DatabaseCut, 7),
    (Fault::DatabaseSilent, 2),
    (Fault::DatabaseCrashes, 2),
];

pub struct Havoc<'a> {
    pub installation: &'a Installation,
    pub nodes: Vec<Node>,
    pub sink: &'a Sink,
    pub disk: &'a Disk,
    pub postgres: Option<&'a Postgres>,
    pub done: BTreeMap<Fault, usize>,
}

impl Havoc<'_> {
    /// Each kind comes once before any comes twice, so that a short run has them all.
    pub async fn strike(&mut self, random: &mut fastrand::Rng) -> anyhow::Result<()> {
        let can_be = |fault: Fault| {
            if fault == Fault::DiskFull {
                self.disk.has_quota
            } else {
                fault < Fault::DatabaseCut || self.postgres.is_some()
            }
        };
        let lots: Vec<_> = WEIGHTS
            .iter()
            .filter(|(fault, _)| can_be(*fault))
            .flat_map(|(fault, weight)| vec![*fault; *weight])
            .collect();
        let fault =
            *lots.iter().find(|fault| !self.done.contains_key(fault)).unwrap_or(&lots[random.usize(..lots.len())]);
        *self.done.entry(fault).or_default() += 1;

        let (node, times) = (random.usize(..self.nodes.len()), random.usize(1..30));
        // A quarter of the waits are beyond the server's patience.
        let wait =
            Duration::from_millis(if random.u8(..4) == 0 { random.u64(2000..4000) } else { random.u64(50..400) });
        let step = [Step::Greeting, Step::Ehlo, Step::Mail, Step::Rcpt, Step::Data, Step::Dot][random.usize(..6)];
        let trouble = |step, act| self.sink.tally().trouble = Some(Trouble { step, act, times });
        match (fault, self.postgres) {
            (Fault::Kill | Fault::Terminate, _) => {
                let stopped = self.nodes.remove(node);
                let address = stopped.address;
                stopped.stop(if fault == Fault::Kill { "KILL" } else { "TERM" }).await?;
                self.nodes.insert(node, self.installation.serve_at(address).await?);
            }
            (Fault::Freeze, _) => {
                self.nodes[node].signal("STOP").await?;
                sleep(wait).await;
                self.nodes[node].signal("CONT").await?;
            }
            (Fault::RelayStalls, _) => trouble(step, Act::Stall(wait)),
            (Fault::RelayThrottles, _) => trouble(Step::Dot, Act::Throttle),
            (Fault::RelayHangsUp, _) => trouble(step, Act::HangUp),
            (Fault::RelayLosesAnswers, _) => trouble(Step::Dot, Act::LoseAnswer),
            (Fault::DiskFull, postgres) => {
                self.disk.fill().await?;
                self.is_refused(node, 40).await?;
                sleep(wait / 4).await;
                self.disk.free().await?;
                // It stops by design when it cannot write its log, and its supervisor would start it again.
                if let Some(postgres) = postgres {
                    postgres.run().await?;
                }
            }
            (Fault::DatabaseCut | Fault::DatabaseSilent, Some(postgres)) => {
                postgres.cable.set(if fault == Fault::DatabaseCut { State::Cut } else { State::Silent });
                let before = self.sink.tally().total;
                if fault == Fault::DatabaseCut {
                    self.is_refused(node, 1).await?;
                }
                sleep(wait).await;
                ensure!(
                    self.sink.tally().total <= before + MOST_IN_FLIGHT,
                    "mail was handed over while the database was away"
                );
                postgres.cable.set(State::Whole);
            }
            (_, Some(postgres)) => {
                postgres.halt().await?;
                postgres.run().await?;
            }
            (_, None) => {}
        }
        Ok(())
    }

    /// Checks that a caller soon gets a clear refusal. A full disk has some room left in its files.
    async fn is_refused(&mut self, node: usize, tries: usize) -> anyhow::Result<()> {
        let message = json!({"from": "a@example.com", "to": "b@example.org", "subject": "S", "text_body": "T".repeat(1_500_000), "ready": false});
        for _ in 0..tries {
            let answer = match self.nodes[node].api.request(Method::POST, "/messages").json(&message).send().await {
                Ok(answer) => answer,
                Err(error) => return Err(self.nodes[node].explain(error).await),
            };
            match (answer.status().as_u16(), answer.text().await?) {
                (202, _) => {}
                (503, problem) if problem.contains("database cannot be used") => return Ok(()),
                (status, text) => anyhow::bail!("with the database unusable, a caller got {status} {text}"),
            }
        }
        anyhow::bail!("with the database unusable, every message was acknowledged")
    }
}
