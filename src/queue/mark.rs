//! The name by which a copy is known again when news of it comes back.
//!
//! It is signed, so only someone who had the copy can speak of it. The signature covers the account,
//! so what an organisation saw on a relay of its own is no use with a trusted one, and the address,
//! so after a restore it cannot fit another delivery that was given the same id.

use aws_lc_rs::constant_time;

use crate::ids::{AccountId, DeliveryId};
use crate::secrets::Secrets;

/// The header that carries it.
pub const HEADER: &str = "X-Postrider-Id";

/// As it reads: nothing is known to be true of it before [`Mark::fits`].
#[derive(Debug, Clone, PartialEq)]
pub struct Mark {
    pub delivery: DeliveryId,
    pub account: AccountId,
    text: String,
}

impl Mark {
    pub fn new(secrets: &Secrets, delivery: DeliveryId, account: AccountId, email_key: &str) -> Self {
        let name = format!("{:x}-{:x}", delivery.0, account.0);
        let signature = secrets.sign(format!("mark {name} {email_key}").as_bytes());
        Self { delivery, account, text: format!("{name}-{}", hex::encode(&signature.as_ref()[..10])) }
    }

    /// Reads a mark by itself, or in a return path such as `<bounces+MARK@example.com>`.
    pub fn read(text: &str) -> Option<Self> {
        let text = text.split('@').next()?.rsplit('+').next()?.trim().to_ascii_lowercase();
        let [delivery, account, signature] = text.splitn(3, '-').collect::<Vec<_>>()[..] else { return None };
        let number = |digits| i64::from_str_radix(digits, 16).ok();
        let (delivery, account) = (DeliveryId(number(delivery)?), AccountId(number(account)?));
        (signature.len() == 20).then_some(Self { delivery, account, text })
    }

    /// Whether this server made it, for a delivery to that address.
    pub fn fits(&self, secrets: &Secrets, email_key: &str) -> bool {
        let genuine = Self::new(secrets, self.delivery, self.account, email_key);
        constant_time::verify_slices_are_equal(genuine.text.as_bytes(), self.text.as_bytes()).is_ok()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}
