//! `postrider backup`, `restore` and `copy-to`.

use std::path::PathBuf;

use super::Configured;
use crate::app::App;
use crate::clock::Clock;
use crate::operations::backup::{self, Restored};
use crate::text::grouped;

#[derive(clap::Args)]
pub struct Backup {
    /// The file to make
    file: PathBuf,
    /// Leave out the data folder's secret key
    #[arg(long)]
    without_key: bool,
    #[command(flatten)]
    configured: Configured,
}

#[derive(clap::Args)]
pub struct Restore {
    /// A file that `backup` made
    file: PathBuf,
    #[command(flatten)]
    configured: Configured,
}

#[derive(clap::Args)]
pub struct CopyTo {
    /// The postgres:// URL of an empty database
    url: String,
    #[command(flatten)]
    configured: Configured,
}

impl Backup {
    pub async fn run(self) -> anyhow::Result<()> {
        let app = App::open_existing(self.configured.settings, Clock::default()).await?;
        let taken = backup::take(&app, &self.file, !self.without_key).await;
        app.store.close().await;
        let key = match taken? {
            true => "It holds the secret key, so guard it as you would the server.",
            false => "It does not hold the secret key, and cannot be restored without it.",
        };
        println!("Backed up to {}. {key}", self.file.display());
        Ok(())
    }
}

impl Restore {
    pub async fn run(self) -> anyhow::Result<()> {
        let Restored { taken_at, held } = backup::restore(self.configured.settings, &self.file).await?;
        println!(
            "Restored the backup of {taken_at}. It does not know what was sent after that, so sending is paused.\n"
        );
        println!("  issues that are held, each to be resumed or cancelled: {}", held.issues);
        println!("  recipients of at_most_once messages that are held:     {}\n", grouped(held.messages as i64));
        println!("Start the server, look at what is waiting, and then let it send with POST /api/v1/sending/resume.");
        Ok(())
    }
}

impl CopyTo {
    pub async fn run(self) -> anyhow::Result<()> {
        let rows = backup::copy_to(self.configured.settings, self.url).await?;
        println!(
            "Copied {} rows. The SQLite database is retired, and no server will start on it.",
            grouped(rows as i64)
        );
        println!("Set POSTRIDER_DATABASE_URL to the new one, and keep the secret key as it is.");
        Ok(())
    }
}
