//! Bytes out and replies in, over a plain or a secured socket.
//!
//! Every wait has a timeout, and every failure names its stage. After one the wire is closed, since
//! replies could no longer be paired with their commands.

use std::borrow::Cow;
use std::io;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use crate::text::{one_line, shortened};
use crate::transport::dialer::Socket;
use crate::transport::transcript::Speaker;
use crate::transport::{Answer, Stage, Transcript, Verdict};

/// Far beyond any honest reply, all its lines together.
const MAX_REPLY: u64 = 64 * 1024;
/// How much of a reply is kept.
const MAX_TEXT: usize = 1000;

pub struct Reply {
    pub code: u16,
    pub lines: Vec<String>,
}

impl Reply {
    pub fn class(&self) -> u16 {
        self.code / 100
    }

    /// The code and the words, on one line.
    pub fn text(&self) -> String {
        let text = format!("{} {}", self.code, self.lines.join(" "));
        shortened(&one_line(text.trim_end()), MAX_TEXT).into()
    }
}

pub struct Wire {
    socket: BufReader<Socket>,
    open: bool,
    written: usize,
    log: Transcript,
    /// Taken out of all that is said, since a server may quote what it was sent and its words are shown.
    pub secrets: Vec<String>,
}

impl Wire {
    pub fn new(socket: Socket, log: Transcript) -> Self {
        Self { socket: BufReader::with_capacity(2048, socket), open: true, written: 0, log, secrets: Vec::new() }
    }

    /// The bare socket, for STARTTLS. Whatever was read ahead is dropped, so that nothing sent
    /// before the handshake can pass for something sent after it.
    pub fn into_socket(self) -> Socket {
        self.socket.into_inner()
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    /// Whether it is open, and the server has neither said anything unasked nor hung up.
    pub fn is_quiet(&mut self) -> bool {
        self.open && self.socket.fill_buf().now_or_never().is_none()
    }

    /// How many bytes of the last write may have reached the server.
    pub fn written(&self) -> usize {
        self.written
    }

    pub async fn shut_down(&mut self) {
        self.open = false;
        let _ = timeout(Duration::from_secs(1), self.socket.shutdown()).await;
    }

    pub fn abandon(&mut self, stage: Stage, cause: &str) -> Answer {
        self.open = false;
        Answer::new(stage, Verdict::Outage, format!("{cause} (at {stage})"))
    }

    /// Writes `bytes`, waiting at most `patience` each time the server takes nothing.
    pub async fn write(&mut self, stage: Stage, bytes: &[u8], patience: Duration) -> Result<(), Answer> {
        self.log.add(Speaker::Postrider, || match stage {
            Stage::Message => format!("(the message, {} bytes)", bytes.len()),
            _ => hidden(String::from_utf8_lossy(bytes), &self.secrets).into(),
        });
        self.written = 0;
        while self.written < bytes.len() {
            let result = timeout(patience, self.socket.write(&bytes[self.written..])).await;
            match self.check(stage, patience, result)? {
                0 => return Err(self.abandon(stage, "the server closed the connection")),
                count => self.written += count,
            }
        }
        let result = timeout(patience, self.socket.flush()).await;
        self.check(stage, patience, result)
    }

    pub async fn read(&mut self, stage: Stage, patience: Duration) -> Result<Reply, Answer> {
        let result = timeout(patience, self.read_lines()).await;
        let reply = self.check(stage, patience, result)?;
        self.open &= reply.code != 421;
        Ok(reply)
    }

    /// Reads a reply, and judges it a refusal unless its first digit is `class`.
    pub async fn expect(&mut self, stage: Stage, class: u16, patience: Duration) -> Result<Reply, Answer> {
        match self.read(stage, patience).await? {
            reply if reply.class() == class => Ok(reply),
            reply if reply.class() < 4 => Err(self.abandon(stage, &format!("unexpected reply {}", reply.text()))),
            reply => Err(Answer::refusal(stage, reply.text())),
        }
    }

    async fn read_lines(&mut self) -> io::Result<Reply> {
        let mut source = (&mut self.socket).take(MAX_REPLY);
        let (mut lines, mut line) = (Vec::new(), Vec::new());
        loop {
            line.clear();
            source.read_until(b'\n', &mut line).await?;
            if !line.ends_with(b"\n") {
                let too_long = source.limit() == 0;
                return Err(if too_long {
                    io::Error::other("the reply has no end")
                } else {
                    io::ErrorKind::UnexpectedEof.into()
                });
            }
            let text = hidden(String::from_utf8_lossy(line.trim_ascii_end()), &self.secrets);
            self.log.add(Speaker::Provider, || text.to_string());
            let code = text.get(..3).and_then(|code| code.parse().ok()).filter(|code| (200..600).contains(code));
            let code = code.ok_or_else(|| io::Error::other(format!("{:?} is not SMTP", shortened(&text, 60))))?;
            lines.push(text.get(4..).unwrap_or_default().into());
            if text.as_bytes().get(3) != Some(&b'-') {
                return Ok(Reply { code, lines });
            }
        }
    }

    fn check<T, Late>(
        &mut self,
        stage: Stage,
        patience: Duration,
        result: Result<io::Result<T>, Late>,
    ) -> Result<T, Answer> {
        let cause = match result {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => "the server closed the connection".into(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("timed out after {}", humantime::format_duration(patience)),
        };
        Err(self.abandon(stage, &cause))
    }
}

/// The first four characters are a code or a verb, and stay.
fn hidden<'a>(line: Cow<'a, str>, secrets: &[String]) -> Cow<'a, str> {
    secrets.iter().filter(|secret| !secret.is_empty()).fold(line, |line, secret| {
        let kept = if line.trim_end() == secret { 0 } else { line.floor_char_boundary(4) };
        format!("{}{}", &line[..kept], line[kept..].replace(secret, "…")).into()
    })
}
