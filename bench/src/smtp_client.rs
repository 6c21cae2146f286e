//! Feeds a server over SMTP as fast as it takes mail: 25 connections, two round trips a message.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::ensure;
use encodify::base64::STANDARD;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::content;

pub const CLIENTS: usize = 25;

pub fn login(key: &str) -> String {
    format!("AUTH PLAIN {}\r\n", STANDARD.encode(format!("\0bench\0{key}")))
}

/// Sends a message of about `bytes` to each of `count` readers. `login` is a whole AUTH command.
pub async fn feed(server: SocketAddr, count: usize, bytes: usize, login: Option<String>) -> anyhow::Result<()> {
    let body = Arc::new(content::text(bytes));
    let mut clients = JoinSet::new();
    for first in 0..CLIENTS {
        let (body, login) = (body.clone(), login.clone());
        clients.spawn(async move {
            let mut socket = BufReader::new(TcpStream::connect(server).await?);
            socket.get_ref().set_nodelay(true)?;
            exchange(&mut socket, "", 1).await?;
            exchange(&mut socket, "EHLO bench.example\r\n", 1).await?;
            if let Some(login) = login {
                exchange(&mut socket, &login, 1).await?;
            }
            for to in (first..count).step_by(CLIENTS).map(content::reader) {
                exchange(&mut socket, &format!("MAIL FROM:<shop@example.com>\r\nRCPT TO:<{to}>\r\nDATA\r\n"), 3)
                    .await?;
                exchange(
                    &mut socket,
                    &format!("From: shop@example.com\r\nTo: {to}\r\nSubject: Receipt\r\n\r\n{body}.\r\n"),
                    1,
                )
                .await?;
            }
            exchange(&mut socket, "QUIT\r\n", 1).await
        });
    }
    clients.join_all().await.into_iter().collect()
}

async fn exchange(socket: &mut BufReader<TcpStream>, text: &str, replies: usize) -> anyhow::Result<()> {
    let (mut line, mut left) = (String::new(), replies);
    socket.write_all(text.as_bytes()).await?;
    while left > 0 {
        line.clear();
        socket.read_line(&mut line).await?;
        ensure!(line.starts_with(['2', '3']), "the server answered {line:?}");
        left -= usize::from(line.as_bytes().get(3) != Some(&b'-'));
    }
    Ok(())
}
