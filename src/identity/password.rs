//! Passwords, which are kept only as Argon2id hashes.

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use serde::Deserialize;

use crate::error::Result;
use crate::threads::Threads;

/// A hash takes 19 MB and a core, so a flood of sign-ins has to wait in line.
static HASHING: Threads = Threads::new("password", 2);

/// A password that is good enough to be chosen.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Password(String);

impl TryFrom<String> for Password {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let kinds = text.chars().collect::<std::collections::HashSet<_>>().len();
        match text.chars().count() {
            ..12 => Err("must have at least 12 characters; a few words do well"),
            1001.. => Err("may have 1,000 characters"),
            _ if kinds < 5 => Err("must have more than a few different characters"),
            _ => Ok(Self(text)),
        }
    }
}

impl Password {
    pub(super) async fn hash(self) -> Result<String> {
        let hash = HASHING.run(move || Argon2::default().hash_password(self.0.as_bytes())).await?;
        hash.map(|hash| hash.to_string()).map_err(|error| anyhow::anyhow!("cannot hash a password: {error}").into())
    }
}

/// With no hash it takes just as long to say no, so that the time does not tell who has an account.
pub(super) async fn matches(given: String, hash: Option<String>) -> Result<bool> {
    HASHING
        .run(move || match hash.and_then(|hash| PasswordHash::new(&hash).ok()) {
            Some(hash) => Argon2::default().verify_password(given.as_bytes(), &hash).is_ok(),
            None => {
                std::hint::black_box(Argon2::default().hash_password(given.as_bytes()).is_ok());
                false
            }
        })
        .await
}
