//! What every part of the server shares.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::os::unix::fs::DirBuilderExt;
use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::RwLock;

use crate::clock::{Clock, Timestamp};
use crate::meters::Meters;
use crate::secrets::Secrets;
use crate::settings::Settings;
use crate::store::{Store, sql};
use crate::transport::Dialer;

/// A handle that is cheap to clone.
#[derive(Clone)]
pub struct App(Arc<Parts>);

pub struct Parts {
    pub settings: Settings,
    pub clock: Clock,
    pub store: Store,
    pub secrets: Secrets,
    pub dialer: Dialer,
    pub(crate) meters: Meters,
    of_features: RwLock<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

impl App {
    /// Opens the data folder and the database, making either if it is not there yet.
    pub async fn open(settings: Settings, clock: Clock) -> anyhow::Result<Self> {
        make_data_folder(&settings)?;
        let (secrets, dialer) = (Secrets::load(&settings)?, Dialer::new(&settings)?);
        let store = Store::open(&settings).await?;
        check_installation(&store, &secrets).await?;
        Ok(Self(Arc::new(Parts {
            settings,
            clock,
            store,
            secrets,
            dialer,
            meters: Meters::default(),
            of_features: RwLock::default(),
        })))
    }

    /// For a command that would mislead if it quietly made an empty database in the wrong folder, and that
    /// must not change the schema under a running server of an earlier version.
    pub async fn open_existing(settings: Settings, clock: Clock) -> anyhow::Result<Self> {
        Store::check_current(&settings).await?;
        Self::open(settings, clock).await
    }

    /// This server's one `T`: a cache or a waiting line that a feature keeps in memory.
    pub(crate) fn part<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let known = self.of_features.read().get(&TypeId::of::<T>()).cloned();
        let part = known.unwrap_or_else(|| {
            self.of_features.write().entry(TypeId::of::<T>()).or_insert_with(|| Arc::<T>::default()).clone()
        });
        part.downcast().unwrap_or_default()
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }
}

impl std::ops::Deref for App {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

/// Unless neither the database nor the secret key is kept there.
pub fn make_data_folder(settings: &Settings) -> anyhow::Result<()> {
    if settings.database_url.is_some() && settings.secret_key.is_some() {
        return Ok(());
    }
    let made = std::fs::DirBuilder::new().mode(0o700).recursive(true).create(&settings.data_dir);
    made.with_context(|| format!("cannot make the data folder {}", settings.data_dir.display()))
}

/// With another key, no credential would open and no link in a sent mail would work. On a copy, mail would go twice.
async fn check_installation(store: &Store, secrets: &Secrets) -> anyhow::Result<()> {
    let tx = store.write().await?;
    let ours = secrets.fingerprint();
    sql!(
        tx,
        "INSERT INTO installation (key_fingerprint) SELECT {ours} WHERE NOT EXISTS (SELECT 1 FROM installation)",
        ours
    )
    .run()
    .await?;
    let row = sql!(tx, "SELECT key_fingerprint, retired, backup_taken_at IS NOT NULL FROM installation");
    let (stored, is_retired, is_backup): (String, bool, bool) = row.one("row").await?;
    ensure!(!is_backup, "this database is a backup; put it to use with `postrider restore`");
    ensure!(!is_retired, "this database has been copied to PostgreSQL; set POSTRIDER_DATABASE_URL to that one");
    ensure!(
        stored == ours,
        "this database was made with another secret key: set POSTRIDER_SECRET_KEY to that key, \
         or put its secret.key back in the data folder"
    );
    Ok(tx.commit().await?)
}
