//! Finds the tables in an upload: the file itself, a workbook's sheets, or the files in a ZIP.
//!
//! Each becomes a text file on disk, so one reader serves them all and memory does not grow with them.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

use anyhow::{Context, bail, ensure};
use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use encoding_rs::{Encoding, UTF_8};
use zip::ZipArchive;

use super::MAX_BYTES;

const MAX_ENTRIES: usize = 10_000;
const MAX_TABLES: usize = 100;
/// A workbook's texts are one list, which has to be in memory.
const MAX_SHARED_TEXT: u64 = 200 << 20;
const ENDINGS: [&str; 4] = [".csv", ".tsv", ".txt", ".xlsx"];

pub struct Table {
    /// Of its file in a ZIP, or of its sheet. Empty for an upload that is one text file.
    pub name: String,
    pub file: File,
    /// `None` if it has to be found from the bytes.
    pub encoding: Option<&'static Encoding>,
}

pub fn tables(file: File, encoding: Option<&'static Encoding>) -> Result<Vec<Table>, String> {
    let (mut room, mut tables) = (MAX_BYTES, Vec::new());
    collect(Table { name: String::new(), file, encoding }, &mut room, &mut tables)
        .map_err(|error| format!("{error:#}"))?;
    Ok(tables)
}

fn collect(mut table: Table, room: &mut u64, tables: &mut Vec<Table>) -> anyhow::Result<()> {
    let mut start = Vec::new();
    table.file.rewind()?;
    (&table.file).take(4).read_to_end(&mut start)?;
    match &start[..] {
        b"\xd0\xcf\x11\xe0" => bail!("this is an old .xls workbook, or one with a password; save it as .xlsx or CSV"),
        b"PK\x03\x04" => {}
        _ => {
            tables.push(table);
            return Ok(());
        }
    }
    let mut archive =
        ZipArchive::new(BufReader::new(table.file.try_clone()?)).context("the ZIP or workbook is damaged")?;
    ensure!(archive.len() <= MAX_ENTRIES, "a ZIP may hold {MAX_ENTRIES} files");
    ensure!(archive.decompressed_size().is_none_or(|size| size <= u128::from(*room)), TOO_LARGE);
    if archive.index_for_name("xl/workbook.xml").is_some() {
        check_workbook(&mut archive, room)?;
        return sheets(table, tables);
    }
    ensure!(table.name.is_empty(), "{} is a ZIP within a ZIP; unpack it first", table.name);

    let names = archive.file_names().map(|name| Ok(name?.into_owned())).collect::<anyhow::Result<Vec<_>>>()?;
    for name in wanted(names) {
        ensure!(tables.len() < MAX_TABLES, "a ZIP may hold {MAX_TABLES} tables");
        let mut file = tempfile::tempfile()?;
        unpack(archive.by_name(&name).with_context(|| format!("cannot unpack {name}"))?, &mut file, room)?;
        collect(Table { name, file, encoding: table.encoding }, room, tables)?;
    }
    ensure!(!tables.is_empty(), "the ZIP holds no CSV, TSV or XLSX file");
    Ok(())
}

const TOO_LARGE: &str = "an import may have 1 GB unpacked";

/// The sizes that an archive declares may be lies, so what comes out is counted.
fn unpack(entry: impl Read, to: &mut impl io::Write, room: &mut u64) -> anyhow::Result<u64> {
    let size = io::copy(&mut entry.take(*room + 1), to).context("the ZIP or workbook is damaged")?;
    *room = room.checked_sub(size).context(TOO_LARGE)?;
    Ok(size)
}

fn wanted(mut names: Vec<String>) -> Vec<String> {
    let base = |name: &str| name.rsplit('/').next().unwrap_or_default().to_lowercase();
    names.retain(|name| !base(name).starts_with('.') && ENDINGS.iter().any(|ending| base(name).ends_with(ending)));
    // Substack's archive also lists who opened each post, and those need not be readers any more.
    if names.iter().any(|name| base(name).starts_with("email_list")) {
        names.retain(|name| base(name).starts_with("email_list"));
    }
    names
}

fn check_workbook(archive: &mut ZipArchive<impl Read + Seek>, room: &mut u64) -> anyhow::Result<()> {
    for at in 0..archive.len() {
        let entry = archive.by_index(at)?;
        let is_sheet = entry.name()?.contains("worksheets/");
        let size = unpack(entry, &mut io::sink(), room)?;
        ensure!(is_sheet || size <= MAX_SHARED_TEXT, "a workbook may hold 200 MB of text; save it as CSV");
    }
    Ok(())
}

/// Writes each visible sheet as CSV, with one line for each of its rows.
fn sheets(mut table: Table, tables: &mut Vec<Table>) -> anyhow::Result<()> {
    table.file.rewind()?;
    let mut workbook: Xlsx<_> = Xlsx::new(BufReader::new(table.file)).context("the workbook is damaged")?;
    let shown = workbook
        .sheets_metadata()
        .iter()
        .filter(|sheet| sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet);
    for name in shown.map(|sheet| sheet.name.clone()).collect::<Vec<_>>() {
        ensure!(tables.len() < MAX_TABLES, "a workbook may hold {MAX_TABLES} sheets");
        let mut out = csv::WriterBuilder::new()
            .flexible(true)
            .quote_style(csv::QuoteStyle::Always)
            .from_writer(tempfile::tempfile()?);
        let (mut cells, mut row, mut rows_done) = (workbook.worksheet_cells_reader(&name)?, Vec::<String>::new(), 0);
        while let Some(cell) = cells.next_cell().with_context(|| format!("the sheet {name} is damaged"))? {
            let (number, column) = cell.get_position();
            ensure!(number < 1 << 20 && column < 1 << 14, "the sheet {name} is larger than a sheet can be");
            while rows_done < number {
                out.write_record(std::mem::take(&mut row))?;
                rows_done += 1;
                ensure!(rows_done % 64 != 0 || out.get_ref().metadata()?.len() <= MAX_BYTES, TOO_LARGE);
            }
            if let Some(text) = cell_text(cell.get_value()) {
                row.resize(row.len().max(column as usize + 1), String::new());
                row[column as usize] = text;
            }
        }
        out.write_record(row)?;
        let name = format!("{} {name}", table.name).trim().into();
        tables.push(Table { name, file: out.into_inner().map_err(|error| error.into_error())?, encoding: Some(UTF_8) });
    }
    Ok(())
}

fn cell_text(value: &DataRef<'_>) -> Option<String> {
    Some(match value {
        DataRef::Empty | DataRef::Error(_) => return None,
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(value) => value.to_string(),
        DataRef::DateTime(time) => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
    })
}
