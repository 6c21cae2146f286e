//! Backups, restores, and the move from SQLite to PostgreSQL.
//!
//! A backup is one SQLite file, whichever database it was taken from, and restores into either. It is
//! marked as one, so that no server can be started on it by mistake. A restore is made ready on a copy
//! and put in place last: there is never a database that has old mail waiting and is not held.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tempfile::TempDir;

use super::hold::{self, Held};
use crate::app::{App, make_data_folder};
use crate::clock::{Clock, Timestamp};
use crate::secrets::{self, KEY_FILE};
use crate::settings::Settings;
use crate::store::{DATABASE_FILE, Store, sql};

pub struct Restored {
    pub taken_at: Timestamp,
    pub held: Held,
}

/// A folder beside `place`, so that what is made in it can be moved there in one step.
fn workshop(place: &Path) -> anyhow::Result<TempDir> {
    let mut folder = tempfile::Builder::new();
    folder.prefix(".postrider-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    folder.tempdir_in(place).with_context(|| format!("cannot write in {}", place.display()))
}

fn in_folder(settings: &Settings, folder: &Path) -> Settings {
    Settings { data_dir: folder.into(), database_url: None, ..settings.clone() }
}

fn put_in_place(made: &Path, place: &Path) -> anyhow::Result<()> {
    std::fs::set_permissions(made, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    File::open(made)?.sync_all()?;
    std::fs::rename(made, place).with_context(|| format!("cannot write {}", place.display()))?;
    Ok(File::open(folder_of(place))?.sync_all()?)
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Says whether the backup holds the secret key. One that is given as a setting is kept elsewhere
/// already, and never goes in.
pub async fn take(app: &App, file: &Path, with_key: bool) -> anyhow::Result<bool> {
    ensure!(!file.exists(), "{} exists already", file.display());
    let (folder, now) = (workshop(folder_of(file))?, app.now());
    let made = folder.path().join(DATABASE_FILE);
    app.store.snapshot(&made).await?;

    let key = (with_key && app.settings.secret_key.is_none()).then(|| secrets::text(&app.settings)).transpose()?;
    let copy = Store::open(&in_folder(&app.settings, folder.path())).await?;
    let tx = copy.write().await?;
    sql!(tx, "UPDATE installation SET backup_taken_at = {now}, backup_key = {key}", now, key = &key).run().await?;
    tx.commit().await?;
    copy.close_whole().await?;
    put_in_place(&made, file)?;
    Ok(key.is_some())
}

pub async fn restore(settings: Settings, file: &Path) -> anyhow::Result<Restored> {
    let place = settings.data_dir.join(DATABASE_FILE);
    let log = settings.data_dir.join(format!("{DATABASE_FILE}-wal"));
    if settings.database_url.is_none() && (place.exists() || log.exists()) {
        bail!("{} holds a database; move the folder aside, or restore into another", settings.data_dir.display());
    }
    make_data_folder(&settings)?;
    let needs_folder = settings.database_url.is_none() || settings.secret_key.is_none();
    let folder = workshop(&if needs_folder { settings.data_dir.clone() } else { std::env::temp_dir() })?;
    let made = folder.path().join(DATABASE_FILE);
    let mut source = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    std::io::copy(&mut source, &mut File::create(&made)?)?;

    let not_one = || format!("{} is not a whole backup of Postrider, or is a later version's", file.display());
    let copy = Store::open(&in_folder(&settings, folder.path())).await.with_context(not_one)?;
    ensure!(sql!(copy, "PRAGMA quick_check(1)").value::<String>().await.with_context(not_one)? == "ok", not_one());
    let tx = copy.write().await?;
    let marks = sql!(tx, "SELECT backup_taken_at, backup_key FROM installation WHERE backup_taken_at IS NOT NULL");
    let (taken_at, own_key): (Timestamp, Option<String>) = marks.optional().await?.with_context(not_one)?;
    sql!(tx, "UPDATE installation SET backup_taken_at = NULL, backup_key = NULL").run().await?;
    tx.commit().await?;
    copy.close().await;

    let key_file = settings.data_dir.join(KEY_FILE);
    let has_key = settings.secret_key.is_some() || key_file.exists();
    let key = if has_key { Some(secrets::text(&settings)?) } else { own_key };
    let key = key.context("this backup does not hold its secret key; set POSTRIDER_SECRET_KEY to it")?;
    let staged = Settings { secret_key: Some(key.clone()), ..in_folder(&settings, folder.path()) };
    let app = App::open(staged, Clock::default()).await?;
    let (cause, now) = (format!("restored from a backup of {taken_at}"), app.now());
    let held = hold::copy(&app.store, &cause, now.since(taken_at), now).await?;
    if !has_key {
        secrets::keep(&key_file, &key)?;
    }
    if settings.database_url.is_some() {
        let target = Store::open(&settings).await?;
        app.store.copy_into(&target).await?.commit().await?;
        tokio::join!(app.store.close(), target.close());
    } else {
        app.store.close_whole().await?;
        put_in_place(&made, &place)?;
    }
    Ok(Restored { taken_at, held })
}

/// Returns how many rows were copied. Two live copies would each send the waiting mail, so the source is
/// retired before the copy is committed. If that commit then fails, this can be run again,
/// and the second copy is held as a restore is.
pub async fn copy_to(settings: Settings, url: String) -> anyhow::Result<u64> {
    ensure!(settings.database_url.is_none(), "copy-to starts from SQLite; leave database_url out");
    Store::check_exists(&settings)?;
    let source = Store::open(&settings).await?;
    let _alone = source.lock_out_others().context("stop the server first")?;
    let target = Store::open(&Settings { database_url: Some(url), ..settings }).await?;
    if sql!(source, "SELECT retired FROM installation").value().await? {
        hold::copy(
            &source,
            "copied from a database that had been copied before",
            Duration::ZERO,
            Clock::default().now(),
        )
        .await?;
    }
    let copy = source.copy_into(&target).await?;
    sql!(copy.db(), "UPDATE installation SET retired = FALSE").run().await?;
    sql!(copy.db(), "DELETE FROM nodes").run().await?;
    let tx = source.write().await?;
    sql!(tx, "UPDATE installation SET retired = TRUE").run().await?;
    tx.commit().await?;
    let rows = copy.rows;
    copy.commit().await?;
    tokio::join!(source.close(), target.close());
    Ok(rows)
}
