//! The DNS records that a sending domain needs, and what is wrong with those that it has.
//!
//! SPF is checked for what breaks it everywhere. Whether it names the provider is not judged, since
//! most providers use a return path under a domain of their own.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Row;
use crate::dns;
use crate::settings::Settings;

/// The ending of a provider's host, and what SPF includes for it.
const INCLUDES: [(&str, &str); 5] = [
    (".amazonaws.com", "amazonses.com"),
    (".resend.com", "amazonses.com"),
    (".postmarkapp.com", "spf.mtasv.net"),
    (".mailgun.org", "mailgun.org"),
    (".sendgrid.net", "sendgrid.net"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RecordState {
    Ok,
    Missing,
    Wrong,
    /// It has not been looked up, or DNS did not answer.
    Unknown,
}

/// A TXT record.
#[derive(Serialize, ToSchema)]
pub struct DnsRecord {
    /// `DKIM`, `SPF` or `DMARC`.
    pub purpose: &'static str,
    pub name: String,
    /// For SPF and DMARC, a start for a domain that has none. Null where only the provider can say.
    pub value: Option<String>,
    pub state: RecordState,
    pub fault: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Fault {
    pub state: RecordState,
    text: String,
}

/// This is stored as JSON.
#[derive(Default, Serialize, Deserialize)]
pub struct Faults {
    pub dkim: Option<Fault>,
    spf: Option<Fault>,
    dmarc: Option<Fault>,
}

impl Faults {
    pub(super) async fn find(settings: &Settings, row: &Row) -> Self {
        let (dkim, spf, dmarc) =
            tokio::join!(dkim(settings, row), spf(settings, &row.name), dmarc(settings, &row.name));
        Self { dkim: dkim.err(), spf: spf.err(), dmarc: dmarc.err() }
    }
}

pub(super) fn to_publish(row: &Row, faults: Option<Faults>) -> Vec<DnsRecord> {
    let unfaulted = if faults.is_some() { RecordState::Ok } else { RecordState::Unknown };
    let Faults { dkim, spf, dmarc } = faults.unwrap_or_default();
    let include = INCLUDES.iter().find(|(ending, _)| row.relay.as_ref().is_some_and(|host| host.ends_with(ending)));
    let records = [
        ("DKIM", dkim_name(row), Some(format!("v=DKIM1; k=rsa; p={}", row.public_key)), dkim),
        ("SPF", row.name.clone(), include.map(|(_, name)| format!("v=spf1 include:{name} ~all")), spf),
        ("DMARC", format!("_dmarc.{}", row.name), Some("v=DMARC1; p=none".into()), dmarc),
    ];
    let record = |(purpose, name, value, fault): (_, _, _, Option<Fault>)| {
        let (state, fault) = fault.map_or((unfaulted, None), |fault| (fault.state, Some(fault.text)));
        DnsRecord { purpose, name, value, state, fault }
    };
    records.map(record).into()
}

/// What is wrong with the SPF and DMARC of any domain, whether or not it has been added.
pub async fn sender_faults(settings: &Settings, domain: &str) -> Vec<String> {
    let (spf, dmarc) = tokio::join!(spf(settings, domain), dmarc(settings, domain));
    [spf, dmarc].into_iter().filter_map(Result::err).map(|fault| fault.text).collect()
}

fn dkim_name(row: &Row) -> String {
    format!("{}._domainkey.{}", row.selector, row.name)
}

fn fault(state: RecordState, text: String) -> Result<(), Fault> {
    Err(Fault { state, text })
}

/// The records at `name` that start so, in any case.
async fn starting(settings: &Settings, name: &str, start: &str) -> Result<Vec<String>, Fault> {
    let unknown =
        |error| Fault { state: RecordState::Unknown, text: format!("{name} could not be looked up: {error}") };
    let mut records = dns::txt(settings, name).await.map_err(unknown)?;
    records.retain(|record| record.to_ascii_lowercase().starts_with(start));
    Ok(records)
}

/// The value of a tag in a list such as `v=DKIM1; p=…`, without white space.
fn tag(record: &str, name: &str) -> Option<String> {
    let mut tags = record.split(';').filter_map(|tag| tag.split_once('='));
    tags.find(|(key, _)| key.trim() == name).map(|(_, value)| value.split_whitespace().collect())
}

async fn dkim(settings: &Settings, row: &Row) -> Result<(), Fault> {
    let name = dkim_name(row);
    match &starting(settings, &name, "").await?[..] {
        [] => fault(RecordState::Missing, format!("there is no TXT record at {name}")),
        [only] if tag(only, "p").as_ref() == Some(&row.public_key) => Ok(()),
        [_] => fault(RecordState::Wrong, format!("the record at {name} has another key, or only a part of this one")),
        _ => fault(
            RecordState::Wrong,
            format!("{name} has several records; a long value is one record of several strings"),
        ),
    }
}

async fn spf(settings: &Settings, domain: &str) -> Result<(), Fault> {
    let allows_anyone = |term: &str| term.trim_start_matches('+').eq_ignore_ascii_case("all");
    match &starting(settings, domain, "v=spf1").await?[..] {
        [] => fault(RecordState::Missing, format!("{domain} has no SPF record")),
        [only] if only.split(' ').any(allows_anyone) => {
            fault(RecordState::Wrong, format!("the SPF record of {domain} lets anyone send; end it in ~all"))
        }
        [_] => Ok(()),
        _ => fault(
            RecordState::Wrong,
            format!("{domain} has several SPF records, which makes all of them void; merge them"),
        ),
    }
}

async fn dmarc(settings: &Settings, domain: &str) -> Result<(), Fault> {
    let has_policy = |record: &str| {
        matches!(tag(&record.to_ascii_lowercase(), "p").as_deref(), Some("none" | "quarantine" | "reject"))
    };
    // A subdomain without a record of its own has its parent's.
    for name in
        std::iter::successors(Some(domain), |name| Some(name.split_once('.')?.1).filter(|parent| parent.contains('.')))
    {
        match &starting(settings, &format!("_dmarc.{name}"), "v=dmarc1").await?[..] {
            [] => {}
            [only] if has_policy(only) => return Ok(()),
            _ => {
                return fault(
                    RecordState::Wrong,
                    format!("{name} needs exactly one DMARC record, with p=none, quarantine or reject"),
                );
            }
        }
    }
    fault(
        RecordState::Missing,
        format!("{domain} has no DMARC record, which Gmail, Yahoo and Outlook require of bulk senders"),
    )
}
