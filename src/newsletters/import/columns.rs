//! Finds a table's header, and reads each row as a reader.
//!
//! Columns are known by their names, in any case or spelling. Whatever is above the header is a
//! title. A file with no header is a list of addresses, perhaps with names. Where two readings are
//! possible, the error names both.

use super::table::{Row, Rows};
use crate::mail::{Address, Mailbox, field_name};
use crate::newsletters::subscribers::{Fields, SubscriberStatus, clean_name, fields_json};
use crate::text::shortened;

/// How many rows are searched for the header.
const HEAD: usize = 100;

const EMAIL: &[&str] =
    &["email", "e_mail", "email_address", "e_mail_address", "emailaddress", "mail", "e_mail_adresse"];
const NAME: &[&str] = &["name", "full_name", "fullname", "display_name"];
const FIRST_NAME: &[&str] = &["first_name", "firstname", "given_name", "fname"];
const LAST_NAME: &[&str] = &["last_name", "lastname", "family_name", "surname", "lname"];
const STATUS: &[&str] = &["status", "subscription_status", "subscriber_status"];

#[derive(Debug, Clone, PartialEq)]
enum Meaning {
    Email,
    Name,
    Status,
    Field(String),
    Nothing,
}

/// A reader as the file has her.
pub struct Entry {
    pub address: Address,
    pub name: Option<String>,
    pub fields: Fields,
    /// `None` if the file does not say.
    pub status: Option<SubscriberStatus>,
}

pub struct Line {
    pub number: i64,
    pub entry: Result<Entry, String>,
}

pub struct Columns(Vec<Meaning>);

/// A cell as an address, in the forms that people paste.
pub fn mailbox(cell: &str) -> Result<Mailbox, String> {
    let cell = cell.trim().trim_start_matches("mailto:").trim_matches(['\u{200b}', '\u{feff}']);
    cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell).parse()
}

pub fn read(rows: Rows) -> Result<impl Iterator<Item = Result<Line, String>>, String> {
    let (columns, rows) = Columns::find(rows)?;
    Ok(rows.map(move |row| row.map(|row| Line { number: row.line, entry: columns.entry(row.cells) })))
}

impl Columns {
    /// The columns, and the rows below their header.
    pub fn find(mut rows: Rows) -> Result<(Self, Rows), String> {
        let mut head = rows.by_ref().take(HEAD).collect::<Result<Vec<_>, _>>()?;
        let has_address = |row: &Row| row.cells.iter().any(|cell| mailbox(cell).is_ok());
        let names_email = |row: &Row| row.cells.iter().any(|cell| EMAIL.contains(&field_name(cell).as_str()));
        let first_data = head.iter().position(has_address);
        let above_data = first_data.and_then(|at| at.checked_sub(1));
        let header = head.iter().position(|row| names_email(row) && !has_address(row));
        let header = header.or(above_data.filter(|at| head[*at].cells.iter().all(|cell| !cell.contains('@'))));
        if header.is_none() && first_data.is_none() {
            return Err(if head.is_empty() {
                "the file is empty"
            } else {
                "no column is named email or holds addresses"
            }
            .into());
        }

        let labels = header.and_then(|at| head.drain(..=at).next_back()).map(|row| row.cells);
        let columns = match &labels {
            Some(labels) => Self::named(labels, &head)?,
            None => Self::unnamed(&head),
        };
        let rows = head.into_iter().map(Ok).chain(rows);
        // Exports that were joined by hand repeat their header.
        let rows = rows.filter(move |row| !row.as_ref().is_ok_and(|row| Some(&row.cells) == labels.as_ref()));
        Ok(match columns {
            Some(columns) => (columns, Box::new(rows)),
            None => (Self(vec![Meaning::Email]), Box::new(rows.flat_map(one_cell_a_row))),
        })
    }

    fn named(labels: &[String], data: &[Row]) -> Result<Option<Self>, String> {
        let mut meanings: Vec<_> = labels.iter().map(|label| meaning(label)).collect();
        if !meanings.contains(&Meaning::Email) {
            match address_columns(data)[..] {
                [only] if only < meanings.len() => meanings[only] = Meaning::Email,
                // What looked like a header is a title above a bare list.
                [_, ..] if labels.iter().filter(|label| !label.is_empty()).count() == 1 => {
                    return Ok(Self::unnamed(data));
                }
                _ => {
                    return Err(format!(
                        "several of the columns {} hold addresses; name the right one email",
                        labels.join(", ")
                    ));
                }
            }
        }
        for (at, meaning) in meanings.iter().enumerate().filter(|(_, meaning)| **meaning != Meaning::Nothing) {
            if let Some(earlier) = meanings[..at].iter().position(|earlier| earlier == meaning) {
                return Err(format!(
                    "the columns {:?} and {:?} mean the same; rename or remove one",
                    labels[earlier], labels[at]
                ));
            }
        }
        Ok(Some(Self(meanings)))
    }

    /// `None` if every cell is an address of its own.
    fn unnamed(data: &[Row]) -> Option<Self> {
        let [email] = address_columns(data)[..] else { return None };
        let width = data.iter().filter_map(|row| row.cells.iter().rposition(|cell| !cell.is_empty())).max()? + 1;
        let other = |at| if width == 2 { Meaning::Name } else { Meaning::Field(format!("column_{}", at + 1)) };
        Some(Self((0..width).map(|at| if at == email { Meaning::Email } else { other(at) }).collect()))
    }

    fn entry(&self, cells: Vec<String>) -> Result<Entry, String> {
        if cells.iter().skip(self.0.len()).any(|cell| !cell.is_empty()) {
            return Err(format!("it has {} cells where the header has {}", cells.len(), self.0.len()));
        }
        let (mut found, mut name, mut status, mut fields) = (None, None, None, Fields::new());
        for (meaning, cell) in self.0.iter().zip(cells).filter(|(_, cell)| !cell.is_empty()) {
            match meaning {
                Meaning::Email => found = Some(mailbox(&cell)?),
                Meaning::Name => name = Some(cell),
                Meaning::Status => status = Some(parse_status(&cell)?),
                Meaning::Field(field) => drop(fields.insert(field.clone(), cell.into())),
                Meaning::Nothing => {}
            }
        }
        let found = found.ok_or("it has no address")?;
        let parts =
            || ["first_name", "last_name"].iter().filter_map(|part| fields.get(*part)?.as_str()).collect::<Vec<_>>();
        let name = clean_name(Some(&name.or(found.name).unwrap_or_else(|| parts().join(" "))))?;
        fields_json(&fields)?;
        Ok(Entry { address: found.address, name, fields, status })
    }
}

fn one_cell_a_row(row: Result<Row, String>) -> Vec<Result<Row, String>> {
    match row {
        Ok(Row { line, cells }) => {
            cells.into_iter().filter(|cell| !cell.is_empty()).map(|cell| Ok(Row { line, cells: vec![cell] })).collect()
        }
        Err(error) => vec![Err(error)],
    }
}

/// The columns in which most of what is filled in are addresses.
fn address_columns(data: &[Row]) -> Vec<usize> {
    let width = data.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let holds_addresses = |at: &usize| {
        let cells = || data.iter().filter_map(|row| row.cells.get(*at)).filter(|cell| !cell.is_empty());
        cells().filter(|cell| cell.contains('@')).count() * 2 >= cells().count().max(1)
    };
    (0..width).filter(holds_addresses).collect()
}

fn meaning(label: &str) -> Meaning {
    let name = field_name(label);
    match name.as_str() {
        "" => Meaning::Nothing,
        name if EMAIL.contains(&name) => Meaning::Email,
        name if NAME.contains(&name) => Meaning::Name,
        name if STATUS.contains(&name) => Meaning::Status,
        name if FIRST_NAME.contains(&name) => Meaning::Field("first_name".into()),
        name if LAST_NAME.contains(&name) => Meaning::Field("last_name".into()),
        _ => Meaning::Field(name),
    }
}

fn parse_status(cell: &str) -> Result<SubscriberStatus, String> {
    Ok(match field_name(cell).as_str() {
        "active" | "subscribed" | "confirmed" | "enabled" => SubscriberStatus::Active,
        "unsubscribed" | "cancelled" | "canceled" | "complained" | "blocklisted" | "disabled" => {
            SubscriberStatus::Unsubscribed
        }
        "undeliverable" | "bounced" | "cleaned" => SubscriberStatus::Undeliverable,
        "pending" | "unconfirmed" | "inactive" => SubscriberStatus::Pending,
        _ => {
            return Err(format!(
                "the status {:?} is not known; write active, unsubscribed, undeliverable or pending",
                shortened(cell, 40)
            ));
        }
    })
}
