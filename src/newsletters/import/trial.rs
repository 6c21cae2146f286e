//! A dry run for a newsletter that does not exist yet. With no readers to compare with, it needs only the file.

use std::collections::HashSet;
use std::fs::File;

use serde::Serialize;

use super::plan::Plan;
use super::rejections::Rejection;
use super::{Column, ImportOptions, ImportStatus, MAX_BYTES, too_large};
use crate::error::{Error, Result};

/// Shown with the fields that an [`Import`](super::Import) has for the same.
#[derive(Serialize)]
pub struct Trial {
    dry_run: bool,
    status: ImportStatus,
    total: Option<i64>,
    created: usize,
    updated: usize,
    duplicates: usize,
    rejected: usize,
    kept_out: usize,
    error: Option<String>,
    columns: Vec<Column>,
    #[serde(skip)]
    pub rejections: Vec<Rejection>,
}

/// Blocks while it reads the file.
pub fn run(file: File, options: &ImportOptions) -> Result<Trial> {
    if file.metadata().map_err(Error::internal)?.len() > MAX_BYTES {
        return Err(too_large());
    }
    let (mut columns, mut people, mut rejections, mut number) = (Vec::new(), HashSet::new(), Vec::new(), 0);
    let total = Plan::make(file, options.settle()?, &mut columns).and_then(|plan| {
        plan.read(0, |chunk| {
            for (row, (table, line)) in chunk.rows.into_iter().zip(chunk.places) {
                number += 1;
                match row {
                    Ok(entry) => drop(people.insert(entry.key)),
                    Err(row) => rejections.push(Rejection {
                        number,
                        file: table.to_string(),
                        line,
                        reason: row.reason,
                        cells: row.cells,
                    }),
                }
            }
            true
        })?;
        Ok(plan.rows)
    });
    Ok(Trial {
        dry_run: true,
        status: if total.is_ok() { ImportStatus::Done } else { ImportStatus::Failed },
        total: total.as_ref().ok().copied(),
        created: people.len(),
        updated: 0,
        duplicates: number as usize - people.len() - rejections.len(),
        rejected: rejections.len(),
        kept_out: 0,
        error: total.err(),
        columns,
        rejections,
    })
}
