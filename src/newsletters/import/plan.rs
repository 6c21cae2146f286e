//! Reads a whole upload once to see that it can be imported, and how, and then again row by row.

use std::collections::BTreeSet;
use std::fs::File;
use std::sync::Arc;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::columns::{self, Column, Columns, Mapping};
use super::dates::{DateOrder, Survey};
use super::entry::{Entry, Reading};
use super::meanings::{self, Meaning};
use super::sources::{self, Table};
use super::table::{self, Row, Rows};
use crate::error::{Error, Result};
use crate::mail::field_name;
use crate::newsletters::subscribers::{SubscriberStatus, Tags};
use crate::spreadsheet;
use crate::text::shortened;

const MAX_ROWS: i64 = 10_000_000;
const CHUNK_ROWS: usize = 1000;
/// Wide rows make shorter chunks, so that memory and the time of a transaction stay the same.
const CHUNK_BYTES: usize = 130_000;

#[derive(Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ImportOptions {
    /// Counts and rejects as the import would, and changes no reader.
    pub dry_run: Option<bool>,
    /// A JSON object that renames columns: `{"Kontakt": "email", "Notes": "ignore"}`.
    pub columns: Option<String>,
    /// How to read `01/02/2024`, where the file itself does not show.
    #[param(inline)]
    pub date_order: Option<DateOrder>,
    /// Such as `macintosh`; found from the file unless given.
    pub encoding: Option<String>,
    /// For every row, unless the row's own status mails her less.
    pub status: Option<SubscriberStatus>,
    /// Added to every reader in the file.
    pub tag: Option<String>,
}

/// The options, checked.
pub struct Settled {
    mapping: Mapping,
    encoding: Option<&'static Encoding>,
    tags: Tags,
    date_order: Option<DateOrder>,
    status: Option<SubscriberStatus>,
}

impl ImportOptions {
    pub fn settle(&self) -> Result<Settled> {
        let mapping: Mapping = serde_json::from_str(self.columns.as_deref().unwrap_or("{}"))
            .map_err(|_| Error::invalid("columns", "must be a JSON object from column names to names"))?;
        let encoding = self.encoding.as_ref().map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
        let mut tags = Tags::default();
        tags.extend(self.tag.as_deref()).map_err(|cause| Error::invalid("tag", cause))?;
        Ok(Settled {
            mapping: mapping.iter().map(|(label, name)| (field_name(label), field_name(name))).collect(),
            encoding: encoding
                .map(|known| known.ok_or(Error::invalid("encoding", "is not known; try windows-1252")))
                .transpose()?,
            tags,
            date_order: self.date_order,
            status: self.status,
        })
    }
}

/// Rows that are merged in one transaction.
#[derive(Default)]
pub struct Chunk {
    pub rows: Vec<Result<Entry, Box<Rejected>>>,
    /// Where each of them is: its table and its line.
    pub places: Vec<(Arc<str>, i64)>,
    pub field_names: BTreeSet<String>,
}

pub struct Rejected {
    pub reason: String,
    /// As a line of CSV.
    pub cells: String,
}

pub struct Plan {
    tables: Vec<(Table, Reading)>,
    mapping: Mapping,
    pub rows: i64,
}

fn open(table: &Table, mapping: &Mapping) -> Result<Option<(Columns, Rows)>, String> {
    Columns::find(table::rows(&table.file, table.encoding)?, mapping)
}

impl Plan {
    /// Leaves the columns of the first table in `seen`, whether or not it succeeds.
    pub fn make(file: File, options: Settled, seen: &mut Vec<Column>) -> Result<Self, String> {
        let is_empty = file.metadata().is_ok_and(|metadata| metadata.len() == 0);
        let mut plan = Self { tables: Vec::new(), mapping: options.mapping.clone(), rows: 0 };
        let mut unmapped = options.mapping.clone();
        for table in sources::tables(file, options.encoding)? {
            let within = |cause| if table.name.is_empty() { cause } else { format!("{}: {cause}", table.name) };
            if seen.is_empty() {
                let rows = table::rows(&table.file, table.encoding).map_err(within)?;
                *seen = columns::describe(rows, &options.mapping).unwrap_or_default();
            }
            // A ZIP or a workbook may hold other things beside its lists.
            let Some((columns, rows)) = open(&table, &options.mapping).map_err(within)? else { continue };
            unmapped.retain(|name, _| !columns.mapped.contains(name));
            let survey = plan.survey(&columns, rows).map_err(within)?;
            let order = options.date_order.map_or_else(|| survey.order(), Ok).map_err(within)?;
            let status = [options.status, meanings::of_table(&table.name, &columns.names)]
                .into_iter()
                .flatten()
                .max_by_key(|status| status.distance());
            plan.tables
                .push((table, Reading { meanings: columns.meanings, status, order, tags: options.tags.clone() }));
        }
        match unmapped.into_keys().next() {
            _ if is_empty => Err("the file is empty".into()),
            _ if plan.tables.is_empty() => Err("no column is named email or holds addresses".into()),
            Some(name) => Err(format!("there is no column {name} to map")),
            None => Ok(plan),
        }
    }

    fn survey(&mut self, columns: &Columns, rows: Rows) -> Result<Survey, String> {
        let mut survey = Survey::default();
        for row in rows {
            let Row { line, cells, .. } = row?;
            self.rows += 1;
            if self.rows > MAX_ROWS {
                return Err("an import may have 10 million rows".into());
            }
            let dates = columns
                .meanings
                .iter()
                .zip(&cells)
                .filter(|(meaning, _)| matches!(meaning, Meaning::Joined(_) | Meaning::Is(_) | Meaning::Wants));
            dates.for_each(|(_, cell)| survey.note(line, cell));
        }
        Ok(survey)
    }

    /// Hands `take` every row of every table after the first `done`, for as long as it returns true.
    pub fn read(&self, done: usize, mut take: impl FnMut(Chunk) -> bool) -> Result<(), String> {
        let rows = self.tables.iter().flat_map(|(table, reading)| {
            let rows: Rows = match open(table, &self.mapping) {
                Ok(found) => Box::new(found.into_iter().flat_map(|(_, rows)| rows)),
                Err(cause) => Box::new(std::iter::once(Err(cause))),
            };
            let name = Arc::<str>::from(table.name.as_str());
            rows.map(move |row| (name.clone(), reading, row))
        });
        let (mut chunk, mut bytes) = (Chunk::default(), 0);
        for (table, reading, row) in rows.skip(done) {
            let Row { line, cells, is_garbled } = row?;
            let rejected = |reason| {
                Box::new(Rejected { reason, cells: shortened(spreadsheet::line(&cells).trim_end(), 2000).into() })
            };
            let entry = match is_garbled {
                true => Err("it has a letter that is not UTF-8 as the rest of the file is; type that anew".into()),
                false => reading.entry(&cells, &mut chunk.field_names),
            };
            chunk.rows.push(entry.map_err(rejected));
            chunk.places.push((table, line));
            bytes += cells.iter().map(|cell| cell.len() + 10).sum::<usize>();
            if chunk.rows.len() == CHUNK_ROWS || bytes >= CHUNK_BYTES {
                bytes = 0;
                if !take(std::mem::take(&mut chunk)) {
                    return Ok(());
                }
            }
        }
        take(chunk);
        Ok(())
    }
}
