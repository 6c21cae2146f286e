//! A client of the server's SMTP door.

use encodify::base64::STANDARD;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{World, assert_has};

pub struct Smtp<S = TcpStream>(pub BufReader<S>);

impl Smtp {
    pub async fn connect(world: &World) -> Self {
        let mut smtp = Self(BufReader::new(TcpStream::connect(world.settings.smtp_listen.unwrap()).await.unwrap()));
        smtp.reply().await;
        smtp.say("EHLO client.example").await;
        smtp
    }

    pub async fn logged_in(world: &World, key: &str) -> Self {
        let mut smtp = Self::connect(world).await;
        assert_has(&smtp.log_in(key).await, "235");
        smtp
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Smtp<S> {
    /// With all its lines.
    pub async fn reply(&mut self) -> String {
        let mut reply = String::new();
        loop {
            let start = reply.len();
            self.0.read_line(&mut reply).await.unwrap();
            if reply.get(start + 3..start + 4) != Some("-") {
                return reply;
            }
        }
    }

    pub async fn say(&mut self, line: &str) -> String {
        self.0.write_all(format!("{line}\r\n").as_bytes()).await.unwrap();
        self.0.flush().await.unwrap();
        self.reply().await
    }

    pub async fn log_in(&mut self, password: &str) -> String {
        self.say(&format!("AUTH PLAIN {}", STANDARD.encode(format!("\0any\0{password}")))).await
    }

    /// Returns the answer to the final dot.
    pub async fn send(&mut self, from: &str, to: &[&str], message: &str) -> String {
        assert_has(&self.say(&format!("MAIL FROM:<{from}>")).await, "250");
        for to in to {
            assert_has(&self.say(&format!("RCPT TO:<{to}>")).await, "250");
        }
        assert_has(&self.say("DATA").await, "354");
        self.say(&format!("{message}\r\n.")).await
    }
}
