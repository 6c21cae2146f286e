//! CSV that stays text when a spreadsheet opens it.

use std::borrow::Cow;

/// Tells Excel that the file is UTF-8.
pub const BYTE_ORDER_MARK: &str = "\u{feff}";
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// One row, with an apostrophe before each cell that would be run as a formula.
pub fn line(cells: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut writer =
        csv::WriterBuilder::new().buffer_capacity(256).terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    for cell in cells {
        let cell = cell.as_ref();
        let guarded: Cow<'_, str> =
            if cell.starts_with(FORMULA_STARTS) { format!("'{cell}").into() } else { cell.into() };
        let _ = writer.write_field(guarded.as_bytes());
    }
    let _ = writer.write_record(None::<&[u8]>);
    String::from_utf8_lossy_owned(writer.into_inner().unwrap_or_default())
}

/// A cell without that apostrophe, so that an export can be imported again.
pub fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(cell)
}
