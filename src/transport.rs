//! The way to a provider, and what its answers mean.
//!
//! A hand-over has two halves. [`Session::prepare`] can always be undone, so any failure in it is
//! safe to retry. [`Session::commit`] cannot, and a failure in it that brings no answer is
//! [`Verdict::Doubt`]. Nothing here retries, waits for a rate or touches the database.

mod dialer;
mod endpoint;
mod guard;
pub mod imap;
mod ses;
mod session;
mod smtp;
mod transcript;
mod verdict;
mod web;

pub use dialer::Dialer;
pub use endpoint::{Endpoint, aws_host};
pub use guard::{has_public_url, is_loopback, is_public, is_public_address};
pub use ses::Standing;
pub use session::Session;
pub use transcript::{Said, Transcript};
pub use verdict::{Answer, Stage, Verdict, gist};
pub use web::{cause_of, start_of_body, web_url};

use crate::mail::Address;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Envelope {
    pub from: Address,
    pub to: Address,
}

/// One copy of a mail, ready to leave.
pub struct Outgoing {
    pub envelope: Envelope,
    /// The address in its From header.
    pub author: Address,
    /// What the provider is asked to name it by in its events.
    pub mark: Option<String>,
    /// The message, with CRLF line ends.
    pub bytes: Vec<u8>,
}

impl Outgoing {
    /// The name under which providers keep the mark.
    pub const MARK: &str = "postrider_id";

    pub fn new(from: Address, to: Address, bytes: Vec<u8>) -> Self {
        Self { author: from.clone(), envelope: Envelope { from, to }, mark: None, bytes }
    }

    /// Puts whole header lines before the others.
    pub fn prepend(&mut self, headers: &str) {
        self.bytes.splice(..0, headers.bytes());
    }
}
