//! Reads one row as a reader.

use std::collections::BTreeSet;

use super::dates::{self, DateOrder};
use super::meanings::{self, Meaning};
use crate::clock::Timestamp;
use crate::mail::{Address, Locale, Mailbox, field_name};
use crate::newsletters::subscribers::{Fields, SubscriberStatus, Tags, clean_name, fields_json};
use crate::text::shortened;

/// A reader as the file has her. Whatever it does not say is `None` or empty.
pub struct Entry {
    pub address: Address,
    pub name: Option<String>,
    pub key: String,
    /// As they are stored. A map for each of a million rows would cost more than all the rest.
    pub fields: String,
    pub tags: Tags,
    pub locale: Option<Locale>,
    pub status: Option<SubscriberStatus>,
    pub joined_at: Option<Timestamp>,
    pub left_at: Option<Timestamp>,
    /// The network address from which she consented.
    pub ip: Option<String>,
}

/// A cell as an address, in the forms that people paste.
pub fn mailbox(cell: &str) -> Result<Mailbox, String> {
    let cell = cell.trim().trim_start_matches("mailto:").trim_matches(['\u{200b}', '\u{feff}']);
    cell.strip_circumfix('"', '"').unwrap_or(cell).parse()
}

/// What holds for every row of a table.
pub struct Reading {
    pub meanings: Vec<Meaning>,
    pub status: Option<SubscriberStatus>,
    pub order: DateOrder,
    pub tags: Tags,
}

impl Reading {
    /// Adds the names of her fields to `names`.
    pub fn entry(&self, cells: &[String], names: &mut BTreeSet<String>) -> Result<Entry, String> {
        if cells.iter().skip(self.meanings.len()).any(|cell| !cell.is_empty()) {
            return Err(format!("it has {} cells where the header has {}", cells.len(), self.meanings.len()));
        }
        let filled = || self.meanings.iter().zip(cells).filter(|(_, cell)| !cell.is_empty());
        let found = mailbox(filled().find(|(meaning, _)| **meaning == Meaning::Email).ok_or("it has no address")?.1)?;
        let (mut all, fields, tags) = (Fields::new(), String::new(), self.tags.clone());
        let (locale, joined_at, left_at, ip) = Default::default();
        let mut entry = Entry {
            key: found.address.key(),
            address: found.address,
            name: found.name,
            fields,
            tags,
            locale,
            status: self.status,
            joined_at,
            left_at,
            ip,
        };
        let mut joined_rank = usize::MAX;
        for (meaning, cell) in filled() {
            match meaning {
                Meaning::Joined(rank) if *rank < joined_rank => {
                    let date = dates::parse(cell, self.order)
                        .ok_or_else(|| format!("{:?} is not a date", shortened(cell, 40)))?;
                    (entry.joined_at, joined_rank) = (Some(date), *rank);
                }
                meaning => entry.take(&mut all, meaning, cell, self.order)?,
            }
        }
        let parts =
            || ["first_name", "last_name"].iter().filter_map(|part| all.get(*part)?.as_str()).collect::<Vec<_>>();
        entry.name = clean_name(Some(&entry.name.clone().unwrap_or_else(|| parts().join(" "))))?;
        entry.fields = fields_json(&all)?;
        names.extend(all.into_iter().map(|(name, _)| name));
        Ok(entry)
    }
}

impl Entry {
    fn take(&mut self, all: &mut Fields, meaning: &Meaning, cell: &str, order: DateOrder) -> Result<(), String> {
        let unknown = || {
            format!(
                "the status {:?} is not known; write active, unsubscribed, undeliverable or pending",
                shortened(cell, 40)
            )
        };
        let mut field = |name: &str| drop(all.insert(name.into(), cell.into()));
        let mut status = None;
        match meaning {
            Meaning::Name => self.name = Some(cell.into()),
            Meaning::Status => status = Some(meanings::of_status(cell).ok_or_else(unknown)?),
            // Whatever is not a plain no may mean that she left, and then she must not be mailed.
            Meaning::Is(gone) if meanings::of_yes_or_no(cell) != Some(false) => {
                (status, self.left_at) = (Some(*gone), dates::parse(cell, order));
            }
            Meaning::Wants => match meanings::of_yes_or_no(cell) {
                Some(wants) => status = (!wants).then_some(SubscriberStatus::Unsubscribed),
                None if dates::parse(cell, order).is_some() => {
                    self.joined_at = self.joined_at.or(dates::parse(cell, order))
                }
                None => status = Some(meanings::of_status(cell).ok_or_else(unknown)?),
            },
            Meaning::Address => {
                self.ip = cell.parse::<std::net::IpAddr>().map(|ip| ip.to_string()).ok().or(self.ip.take())
            }
            Meaning::Tags => {
                self.tags.extend(cell.split([',', ';', '|']).map(|tag| tag.trim_matches([' ', '"', '\'', '[', ']'])))?
            }
            Meaning::Locale => match cell.to_string().try_into() {
                Ok(locale) => self.locale = Some(locale),
                Err(_) => field("language"),
            },
            Meaning::Json => match serde_json::from_str::<Fields>(cell) {
                Ok(fields) if !cell.contains("\\u0000") => {
                    let named = fields.into_iter().map(|(label, value)| (field_name(&label), value));
                    all.extend(named.filter(|(name, value)| !name.is_empty() && !value.is_null()));
                }
                _ => field("metadata"),
            },
            Meaning::Field(name) => field(name),
            Meaning::Email | Meaning::Is(_) | Meaning::Joined(_) | Meaning::Nothing => {}
        }
        // Where columns disagree, the one that mails her least decides.
        self.status = [self.status, status].into_iter().flatten().max_by_key(|status| status.distance());
        Ok(())
    }
}
