//! The bytes of a client's connection: command lines and message data in, replies out.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

/// RFC 5321 asks a server to wait five minutes for a command.
const PATIENCE: Duration = Duration::from_secs(300);
/// For a whole message, however steadily it trickles in.
const DATA_PATIENCE: Duration = Duration::from_secs(600);
/// RFC 4954 lets an AUTH line be this long.
const MAX_COMMAND: u64 = 12_288;
const END: &[u8] = b"\r\n.\r\n";

pub struct Line {
    socket: BufReader<Either<TcpStream, Box<TlsStream<TcpStream>>>>,
    /// Held back while more commands are waiting, so a pipelined group gets one packet.
    replies: Vec<u8>,
}

impl Line {
    pub fn new(socket: TcpStream) -> Self {
        Self { socket: BufReader::with_capacity(16 * 1024, Either::Left(socket)), replies: Vec::new() }
    }

    pub fn is_secure(&self) -> bool {
        matches!(self.socket.get_ref(), Either::Right(_))
    }

    /// Starts TLS. Whatever the client sent ahead in the clear is dropped.
    pub async fn secure(mut self, tls: &TlsAcceptor) -> io::Result<Self> {
        self.flush().await?;
        let socket = match self.socket.into_inner() {
            Either::Left(socket) => Either::Right(Box::new(timeout(PATIENCE, tls.accept(socket)).await??)),
            secured => secured,
        };
        Ok(Self { socket: BufReader::with_capacity(16 * 1024, socket), replies: self.replies })
    }

    pub fn reply(&mut self, line: &str) {
        self.replies.extend_from_slice(crate::text::shortened(&crate::text::one_line(line), 480).as_bytes());
        self.replies.extend_from_slice(b"\r\n");
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        let written = async {
            self.socket.write_all(&self.replies).await?;
            self.socket.flush().await
        };
        timeout(PATIENCE, written).await??;
        self.replies.clear();
        Ok(())
    }

    pub async fn command(&mut self) -> io::Result<String> {
        if !self.socket.buffer().contains(&b'\n') || self.replies.len() > 4096 {
            self.flush().await?;
        }
        let mut line = Vec::new();
        timeout(PATIENCE, (&mut self.socket).take(MAX_COMMAND).read_until(b'\n', &mut line)).await??;
        match line.ends_with(b"\n") {
            true => Ok(String::from_utf8_lossy(line.trim_ascii_end()).into()),
            false if line.len() as u64 == MAX_COMMAND => Err(io::ErrorKind::InvalidData.into()),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    /// Reads a message to its end and undoes the dot-stuffing. `None` if it had over `max` bytes.
    pub async fn data(&mut self, max: usize) -> io::Result<Option<Vec<u8>>> {
        self.flush().await?;
        let Some(stuffed) = timeout(DATA_PATIENCE, self.read_to_dot(max)).await?? else { return Ok(None) };
        let (mut message, mut done) = (Vec::with_capacity(stuffed.len()), 2);
        for at in memchr::memmem::find_iter(&stuffed, b"\r\n.") {
            message.extend_from_slice(&stuffed[done..at + 2]);
            done = at + 3;
        }
        Ok(Some(message).filter(|message| message.len() <= max))
    }

    /// The data with a line end before it, and up to the last dot.
    async fn read_to_dot(&mut self, max: usize) -> io::Result<Option<Vec<u8>>> {
        let (mut data, mut too_large) = (b"\r\n".to_vec(), false);
        loop {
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
                return Ok(Some(data).filter(|_| !too_large));
            }
            self.socket.consume(arrived);
            // Stuffing adds at most one byte to every three.
            if too_large || data.len() > max + max / 3 + END.len() {
                too_large = true;
                data = data.split_off(data.len().saturating_sub(END.len()));
            }
        }
    }
}
