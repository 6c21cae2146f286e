//! Finds a table's header, and what each of its columns is.
//!
//! Columns are known by their names, in any case or spelling. Whatever is above the header is a
//! title. A file with no header is a list of addresses, perhaps with names. Where two readings are
//! possible, the error names both.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::entry::mailbox;
use super::meanings::{self, Meaning, is_email};
use super::table::{Row, Rows};
use crate::mail::field_name;
use crate::text::shortened;

/// How many rows are searched for the header.
const HEAD: usize = 100;
const MAX_DESCRIBED: usize = 200;

pub struct Columns {
    /// As field names, and after the caller's mapping. Empty if there is no header.
    pub names: Vec<String>,
    pub meanings: Vec<Meaning>,
    /// The keys of the mapping that this table has.
    pub mapped: Vec<String>,
}

/// What a caller wants columns to be taken as, by their field names.
pub type Mapping = BTreeMap<String, String>;

/// A column as a person would check it.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Column {
    pub label: String,
    /// Its first few values.
    pub samples: Vec<String>,
    /// Such as `address`, `name`, `join date` or `field town`.
    pub taken_as: String,
}

fn renamed(label: &str, mapping: &Mapping) -> String {
    mapping.get(&field_name(label)).cloned().unwrap_or_else(|| field_name(label))
}

/// The header's labels, if there is one, and the first rows below it.
type Head = (Vec<String>, Vec<Row>);

/// `None` if nothing is an address.
fn read_head(rows: &mut Rows, mapping: &Mapping) -> Result<Option<Head>, String> {
    let mut head = rows.by_ref().take(HEAD).collect::<Result<Vec<_>, _>>()?;
    let has_address = |row: &Row| row.cells.iter().any(|cell| mailbox(cell).is_ok());
    let first_data = head.iter().position(has_address);
    let above_data = first_data.and_then(|at| at.checked_sub(1));
    let names_email = |row: &Row| row.cells.iter().any(|cell| is_email(&renamed(cell, mapping)));
    let header = head.iter().position(|row| names_email(row) && !has_address(row));
    let header = header.or(above_data.filter(|at| head[*at].cells.iter().all(|cell| !cell.contains('@'))));
    if header.is_none() && first_data.is_none() {
        return Ok(None);
    }
    let labels = header.and_then(|at| head.drain(..=at).next_back()).map_or_default(|row| row.cells);
    Ok(Some((labels, head)))
}

/// The table's labelled columns, even if they cannot be imported without a mapping.
pub fn describe(mut rows: Rows, mapping: &Mapping) -> Option<Vec<Column>> {
    let (labels, head) = read_head(&mut rows, mapping).ok()??;
    let names: Vec<_> = labels.iter().map(|label| renamed(label, mapping)).collect();
    let found = named(&labels, &names, &head).ok().flatten().unwrap_or_default();
    let columns = labels.iter().enumerate().filter(|(_, label)| !field_name(label).is_empty()).take(MAX_DESCRIBED);
    let column = |(at, label): (usize, &String)| Column {
        label: label.clone(),
        samples: filled(&head, at).take(3).map(|cell| shortened(cell, 60).into()).collect(),
        taken_as: found.get(at).cloned().unwrap_or_else(|| meanings::of_column(&names[at], &names)).in_words(),
    };
    Some(columns.map(column).collect())
}

impl Columns {
    /// The columns, and the rows below their header. `None` if nothing in it is an address.
    pub fn find(mut rows: Rows, mapping: &Mapping) -> Result<Option<(Self, Rows)>, String> {
        let Some((labels, head)) = read_head(&mut rows, mapping)? else { return Ok(None) };
        let names: Vec<_> = labels.iter().map(|label| renamed(label, mapping)).collect();
        let mapped = labels.iter().map(|label| field_name(label)).filter(|name| mapping.contains_key(name)).collect();
        let meanings = if labels.is_empty() { unnamed(&head) } else { named(&labels, &names, &head)? };
        let rows = head.into_iter().map(Ok).chain(rows);
        // Exports that were joined by hand repeat their header.
        let rows = rows.filter(move |row| !row.as_ref().is_ok_and(|row| row.cells == labels));
        Ok(Some(match meanings {
            Some(meanings) => (Self { names, meanings, mapped }, Box::new(rows)),
            None => (Self { names, meanings: vec![Meaning::Email], mapped }, Box::new(rows.flat_map(one_cell_a_row))),
        }))
    }
}

fn named(labels: &[String], names: &[String], data: &[Row]) -> Result<Option<Vec<Meaning>>, String> {
    let mut meanings: Vec<_> = names.iter().map(|name| meanings::of_column(name, names)).collect();
    if !meanings.contains(&Meaning::Email) {
        match &address_columns(data)[..] {
            &[only] if only < meanings.len() => meanings[only] = Meaning::Email,
            // What looked like a header is a title above a bare list.
            [_, ..] if labels.iter().filter(|label| !label.is_empty()).count() == 1 => return Ok(unnamed(data)),
            [] => return Err("no column is named email or holds addresses".into()),
            several => {
                let labels: Vec<_> = several.iter().filter_map(|at| labels.get(*at)).map(String::as_str).collect();
                return Err(format!(
                    "the columns {} all hold addresses; name or map the right one as email",
                    labels.join(", ")
                ));
            }
        }
    }
    let stands_alone = |meaning: &Meaning| matches!(meaning, Meaning::Email | Meaning::Name | Meaning::Field(_));
    for (at, meaning) in meanings.iter().enumerate().filter(|(_, meaning)| stands_alone(meaning)) {
        if let Some(earlier) = meanings[..at].iter().position(|earlier| earlier == meaning) {
            return Err(format!(
                "the columns {:?} and {:?} mean the same; rename or remove one",
                labels[earlier], labels[at]
            ));
        }
    }
    Ok(Some(meanings))
}

/// `None` if every cell is an address of its own.
fn unnamed(data: &[Row]) -> Option<Vec<Meaning>> {
    let [email] = address_columns(data)[..] else { return None };
    let width = data.iter().filter_map(|row| row.cells.iter().rposition(|cell| !cell.is_empty())).max()? + 1;
    let meaning = |at: usize| match at {
        _ if at == email => Meaning::Email,
        _ if filled(data, at).next().is_some() && filled(data, at).all(|cell| meanings::of_status(cell).is_some()) => {
            Meaning::Status
        }
        _ if width == 2 => Meaning::Name,
        _ => Meaning::Field(format!("column_{}", at + 1)),
    };
    Some((0..width).map(meaning).collect())
}

fn one_cell_a_row(row: Result<Row, String>) -> Vec<Result<Row, String>> {
    match row {
        Ok(Row { line, cells, is_garbled }) => {
            let alone = |cell: String| {
                Ok(Row {
                    line,
                    is_garbled: is_garbled && cell.contains(char::REPLACEMENT_CHARACTER),
                    cells: vec![cell],
                })
            };
            cells.into_iter().filter(|cell| !cell.is_empty()).map(alone).collect()
        }
        Err(error) => vec![Err(error)],
    }
}

fn filled(data: &[Row], column: usize) -> impl Iterator<Item = &String> {
    data.iter().filter_map(move |row| row.cells.get(column)).filter(|cell| !cell.is_empty())
}

/// The columns in which most of what is filled in are addresses.
fn address_columns(data: &[Row]) -> Vec<usize> {
    let width = data.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let holds_addresses = |at: &usize| {
        filled(data, *at).filter(|cell| cell.contains('@')).count() * 2 >= filled(data, *at).count().max(1)
    };
    (0..width).filter(holds_addresses).collect()
}
