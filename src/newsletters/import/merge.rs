//! Merges a chunk of a file into a newsletter's readers.
//!
//! Three rules make an import safe to repeat. A blank cell never erases. Nobody who has left comes
//! back, while anyone whom the file has as gone does leave. And of several rows for one person, the
//! first wins and later ones only fill its gaps.

use std::collections::{BTreeSet, HashMap};

use super::Import;
use super::columns::{Entry, Line};
use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::{ImportId, SubscriberId};
use crate::mail::Address;
use crate::newsletters::subscribers::{Fields, StoredFields, SubscriberStatus, fields_json, note_fields};
use crate::store::{Rows, Tx, sql};

const CHUNK_ROWS: usize = 2000;
/// Wide rows make shorter chunks, so that memory and the time of a transaction stay the same.
const CHUNK_FIELDS: usize = 20_000;

pub fn next_chunk(lines: &mut impl Iterator<Item = Result<Line, String>>) -> Result<Vec<Line>, String> {
    let (mut chunk, mut fields) = (Vec::new(), 0);
    while chunk.len() < CHUNK_ROWS && fields < CHUNK_FIELDS {
        let Some(line) = lines.next().transpose()? else { break };
        fields += line.entry.as_ref().map_or(0, |entry| entry.fields.len());
        chunk.push(line);
    }
    Ok(chunk)
}

#[derive(Clone, PartialEq, sqlx::FromRow)]
struct Person {
    /// `None` until she is stored.
    id: Option<SubscriberId>,
    email: Address,
    name: Option<String>,
    #[sqlx(try_from = "String")]
    fields: StoredFields,
    status: SubscriberStatus,
    import_id: Option<ImportId>,
}

#[derive(Default)]
struct Tally {
    created: i64,
    updated: i64,
    duplicates: i64,
    kept_out: i64,
    /// The row's number in the import, its line, and the reason.
    rejections: Vec<(i64, i64, String)>,
}

/// Merges the rows that follow the first `done`, and returns how many are done then.
pub async fn merge(app: &App, import: &Import, done: i64, chunk: Vec<Line>) -> Result<i64> {
    let entries = || chunk.iter().filter_map(|line| line.entry.as_ref().ok());
    let keys = Rows::new("key TEXT", entries().map(|entry| (entry.address.key(),)));
    let field_names: BTreeSet<_> = entries().flat_map(|entry| entry.fields.keys()).collect();

    let tx = app.store.write().await?;
    note_fields(&tx, import.newsletter_id, field_names.into_iter()).await?;
    let mut people: Vec<Person> = sql!(
        tx,
        "SELECT DISTINCT s.id, s.email, s.name, s.fields, s.status, s.import_id
         FROM {keys} AS r CROSS JOIN subscribers s WHERE s.newsletter_id = {newsletter} AND s.email_key = r.key",
        keys,
        newsletter = import.newsletter_id,
    )
    .all()
    .await?;
    let mut places: HashMap<_, _> = people.iter().enumerate().map(|(at, person)| (person.email.key(), at)).collect();

    let (mut tally, mut number) = (Tally::default(), done);
    for Line { number: line, entry } in chunk {
        number += 1;
        let merged = entry.and_then(|entry| {
            let place = *places.entry(entry.address.key()).or_insert(people.len());
            match people.get_mut(place) {
                Some(person) => person.take_in(entry, import.id, &mut tally)?,
                None => {
                    people.push(Person::new(entry, import.id));
                    tally.created += 1;
                }
            }
            Ok(())
        });
        tally.rejections.extend(merged.err().map(|reason| (number, line, reason)));
    }
    store_people(app, &tx, import, &people).await?;
    store_tally(&tx, import.id, done, tally).await?;
    tx.commit().await?;
    Ok(number)
}

impl Person {
    fn new(Entry { address, name, fields, status }: Entry, import: ImportId) -> Self {
        let status = status.unwrap_or(SubscriberStatus::Active);
        Self { id: None, email: address, name, fields: StoredFields(fields), status, import_id: Some(import) }
    }

    fn take_in(&mut self, entry: Entry, import: ImportId, tally: &mut Tally) -> Result<(), String> {
        use SubscriberStatus::*;
        let repeated = self.import_id.replace(import) == Some(import);
        let (old_fields, old_name) = (self.fields.0.clone(), self.name.clone());
        let (name, fields): (_, Fields) = if repeated {
            (old_name.or(entry.name), entry.fields.into_iter().chain(old_fields).collect())
        } else {
            (entry.name.or(old_name), old_fields.into_iter().chain(entry.fields).collect())
        };
        fields_json(&fields)?;
        let status = match (self.status, entry.status) {
            (_, Some(Unsubscribed)) => Unsubscribed,
            (Active | Pending, Some(Undeliverable)) => Undeliverable,
            (Pending, Some(Active)) if !repeated => Active,
            (status, _) => status,
        };
        let wanted_back = matches!((status, entry.status), (Unsubscribed | Undeliverable, None | Some(Active)));
        tally.kept_out += i64::from(wanted_back && !repeated);

        let changed = (&name, &fields, status) != (&self.name, &self.fields.0, self.status);
        *(if changed && !repeated { &mut tally.updated } else { &mut tally.duplicates }) += 1;
        (self.name, self.fields.0, self.status) = (name, fields, status);
        Ok(())
    }
}

async fn store_people(app: &App, tx: &Tx, import: &Import, people: &[Person]) -> Result<()> {
    let rows = |stored: bool| {
        let rows = people.iter().filter(|person| person.id.is_some() == stored).map(|person| {
            (
                person.id,
                &person.email,
                person.email.key(),
                &person.name,
                fields_json(&person.fields.0).ok(),
                person.status,
            )
        });
        Rows::new("id BIGINT, email TEXT, email_key TEXT, name TEXT, fields TEXT, status TEXT", rows)
    };
    sql!(
        tx,
        "INSERT INTO subscribers (newsletter_id, email, email_key, name, fields, status, status_since, import_id, created_at)
         SELECT {newsletter}, email, email_key, name, fields, status, {now}, {import}, {now} FROM {rows} AS r",
        newsletter = import.newsletter_id,
        now = app.now(),
        import = import.id,
        rows = rows(false),
    )
    .run()
    .await?;
    sql!(
        tx,
        "UPDATE subscribers AS s SET name = r.name, fields = r.fields, status = r.status, import_id = {import},
                status_since = CASE WHEN s.status = r.status THEN s.status_since ELSE {now} END
         FROM {rows} AS r WHERE s.id = r.id",
        import = import.id,
        now = app.now(),
        rows = rows(true),
    )
    .run()
    .await
    .map(drop)
}

async fn store_tally(tx: &Tx, id: ImportId, done: i64, tally: Tally) -> Result<()> {
    let Tally { created, updated, duplicates, kept_out, rejections } = tally;
    let counted = sql!(
        tx,
        "UPDATE imports SET created = created + {created}, updated = updated + {updated}, duplicates = duplicates + {duplicates},
                            rejected = rejected + {rejected}, kept_out = kept_out + {kept_out}
         WHERE id = {id} AND created + updated + duplicates + rejected = {done}",
        created,
        updated,
        duplicates,
        rejected = rejections.len() as i64,
        kept_out,
        id,
        done,
    );
    if counted.run().await? == 0 {
        return Err(Error::Conflict("another node has taken this import over".into()));
    }
    let rejections = Rows::new("number BIGINT, line BIGINT, reason TEXT", rejections);
    sql!(tx, "INSERT INTO import_rejections SELECT {id}, number, line, reason FROM {rejections} AS r", id, rejections)
        .run()
        .await
        .map(drop)
}
