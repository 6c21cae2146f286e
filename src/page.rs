//! Lists, a page at a time.
//!
//! A cursor is the id of the last row seen, so a page costs the same however deep it lies.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::error::{Error, Result};

const USUAL_LIMIT: i64 = 100;
const MAX_LIMIT: i64 = 1000;

/// Which page a caller asks for.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// How many entries to return, 100 unless given.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<i64>,
    /// The `next` of the page before.
    #[param(value_type = Option<String>)]
    cursor: Option<i64>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Page<T> {
    pub data: Vec<T>,
    /// The cursor of the next page, or null on the last.
    pub next: Option<String>,
}

impl Paging {
    pub fn new(limit: i64, cursor: Option<i64>) -> Self {
        Self { limit: Some(limit), cursor }
    }

    /// The id that rows follow in a list that has the oldest first.
    pub fn after(&self) -> i64 {
        self.cursor.unwrap_or(0)
    }

    /// The id that rows precede in a list that has the newest first.
    pub fn before(&self) -> i64 {
        self.cursor.unwrap_or(i64::MAX)
    }

    /// How many rows to fetch: one more than the page holds, to learn whether another follows.
    pub fn fetch(&self) -> Result<i64> {
        match self.limit.unwrap_or(USUAL_LIMIT) {
            limit @ 1..=MAX_LIMIT => Ok(limit + 1),
            _ => Err(Error::invalid("limit", format!("must be between 1 and {MAX_LIMIT}"))),
        }
    }

    pub fn page<T>(&self, mut rows: Vec<T>, id: impl Fn(&T) -> i64) -> Page<T> {
        let more = rows.len() as i64 > self.limit.unwrap_or(USUAL_LIMIT);
        if more {
            rows.pop();
        }
        let next = rows.last().filter(|_| more).map(|last| id(last).to_string());
        Page { data: rows, next }
    }

    /// A page of a short list that was read whole and has no ids. Its cursor is a place in that list.
    pub fn cut<T>(&self, all: Vec<T>) -> Result<Page<T>> {
        let rows = (1..).zip(all).filter(|(place, _)| *place > self.after()).take(self.fetch()? as usize);
        Ok(self.page(rows.collect(), |(place, _)| *place).map(|(_, row)| row))
    }
}

impl<T> Page<T> {
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        Page { data: self.data.into_iter().map(convert).collect(), next: self.next }
    }
}
