//! `postrider import`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use futures_util::TryStreamExt;
use reqwest::Method;
use serde_json::{Value, json};
use tokio_util::io::ReaderStream;

use super::client::{Client, Connection, listed, number, progress_bar};
use crate::mail::Mailbox;

const ROW_COUNTS: [&str; 4] = ["created", "updated", "duplicates", "rejected"];
const REJECTIONS_SHOWN: u64 = 10;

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
    /// Say what would happen, and change no reader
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
        let file =
            tokio::fs::File::open(&self.file).await.with_context(|| format!("cannot read {}", self.file.display()))?;
        let metadata = file.metadata().await?;
        anyhow::ensure!(!metadata.is_dir(), "{} is a folder", self.file.display());
        let client = Client::new(self.connection)?;
        let newsletter = match (client.find_newsletter(&self.newsletter).await?, self.from) {
            (Some(id), None) => id.into(),
            (Some(id), Some(from)) => {
                let sender = client.get(&format!("/newsletters/{id}")).await?["from"].take();
                anyhow::ensure!(
                    sender == json!(from),
                    "the newsletter exists, and is from {sender}; leave --from out, or change it through the API"
                );
                id.into()
            }
            (None, Some(from)) => {
                let id =
                    client.post("/newsletters", json!({"name": self.newsletter, "from": from})).await?["id"].take();
                eprintln!("Started the newsletter {:?}, with the id {id}.", self.newsletter);
                id
            }
            (None, None) => bail!("there is no newsletter {:?}; add --from ADDRESS to start it", self.newsletter),
        };

        let bar = progress_bar("Uploading", "{bytes}/{total_bytes}")?;
        bar.set_length(metadata.len());
        let moving = bar.clone();
        let chunks =
            ReaderStream::with_capacity(file, 64 * 1024).inspect_ok(move |chunk| moving.inc(chunk.len() as u64));
        let columns = Value::from_iter(self.map).to_string();
        let options = [
            ("dry_run", Some(self.dry_run.to_string())),
            ("columns", Some(columns)),
            ("date_order", self.date_order),
            ("encoding", self.encoding),
            ("status", self.status),
            ("tag", self.tag),
        ];
        let options: Vec<_> = options.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let mut upload = client.request(Method::POST, &format!("/newsletters/{newsletter}/imports")).query(&options);
        if metadata.is_file() {
            upload = upload.header(reqwest::header::CONTENT_LENGTH, metadata.len());
        }
        let started = client.call(upload.body(reqwest::Body::wrap_stream(chunks))).await?;
        bar.finish_and_clear();

        let import = follow(&client, &started["id"]).await?;
        if self.json {
            println!("{import}");
        }
        if let Some(error) = import["error"].as_str() {
            bail!("{}: {error}", self.file.display());
        }
        if let Some(path) = &self.rejected {
            let rows = client
                .request(Method::GET, &format!("/imports/{}/rejections.csv", import["id"]))
                .send()
                .await?
                .error_for_status()?;
            tokio::fs::write(path, rows.bytes().await?)
                .await
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        if self.json { Ok(()) } else { report(&client, &import).await }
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
    let what = if import["dry_run"] == true { "No reader was changed. An import would give" } else { "Imported" };
    println!("{what}: {}.", listed(import, &ROW_COUNTS).replace(", 1 duplicates", ", 1 duplicate"));
    if number(&import["kept_out"]) > 0 {
        println!("{} had left the newsletter, and stay out.", import["kept_out"]);
    }
    let path = format!("/imports/{}/rejections", import["id"]);
    for rejection in
        client.get(&format!("{path}?limit={REJECTIONS_SHOWN}")).await?["data"].as_array().into_iter().flatten()
    {
        let text = |field: &str| rejection[field].as_str().unwrap_or_default();
        println!("  {}: {}", format!("{} line {}", text("file"), rejection["line"]).trim(), text("reason"));
    }
    if number(&import["rejected"]) > REJECTIONS_SHOWN {
        println!("  --rejected FILE writes them all");
    }
    Ok(())
}
