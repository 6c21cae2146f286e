//! The bytes of a client's connection: command lines and message data in, replies out.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

/// A message beyond this needs one of a few places.
const LARGE: usize = 2 << 20;
/// RFC 4954 lets an AUTH line be this long.
const MAX_COMMAND: u64 = 12_288;
const END: &[u8] = b"\r\n.\r\n";

pub struct Line {
    socket: BufReader<Either<TcpStream, Box<TlsStream<TcpStream>>>>,
    /// Held back while more commands are waiting, so a pipelined group gets one packet.
    replies: Vec<u8>,
    patience: Duration,
    large: Arc<Semaphore>,
}

impl Line {
    pub fn new(socket: TcpStream, patience: Duration, large: Arc<Semaphore>) -> Self {
        Self { socket: BufReader::with_capacity(16 * 1024, Either::Left(socket)), replies: Vec::new(), patience, large }
    }

    pub fn is_secure(&self) -> bool {
        matches!(self.socket.get_ref(), Either::Right(_))
    }

    /// Starts TLS. Whatever the client sent ahead in the clear is dropped.
    pub async fn secure(mut self, tls: &TlsAcceptor) -> io::Result<Self> {
        self.flush().await?;
        let socket = match self.socket.into_inner() {
            Either::Left(socket) => Either::Right(Box::new(timeout(self.patience, tls.accept(socket)).await??)),
            secured => secured,
        };
        Ok(Self { socket: BufReader::with_capacity(16 * 1024, socket), ..self })
    }

    pub fn reply(&mut self, line: &str) {
        self.replies.extend_from_slice(crate::text::shortened(&crate::text::one_line(line), 480).as_bytes());
        self.replies.extend_from_slice(b"\r\n");
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        let patience = self.patience;
        let written = async {
            self.socket.write_all(&self.replies).await?;
            self.socket.flush().await
        };
        timeout(patience, written).await??;
        self.replies.clear();
        Ok(())
    }

    pub async fn command(&mut self) -> io::Result<String> {
        if !self.socket.buffer().contains(&b'\n') || self.replies.len() > 4096 {
            self.flush().await?;
        }
        let mut line = Vec::new();
        timeout(self.patience, (&mut self.socket).take(MAX_COMMAND).read_until(b'\n', &mut line)).await??;
        match line.ends_with(b"\n") {
            true => Ok(String::from_utf8_lossy(line.trim_ascii_end()).into()),
            false if line.len() as u64 == MAX_COMMAND => Err(io::ErrorKind::InvalidData.into()),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    /// Reads a message to its end and undoes the dot-stuffing. Gives at most `most` bytes of it, whether
    /// that is all, and a place to hold on to until they have been dealt with.
    pub async fn data(&mut self, most: usize) -> io::Result<(Vec<u8>, bool, Option<OwnedSemaphorePermit>)> {
        self.flush().await?;
        // Stuffing adds at most one byte to every three.
        let (stuffed, is_whole, place) =
            timeout(2 * self.patience, self.read_to_dot(most + most / 3 + END.len())).await??;
        let (mut message, mut done) = (Vec::with_capacity(stuffed.len()), 2);
        for at in memchr::memmem::find_iter(&stuffed, b"\r\n.") {
            message.extend_from_slice(&stuffed[done..at + 2]);
            done = at + 3;
        }
        message.extend_from_slice(&stuffed[done..]);
        let is_whole = is_whole && message.len() <= most;
        message.truncate(most);
        Ok((message, is_whole, place))
    }

    /// The data with a line end before it, up to the last dot or else to `most` bytes.
    async fn read_to_dot(&mut self, most: usize) -> io::Result<(Vec<u8>, bool, Option<OwnedSemaphorePermit>)> {
        let (mut data, mut is_whole, mut place) = (b"\r\n".to_vec(), true, None);
        loop {
            if data.len() > LARGE && place.is_none() {
                place = self.large.clone().acquire_owned().await.ok();
            }
            let block = self.socket.fill_buf().await?;
            let (before, arrived) = (data.len(), block.len());
            if arrived == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            data.extend_from_slice(block);
            let from = before.saturating_sub(END.len() - 1);
            if let Some(at) = memchr::memmem::find(&data[from..], END) {
                self.socket.consume(from + at + END.len() - before);
                data.truncate(from + at + 3);
                return Ok((data, is_whole, place));
            }
            self.socket.consume(arrived);
            // The last few bytes stay, since the end may have begun in them.
            if data.len() > most + END.len() {
                is_whole = false;
                data.drain(most..data.len() - END.len());
            }
        }
    }
}
