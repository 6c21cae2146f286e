//! Dates, in the spellings that exports and spreadsheets have. One without an offset is taken as UTC.

use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::clock::Timestamp;

/// How to read `01/02/2024`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

static DAY_AND_TIME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix) ^ (?<day>.+?)
        (?: (?:T|,?\s+|\s+at\s+) (?<hour>[0-9]{1,2}) : (?<minute>[0-9]{2}) (?: : (?<second>[0-9]{2}) (?:[.,][0-9]+)? )? \s* (?<half>[ap]m)?
            \s* (?: Z | (?<sign>[+-]) (?<hours>[0-9]{2}) :? (?<minutes>[0-9]{2})? )? \s* [a-z]{0,5} )? $";
    Regex::new(pattern).expect("the pattern is a constant")
});

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// The instant in `cell`, or `None` if it is no date when read in that order.
pub fn parse(cell: &str, order: DateOrder) -> Option<Timestamp> {
    if cell.len() == 10
        && let Ok(seconds) = cell.parse()
    {
        return jiff::Timestamp::from_second(seconds).ok().map(Into::into);
    }
    // A spreadsheet's date that lost its format: days since 30 December 1899, of which 1970 begins day 25,569.
    if let Ok(days @ 25_569.0..80_000.0) = cell.parse::<f64>() {
        return jiff::Timestamp::from_second(((days - 25_569.0) * 86_400.0).round() as i64).ok().map(Into::into);
    }
    // What most exports have, and far quicker than the pattern.
    if let Ok(time) = cell.parse::<jiff::Timestamp>() {
        return cell.starts_with(['1', '2']).then(|| time.into());
    }
    if cell.len() == 19
        && let Ok(time) = cell.parse::<jiff::civil::DateTime>()
    {
        return TimeZone::UTC.to_timestamp(time).ok().map(Into::into);
    }
    let parts = DAY_AND_TIME.captures(cell)?;
    let number = |name| parts.name(name).and_then(|digits| digits.as_str().parse::<i8>().ok()).unwrap_or(0);
    let hour = match parts.name("half") {
        Some(half) => number("hour") % 12 + if half.as_str().eq_ignore_ascii_case("pm") { 12 } else { 0 },
        None => number("hour"),
    };
    let time = day(&parts["day"], order)?.to_datetime(Time::new(hour, number("minute"), number("second"), 0).ok()?);
    let east = i32::from(number("hours")) * 3600 + i32::from(number("minutes")) * 60;
    let offset =
        Offset::from_seconds(if parts.name("sign").is_some_and(|sign| sign.as_str() == "-") { -east } else { east });
    offset.ok()?.to_timestamp(time).ok().map(Into::into)
}

fn day(text: &str, order: DateOrder) -> Option<Date> {
    let words = || text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let named_month = words().find_map(|word| MONTHS.iter().position(|month| word.to_lowercase().starts_with(month)));
    let numbers: Vec<i32> =
        words().filter_map(|word| word.trim_end_matches(char::is_alphabetic).parse().ok()).collect();
    let (year, month, day) = match (named_month, &numbers[..]) {
        (Some(month), &[year @ 1000..=9999, day] | &[day, year]) => (year, month as i32 + 1, day),
        (None, &[year @ 1000..=9999, month, day]) => (year, month, day),
        (None, &[packed @ 19_000_000..=99_999_999]) => (packed / 10_000, packed / 100 % 100, packed % 100),
        // Nobody writes the month first with full stops.
        (None, &[day, month, year]) if order == DateOrder::Dmy || text.contains('.') => (year, month, day),
        (None, &[month, day, year]) => (year, month, day),
        _ => return None,
    };
    let year = Some(if year < 100 { year + if year < 70 { 2000 } else { 1900 } } else { year })
        .filter(|year| *year >= 1900)?;
    Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()
}

/// What a table's dates say about their order.
#[derive(Default)]
pub struct Survey {
    /// For each order, the first date that can be read in no other.
    only: [Option<(i64, String)>; 2],
    /// The first that means another day in each.
    either: Option<(i64, String)>,
}

impl Survey {
    pub fn note(&mut self, line: i64, cell: &str) {
        if cell.get(..4).is_none_or(|start| start.parse::<u16>().is_ok()) {
            return;
        }
        let first = match (parse(cell, DateOrder::Dmy), parse(cell, DateOrder::Mdy)) {
            (Some(_), None) => &mut self.only[0],
            (None, Some(_)) => &mut self.only[1],
            (one, other) if one != other => &mut self.either,
            _ => return,
        };
        first.get_or_insert_with(|| (line, cell.into()));
    }

    pub fn order(self) -> Result<DateOrder, String> {
        match (self.only, self.either) {
            ([Some(_), None], _) | ([_, None], None) => Ok(DateOrder::Dmy),
            ([None, Some(_)], _) => Ok(DateOrder::Mdy),
            ([Some((first, one)), Some((second, other))], _) => Err(format!(
                "{one} on line {first} has the day first, but {other} on line {second} the month; spell the dates alike"
            )),
            (_, Some((line, cell))) => Err(format!(
                "{cell} on line {line} could have the day or the month first; set the date order to dmy or mdy"
            )),
        }
    }
}
