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
    /// A CSV file with a column of addresses
    file: PathBuf,
    /// The newsletter's name or id
    #[arg(long)]
    newsletter: String,
    /// The sender, to start the newsletter if there is none by that name
    #[arg(long)]
    from: Option<Mailbox>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Import {
    pub async fn run(self) -> anyhow::Result<()> {
        let file =
            tokio::fs::File::open(&self.file).await.with_context(|| format!("cannot read {}", self.file.display()))?;
        let metadata = file.metadata().await?;
        anyhow::ensure!(!metadata.is_dir(), "{} is a folder", self.file.display());
        let client = Client::new(self.connection)?;
        let newsletter = match (client.find_newsletter(&self.newsletter).await?, self.from) {
            (Some(id), _) => id.into(),
            (None, Some(from)) => {
                client.post("/newsletters", json!({"name": self.newsletter, "from": from})).await?["id"].take()
            }
            (None, None) => bail!("there is no newsletter {:?}; add --from ADDRESS to start it", self.newsletter),
        };

        let bar = progress_bar("Uploading", "{bytes}/{total_bytes}")?;
        bar.set_length(metadata.len());
        let moving = bar.clone();
        let chunks =
            ReaderStream::with_capacity(file, 64 * 1024).inspect_ok(move |chunk| moving.inc(chunk.len() as u64));
        let mut upload = client.request(Method::POST, &format!("/newsletters/{newsletter}/imports"));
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
    println!("Imported: {}.", listed(import, &ROW_COUNTS));
    if number(&import["kept_out"]) > 0 {
        println!("{} had left the newsletter, and stay out.", import["kept_out"]);
    }
    let path = format!("/imports/{}/rejections", import["id"]);
    for rejection in
        client.get(&format!("{path}?limit={REJECTIONS_SHOWN}")).await?["data"].as_array().into_iter().flatten()
    {
        println!("  line {}: {}", rejection["line"], rejection["reason"].as_str().unwrap_or_default());
    }
    if number(&import["rejected"]) > REJECTIONS_SHOWN {
        println!("  the rest are at /api/v1{path}");
    }
    Ok(())
}
