//! The signed codes in a reader's copy.
//!
//! A code names an issue and a reader, and needs no row of its own, so it works for ever. One HMAC
//! is cut into three: the tracking code, which every click shows to others, gives away neither the
//! unsubscribe code nor the Message-ID.

use std::ops::Range;

use aws_lc_rs::{constant_time, hmac};

use crate::error::{Error, Result};
use crate::ids::{IssueId, SubscriberId};
use crate::secrets::Secrets;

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
    pub issue: IssueId,
    pub subscriber: SubscriberId,
    signature: hmac::Tag,
}

impl Codes {
    pub fn new(secrets: &Secrets, issue: IssueId, subscriber: SubscriberId) -> Self {
        Self { issue, subscriber, signature: secrets.sign(format!("copy {issue} {subscriber}").as_bytes()) }
    }

    pub fn code(&self, purpose: Purpose) -> String {
        format!("{:x}-{:x}-{}", self.issue.0, self.subscriber.0, hex::encode(&self.signature.as_ref()[purpose.part()]))
    }

    pub fn verify(secrets: &Secrets, code: &str, purpose: Purpose) -> Result<Self> {
        let mut numbers = code.split('-').map(|part| i64::from_str_radix(part, 16).ok());
        let ids = numbers.next().flatten().zip(numbers.next().flatten());
        let codes = ids.map(|(issue, subscriber)| Self::new(secrets, IssueId(issue), SubscriberId(subscriber)));
        let genuine = |codes: &Self| {
            constant_time::verify_slices_are_equal(codes.code(purpose).as_bytes(), code.as_bytes()).is_ok()
        };
        codes.filter(genuine).ok_or(Error::NotFound("link"))
    }
}
