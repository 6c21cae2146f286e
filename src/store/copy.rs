//! Copies a whole database into a SQLite file, or such a file into PostgreSQL.
//!
//! The SQLite side says which tables, columns and references there are, so a new table is copied
//! without a word here.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, ColumnIndex, Decode, Row, Type};

use super::connect::Location;
use super::sql::{Backend, Db, Params, Source};
use super::{Store, sql};

/// SQLite finds each parameter by searching all of a statement's.
const MAX_VALUES: usize = 600;
const MAX_BYTES: usize = 2 << 20;

struct Table {
    name: String,
    /// Each with its declared type.
    columns: Vec<(String, String)>,
    /// Its `id` is given out by the database.
    is_numbered: bool,
}

enum Cell {
    Integer(Option<i64>),
    Real(Option<f64>),
    Flag(Option<bool>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

/// A copy that is complete, and not yet committed.
pub struct Pending {
    target: Db,
    pub rows: u64,
}

impl Pending {
    pub fn db(&self) -> &Db {
        &self.target
    }

    pub async fn commit(self) -> anyhow::Result<()> {
        self.target.script("COMMIT").await?;
        self.target.close_connection().await;
        Ok(())
    }
}

impl Store {
    /// Writes the database as it is at one moment to a new SQLite file, while others go on using it.
    pub async fn snapshot(&self, path: &Path) -> anyhow::Result<()> {
        let source = self.location.writer().await?;
        if let Location::Sqlite(_) = self.location {
            sql!(source, "VACUUM INTO {path}", path = path.to_str().context("the path is not text")?).run().await?;
        } else {
            source
                .script("SET idle_in_transaction_session_timeout = 0; BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                .await?;
            let target = Location::Sqlite(path.into()).migrated().await?;
            let tables = tables(&target).await?;
            // Without a log, the file is not written twice. Nobody gets to see it unless it is complete.
            target.script("PRAGMA journal_mode = OFF").await?;
            target.script("BEGIN").await?;
            copy(&source, target, &tables).await?.commit().await?;
        }
        source.close_connection().await;
        Ok(())
    }

    /// Copies this SQLite database, which nobody may be writing, into a PostgreSQL one that has not been set up.
    pub async fn copy_into(&self, other: &Self) -> anyhow::Result<Pending> {
        ensure!(
            matches!(self.location, Location::Sqlite(_)),
            "only a SQLite database can be copied; use backup and restore"
        );
        let target = other.location.writer().await?;
        target.script(other.location.begin()).await?;
        target.script("SET LOCAL idle_in_transaction_session_timeout = 0").await?;
        let is_used = sql!(target, "SELECT EXISTS (SELECT 1 FROM organisations) OR EXISTS (SELECT 1 FROM nodes)");
        ensure!(
            !is_used.value::<bool>().await?,
            "{} is in use; it must be an empty one, with no server running",
            other.location
        );
        let tables = tables(self).await?;
        for table in tables.iter().rev() {
            run(&target, format!("DELETE FROM {}", table.name)).await?;
        }
        copy(self, target, &tables).await
    }

    /// Leaves a gap before the next ids of this SQLite database, as wide as `gap` says for each table.
    pub async fn skip_ids(&self, gap: impl Fn(&str) -> i64) -> anyhow::Result<()> {
        let tx = self.write().await?;
        for table in tables(&tx).await?.iter().filter(|table| table.is_numbered) {
            set_last_id(&tx, &table.name, last_id(&tx, &table.name).await? + gap(&table.name)).await?;
        }
        Ok(tx.commit().await?)
    }
}

/// Each comes after those that it refers to.
async fn tables(sqlite: &Db) -> anyhow::Result<Vec<Table>> {
    let names = sql!(
        sqlite,
        "SELECT name, sql LIKE '%AUTOINCREMENT%' FROM sqlite_schema
         WHERE type = 'table' AND name NOT IN ('sqlite_sequence', '_sqlx_migrations')"
    );
    let (mut waiting, mut tables) = (names.all::<(String, bool)>().await?, Vec::<Table>::new());
    while !waiting.is_empty() {
        let before = waiting.len();
        for (name, is_numbered) in std::mem::take(&mut waiting) {
            let parents = sql!(sqlite, "SELECT \"table\" FROM pragma_foreign_key_list({name})", name = &name)
                .column::<String>()
                .await?;
            if parents.iter().all(|parent| tables.iter().any(|table| table.name == *parent)) {
                let columns =
                    sql!(sqlite, "SELECT name, type FROM pragma_table_info({name})", name = &name).all().await?;
                tables.push(Table { name, columns, is_numbered });
            } else {
                waiting.push((name, is_numbered));
            }
        }
        ensure!(waiting.len() < before, "the tables refer to each other in a ring");
    }
    Ok(tables)
}

async fn copy(source: &Db, target: Db, tables: &[Table]) -> anyhow::Result<Pending> {
    let mut rows = 0;
    for table in tables {
        let (select, mut inserter) =
            (format!("SELECT {} FROM {}", table.column_list(), table.name), Inserter::new(&target, table));
        macro_rules! read {
            ($on:expr) => {{
                let on = $on;
                let mut rows = sqlx::query(AssertSqlSafe(select)).fetch(on);
                while let Some(row) = rows.try_next().await? {
                    inserter.add(table.cells(&row)?).await?;
                }
            }};
        }
        match &source.0 {
            Backend::Sqlite(Source::Pool(pool)) => read!(pool),
            Backend::Postgres(Source::One(connection)) => {
                let mut connection = connection.lock().await;
                read!(&mut *connection)
            }
            _ => bail!("this database cannot be copied"),
        }
        inserter.flush().await.with_context(|| format!("cannot copy the table {}", table.name))?;
        rows += inserter.inserted;
        if table.is_numbered {
            set_last_id(&target, &table.name, last_id(source, &table.name).await?).await?;
        }
    }
    Ok(Pending { target, rows })
}

/// That of a row that has been deleted since counts too, because an id is never used again.
async fn last_id(db: &Db, table: &str) -> crate::error::Result<i64> {
    match db.0 {
        Backend::Sqlite(_) => sql!(db, "SELECT COALESCE(MAX(seq), 0) FROM sqlite_sequence WHERE name = {table}", table),
        Backend::Postgres(_) => {
            sql!(db, "SELECT COALESCE(pg_sequence_last_value(pg_get_serial_sequence({table}, 'id')), 0)", table)
        }
    }
    .value()
    .await
}

async fn set_last_id(db: &Db, table: &str, id: i64) -> crate::error::Result<u64> {
    if let Backend::Postgres(_) = db.0 {
        return sql!(
            db,
            "SELECT setval(pg_get_serial_sequence({table}, 'id'), GREATEST({id}, 1), {id} > 0)",
            table,
            id
        )
        .run()
        .await;
    }
    sql!(db, "DELETE FROM sqlite_sequence WHERE name = {table}", table).run().await?;
    sql!(db, "INSERT INTO sqlite_sequence VALUES ({table}, {id})", table, id).run().await
}

async fn run(db: &Db, text: String) -> crate::error::Result<u64> {
    Params::new(db).statement(text).run().await
}

impl Table {
    fn column_list(&self) -> String {
        Vec::from_iter(self.columns.iter().map(|(name, _)| format!("\"{name}\""))).join(", ")
    }

    fn cells<'r, R: Row>(&self, row: &'r R) -> sqlx::Result<Vec<Cell>>
    where
        usize: ColumnIndex<R>,
        i64: Decode<'r, R::Database> + Type<R::Database>,
        f64: Decode<'r, R::Database> + Type<R::Database>,
        bool: Decode<'r, R::Database> + Type<R::Database>,
        String: Decode<'r, R::Database> + Type<R::Database>,
        Vec<u8>: Decode<'r, R::Database> + Type<R::Database>,
    {
        let cell = |(at, (_, kind)): (usize, &(String, String))| match kind.as_str() {
            "TEXT" => row.try_get(at).map(Cell::Text),
            "BLOB" => row.try_get(at).map(Cell::Bytes),
            "BOOLEAN" => row.try_get(at).map(Cell::Flag),
            "DOUBLE PRECISION" => row.try_get(at).map(Cell::Real),
            _ => row.try_get(at).map(Cell::Integer),
        };
        self.columns.iter().enumerate().map(cell).collect()
    }
}

/// Gathers rows into statements.
struct Inserter<'a> {
    db: &'a Db,
    table: &'a Table,
    params: Params<'a>,
    rows: Vec<String>,
    bytes: usize,
    inserted: u64,
}

impl<'a> Inserter<'a> {
    fn new(db: &'a Db, table: &'a Table) -> Self {
        Self { db, table, params: Params::new(db), rows: Vec::new(), bytes: 0, inserted: 0 }
    }

    async fn add(&mut self, cells: Vec<Cell>) -> anyhow::Result<()> {
        let places = cells.into_iter().map(|cell| match cell {
            Cell::Integer(value) => self.params.add(value),
            Cell::Real(value) => self.params.add(value),
            Cell::Flag(value) => self.params.add(value),
            Cell::Text(value) => {
                self.bytes += value.as_ref().map_or(0, String::len);
                self.params.add(value)
            }
            Cell::Bytes(value) => {
                self.bytes += value.as_ref().map_or(0, Vec::len);
                self.params.add(value)
            }
        });
        self.rows.push(format!("({})", Vec::from_iter(places).join(", ")));
        if self.rows.len() * self.table.columns.len() >= MAX_VALUES || self.bytes >= MAX_BYTES {
            self.flush().await?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> anyhow::Result<()> {
        let (rows, params) =
            (std::mem::take(&mut self.rows), std::mem::replace(&mut self.params, Params::new(self.db)));
        if !rows.is_empty() {
            let text =
                format!("INSERT INTO {} ({}) VALUES {}", self.table.name, self.table.column_list(), rows.join(", "));
            (self.inserted, self.bytes) = (self.inserted + params.statement(text).run().await?, 0);
        }
        Ok(())
    }
}
