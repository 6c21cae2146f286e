//! Statements with named parameters, for either database.
//!
//! ```text
//! sql!(tx, "UPDATE issues SET subject = {subject} WHERE id = {id}", id, subject = "Hi").run().await?;
//! ```
//!
//! The braces look like `format!`, and the compiler checks the names in the same way, but a value
//! never enters the text: it is bound, and `$1` takes its place. Only a [`Fragment`], which is
//! constant, is spliced in.

use std::borrow::Cow;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use serde::Serialize;
use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArguments, PgQueryResult, PgRow};
use sqlx::sqlite::{SqliteArguments, SqliteQueryResult, SqliteRow};
use sqlx::{
    Arguments, AssertSqlSafe, Connection, Database, Decode, Either, Encode, Executor, FromRow, Pool, Postgres,
    SqlSafeStr, Sqlite, Type,
};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use crate::error::{Error, Result};

macro_rules! sql {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($db:expr, $text:literal $(, $name:ident $(= $value:expr)?)* $(,)?) => {{
        #[allow(unused_mut)]
        let mut params = $crate::store::Params::new(&$db);
        // `concat!` keeps `format!` from capturing a variable that was not listed, and so not bound.
        let text = format!(concat!($text) $(, $name = params.add($crate::store::sql!(@value $name $($value)?)))*);
        params.statement(text)
    }};
}
pub(crate) use sql;

/// Somewhere to run statements: the pool of readers, or the connection of a transaction.
pub struct Db(pub(super) Backend);

pub(super) enum Backend {
    Sqlite(Source<Sqlite>),
    Postgres(Source<Postgres>),
}

pub(super) enum Source<D: Database> {
    Pool(Pool<D>),
    One(Box<Mutex<D::Connection>>),
}

/// Evaluates `$run` with `$on` as the executor behind `$source`.
macro_rules! with_executor {
    ($source:expr, |$on:ident| $run:expr) => {
        match $source {
            Source::Pool($on) => $run,
            Source::One(connection) => {
                let $on = &mut *connection.lock().await;
                $run
            }
        }
    };
}

/// A server that has gone without closing its connections would otherwise be waited for until TCP gives up.
async fn in_time<T>(source: &Source<Postgres>, run: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        result = run => result,
        () = silence(source) => Err(Error::Database("it does not answer".into())),
    }
}

/// Ends when a statement should have been answered. A count of millions of rows can take minutes, so
/// a read is waited for as long as the server says that it is at work on a long one.
async fn silence(source: &Source<Postgres>) {
    const PATIENCE: Duration = Duration::from_secs(20);
    const IS_AT_WORK: &str = "SELECT EXISTS (SELECT 1 FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = current_setting('application_name')
          AND state = 'active' AND query_start < now() - INTERVAL '30 seconds')";
    let Source::Pool(pool) = source else { return sleep(PATIENCE).await };
    loop {
        sleep(3 * PATIENCE).await;
        let answer = timeout(PATIENCE, Box::pin(sqlx::query_scalar(IS_AT_WORK).fetch_one(pool))).await;
        if !matches!(answer, Ok(Ok(true))) {
            return;
        }
    }
}

impl Db {
    /// Runs statements that have no parameters and whose rows nobody reads.
    pub(super) async fn script(&self, text: impl SqlSafeStr) -> Result<()> {
        match &self.0 {
            // Prepared, since SQLite would otherwise parse every BEGIN and COMMIT anew.
            Backend::Sqlite(source) => with_executor!(source, |on| sqlx::query(text).execute(on).await.map(drop)?),
            Backend::Postgres(source) => {
                let run = async { with_executor!(source, |on| Ok(sqlx::raw_sql(text).execute(on).await?)) };
                in_time(source, run).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn close_pool(&self) {
        match &self.0 {
            Backend::Sqlite(Source::Pool(pool)) => pool.close().await,
            Backend::Postgres(Source::Pool(pool)) => pool.close().await,
            _ => {}
        }
    }

    pub(super) async fn close_connection(self) {
        let _ = match self.0 {
            Backend::Sqlite(Source::One(connection)) => connection.into_inner().close().await,
            Backend::Postgres(Source::One(connection)) => connection.into_inner().close().await,
            _ => Ok(()),
        };
    }
}

/// The parameters of a statement in the making.
pub struct Params<'a> {
    bound: Bound<'a>,
    failure: Option<BoxDynError>,
}

enum Bound<'a> {
    Sqlite(&'a Source<Sqlite>, SqliteArguments),
    Postgres(&'a Source<Postgres>, PgArguments),
}

impl<'a> Params<'a> {
    pub fn new(db: &'a Db) -> Self {
        let bound = match &db.0 {
            Backend::Sqlite(source) => Bound::Sqlite(source, SqliteArguments::default()),
            Backend::Postgres(source) => Bound::Postgres(source, PgArguments::default()),
        };
        Self { bound, failure: None }
    }

    /// Takes a parameter, and returns what stands for it in the statement.
    pub fn add<'q>(&mut self, param: impl Param<'q>) -> Cow<'static, str> {
        param.add_to(self)
    }

    /// An expression for the value under `key` in a `column` of JSON, as text. The key has no quotes.
    pub fn json_text(&mut self, column: &'static str, key: &str) -> String {
        if matches!(self.bound, Bound::Postgres(..)) {
            return format!("({column}::jsonb ->> {} COLLATE \"C\")", self.add(key));
        }
        let path = self.add(format!("$.\"{key}\""));
        format!(
            "(CASE WHEN json_type({column}, {path}) IN ('true', 'false') THEN json_type({column}, {path}) ELSE CAST({column} ->> {path} AS TEXT) END)"
        )
    }

    /// An expression for the number in the expression `text`, or NULL if it is none.
    pub fn number(&self, text: &str) -> String {
        let is_number = match self.bound {
            Bound::Sqlite(..) => format!(
                "{text} GLOB '*[0-9]' AND {text} NOT GLOB '?*[^0-9.]*' AND {text} GLOB '[-0-9]*' AND {text} NOT GLOB '*.*.*'"
            ),
            Bound::Postgres(..) => format!("{text} ~ '^-?[0-9]{{1,99}}([.][0-9]{{1,99}})?$'"),
        };
        format!("(CASE WHEN {is_number} THEN CAST({text} AS DOUBLE PRECISION) END)")
    }

    pub fn statement(self, text: String) -> Statement<'a> {
        Statement { text, params: self }
    }
}

pub trait Param<'q> {
    fn add_to(self, params: &mut Params<'_>) -> Cow<'static, str>;
}

impl<'q, T> Param<'q> for T
where
    T: Encode<'q, Sqlite> + Encode<'q, Postgres> + Type<Sqlite> + Type<Postgres>,
{
    fn add_to(self, params: &mut Params<'_>) -> Cow<'static, str> {
        let (added, place) = match &mut params.bound {
            // The plus changes no value. It hides it from the planner, which would else plan anew for each run.
            Bound::Sqlite(_, arguments) => (arguments.add(self), format!("+${}", arguments.len())),
            Bound::Postgres(_, arguments) => (arguments.add(self), format!("${}", arguments.len())),
        };
        params.failure = params.failure.take().or(added.err());
        place.into()
    }
}

/// A piece of SQL that several statements share.
#[derive(Clone, Copy)]
pub struct Fragment(pub &'static str);

impl Param<'_> for Fragment {
    fn add_to(self, _: &mut Params<'_>) -> Cow<'static, str> {
        self.0.into()
    }
}

/// A condition that holds only if its value is given: `When("status = ?", filter.status)`.
///
/// Each combination is a statement of its own, so the planner can use an index for it.
pub struct When<T>(pub &'static str, pub Option<T>);

impl<T> When<T> {
    /// A shared piece of SQL that has a parameter, or another such piece, in it.
    pub const fn always(text: &'static str, value: T) -> Self {
        Self(text, Some(value))
    }
}

impl<'q, T: Param<'q>> Param<'q> for When<T> {
    fn add_to(self, params: &mut Params<'_>) -> Cow<'static, str> {
        self.1.map_or("TRUE".into(), |value| self.0.replace('?', &params.add(value)).into())
    }
}

/// The rows whose column has this value, past this id: a condition for `ORDER BY column, id`.
///
/// It holds both databases to the index on the two. With `=`, PostgreSQL would see that the primary key
/// gives that order too, and might walk the whole table. With a range, SQLite would not seek the id.
pub struct Past<T>(pub &'static str, pub T, pub i64);

impl<'q, T: Param<'q>> Param<'q> for Past<T> {
    fn add_to(self, params: &mut Params<'_>) -> Cow<'static, str> {
        let (column, value, id) = (self.0, params.add(self.1), params.add(self.2));
        match params.bound {
            Bound::Sqlite(..) => format!("{column} = {value} AND id > {id}").into(),
            Bound::Postgres(..) => format!("({column}, id) > ({value}, {id}) AND {column} <= {value}").into(),
        }
    }
}

/// Many rows as one parameter, to select from like a table: `FROM {rows} AS r`.
///
/// The statement's text does not depend on how many rows there are, so it is prepared once.
pub struct Rows {
    columns: &'static str,
    json: serde_json::Result<String>,
}

impl Rows {
    /// `columns` reads `"id BIGINT, note TEXT"`, and each row is a tuple of such values. An instant
    /// goes in as its `micros()`.
    pub fn new(columns: &'static str, rows: impl IntoIterator<Item = impl Serialize>) -> Self {
        Self { columns, json: serde_json::to_string(&rows.into_iter().collect::<Vec<_>>()) }
    }

    /// Rows of one column, `id`.
    pub fn ids(ids: impl IntoIterator<Item = impl Serialize>) -> Self {
        Self::new("id BIGINT", ids.into_iter().map(|id| (id,)))
    }
}

impl Param<'_> for Rows {
    fn add_to(self, params: &mut Params<'_>) -> Cow<'static, str> {
        let json = self.json.unwrap_or_else(|error| {
            params.failure = Some(error.into());
            String::new()
        });
        let json = params.add(json);
        let columns = self.columns.split(',').filter_map(|column| column.trim().split_once(' '));
        let columns: Vec<_> =
            columns.enumerate().map(|(at, (name, kind))| format!("CAST(value ->> {at} AS {kind}) AS {name}")).collect();
        let table = match params.bound {
            Bound::Sqlite(..) => format!("jsonb_each({json})"),
            // The condition is always true. It makes the planner expect one row, and so look each row
            // up in the other table, where it would otherwise compare every pair.
            Bound::Postgres(..) => format!("jsonb_array_elements({json}::jsonb) WHERE jsonb_typeof(value) = 'array'"),
        };
        format!("(SELECT {} FROM {table})", columns.join(", ")).into()
    }
}

/// Long texts for [`Rows`], which travel beside them and so are neither escaped nor parsed.
///
/// In a statement it stands for the text at `r.place`, `r.length`: the two numbers that `add` gave.
#[derive(Default)]
pub struct LongTexts(Vec<u8>);

impl LongTexts {
    pub fn add(&mut self, text: &str) -> (usize, usize) {
        let place = self.0.len() + 1;
        self.0.extend_from_slice(text.as_bytes());
        (place, text.len())
    }
}

impl Param<'_> for LongTexts {
    fn add_to(self, params: &mut Params<'_>) -> Cow<'static, str> {
        let bytes = format!("substr({}, r.place, r.length)", params.add(self.0));
        match params.bound {
            Bound::Sqlite(..) => format!("CAST({bytes} AS TEXT)").into(),
            Bound::Postgres(..) => format!("convert_from({bytes}, 'UTF8')").into(),
        }
    }
}

/// A struct or tuple that a row of either database can fill.
pub trait Record: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Record for T {}

/// What one column of either database can hold.
pub trait Column:
    for<'r> Decode<'r, Sqlite> + for<'r> Decode<'r, Postgres> + Type<Sqlite> + Type<Postgres> + Send + Unpin
{
}
impl<T> Column for T where
    T: for<'r> Decode<'r, Sqlite> + for<'r> Decode<'r, Postgres> + Type<Sqlite> + Type<Postgres> + Send + Unpin
{
}

#[must_use = "a statement does nothing until it is run"]
pub struct Statement<'a> {
    text: String,
    params: Params<'a>,
}

enum AnyRow {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

type EachRow<'r> = &'r mut (dyn FnMut(AnyRow) -> sqlx::Result<()> + Send);

/// Passes each of an answer's rows on, and adds up the rows changed.
async fn drain<Done, Row>(
    mut answer: BoxStream<'_, sqlx::Result<Either<Done, Row>>>,
    changed: fn(&Done) -> u64,
    mut each: impl FnMut(Row) -> sqlx::Result<()>,
) -> Result<u64> {
    let mut count = 0;
    while let Some(part) = answer.try_next().await? {
        match part {
            Either::Left(done) => count += changed(&done),
            Either::Right(row) => each(row)?,
        }
    }
    Ok(count)
}

impl<'a> Statement<'a> {
    /// Boxed and not generic, so that the drivers' code is in the binary once and not in each caller's future.
    #[inline(never)]
    fn execute<'r>(self, each: EachRow<'r>) -> BoxFuture<'r, Result<u64>>
    where
        'a: 'r,
    {
        let text = AssertSqlSafe(self.text);
        match (self.params.failure, self.params.bound) {
            (Some(failure), _) => Box::pin(async { Err(sqlx::Error::Encode(failure).into()) }),
            (None, Bound::Sqlite(source, arguments)) => Box::pin(async move {
                let (query, each) = (sqlx::query_with(text, arguments), |row| each(AnyRow::Sqlite(row)));
                with_executor!(source, |on| drain(on.fetch_many(query), SqliteQueryResult::rows_affected, each).await)
            }),
            (None, Bound::Postgres(source, arguments)) => Box::pin(in_time(source, async move {
                let (query, each) = (sqlx::query_with(text, arguments), |row| each(AnyRow::Postgres(row)));
                with_executor!(source, |on| drain(on.fetch_many(query), PgQueryResult::rows_affected, each).await)
            })),
        }
    }

    /// Runs the statement, and returns how many rows it changed.
    pub async fn run(self) -> Result<u64> {
        self.execute(&mut |_| Ok(())).await
    }

    pub async fn all<R: Record>(self) -> Result<Vec<R>> {
        let mut records = Vec::new();
        let mut keep = |row| {
            records.push(match row {
                AnyRow::Sqlite(row) => R::from_row(&row)?,
                AnyRow::Postgres(row) => R::from_row(&row)?,
            });
            Ok(())
        };
        self.execute(&mut keep).await?;
        Ok(records)
    }

    pub async fn optional<R: Record>(self) -> Result<Option<R>> {
        Ok(self.all().await?.pop())
    }

    /// The row, or else the error that there is no such `thing`.
    pub async fn one<R: Record>(self, thing: &'static str) -> Result<R> {
        self.optional().await?.ok_or(Error::NotFound(thing))
    }

    /// The values of a statement that has one column.
    pub async fn column<C: Column>(self) -> Result<Vec<C>> {
        Ok(self.all::<(C,)>().await?.into_iter().map(|(value,)| value).collect())
    }

    /// The value of a statement that always gives one row of one column.
    pub async fn value<C: Column>(self) -> Result<C> {
        Ok(self.column().await?.pop().ok_or(sqlx::Error::RowNotFound)?)
    }
}
