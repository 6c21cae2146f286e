//! Posts over kept-alive connections, with as little work of its own as it can.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::{Value, json};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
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
    let rest = fields.to_string().split_off(1);
    let body = move |number| format!("{{\"to\":\"{}\",{rest}", content::reader(number));
    post_each(api, "/api/v1/messages", &format!("Bearer {}", api.key), readers, clients, body).await
}

/// Posts the body for each of the `numbers`, and returns how long each call took.
pub async fn post_each(
    api: &Api,
    path: &str,
    authorization: &str,
    numbers: Range<usize>,
    clients: usize,
    body: impl Fn(usize) -> String + Send + Sync + 'static,
) -> anyhow::Result<Vec<Duration>> {
    let (mut tasks, body) = (JoinSet::new(), Arc::new(body));
    for client in 0..clients {
        let head = format!("POST {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: {authorization}\r\n");
        let (server, body, numbers) =
            (api.base.replace("http://", ""), body.clone(), numbers.clone().skip(client).step_by(clients));
        tasks.spawn(async move {
            let mut socket = BufReader::new(TcpStream::connect(server).await?);
            socket.get_ref().set_nodelay(true)?;
            let mut times = Vec::new();
            for number in numbers {
                let (began, body) = (Instant::now(), body(number));
                socket.write_all(format!("{head}Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
                let (head, answer) = read_message(&mut socket).await?;
                ensure!(head.starts_with("HTTP/1.1 20"), "the server answered {}", String::from_utf8_lossy(&answer));
                times.push(began.elapsed());
            }
            anyhow::Ok(times)
        });
    }
    Ok(tasks.join_all().await.into_iter().collect::<anyhow::Result<Vec<_>>>()?.concat())
}

/// The head and the body of a request or an answer.
pub async fn read_message(socket: &mut (impl AsyncBufRead + Unpin)) -> anyhow::Result<(String, Vec<u8>)> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(socket.read_line(&mut head).await? > 0, "the other end hung up");
    }
    let mut body = vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap_or("0").parse()?];
    socket.read_exact(&mut body).await?;
    Ok((head, body))
}
