//! What happens after the hand-over, to issues and messages alike.
//!
//! Readers come back through `codes` and `visits`. Providers' webhooks are read by `providers`, and
//! bounce mail by `returns` and `mailbox`; all of those make `news`, which `hearing` matches to a
//! delivery and acts on. What it cannot match is kept in `unmatched`.

pub mod codes;
mod hearing;
pub mod history;
pub mod mailbox;
mod matching;
mod news;
pub mod providers;
pub mod returns;
pub mod unmatched;
pub mod visits;
