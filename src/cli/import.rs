//! `postrider import`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use futures_util::TryStreamExt;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::fs::File;
use tokio_util::io::ReaderStream;

use super::client::{Client, Connection, listed, number, progress_bar};
use crate::mail::Mailbox;
use crate::newsletters::import::rejections::Rejection;
use crate::newsletters::import::{ImportOptions, trial};

const ROW_COUNTS: [&str; 4] = ["created", "updated", "duplicates", "rejected"];
const REJECTIONS_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Import {
    /// A CSV, TSV or XLSX file with a column of addresses, or a ZIP of such files
    file: PathBuf,
    /// The newsletter's name or id
    #[arg(long)]
    newsletter: String,
    /// The sender, to start the newsletter if there is none by that name
    #[arg(long)]
    from: Option<Mailbox>,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Take a column as another: --map Kontakt=email, --map Notes=ignore
    #[arg(long, value_name = "COLUMN=NAME", value_parser = pair)]
    map: Vec<(String, String)>,
    /// How to read 01/02/2024, where the file itself does not show
    #[arg(long, value_parser = ["dmy", "mdy"])]
    date_order: Option<String>,
    /// The file's encoding, such as macintosh; found from the file unless given
    #[arg(long)]
    encoding: Option<String>,
    /// The status of every row, unless the row's own mails her less
    #[arg(long, value_parser = ["active", "pending", "undeliverable", "unsubscribed"])]
    status: Option<String>,
    /// A tag for every reader in the file
    #[arg(long)]
    tag: Option<String>,
    /// Write the rejected rows, with their reasons, to this file
    #[arg(long, value_name = "FILE")]
    rejected: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

fn pair(text: &str) -> anyhow::Result<(String, String)> {
    text.rsplit_once('=').map(|(column, name)| (column.into(), name.into())).context("write it as COLUMN=NAME")
}

impl Import {
    pub async fn run(self) -> anyhow::Result<()> {
        let file = File::open(&self.file).await.with_context(|| format!("cannot read {}", self.file.display()))?;
        anyhow::ensure!(!file.metadata().await?.is_dir(), "{} is a folder", self.file.display());
        let client = Client::new(self.connection.clone())?;
        let Some(newsletter) = self.find_or_start_newsletter(&client).await? else { return self.try_here(file).await };

        let import = follow(&client, &self.upload(&client, newsletter, file).await?["id"]).await?;
        self.check(&import)?;
        if self.rejected.is_some() {
            let rows = client.request(Method::GET, &format!("/imports/{}/rejections.csv", import["id"]));
            self.write_rejected(&rows.send().await?.error_for_status()?.bytes().await?).await?;
        }
        if self.json { Ok(()) } else { report(&client, &import).await }
    }

    /// `None` if it would have to be started, and this is a dry run.
    async fn find_or_start_newsletter(&self, client: &Client) -> anyhow::Result<Option<Value>> {
        match (client.find_newsletter(&self.newsletter).await?, &self.from) {
            (Some(id), None) => Ok(Some(id.into())),
            (Some(id), Some(from)) => {
                let sender = client.get(&format!("/newsletters/{id}")).await?["from"].take();
                anyhow::ensure!(
                    sender == json!(from),
                    "the newsletter exists, and is from {sender}; leave --from out, or change it through the API"
                );
                Ok(Some(id.into()))
            }
            (None, Some(_)) if self.dry_run => {
                eprintln!("An import would start the newsletter {:?}.", self.newsletter);
                Ok(None)
            }
            (None, Some(from)) => {
                let id =
                    client.post("/newsletters", json!({"name": self.newsletter, "from": from})).await?["id"].take();
                eprintln!("Started the newsletter {:?}, with the id {id}.", self.newsletter);
                Ok(Some(id))
            }
            (None, None) => bail!("there is no newsletter {:?}; add --from ADDRESS to start it", self.newsletter),
        }
    }

    fn options(&self) -> serde_json::Result<ImportOptions> {
        serde_json::from_value(json!({
            "dry_run": self.dry_run,
            "columns": Value::from_iter(self.map.clone()).to_string(),
            "date_order": self.date_order,
            "encoding": self.encoding,
            "status": self.status,
            "tag": self.tag,
        }))
    }

    async fn upload(&self, client: &Client, newsletter: Value, file: File) -> anyhow::Result<Value> {
        let (metadata, bar) = (file.metadata().await?, progress_bar("Uploading", "{bytes}/{total_bytes}")?);
        bar.set_length(metadata.len());
        let moving = bar.clone();
        let chunks =
            ReaderStream::with_capacity(file, 64 * 1024).inspect_ok(move |chunk| moving.inc(chunk.len() as u64));
        let mut upload =
            client.request(Method::POST, &format!("/newsletters/{newsletter}/imports")).query(&self.options()?);
        if metadata.is_file() {
            upload = upload.header(reqwest::header::CONTENT_LENGTH, metadata.len());
        }
        client.call(upload.body(reqwest::Body::wrap_stream(chunks))).await.inspect(|_| bar.finish_and_clear())
    }

    /// The server has no newsletter to make the dry run in, so it is made in this process.
    async fn try_here(&self, file: File) -> anyhow::Result<()> {
        let (mut file, options) = (file.into_std().await, self.options()?);
        let trial = tokio::task::spawn_blocking(move || {
            // It is read more than once, and may be a pipe.
            let mut copy = tempfile::tempfile()?;
            std::io::copy(&mut file, &mut copy)?;
            anyhow::Ok(trial::run(copy, &options)?)
        })
        .await??;
        self.check(&json!(trial))?;
        let rows = std::iter::once(Rejection::csv_head()).chain(trial.rejections.iter().map(Rejection::csv_line));
        self.write_rejected(rows.collect::<String>().as_bytes()).await?;
        if !self.json {
            describe(&json!(trial), &trial.rejections.iter().take(REJECTIONS_SHOWN).map(|row| json!(row)).collect());
        }
        Ok(())
    }

    /// Prints the JSON if that is asked for, and fails if the file could not be read.
    fn check(&self, import: &Value) -> anyhow::Result<()> {
        if self.json {
            println!("{import}");
        }
        import["error"].as_str().map_or(Ok(()), |error| bail!("{}: {error}", self.file.display()))
    }

    async fn write_rejected(&self, rows: &[u8]) -> anyhow::Result<()> {
        let Some(path) = &self.rejected else { return Ok(()) };
        tokio::fs::write(path, rows).await.with_context(|| format!("cannot write {}", path.display()))
    }
}

pub async fn follow(client: &Client, id: &Value) -> anyhow::Result<Value> {
    let bar = progress_bar("Importing", "{human_pos}/{human_len}")?;
    let path = format!("/imports/{id}");
    let import = client.follow(&path, |import| {
        bar.set_length(number(&import["total"]));
        bar.set_position(ROW_COUNTS.iter().map(|count| number(&import[count])).sum());
        import["status"] != "running"
    });
    import.await.inspect(|_| bar.finish_and_clear())
}

pub async fn report(client: &Client, import: &Value) -> anyhow::Result<()> {
    let rejections = client.get(&format!("/imports/{}/rejections?limit={REJECTIONS_SHOWN}", import["id"])).await?;
    describe(import, &rejections["data"]);
    Ok(())
}

fn describe(import: &Value, rejections: &Value) {
    let what = if import["dry_run"] == true { "No reader was changed. An import would give" } else { "Imported" };
    println!("{what}: {}.", listed(import, &ROW_COUNTS).replace(", 1 duplicates", ", 1 duplicate"));
    if number(&import["kept_out"]) > 0 {
        println!("{} had left the newsletter, and stay out.", import["kept_out"]);
    }
    for rejection in rejections.as_array().into_iter().flatten() {
        let text = |field: &str| rejection[field].as_str().unwrap_or_default();
        println!("  {}: {}", format!("{} line {}", text("file"), rejection["line"]).trim(), text("reason"));
    }
    if number(&import["rejected"]) > REJECTIONS_SHOWN as u64 {
        println!("  --rejected FILE writes them all");
    }
}
