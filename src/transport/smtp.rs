//! An SMTP connection, and the transactions on it.
//!
//! Each transaction has one recipient. Where the server offers PIPELINING, MAIL, RCPT and DATA go in
//! one write, and the next transaction's can ride behind the final dot (RFC 2920): one round trip a
//! message. Between `prepare` and `commit` the server is waiting for the body, and the only way to
//! back out is to drop the session.

mod handshake;
mod wire;

use super::dialer::Timeouts;
use super::{Answer, Envelope, Outgoing, Stage, Verdict};
use wire::Wire;

/// What the server's answer to EHLO offers.
#[derive(Default)]
struct Extensions {
    pipelining: bool,
    utf8: bool,
    eight_bit: bool,
    start_tls: bool,
    auth: Vec<String>,
}

pub struct Session {
    wire: Wire,
    extensions: Extensions,
    timeouts: Timeouts,
    /// The envelope that went behind the last dot, with its commands, whose replies are yet to be read.
    ahead: Option<(Envelope, [String; 3])>,
    /// A transaction was refused midway, and the server may still hold its sender.
    needs_reset: bool,
}

impl Session {
    pub fn is_open(&self) -> bool {
        self.wire.is_open()
    }

    pub fn can_pipeline(&self) -> bool {
        self.extensions.pipelining
    }

    /// Takes `mail` as far as the server's "go ahead". Nothing has been sent that could be delivered.
    pub async fn prepare(&mut self, mail: &Outgoing) -> Result<(), Answer> {
        let (commands, sent_ahead) = match self.ahead.take() {
            Some((envelope, commands)) if envelope == mail.envelope => (commands, true),
            Some(_) => return Err(self.wire.abandon(Stage::Mail, "another envelope was under way")),
            None => (self.commands(mail)?, false),
        };
        if std::mem::take(&mut self.needs_reset) {
            self.wire.write(Stage::Mail, b"RSET\r\n", self.timeouts.command).await?;
            if self.wire.expect(Stage::Mail, 2, self.timeouts.command).await.is_err() {
                return Err(self.wire.abandon(Stage::Mail, "the server refused RSET"));
            }
        }
        if self.extensions.pipelining && !sent_ahead {
            self.wire.write(Stage::Mail, commands.concat().as_bytes(), self.timeouts.command).await?;
        }

        let mut refusal = None;
        for (command, (stage, hoped)) in commands.iter().zip([(Stage::Mail, 2), (Stage::Rcpt, 2), (Stage::Data, 3)]) {
            if !self.extensions.pipelining {
                self.wire.write(stage, command.as_bytes(), self.timeouts.command).await?;
            }
            match self.wire.expect(stage, hoped, self.timeouts.command).await {
                // The server waits for a body that has no recipient.
                Ok(_) if stage == Stage::Data && refusal.is_some() => self.end_empty_message().await,
                Ok(_) => {}
                Err(answer) => {
                    refusal.get_or_insert(answer);
                    if !self.extensions.pipelining || !self.is_open() {
                        break;
                    }
                }
            }
        }
        self.needs_reset = refusal.is_some();
        refusal.map_or(Ok(()), Err)
    }

    async fn end_empty_message(&mut self) {
        if self.wire.write(Stage::Data, b".\r\n", self.timeouts.command).await.is_ok() {
            let _ = self.wire.expect(Stage::Data, 2, self.timeouts.command).await;
        }
    }

    /// Sends the body and the final dot, with the envelope of `next` behind it if there is one.
    /// That must then be the next mail to be prepared.
    pub async fn commit(&mut self, mail: &Outgoing, next: Option<&Outgoing>) -> Answer {
        // A server that hung up or spoke while we were claiming has certainly not got the mail.
        if !self.wire.is_quiet() {
            return self.wire.abandon(Stage::Data, "the server gave up before the message was sent");
        }
        let mut bytes = dot_stuffed(&mail.bytes);
        bytes.extend_from_slice(b".\r\n");
        let dot_end = bytes.len();
        if let Some(next) = next
            && let Ok(commands) = self.commands(next)
        {
            bytes.extend(commands.iter().flat_map(|command| command.bytes()));
            self.ahead = Some((next.envelope.clone(), commands));
        }

        let doubt = |answer: Answer| Answer { verdict: Verdict::Doubt, ..answer };
        if let Err(failure) = self.wire.write(Stage::Message, &bytes, self.timeouts.command).await {
            return if self.wire.written() < dot_end { failure } else { doubt(failure) };
        }
        match self.wire.read(Stage::Message, self.timeouts.final_reply).await {
            Ok(reply) if reply.class() == 2 => Answer::new(Stage::Message, Verdict::Accepted, reply.text()),
            Ok(reply) if reply.class() == 3 => doubt(self.wire.abandon(Stage::Message, &reply.text())),
            Ok(reply) => Answer::refusal(Stage::Message, reply.text()),
            Err(failure) => doubt(failure),
        }
    }

    pub fn is_idle(&mut self) -> bool {
        self.ahead.is_none() && self.wire.is_quiet()
    }

    pub async fn hang_up(&mut self) {
        self.wire.shut_down().await;
    }

    pub async fn close(mut self) {
        let patience = self.timeouts.command.min(std::time::Duration::from_secs(1));
        if self.is_idle() && self.wire.write(Stage::Mail, b"QUIT\r\n", patience).await.is_ok() {
            let _ = self.wire.read(Stage::Mail, patience).await;
        }
    }

    fn commands(&self, mail: &Outgoing) -> Result<[String; 3], Answer> {
        let Envelope { from, to } = &mail.envelope;
        let mut options = String::new();
        if self.extensions.eight_bit && !mail.bytes.is_ascii() {
            options += " BODY=8BITMIME";
        }
        for (address, stage, verdict) in
            [(from, Stage::Mail, Verdict::SenderFault), (to, Stage::Rcpt, Verdict::Refused)]
        {
            if address.as_str().is_ascii() || options.ends_with("SMTPUTF8") {
                continue;
            }
            if !self.extensions.utf8 {
                let cause = format!("{address} has letters outside ASCII, and the provider does not offer SMTPUTF8");
                return Err(Answer::new(stage, verdict, cause));
            }
            options += " SMTPUTF8";
        }
        Ok([format!("MAIL FROM:<{from}>{options}\r\n"), format!("RCPT TO:<{to}>\r\n"), "DATA\r\n".into()])
    }
}

/// `message` with a second dot before each that starts a line, and a line end at its end.
fn dot_stuffed(message: &[u8]) -> Vec<u8> {
    let mut stuffed = Vec::with_capacity(message.len() + 1024);
    let first = message.starts_with(b".").then_some(0);
    let mut done = 0;
    for dot in first.into_iter().chain(memchr::memmem::find_iter(message, b"\n.").map(|at| at + 1)) {
        stuffed.extend_from_slice(&message[done..=dot]);
        done = dot;
    }
    stuffed.extend_from_slice(&message[done..]);
    if !stuffed.ends_with(b"\r\n") {
        stuffed.extend_from_slice(b"\r\n");
    }
    stuffed
}
