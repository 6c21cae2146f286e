//! The rows that an import did not take, kept as they came so that a person can mend them.

use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use utoipa::ToSchema;

use super::get;
use crate::app::App;
use crate::error::Result;
use crate::ids::ImportId;
use crate::mail::Address;
use crate::page::{Page, Paging};
use crate::spreadsheet;
use crate::store::{Rows, sql};
use crate::tenancy::{Editor, Viewer};

pub(super) const ERASED: &str = "this reader was erased, and can only sign up again herself";

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Rejection {
    #[serde(skip)]
    pub(super) number: i64,
    /// The file in a ZIP, or the sheet; else empty.
    pub file: String,
    pub line: i64,
    pub reason: String,
    /// The row, as a line of CSV.
    pub cells: String,
}

impl Rejection {
    pub fn csv_head() -> String {
        format!("{}file,line,reason,row\r\n", spreadsheet::BYTE_ORDER_MARK)
    }

    pub fn csv_line(&self) -> String {
        let place = spreadsheet::line([&self.file, &self.line.to_string(), &self.reason]);
        format!("{},{}\r\n", place.trim_end(), self.cells)
    }
}

pub async fn list(by: &Viewer, id: ImportId, paging: &Paging) -> Result<Page<Rejection>> {
    get(by, id).await?;
    Ok(paging.page(read(by, id, paging.after(), paging.fetch()?).await?, |row| row.number))
}

async fn read(app: &App, id: ImportId, after: i64, limit: i64) -> Result<Vec<Rejection>> {
    sql!(
        app.store,
        "SELECT * FROM import_rejections WHERE import_id = {id} AND number > {after} ORDER BY number LIMIT {limit}",
        id,
        after,
        limit
    )
    .all()
    .await
}

/// The rejected rows as a CSV file, each with its reason before its cells.
pub async fn file(by: &Viewer, id: ImportId) -> Result<impl Stream<Item = Result<String>> + use<>> {
    get(by, id).await?;
    let pieces = stream::try_unfold((App::clone(by), 0), move |(app, after)| async move {
        let rows = read(&app, id, after, 1000).await?;
        Ok(rows.last().map(|last| (rows.iter().map(Rejection::csv_line).collect(), (app, last.number))))
    });
    Ok(stream::iter([Ok(Rejection::csv_head())]).chain(pieces))
}

/// Blanks the rows of this import that name an erased reader. They stay, so that its counts still add up.
pub(super) async fn forget(by: &Editor, id: ImportId, email: &Address) -> Result<()> {
    let likely = sql!(
        by.store,
        "SELECT * FROM import_rejections WHERE import_id = {id} AND LOWER(cells) LIKE {pattern}",
        id,
        pattern = email.loose_pattern(),
    );
    let mut hers: Vec<Rejection> = likely.all().await?;
    hers.retain(|row| email.is_named_in(&row.cells));
    if hers.is_empty() {
        return Ok(());
    }
    let tx = by.store.write().await?;
    sql!(
        tx,
        "UPDATE import_rejections SET cells = '', reason = {ERASED} WHERE import_id = {id} AND number IN {numbers}",
        ERASED,
        id,
        numbers = Rows::ids(hers.iter().map(|row| row.number)),
    )
    .run()
    .await?;
    tx.commit().await
}
