//! Input just below and just past each limit, against a server whose memory is capped.

use std::time::{Duration, Instant};

use anyhow::ensure;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::Command;

use crate::product::{Api, Installation, Node, Setup, free_address, output};
use crate::sink::Sink;
use crate::{content, http_client, smtp_client};

const MB: usize = 1 << 20;
/// Of address space for data, which counts threads' stacks and so is well above what is really used.
const CAP: usize = 1024 * MB;

#[derive(clap::Args)]
pub struct Options {
    /// Also the imports of 10 million rows and of 1 GB, which take minutes
    #[arg(long)]
    imports: bool,
}

fn message(fields: Value) -> Value {
    let mut message = json!({"from": "shop@example.com", "to": content::reader(0), "subject": "S", "text_body": "T"});
    fields.as_object().into_iter().flatten().for_each(|(name, value)| message[name] = value.clone());
    message
}

/// A message whose text and file have exactly `bytes`.
fn with_attachment(bytes: usize) -> String {
    let (content, text) = ("AAEC".repeat(bytes / 3), "T".repeat(bytes % 3));
    message(json!({"text_body": text, "attachments": [{"filename": "a.bin", "content": content}]})).to_string()
}

/// Each limit's name, the path to post to, the limit, and the body for a size.
type Case = (&'static str, &'static str, usize, fn(usize) -> String);

const CASES: [Case; 7] = [
    ("a message of 40 MB", "/messages", 40 * MB, with_attachment),
    ("50 recipients", "/messages", 50, |count| {
        message(json!({"to": Vec::from_iter((0..count).map(content::reader))})).to_string()
    }),
    ("a batch of 500", "/messages/batch", 500, |count| json!(vec![message(json!({})); count]).to_string()),
    ("an issue of 2 MB", "/newsletters/1/issues", 2 * MB, |bytes| {
        json!({"subject": "S", "html": content::html(bytes)[..bytes]}).to_string()
    }),
    ("a template of 2 MB", "/templates", 2 * MB, |bytes| {
        json!({"name": "t", "subject": "S", "html": content::text(bytes)[..bytes]}).to_string()
    }),
    ("an issue 512 levels deep", "/newsletters/1/issues", 512, |depth| {
        json!({"subject": "S", "html": "<div>".repeat(depth) + "Deep"}).to_string()
    }),
    ("a template 512 levels deep", "/templates", 512, |depth| {
        json!({"name": "t", "subject": "S", "html": "<div>".repeat(depth)}).to_string()
    }),
];

pub async fn run(setup: &Setup, options: Options) -> anyhow::Result<()> {
    let (sink, smtp) = (Sink::start(Duration::ZERO).await?, free_address()?);
    let installation = Installation::new(setup, &[("SMTP_LISTEN", &smtp.to_string())]).await?;
    let node = installation.serve().await?;
    output(Command::new("prlimit").args([format!("--pid={}", node.id()?), format!("--data={CAP}")])).await?;
    let api = &node.api;
    api.account(sink.url(), json!("unlimited")).await?;
    api.newsletter(content::csv(1)).await?;

    println!("| limit | at it, taken in | past it, refused in | peak memory so far |\n|---|---|---|---|");
    for (name, path, limit, body) in CASES {
        row(&node, name, post(api, path, body(limit), 0).await?, post(api, path, body(limit + 1), 0).await?)?;
    }
    let submit = async |bytes| {
        let (began, fed) =
            (Instant::now(), smtp_client::feed(smtp, 1, bytes, Some(smtp_client::login(&api.key))).await);
        (began.elapsed(), fed.err().map(|refusal| refusal.to_string()))
    };
    row(&node, "40 MB over SMTP", submit(40 * MB - 200).await, submit(40 * MB).await)?;
    let loops = |count| {
        let html = format!("{{% for a in range({count}) %}}{{% for b in range(100) %}}x{{% endfor %}}{{% endfor %}}");
        json!({"draft": {"subject": "S", "html": html}}).to_string()
    };
    row(
        &node,
        "a template's running time",
        post(api, "/previews", loops(1000), 0).await?,
        post(api, "/previews", loops(99_999), 0).await?,
    )?;
    // The two large messages, the 50 recipients and the batch.
    sink.reach(552).await?;

    if options.imports {
        let rows = |count| (0..count).map(|number| content::reader(number) + "\n").collect();
        row(
            &node,
            "an import of 10 million rows",
            import(api, rows(10_000_000)).await?,
            import(api, rows(10_000_001)).await?,
        )?;
        let wide: String = (0..1 << 20).map(|number| format!("{:<1023}\n", content::reader(number))).collect();
        row(
            &node,
            "an import of 1 GB",
            import(api, wide).await?,
            post(api, "/newsletters/1/imports", String::new(), 1024 * MB + 1).await?,
        )?;
    }
    Ok(())
}

/// How long it took, and the refusal if there was one.
type Outcome = (Duration, Option<String>);

fn row(node: &Node, name: &str, (taken_in, refusal): Outcome, (refused_in, past): Outcome) -> anyhow::Result<()> {
    ensure!(refusal.is_none() && past.is_some(), "{name}: at the limit {refusal:?}, and past it {past:?}");
    println!("| {name} | {taken_in:.2?} | {refused_in:.2?} | {:.0} MB |", node.peak_megabytes()?);
    Ok(())
}

/// A refusal may come before the body has been sent, so this listens while it writes. `more` bytes are only announced.
async fn post(api: &Api, path: &str, body: String, more: usize) -> anyhow::Result<Outcome> {
    let (reading, mut writing) = TcpStream::connect(api.base.replace("http://", "")).await?.into_split();
    let head = format!(
        "POST /api/v1{path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {}\r\nContent-Length: {}\r\n\r\n",
        api.key,
        body.len() + more
    );
    let (began, request, mut reading) = (Instant::now(), head + &body, BufReader::new(reading));
    let (_, answer) = tokio::join!(writing.write_all(request.as_bytes()), http_client::read_message(&mut reading));
    let (head, body) = answer?;
    ensure!(!head.starts_with("HTTP/1.1 5"), "the server failed: {head}");
    Ok((began.elapsed(), head.starts_with("HTTP/1.1 4").then(|| String::from_utf8_lossy(&body).into())))
}

async fn import(api: &Api, file: String) -> anyhow::Result<Outcome> {
    let began = Instant::now();
    let started = api.call(api.request(Method::POST, "/newsletters/1/imports").body(file)).await?;
    let ended = api.wait(&format!("/imports/{}", started["id"]), |import| import["status"] != "running").await?;
    Ok((began.elapsed(), ended["error"].as_str().map(String::from)))
}
