//! An SMTP server that keeps nothing but who got how many messages.
//!
//! It can wait before each write, as a provider's distance makes a client wait, and it can make [`Trouble`].

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::ensure;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;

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
    /// If it is there to be filled: all messages, one after another.
    pub kept: Option<Vec<u8>>,
    /// Readers whose number is a multiple of this are refused as unknown.
    pub dead_every: Option<usize>,
    pub trouble: Option<Trouble>,
}

/// What the sink does the next `times` that a conversation comes to `step`.
pub struct Trouble {
    pub step: Step,
    pub act: Act,
    pub times: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Greeting,
    Ehlo,
    Mail,
    Rcpt,
    Data,
    Dot,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Act {
    /// Answers as usual, but late.
    Stall(Duration),
    Throttle,
    /// At the dot, the message is dropped.
    HangUp,
    /// Keeps the message, and hangs up.
    LoseAnswer,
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

    /// One that speaks TLS from the start, with its certificate as PEM.
    pub async fn secured() -> anyhow::Result<(Self, String)> {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
        let config = ServerConfig::builder_with_provider(Arc::new(default_provider()));
        let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
        let tls = TlsAcceptor::from(Arc::new(
            config.with_single_cert(vec![made.cert.der().clone()], made.signing_key.into())?,
        ));
        let sink = Self::speaking(move |socket, tally| {
            let handshake = tls.accept(socket);
            async { converse(handshake.await?, tally, Duration::ZERO).await }
        });
        Ok((sink.await?, made.cert.pem()))
    }

    pub async fn speaking<F: Future<Output: Send> + Send + 'static>(
        converse: impl Fn(TcpStream, Arc<Mutex<Tally>>) -> F + Send + 'static,
    ) -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, tally) = (listener.local_addr()?, Arc::<Mutex<Tally>>::default());
        let shared = tally.clone();
        let listening = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let _ = socket.set_nodelay(true);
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

async fn converse(
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    tally: Arc<Mutex<Tally>>,
    delay: Duration,
) -> std::io::Result<()> {
    let mut input = Vec::with_capacity(128 * 1024);
    let mut talk = Talk {
        tally,
        replies: Vec::new(),
        stall: Duration::ZERO,
        has_ended: false,
        reader: None,
        is_dead: false,
        body_bytes: None,
        message: Vec::new(),
    };
    talk.answer(Step::Greeting, b"220 sink ESMTP\r\n");
    loop {
        if !talk.replies.is_empty() {
            let wait = delay + std::mem::take(&mut talk.stall);
            if !wait.is_zero() {
                tokio::time::sleep(wait).await;
            }
            socket.write_all(&talk.replies).await?;
            socket.flush().await?;
            talk.replies.clear();
        }
        if talk.has_ended || socket.read_buf(&mut input).await? == 0 {
            return Ok(());
        }
        let mut done = 0;
        while let Some(taken) = talk.take(&input[done..]).filter(|_| !talk.has_ended) {
            done += taken;
        }
        input.drain(..done);
    }
}

/// One conversation.
struct Talk {
    tally: Arc<Mutex<Tally>>,
    replies: Vec<u8>,
    stall: Duration,
    has_ended: bool,
    reader: Option<usize>,
    is_dead: bool,
    /// How much of a message has passed, while one is passing.
    body_bytes: Option<usize>,
    message: Vec<u8>,
}

impl Talk {
    /// Acts on the start of `input`, and says how much of it that took.
    fn take(&mut self, input: &[u8]) -> Option<usize> {
        if let Some(so_far) = self.body_bytes {
            return self.take_body(input, so_far);
        }
        let line = &input[..memchr::memchr(b'\n', input)?];
        match line.get(..4).unwrap_or_default() {
            b"EHLO" => drop(self.answer(Step::Ehlo, b"250-sink\r\n250-PIPELINING\r\n250 8BITMIME\r\n")),
            b"MAIL" => drop(self.answer(Step::Mail, b"250 Ok\r\n")),
            b"RCPT" => {
                self.reader = line.split(|byte| *byte == b'<').nth(1).and_then(reader_number);
                self.is_dead = self
                    .reader
                    .zip(lock(&self.tally).dead_every)
                    .is_some_and(|(reader, every)| reader.is_multiple_of(every));
                self.answer(Step::Rcpt, if self.is_dead { b"550 5.1.1 User unknown\r\n" } else { b"250 Ok\r\n" });
            }
            b"DATA" if self.is_dead => self.replies.extend(b"554 5.5.1 No valid recipients\r\n"),
            b"DATA" => {
                self.body_bytes = Some(0);
                self.answer(Step::Data, b"354 Go\r\n");
            }
            b"QUIT" => {
                self.replies.extend(b"221 Bye\r\n");
                self.has_ended = true;
            }
            _ => self.replies.extend(b"250 Ok\r\n"),
        }
        Some(line.len() + 1)
    }

    fn take_body(&mut self, input: &[u8], so_far: usize) -> Option<usize> {
        let end = memchr::memmem::find(input, b"\r\n.\r\n");
        // The end may lie across two reads.
        let passed = end.unwrap_or(input.len().saturating_sub(4));
        if lock(&self.tally).kept.is_some() {
            self.message.extend(&input[..passed]);
        }
        let Some(end) = end else {
            self.body_bytes = Some(so_far + passed);
            return (passed > 0).then_some(passed);
        };
        let is_kept = !matches!(self.answer(Step::Dot, b"250 2.0.0 Ok\r\n"), Some(Act::Throttle | Act::HangUp));
        if let Some(number) = self.reader.take().filter(|_| is_kept) {
            let mut tally = lock(&self.tally);
            tally.count(number, so_far + end);
            tally.kept.iter_mut().for_each(|kept| kept.extend(&self.message));
        }
        self.message.clear();
        self.body_bytes = None;
        Some(end + 5)
    }

    /// Returns the trouble that it made instead, if any.
    fn answer(&mut self, step: Step, usual: &[u8]) -> Option<Act> {
        let act = lock(&self.tally).trouble.as_mut().filter(|trouble| trouble.step == step && trouble.times > 0).map(
            |trouble| {
                trouble.times -= 1;
                trouble.act
            },
        );
        match act {
            None => self.replies.extend(usual),
            Some(Act::Stall(time)) => {
                self.stall += time;
                self.replies.extend(usual);
            }
            Some(Act::Throttle) => {
                self.replies.extend(b"454 4.7.0 Throttling failure: Maximum sending rate exceeded\r\n")
            }
            Some(Act::HangUp | Act::LoseAnswer) => self.has_ended = true,
        }
        act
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
