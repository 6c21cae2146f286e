//! Imports a list of addresses to suppress, such as another provider's, read as any list of readers is.
//!
//! It only ever adds, so it is safe to repeat if it is cut off.

use std::fs::File;
use std::io::Write;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use utoipa::{IntoParams, ToSchema};

use super::columns::{Columns, Mapping};
use super::meanings::Meaning;
use super::{entry, sources, table};
use crate::error::{Error, Result};
use crate::mail::{Address, field_name};
use crate::spreadsheet::unguarded;
use crate::suppression::{self, Entry, Reason};
use crate::tenancy::Editor;
use crate::text::{one_line, shortened};

pub const MAX_BYTES: u64 = 50 << 20;
const CHUNK: usize = 2000;
const REJECTIONS_SHOWN: usize = 100;
const REASON_COLUMNS: [&str; 5] = ["reason", "suppression_reason", "suppressionreason", "type", "status"];
const EVIDENCE_COLUMNS: [&str; 4] = ["evidence", "error", "details", "reason"];

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct BarredOptions {
    /// For rows that do not give one; `manual` unless given.
    pub reason: Option<Reason>,
    /// Operators only: binds every organisation.
    #[serde(default)]
    pub platform: bool,
}

#[derive(Default, Serialize, ToSchema)]
#[schema(as = SuppressionImport)]
pub struct Barred {
    pub created: u64,
    pub duplicates: u64,
    pub rejected: u64,
    /// The first hundred, each with its line.
    pub rejections: Vec<String>,
}

type Row = Result<(Address, Option<Reason>, Option<String>), String>;

pub async fn import(by: &Editor, options: BarredOptions, bytes: Vec<u8>) -> Result<Barred> {
    suppression::check_scope(by, options.platform)?;
    let (rows, mut read) = mpsc::channel(CHUNK);
    let reader = tokio::task::spawn_blocking(move || {
        let mut file = tempfile::tempfile().map_err(Error::internal)?;
        file.write_all(&bytes).map_err(Error::internal)?;
        // First to the end with nobody listening, so that a broken file changes nothing.
        let readings: [&dyn Fn(Row) -> bool; 2] = [&|_| true, &|row| rows.blocking_send(row).is_ok()];
        readings.into_iter().try_for_each(|take| {
            each_row(file.try_clone().map_err(Error::internal)?, take).map_err(|cause| Error::invalid("body", cause))
        })
    });
    let (mut barred, mut chunk) = (Barred::default(), Vec::new());
    while read.recv_many(&mut chunk, CHUNK).await > 0 {
        let mut entries = Vec::new();
        for row in chunk.drain(..) {
            match row {
                Ok((address, reason, evidence)) => {
                    let reason = reason.or(options.reason).unwrap_or(Reason::Manual);
                    entries.push(Entry::entered(by, address, reason, evidence, options.platform));
                }
                Err(cause) => {
                    barred.rejected += 1;
                    barred.rejections.extend((barred.rejections.len() < REJECTIONS_SHOWN).then_some(cause));
                }
            }
        }
        let tx = by.store.write().await?;
        let created = suppression::add_all(&tx, &entries, by.now()).await?;
        tx.commit().await?;
        (barred.created, barred.duplicates) =
            (barred.created + created, barred.duplicates + entries.len() as u64 - created);
    }
    reader.await.map_err(Error::internal)??;
    by.commit(by.store.write().await?, "suppression.import", format!("{} addresses", barred.created)).await?;
    Ok(barred)
}

fn each_row(file: File, take: &dyn Fn(Row) -> bool) -> Result<(), String> {
    let mut found = false;
    for table in sources::tables(file, None)? {
        let Some((columns, rows)) = Columns::find(table::rows(&table.file, table.encoding)?, &Mapping::new())? else {
            continue;
        };
        found = true;
        let email = columns.meanings.iter().position(|meaning| *meaning == Meaning::Email).unwrap_or(0);
        let places = |names: &[&str]| {
            Vec::from_iter(names.iter().filter_map(|name| columns.names.iter().position(|has| has == name)))
        };
        let (reasons, evidence) = (places(&REASON_COLUMNS), places(&EVIDENCE_COLUMNS));
        for row in rows {
            let table::Row { line, cells, .. } = row?;
            let cell = |at: &usize| cells.get(*at).map_or("", |cell| unguarded(cell.trim()));
            let reason = reasons.iter().find_map(|at| reason_for(cell(at)));
            let evidence = evidence.iter().map(cell).find(|text| !text.is_empty() && reason_for(text).is_none());
            let evidence = evidence.map(|text| shortened(&one_line(text), 1000).into_owned());
            let row = entry::mailbox(cell(&email)).map(|mailbox| (mailbox.address, reason, evidence));
            if !take(row.map_err(|cause| format!("{} line {line}: {cause}", table.name).trim_start().into())) {
                return Ok(());
            }
        }
    }
    found.ok_or("no column is named email or holds addresses".into())
}

fn reason_for(word: &str) -> Option<Reason> {
    Some(match field_name(word).replace('_', "").as_str() {
        "bounce" | "bounced" | "hardbounce" | "invalid" | "cleaned" => Reason::HardBounce,
        "softbounces" => Reason::SoftBounces,
        "complaint" | "complained" | "spam" | "spamcomplaint" | "spamreport" => Reason::Complaint,
        "unsubscribe" | "unsubscribed" => Reason::Unsubscribed,
        "manual" | "manualsuppression" => Reason::Manual,
        _ => return None,
    })
}
