//! Compares what the server says with what the relay holds.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, ensure};
use serde_json::Value;

use super::DEAD_EVERY;
use super::traffic::{Sent, is_at_most_once};
use crate::content;
use crate::product::Api;
use crate::sink::Sink;

const ENDS: [&str; 7] =
    ["unconfirmed", "undeliverable", "sending-error", "preparing-error", "skipped", "cancelled", "expired"];

/// The readers in a list that have any status but `sent`.
async fn unsent(api: &Api, list: &str, address: &str) -> anyhow::Result<HashMap<usize, &'static str>> {
    let mut readers = HashMap::new();
    for status in ENDS {
        for row in api.all(&format!("{list}?status={status}")).await? {
            let address = row.pointer(address).and_then(Value::as_str).context("a row has no address")?;
            readers.extend(content::reader_number(address.as_bytes()).map(|reader| (reader, status)));
        }
    }
    Ok(readers)
}

pub async fn judge(api: &Api, sink: &Sink, sent: &Sent) -> anyhow::Result<()> {
    // One that is put off can move between these while they are read, so they are all read twice.
    for status in ["waiting-for-next-attempt", "in-queue", "sending"].repeat(2) {
        api.wait(&format!("/messages?limit=1&status={status}"), |page| page["data"][0].is_null()).await?;
    }
    let (mut seen, mut broken) = (BTreeMap::<String, usize>::new(), BTreeMap::<&str, usize>::new());
    let mut judge = |what: &str, reader: usize, status: Option<&&str>, may_repeat: bool| {
        let (copies, status) = (sink.tally().copies.get(reader).copied().unwrap_or(0), *status.unwrap_or(&"sent"));
        *seen
            .entry(format!("{what} {status}, {} at the relay", ["none", "once", "repeated"][copies.min(2) as usize]))
            .or_default() += 1;
        let fault = match (status, copies) {
            (_, 2..) if !may_repeat => "mailed twice",
            ("sent", 0) => "called sent, and not at the relay",
            ("sent" | "unconfirmed", _) => return,
            (_, 1..) if !may_repeat => "called failed, and at the relay",
            ("undeliverable", _) if reader.is_multiple_of(DEAD_EVERY) => return,
            // An issue's reader has three attempts, and each may have met a relay that hung up.
            ("sending-error", _) if what == "issue" => return,
            _ => "given up without cause",
        };
        *broken.entry(fault).or_default() += 1;
    };

    let mut wrong_reports = 0;
    for (issue, halves) in &sent.issues {
        let (report, unsent) = (api.get(issue).await?, unsent(api, &format!("{issue}/recipients"), "/email").await?);
        halves.clone().for_each(|half| judge("issue", 2 * half, unsent.get(&(2 * half)), false));
        let in_doubt = unsent.values().filter(|status| **status == "unconfirmed").count();
        let counts = serde_json::json!({
            "total": halves.len(), "sent": halves.len() - unsent.len(), "unconfirmed": in_doubt,
            "failed": unsent.len() - in_doubt, "skipped": 0, "waiting": 0,
        });
        wrong_reports += usize::from(report["counts"] != counts || report["status"] != "sent");
    }
    let unsent = unsent(api, "/messages", "/to/0").await?;
    sent.messages.iter().for_each(|reader| judge("message", *reader, unsent.get(reader), !is_at_most_once(*reader)));

    println!(
        "{} deliveries: {} issues and {} messages",
        seen.values().sum::<usize>(),
        sent.issues.len(),
        sent.messages.len()
    );
    seen.iter().for_each(|(what, count)| println!("{count:>9}  {what}"));
    ensure!(
        broken.is_empty() && wrong_reports == 0,
        "the guarantee does not hold: {broken:?}, and {wrong_reports} reports are wrong"
    );
    println!("Nobody has an issue twice, no acknowledged message is lost, and every report adds up.");
    Ok(())
}
