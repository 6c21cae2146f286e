//! Limits on tries at a password or a code, and on asking for a link by mail.
//!
//! A try is written down before it is judged and taken back if it was right, so tries that arrive
//! together, or at several nodes, cannot pass a limit between them.

use std::time::Duration;

use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::secrets::sha256;
use crate::store::{Rows, sql};

const WINDOW: Duration = Duration::from_secs(15 * 60);

/// A try that counts against its limits until it proves right.
pub struct Guess {
    keys: Vec<(String,)>,
    at: Timestamp,
}

impl Guess {
    /// Each limit is what is counted, and how many of it there may be in a quarter of an hour.
    pub async fn make(app: &App, limits: &[(String, i64)]) -> Result<Self> {
        let (tx, at) = (app.store.write().await?, app.now());
        sql!(tx, "DELETE FROM guesses WHERE at < {since}", since = at - WINDOW).run().await?;
        let mut keys = Vec::new();
        for (what, most) in limits {
            // Hashed, since people type their password into the field for the address.
            let key = sha256(app.secrets.sign(format!("guess {what}").as_bytes()));
            if sql!(tx, "SELECT COUNT(*) FROM guesses WHERE key = {key}", key = &key).value::<i64>().await? >= *most {
                return Err(Error::Conflict("there have been too many tries; wait a quarter of an hour".into()));
            }
            sql!(tx, "INSERT INTO guesses VALUES ({key}, {at})", key = &key, at).run().await?;
            keys.push((key,));
        }
        tx.commit().await.map(|()| Self { keys, at })
    }

    pub async fn was_right(self, app: &App) -> Result<()> {
        let (tx, keys) = (app.store.write().await?, Rows::new("key TEXT", self.keys));
        sql!(tx, "DELETE FROM guesses WHERE key IN {keys} AND at = {at}", keys, at = self.at).run().await?;
        tx.commit().await
    }
}
