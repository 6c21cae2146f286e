//! The signed codes in a recipient's copy.
//!
//! A code names the copy, and needs no row of its own, so it works for ever. One HMAC is cut into
//! three: the tracking code, which every click shows to others, gives away neither the unsubscribe
//! code nor the Message-ID.

use std::ops::Range;

use aws_lc_rs::{constant_time, hmac};

use crate::error::{Error, Result};
use crate::ids::{DeliveryId, IssueId, MessageId, SubscriberId};
use crate::mail::Links;
use crate::secrets::Secrets;
use crate::settings::Settings;

/// One recipient's copy.
#[derive(Clone, Copy)]
pub enum Copy {
    Issue(IssueId, SubscriberId),
    Message(MessageId, DeliveryId),
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Tracking,
    Unsubscribe,
    MessageId,
}

impl Purpose {
    fn part(self) -> Range<usize> {
        match self {
            Self::Tracking => 0..10,
            Self::Unsubscribe => 10..22,
            Self::MessageId => 22..32,
        }
    }
}

pub struct Codes {
    pub copy: Copy,
    name: String,
    signature: hmac::Tag,
}

pub fn links(settings: &Settings) -> Links {
    let base = settings.public_base();
    Links { click: format!("{base}/c/"), open: format!("{base}/o/") }
}

impl Codes {
    pub fn new(secrets: &Secrets, copy: Copy) -> Self {
        let name = match copy {
            Copy::Issue(issue, subscriber) => format!("{:x}-{:x}", issue.0, subscriber.0),
            Copy::Message(message, delivery) => format!("m{:x}-{:x}", message.0, delivery.0),
        };
        Self { copy, signature: secrets.sign(format!("copy {name}").as_bytes()), name }
    }

    pub fn code(&self, purpose: Purpose) -> String {
        format!("{}-{}", self.name, hex::encode(&self.signature.as_ref()[purpose.part()]))
    }

    pub fn unsubscribe_url(&self, base: &str) -> String {
        format!("{base}/u/{}", self.code(Purpose::Unsubscribe))
    }

    pub fn verify(secrets: &Secrets, code: &str, purpose: Purpose) -> Result<Self> {
        let mut numbers = code.trim_start_matches('m').split('-').map(|part| i64::from_str_radix(part, 16).ok());
        let copy =
            numbers.next().flatten().zip(numbers.next().flatten()).map(|(first, second)| match code.starts_with('m') {
                true => Copy::Message(MessageId(first), DeliveryId(second)),
                false => Copy::Issue(IssueId(first), SubscriberId(second)),
            });
        let genuine = |codes: &Self| {
            constant_time::verify_slices_are_equal(codes.code(purpose).as_bytes(), code.as_bytes()).is_ok()
        };
        copy.map(|copy| Self::new(secrets, copy)).filter(genuine).ok_or(Error::NotFound("link"))
    }
}
