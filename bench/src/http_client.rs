//! Posts messages over kept-alive connections, with as little work of its own as it can.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::content;
use crate::product::Api;

/// Posts a message with these `fields` to each of the readers, and returns how long each call took.
pub async fn feed(
    api: &Api,
    readers: Range<usize>,
    clients: usize,
    mut fields: Value,
) -> anyhow::Result<Vec<Duration>> {
    (fields["from"], fields["subject"]) = (json!("shop@example.com"), json!("Receipt"));
    let mut tasks = JoinSet::new();
    for client in 0..clients {
        let (api, rest, numbers) =
            (api.clone(), fields.to_string().split_off(1), readers.clone().skip(client).step_by(clients));
        tasks.spawn(async move {
            let mut socket = BufReader::new(TcpStream::connect(api.base.trim_start_matches("http://")).await?);
            socket.get_ref().set_nodelay(true)?;
            let mut times = Vec::new();
            for to in numbers.map(content::reader) {
                let (began, body) = (Instant::now(), format!("{{\"to\":\"{to}\",{rest}"));
                let head =
                    format!("POST /api/v1/messages HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {}\r\n", api.key);
                socket.write_all(format!("{head}Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
                read_answer(&mut socket).await?;
                times.push(began.elapsed());
            }
            anyhow::Ok(times)
        });
    }
    Ok(tasks.join_all().await.into_iter().collect::<anyhow::Result<Vec<_>>>()?.concat())
}

async fn read_answer(socket: &mut BufReader<TcpStream>) -> anyhow::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(socket.read_line(&mut head).await? > 0, "the server hung up");
    }
    let mut body = vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap_or("0").parse()?];
    socket.read_exact(&mut body).await?;
    ensure!(head.starts_with("HTTP/1.1 202"), "the server answered {}", String::from_utf8_lossy(&body));
    Ok(())
}
