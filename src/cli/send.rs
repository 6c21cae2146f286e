//! `postrider send`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::client::{Client, Connection, listed, number, progress_bar};

#[derive(clap::Args)]
pub struct Send {
    /// The issue: a Markdown file, or HTML if its name ends in .html or .htm
    #[arg(required_unless_present = "issue", requires_all = ["newsletter", "subject"])]
    file: Option<PathBuf>,
    /// The newsletter's name or id
    #[arg(long)]
    newsletter: Option<String>,
    /// The subject, which may have merge tags
    #[arg(long)]
    subject: Option<String>,
    /// Instead of a file, an issue that exists: send it if it is a draft, or else follow it
    #[arg(long, conflicts_with_all = ["file", "newsletter", "subject"])]
    issue: Option<i64>,
    /// Go on with an issue that has been stopped or held
    #[arg(long, requires = "issue", conflicts_with = "test")]
    resume: bool,
    /// Send the file even if the newsletter has lately had the same issue
    #[arg(long, conflicts_with = "issue")]
    again: bool,
    /// What an inbox shows after the subject
    #[arg(long, conflicts_with = "issue")]
    preheader: Option<String>,
    /// Send at this time: 2027-03-28T09:00:00+02:00, or 2027-03-28T09:00 with --time-zone
    #[arg(long)]
    at: Option<String>,
    /// The zone of --at, such as Europe/Berlin
    #[arg(long, requires = "at")]
    time_zone: Option<String>,
    /// Only mail a test copy to this address and show the preflight; the issue stays a draft
    #[arg(long, value_name = "ADDRESS", conflicts_with = "at")]
    test: Option<String>,
    /// Return once the send has started
    #[arg(long)]
    no_wait: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Send {
    pub async fn run(self) -> anyhow::Result<()> {
        let client = Client::new(self.connection)?;
        let mut issue = match (self.issue, &self.file, &self.newsletter) {
            (Some(id), ..) => client.get(&format!("/issues/{id}")).await?,
            (_, Some(file), Some(newsletter)) => {
                let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
                let (text, _, garbled) = encoding_rs::UTF_8.decode(&bytes);
                anyhow::ensure!(!garbled, "{} is not UTF-8; save it as that", file.display());
                let is_html = file
                    .extension()
                    .is_some_and(|ending| ending.eq_ignore_ascii_case("html") || ending.eq_ignore_ascii_case("htm"));
                let id = client
                    .find_newsletter(newsletter)
                    .await?
                    .with_context(|| format!("there is no newsletter {newsletter:?}"))?;
                let body = json!({"subject": self.subject, "preheader": self.preheader, if is_html { "html" } else { "markdown" }: text});
                let issues = format!("/newsletters/{id}/issues");
                if !self.again && self.test.is_none() {
                    check_is_new(&client, &issues, &body).await?;
                }
                client.post(&issues, body).await?
            }
            _ => bail!("give a file with --newsletter and --subject, or --issue"),
        };
        let id = issue["id"].clone();
        if let Some(to) = self.test {
            return rehearse(&client, &id, &to).await;
        }
        let press = match issue["status"].as_str() {
            Some(status @ ("paused" | "partial" | "failed" | "draft"))
                if !self.resume && (status != "draft" || issue["reason"].is_string()) =>
            {
                bail!("{}\nAdd --resume to send it to those who are waiting.", describe(&issue))
            }
            Some("draft" | "scheduled") => Some(("send", json!({"at": self.at, "time_zone": self.time_zone}))),
            Some("paused" | "partial" | "failed") => Some(("resume", json!({}))),
            _ => None,
        };
        if let Some((button, body)) = press {
            issue = client
                .post(&format!("/issues/{id}/{button}"), body)
                .await
                .with_context(|| format!("issue {id} is kept as it was, since it cannot be sent"))?;
        }
        if issue["status"] == "sending" && !self.no_wait {
            eprintln!(
                "Issue {id} is sending. It goes on in the server if you stop this; `--issue {id}` follows it again."
            );
            issue = follow(&client, &id).await?;
        }
        println!("{}", if self.json { issue.to_string() } else { describe(&issue) });
        match issue["status"].as_str() {
            Some("sent" | "sending" | "scheduled") => Ok(()),
            _ => bail!("issue {id} has not reached everyone"),
        }
    }
}

/// A command that is run again, by a retry or from the shell's history, must not mail everyone again.
async fn check_is_new(client: &Client, issues: &str, new: &Value) -> anyhow::Result<()> {
    for issue in client.get(&format!("{issues}?limit=10")).await?["data"].as_array().into_iter().flatten() {
        let (id, status) = (&issue["id"], issue["status"].as_str().unwrap_or_default());
        let has_started = status == "scheduled" || number(&issue["counts"]["total"]) > 0 || status == "sending";
        if !has_started || issue["subject"] != new["subject"] {
            continue;
        }
        let source = client.get(&format!("/issues/{id}/source")).await?;
        if ["markdown", "html"].iter().all(|part| source[part] == new[part]) {
            bail!(
                "issue {id} has the same subject and text, and is {status}. `--issue {id}` shows it, and --again sends a new one"
            );
        }
    }
    Ok(())
}

async fn rehearse(client: &Client, id: &Value, to: &str) -> anyhow::Result<()> {
    client.post(&format!("/issues/{id}/test"), json!({"to": to})).await?;
    let preflight = client.get(&format!("/issues/{id}/preflight")).await?;
    println!(
        "A test copy is on its way to {to}. `postrider send --issue {id}` sends it to the list, which has {}.",
        preflight["recipients"]
    );
    let warnings = preflight["warnings"].as_array().into_iter().flatten().map(|warning| &warning["text"]);
    warnings.chain([&preflight["refusal"]]).filter_map(Value::as_str).for_each(|text| println!("  warning: {text}"));
    Ok(())
}

pub async fn follow(client: &Client, id: &Value) -> anyhow::Result<Value> {
    let bar = progress_bar("Sending", "{human_pos}/{human_len}, {eta} left")?;
    let (path, mut last_reason) = (format!("/issues/{id}"), Value::Null);
    let issue = client.follow(&path, |issue| {
        let total = number(&issue["counts"]["total"]);
        bar.set_length(total);
        bar.set_position(total - number(&issue["counts"]["waiting"]));
        let sending = issue["status"] == "sending";
        if let Some(reason) = issue["reason"].as_str().filter(|_| sending && issue["reason"] != last_reason) {
            bar.suspend(|| eprintln!("{reason}"));
        }
        last_reason = issue["reason"].clone();
        !sending
    });
    issue.await.inspect(|_| bar.finish_and_clear())
}

pub fn describe(issue: &Value) -> String {
    let text = |field: &str| issue[field].as_str().unwrap_or_default();
    let counts = listed(&issue["counts"], &["sent", "failed", "unconfirmed", "skipped", "waiting"]);
    match (text("status"), text("reason")) {
        ("scheduled", _) => format!("Issue {} is scheduled for {}.", issue["id"], text("scheduled_at")),
        (status, "") => format!("Issue {} is {status}: {counts}.", issue["id"]),
        (status, reason) => format!("Issue {} is {status}: {counts}.\nReason: {reason}", issue["id"]),
    }
}
