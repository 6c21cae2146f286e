//! A file's bytes as rows of trimmed cells, whatever its encoding, separator and line ends.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, Seek};
use std::ops::Range;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::entry::mailbox;
use crate::spreadsheet::unguarded;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How much of the file's start is looked at to find its separator.
const SAMPLE: u64 = 64 * 1024;
/// A row with more bytes than this is a quote that was never closed, or no table at all.
const MAX_ROW: u64 = 1024 * 1024;

/// A row that has at least one cell with something in it.
pub struct Row {
    pub line: i64,
    pub cells: Vec<String>,
    /// It has bytes that are not UTF-8, in a file that is.
    pub is_garbled: bool,
}

pub type Rows = Box<dyn Iterator<Item = Result<Row, String>>>;

pub fn rows(file: &File, encoding: Option<&'static Encoding>) -> Result<Rows, String> {
    let mut text = decoded(file, encoding).map_err(|error| error.to_string())?;
    let mut sample = Vec::new();
    text.by_ref().take(SAMPLE).read_to_end(&mut sample).map_err(|error| error.to_string())?;
    if sample.contains(&0) {
        return Err("this is not a text file; save it as CSV".into());
    }
    let separator = separator(&sample);
    let mut reader = csv_reader(Cursor::new(sample).chain(text).take(MAX_ROW), separator);
    let mut record = csv::ByteRecord::new();
    let rows = std::iter::from_fn(move || {
        let line = reader.position().line() as i64;
        reader.get_mut().set_limit(MAX_ROW);
        Some(match reader.read_byte_record(&mut record) {
            _ if reader.get_ref().limit() == 0 => {
                Err(format!("line {line} is over 1 MB long; is a quote left open there?"))
            }
            Ok(false) => return None,
            Ok(true) => row(&record, line..reader.position().line() as i64, separator),
            Err(error) => Err(error.to_string()),
        })
    });
    Ok(Box::new(rows.filter(|row| !row.as_ref().is_ok_and(|row| row.cells.iter().all(String::is_empty)))))
}

fn csv_reader<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

/// The file as UTF-8, each line ended by LF alone, so that lines are counted as an editor counts them.
/// One that is UTF-8 already is left as it is, so that its stray bytes can be found.
fn decoded(file: &File, encoding: Option<&'static Encoding>) -> std::io::Result<impl Read + use<>> {
    let mut file = BufReader::with_capacity(64 * 1024, file.try_clone()?);
    file.rewind()?;
    let encoding = match Encoding::for_bom(file.fill_buf()?).map(|(marked, _)| marked).or(encoding) {
        Some(known) => known,
        None => detect(&mut file)?,
    };
    file.rewind()?;
    let other = Some(encoding).filter(|encoding| *encoding != UTF_8);
    let text = DecodeReaderBytesBuilder::new().encoding(other).utf8_passthru(true).strip_bom(true).build(file);
    Ok(LineFeeds { text: text.chain(&b"\n"[..]), after_return: false })
}

/// The detector rules UTF-8 out at the first stray byte, which would garble every other row. So a file is
/// taken for UTF-8 unless most of what is not ASCII in it is stray.
fn detect(file: &mut impl BufRead) -> std::io::Result<&'static Encoding> {
    // The first megabyte of lines that are not plain ASCII says enough, and the detector is slow.
    let mut sample = Vec::new();
    while sample.len() < 1 << 20 {
        let start = sample.len();
        if file.take(MAX_ROW).read_until(b'\n', &mut sample)? == 0 {
            break;
        } else if sample[start..].is_ascii() {
            sample.truncate(start);
        }
    }
    let sound = sample.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|c| !c.is_ascii()).count();
    if sample.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count() <= sound {
        return Ok(UTF_8);
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, false);
    Ok(detector.guess(None, Utf8Detection::Deny))
}

struct LineFeeds<R> {
    text: R,
    after_return: bool,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        loop {
            let (read, mut kept) = (self.text.read(buffer)?, 0);
            for at in 0..read {
                let byte = buffer[at];
                if !(byte == b'\n' && self.after_return) {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_return = byte == b'\r';
            }
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}

/// The separator under which the most rows have a cell that is just an address. Counting separators
/// would be misled by a title, or by commas within names.
fn separator(sample: &[u8]) -> u8 {
    let score = |separator: &u8| {
        let records = csv_reader(sample, *separator).into_byte_records().map_while(Result::ok).take(200);
        let records = records.map(csv::StringRecord::from_byte_record_lossy);
        let with_address = records.filter(|record| record.iter().any(|cell| mailbox(cell).is_ok()));
        with_address.fold((0, 0), |(rows, cells), record| (rows + 1, cells + record.len()))
    };
    SEPARATORS.into_iter().rev().max_by_key(score).unwrap_or(b',')
}

/// `read` are the lines that were read for the record, which may start with blank ones.
fn row(record: &csv::ByteRecord, read: Range<i64>, separator: u8) -> Result<Row, String> {
    let is_garbled = record.iter().any(|cell| str::from_utf8(cell).is_err());
    let breaks = record.as_slice().iter().filter(|byte| **byte == b'\n').count();
    let cells = || record.iter().map(String::from_utf8_lossy);
    let line = (read.end - 1 - breaks as i64).max(read.start);
    // A note may have several lines, but not several that are rows with an address, or all up to the file's end.
    for cell in cells().filter(|_| breaks > 0) {
        let is_row = |line: &&str| line.split(char::from(separator)).any(|cell| mailbox(cell).is_ok());
        let swallowed = cell.lines().skip(1).filter(is_row).count();
        if swallowed > 1 || (swallowed == 1 && cell.ends_with('\n')) {
            return Err(format!("a quote that opens on line {line} is not closed, and takes in the rows after it"));
        }
    }
    Ok(Row { line, is_garbled, cells: cells().map(|cell| unguarded(cell.trim()).replace('\0', "")).collect() })
}
