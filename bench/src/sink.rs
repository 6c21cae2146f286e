//! An SMTP server that keeps nothing but who got how many messages.
//!
//! It can wait before each write, as a provider's distance makes a client wait.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::ensure;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::content::reader_number;

#[derive(Default)]
pub struct Tally {
    /// Messages by reader's number.
    pub copies: Vec<u32>,
    pub total: usize,
    pub bytes: usize,
    pub last_at: Option<Instant>,
    /// When each reader from this number on got her message.
    pub watch_from: Option<usize>,
    pub watched: HashMap<usize, Instant>,
    /// If it is there to be filled: the first line of each message.
    pub first_lines: Option<Vec<String>>,
}

pub struct Sink {
    pub address: SocketAddr,
    tally: Arc<Mutex<Tally>>,
    listening: JoinHandle<()>,
}

pub fn lock(tally: &Mutex<Tally>) -> MutexGuard<'_, Tally> {
    tally.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Sink {
    pub async fn start(delay: Duration) -> anyhow::Result<Self> {
        Self::speaking(move |socket, tally| converse(socket, tally, delay)).await
    }

    pub async fn speaking<F: Future<Output: Send> + Send + 'static>(
        converse: impl Fn(TcpStream, Arc<Mutex<Tally>>) -> F + Send + 'static,
    ) -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, tally) = (listener.local_addr()?, Arc::<Mutex<Tally>>::default());
        let shared = tally.clone();
        let listening = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(converse(socket, shared.clone()));
            }
        });
        Ok(Self { address, tally, listening })
    }

    pub fn url(&self) -> String {
        format!("smtp://{}?tls=none", self.address)
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        lock(&self.tally)
    }

    /// Waits until there are `count` messages, and returns when the last one came.
    pub async fn reach(&self, count: usize) -> anyhow::Result<Instant> {
        let began = Instant::now();
        loop {
            let (total, last_at) = {
                let tally = self.tally();
                (tally.total, tally.last_at.unwrap_or(began))
            };
            if total >= count {
                return Ok(last_at);
            }
            ensure!(last_at.max(began).elapsed() < Duration::from_secs(90), "the sink is stuck at {total} of {count}");
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    pub fn check_once_each(&self, count: usize) -> anyhow::Result<()> {
        let tally = self.tally();
        ensure!(
            tally.copies.len() == count && tally.copies.iter().all(|copies| *copies == 1),
            "not everyone got exactly one copy"
        );
        Ok(())
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        self.listening.abort();
    }
}

async fn converse(mut socket: TcpStream, tally: Arc<Mutex<Tally>>, delay: Duration) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let (mut input, mut replies) = (Vec::with_capacity(128 * 1024), b"220 sink ESMTP\r\n".to_vec());
    let (mut reader, mut body_bytes) = (None, None::<usize>);
    loop {
        if !replies.is_empty() {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            socket.write_all(&replies).await?;
            replies.clear();
        }
        if socket.read_buf(&mut input).await? == 0 {
            return Ok(());
        }
        let mut done = 0;
        loop {
            let rest = &input[done..];
            if let Some(so_far) = body_bytes {
                if so_far == 0
                    && let Some(end) = memchr::memchr(b'\r', rest)
                    && let Some(lines) = &mut lock(&tally).first_lines
                {
                    lines.push(String::from_utf8_lossy(&rest[..end]).into());
                }
                let Some(end) = memchr::memmem::find(rest, b"\r\n.\r\n") else {
                    // The end may lie across two reads.
                    let passed = rest.len().saturating_sub(4);
                    (done, body_bytes) = (done + passed, Some(so_far + passed));
                    break;
                };
                if let Some(number) = reader.take() {
                    lock(&tally).count(number, so_far + end);
                }
                (done, body_bytes) = (done + end + 5, None);
                replies.extend_from_slice(b"250 2.0.0 Ok\r\n");
                continue;
            }
            let Some(end) = memchr::memchr(b'\n', rest) else { break };
            let line = &rest[..end];
            done += end + 1;
            replies.extend_from_slice(match line.get(..4).unwrap_or_default() {
                b"EHLO" => b"250-sink\r\n250-PIPELINING\r\n250 8BITMIME\r\n",
                b"RCPT" => {
                    reader = line.split(|byte| *byte == b'<').nth(1).and_then(reader_number);
                    b"250 Ok\r\n"
                }
                b"DATA" => {
                    body_bytes = Some(0);
                    b"354 Go\r\n"
                }
                b"QUIT" => return socket.write_all(&[&replies[..], b"221 Bye\r\n"].concat()).await,
                _ => b"250 Ok\r\n",
            });
        }
        input.drain(..done);
    }
}

impl Tally {
    pub fn count(&mut self, number: usize, bytes: usize) {
        if self.copies.len() <= number {
            self.copies.resize(number + 1, 0);
        }
        self.copies[number] += 1;
        if self.watch_from.is_some_and(|first| number >= first) {
            self.watched.insert(number, Instant::now());
        }
        (self.total, self.bytes, self.last_at) = (self.total + 1, self.bytes + bytes, Some(Instant::now()));
    }
}
