//! The way to a provider, and what its answers mean.
//!
//! A hand-over has two halves. [`Session::prepare`] can always be undone, so any failure in it is
//! safe to retry. [`Session::commit`] cannot, and a failure in it that brings no answer is
//! [`Verdict::Doubt`]. Nothing here retries, waits for a rate or touches the database.

mod dialer;
mod endpoint;
mod fetch;
mod guard;
mod smtp;
mod verdict;

pub use dialer::Dialer;
pub use endpoint::Endpoint;
pub use fetch::fetch;
pub use guard::{is_loopback, is_public, is_public_address};
pub use smtp::Session;
pub use verdict::{Answer, Stage, Verdict, gist};

use crate::mail::Address;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Envelope {
    pub from: Address,
    pub to: Address,
}

/// One copy of a mail, ready to leave.
pub struct Outgoing {
    pub envelope: Envelope,
    /// The message, with CRLF line ends.
    pub bytes: Vec<u8>,
}
