//! The time for which a send is asked.

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::clock::Timestamp;
use crate::error::{Error, Result};

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SendAt {
    /// When to send; now unless given. With an offset, or else with a `time_zone`.
    #[schema(example = "2027-03-28T09:00")]
    pub at: Option<String>,
    #[schema(example = "Europe/Berlin")]
    pub time_zone: Option<String>,
}

impl SendAt {
    /// A local time that a change of the clocks skips or repeats is refused, and not guessed at.
    pub fn resolve(self) -> Result<Option<Timestamp>> {
        let (at, name) = match (self.at, self.time_zone) {
            (None, None) => return Ok(None),
            (None, Some(_)) => return Err(Error::invalid("at", "is missing")),
            (Some(at), None) => {
                return at
                    .parse()
                    .map(Some)
                    .map_err(|cause| Error::invalid("at", format!("{cause}; or give a time_zone")));
            }
            (Some(at), Some(name)) => (at, name),
        };
        let zone = TimeZone::get(&name)
            .map_err(|_| Error::invalid("time_zone", "must be a zone's name, such as Europe/Berlin"))?;
        if at.parse::<Timestamp>().is_ok() {
            return Err(Error::invalid("at", "has an offset; give either that or a time_zone"));
        }
        let local: DateTime =
            at.parse().map_err(|_| Error::invalid("at", "must be a time such as 2027-03-28T09:00"))?;
        match zone.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => {
                offset.to_timestamp(local).map(|at| Some(at.into())).map_err(|cause| Error::invalid("at", cause))
            }
            AmbiguousOffset::Gap { .. } => {
                Err(Error::invalid("at", format!("{local} does not exist in {name}, where the clocks go forward then")))
            }
            AmbiguousOffset::Fold { before, after } => Err(Error::invalid(
                "at",
                format!("{local} comes twice in {name}; give it with the offset {before} or {after} instead"),
            )),
        }
    }
}
