//! Merges a file into a newsletter's readers, a chunk at a time.
//!
//! Three rules make an import safe to repeat. A blank cell never erases. Nobody who has left comes
//! back, while anyone whom the file has as gone does leave. And of several rows for one person, the
//! first wins and later ones only fill its gaps.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use super::Import;
use super::entry::Entry;
use super::plan::{Chunk, Rejected};
use super::rejections::ERASED;
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{ImportId, SubscriberId};
use crate::mail::{Address, Locale};
use crate::newsletters::consent::{self, Via};
use crate::newsletters::privacy;
use crate::newsletters::subscribers::{Fields, SubscriberStatus, Tags, fields_json, note_fields};
use crate::spreadsheet;
use crate::store::{Rows, Tx, sql};

/// What an import may change of a reader.
#[derive(Clone, PartialEq, sqlx::FromRow)]
struct Details {
    name: Option<String>,
    fields: String,
    #[sqlx(try_from = "String")]
    tags: Tags,
    locale: Option<Locale>,
    status: SubscriberStatus,
}

#[derive(sqlx::FromRow)]
struct Person {
    /// `None` until she is stored.
    id: Option<SubscriberId>,
    email: Address,
    email_key: String,
    #[sqlx(flatten)]
    details: Details,
    stored_status: SubscriberStatus,
    import_id: Option<ImportId>,
    /// When she joined, when she left, and from where she consented; kept only for someone new.
    #[sqlx(skip)]
    origin: (Option<Timestamp>, Option<Timestamp>, Option<String>),
}

#[derive(Default)]
struct Tally {
    created: i64,
    updated: i64,
    duplicates: i64,
    kept_out: i64,
    /// The row's number in the import, its table, its line, the reason, and its cells.
    rejections: Vec<(i64, String, i64, String, String)>,
}

pub struct Merger<'a> {
    app: &'a App,
    import: &'a Import,
    done: i64,
    /// A dry run marks no reader as seen, so it remembers a hash of each.
    seen: HashSet<u64>,
    hasher: RandomState,
}

impl<'a> Merger<'a> {
    pub fn new(app: &'a App, import: &'a Import) -> Self {
        Self { app, import, done: import.rows_done(), seen: HashSet::new(), hasher: RandomState::new() }
    }

    pub async fn merge(&mut self, Chunk { rows, places: lines, field_names }: Chunk) -> Result<()> {
        let (import, newsletter) = (self.import, self.import.newsletter_id);
        // In order, they are looked up on the same few pages of the index.
        let mut keys: Vec<_> = rows.iter().flatten().map(|entry| entry.key.as_str()).collect();
        keys.sort_unstable();
        keys.dedup();
        let distinct = Rows::new("key TEXT", keys.iter().map(|key| (key,)));

        let tx = self.app.store.write().await?;
        let erased = privacy::erased_among(self.app, &tx, newsletter, &keys).await?;
        // While PostgreSQL takes lists to be short, only the order holds it to the index of addresses.
        let mut people: Vec<Person> = sql!(
            tx,
            "SELECT s.id, s.email, s.email_key, s.name, s.fields, s.tags, s.locale, s.status, s.status AS stored_status, s.import_id
             FROM {distinct} AS r CROSS JOIN subscribers s
             WHERE s.id = (SELECT id FROM subscribers WHERE newsletter_id = {newsletter} AND email_key BETWEEN r.key AND r.key
                           ORDER BY email_key LIMIT 1)",
            distinct,
            newsletter,
        )
        .all()
        .await?;
        let mut places: HashMap<_, _> =
            people.iter().enumerate().map(|(at, person)| (person.email_key.clone(), at)).collect();
        places.reserve(rows.len());
        people.reserve(rows.len());

        let (mut tally, mut number) = (Tally::default(), self.done);
        for (entry, (table, line)) in rows.into_iter().zip(lines) {
            number += 1;
            let merged = entry.and_then(|entry| {
                let key = entry.key.clone();
                let rejected = |reason: String, address: &Address| {
                    Box::new(Rejected { reason, cells: spreadsheet::line([address.as_str()]).trim_end().into() })
                };
                if erased.contains(&key) {
                    return Err(Box::new(Rejected { reason: ERASED.into(), cells: String::new() }));
                }
                if import.dry_run && !self.seen.insert(self.hasher.hash_one(&key)) {
                    tally.duplicates += 1;
                    return Ok(());
                }
                let place = *places.entry(key).or_insert(people.len());
                match people.get_mut(place) {
                    Some(person) => person
                        .take_in(entry, import.id, &mut tally)
                        .map_err(|reason| rejected(reason, &person.email))?,
                    None => {
                        people.push(Person::new(entry, import.id));
                        tally.created += 1;
                    }
                }
                Ok(())
            });
            tally.rejections.extend(merged.err().map(|row| (number, table.to_string(), line, row.reason, row.cells)));
        }
        if !import.dry_run {
            note_fields(&tx, newsletter, field_names.iter()).await?;
            self.store_people(&tx, &people).await?;
        }
        self.store_tally(&tx, tally).await?;
        self.done = number;
        tx.commit().await
    }

    async fn store_people(&self, tx: &Tx, people: &[Person]) -> Result<()> {
        let (now, import) = (self.app.now(), self.import.id);
        let (known, new): (Vec<_>, Vec<_>) = people.iter().partition(|person| person.id.is_some());
        let new = new.into_iter().map(|person| {
            let (Details { name, fields, tags, locale, status }, (joined_at, left_at, ip)) =
                (&person.details, &person.origin);
            let (joined_at, left_at) = (joined_at.unwrap_or(now).micros(), left_at.map(Timestamp::micros));
            (&person.email, &person.email_key, name, fields, tags.stored(), locale, status, joined_at, left_at, ip)
        });
        sql!(
            tx,
            "INSERT INTO subscribers (email, email_key, name, fields, tags, locale, status, created_at, left_at, consent_ip,
                                      first_status, newsletter_id, status_since, import_id, via)
             SELECT r.*, r.status, {newsletter}, {now}, {import}, 'import' FROM {new} AS r",
            newsletter = self.import.newsletter_id,
            now,
            import,
            new = Rows::new(
                "email TEXT, email_key TEXT, name TEXT, fields TEXT, tags TEXT, locale TEXT, status TEXT, created_at BIGINT, \
                 left_at BIGINT, ip TEXT",
                new,
            ),
        )
        .run()
        .await?;
        if known.is_empty() {
            return Ok(());
        }
        let rows = known.iter().map(|Person { id, details, .. }| {
            (id, &details.name, &details.fields, details.tags.stored(), &details.locale)
        });
        sql!(
            tx,
            "UPDATE subscribers AS s SET name = r.name, fields = r.fields, tags = r.tags, locale = r.locale, import_id = {import}
             FROM {rows} AS r WHERE s.id = r.id",
            import,
            rows = Rows::new("id BIGINT, name TEXT, fields TEXT, tags TEXT, locale TEXT", rows),
        )
        .run()
        .await?;
        let changed = known.iter().filter(|person| person.details.status != person.stored_status);
        let changes: Vec<_> = changed.filter_map(|person| Some((person.id?, person.details.status))).collect();
        consent::set_statuses(tx, &changes, Via::Import, None, now).await.map(drop)
    }

    async fn store_tally(&self, tx: &Tx, tally: Tally) -> Result<()> {
        let (Tally { created, updated, duplicates, kept_out, rejections }, id) = (tally, self.import.id);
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
            done = self.done,
        );
        if counted.run().await? == 0 {
            return Err(Error::Conflict("another node has taken this import over".into()));
        }
        let rejections = Rows::new("number BIGINT, file TEXT, line BIGINT, reason TEXT, cells TEXT", rejections);
        sql!(tx, "INSERT INTO import_rejections SELECT {id}, r.* FROM {rejections} AS r", id, rejections)
            .run()
            .await
            .map(drop)
    }
}

impl Person {
    fn new(
        Entry { address, key, name, fields, tags, locale, status, joined_at, left_at, ip }: Entry,
        import: ImportId,
    ) -> Self {
        let status = status.unwrap_or(SubscriberStatus::Active);
        let details = Details { name, fields, tags, locale, status };
        Self {
            id: None,
            email: address,
            email_key: key,
            details,
            stored_status: status,
            import_id: Some(import),
            origin: (joined_at, left_at, ip),
        }
    }

    fn take_in(&mut self, entry: Entry, import: ImportId, tally: &mut Tally) -> Result<(), String> {
        use SubscriberStatus::*;
        let repeated = self.import_id.replace(import) == Some(import);
        let Details { name, fields, mut tags, locale, status } = self.details.clone();
        let parsed = |json: &str| serde_json::from_str::<Fields>(json).map_err(|error| error.to_string());
        let (old_fields, new_fields) = (parsed(&fields)?, parsed(&entry.fields)?);
        let (name, locale, fields): (_, _, Fields) = if repeated {
            (name.or(entry.name), locale.or(entry.locale), new_fields.into_iter().chain(old_fields).collect())
        } else {
            (entry.name.or(name), entry.locale.or(locale), old_fields.into_iter().chain(new_fields).collect())
        };
        let fields = fields_json(&fields)?;
        tags.extend(entry.tags.iter())?;
        let status = match (status, entry.status) {
            (_, Some(Unsubscribed)) => Unsubscribed,
            (Active | Pending, Some(Undeliverable)) => Undeliverable,
            (Pending, Some(Active)) if !repeated => Active,
            (status, _) => status,
        };
        let wanted_back = matches!((status, entry.status), (Unsubscribed | Undeliverable, None | Some(Active)));
        tally.kept_out += i64::from(wanted_back && !repeated);

        let details = Details { name, fields, tags, locale, status };
        *(if details != self.details && !repeated { &mut tally.updated } else { &mut tally.duplicates }) += 1;
        self.details = details;
        Ok(())
    }
}
