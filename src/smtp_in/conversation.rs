//! One client's commands, from the greeting to QUIT.

use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use encodify::base64::STANDARD;
use tokio_util::sync::CancellationToken;

use super::line::Line;
use super::{Desk, Mail, Options, Reply};
use crate::mail::Address;

/// A client that is refused this often without getting a message through is sent away.
const MAX_REFUSALS: usize = 100;
const MAX_FAILED_LOGINS: usize = 3;

struct Conversation<'a, D: Desk> {
    line: Line,
    options: &'a Options,
    desk: &'a D,
    is_local: bool,
    greeted: bool,
    client: Option<D::Client>,
    mail: Option<Mail>,
    refusals: usize,
    failed_logins: usize,
}

pub async fn hold<D: Desk>(
    line: Line,
    peer: SocketAddr,
    options: &Options,
    desk: &D,
    closing: &CancellationToken,
) -> io::Result<()> {
    let is_local = peer.ip().to_canonical().is_loopback();
    let began = Instant::now();
    let mut talk = Conversation {
        line,
        options,
        desk,
        is_local,
        greeted: false,
        client: None,
        mail: None,
        refusals: 0,
        failed_logins: 0,
    };
    talk.line.reply(&format!("220 {} ESMTP Postrider", options.name));
    let farewell = loop {
        let command = match closing.run_until_cancelled(talk.line.command()).await {
            Some(Err(error)) if error.kind() == io::ErrorKind::TimedOut => break "421 4.4.2 Idle for too long",
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => break "500 5.5.2 Line too long",
            Some(command) => command?,
            None => break "421 4.3.2 Shutting down",
        };
        let (verb, rest) = command.split_once(' ').unwrap_or((&command, ""));
        let reply = match (verb.to_ascii_uppercase().as_str(), &options.tls) {
            ("QUIT", _) => break "221 2.0.0 Bye",
            ("STARTTLS", Some(tls)) if !talk.line.is_secure() => {
                talk.line.reply("220 2.0.0 Ready for TLS");
                talk = Conversation {
                    line: talk.line.secure(tls).await?,
                    greeted: false,
                    client: None,
                    mail: None,
                    ..talk
                };
                continue;
            }
            (verb, _) => talk.answer(verb, rest.trim()).await?,
        };
        talk.refusals += usize::from(reply.is_err());
        talk.line.reply(&reply.unwrap_or_else(|refusal| refusal));
        if talk.refusals > MAX_REFUSALS || talk.failed_logins >= MAX_FAILED_LOGINS {
            break "421 4.7.0 Too many errors";
        }
        if talk.client.is_none() && began.elapsed() > 2 * options.patience {
            break "421 4.4.2 Connected for too long";
        }
    };
    talk.line.reply(farewell);
    talk.line.flush().await
}

type Answer = Result<Reply, Reply>;

impl<D: Desk> Conversation<'_, D> {
    async fn answer(&mut self, verb: &str, rest: &str) -> io::Result<Answer> {
        Ok(match verb {
            "EHLO" | "HELO" => Ok(self.hello(verb == "EHLO")),
            "NOOP" => Ok("250 2.0.0 Ok".into()),
            "VRFY" => Ok("252 2.5.0 Cannot say".into()),
            "RSET" => {
                self.mail = None;
                Ok("250 2.0.0 Ok".into())
            }
            "AUTH" | "MAIL" if !self.greeted => Err("503 5.5.1 Send EHLO first".into()),
            "AUTH" => self.log_in(rest).await?,
            "MAIL" => self.sender(rest),
            "RCPT" => self.recipient(rest).await,
            "DATA" => self.data().await?,
            _ => Err("502 5.5.1 Command not implemented".into()),
        })
    }

    fn takes_passwords(&self) -> bool {
        self.line.is_secure() || self.is_local
    }

    fn hello(&mut self, extended: bool) -> Reply {
        (self.greeted, self.mail) = (true, None);
        if !extended {
            return format!("250 {}", self.options.name);
        }
        let size = format!("SIZE {}", self.options.max_bytes);
        let mut offers = vec![self.options.name.as_str(), "PIPELINING", "8BITMIME", "SMTPUTF8", &size];
        offers.extend((self.options.tls.is_some() && !self.line.is_secure()).then_some("STARTTLS"));
        offers.extend(self.takes_passwords().then_some("AUTH PLAIN LOGIN"));
        offers.into_iter().for_each(|offer| self.line.reply(&format!("250-{offer}")));
        "250 ENHANCEDSTATUSCODES".into()
    }

    async fn log_in(&mut self, rest: &str) -> io::Result<Answer> {
        if !self.takes_passwords() {
            return Ok(Err("538 5.7.11 A password needs STARTTLS first".into()));
        }
        if self.client.is_some() || self.mail.is_some() {
            return Ok(Err("503 5.5.1 AUTH is not allowed now".into()));
        }
        let (mechanism, initial) =
            rest.split_once(' ').map_or((rest, None), |(mechanism, initial)| (mechanism, Some(initial)));
        let encoded = match (mechanism.to_ascii_uppercase().as_str(), initial) {
            ("PLAIN", Some(initial)) => initial.into(),
            ("PLAIN", None) => self.prompt("").await?,
            ("LOGIN", _) => {
                if initial.is_none() && self.prompt("Username:").await? == "*" {
                    return Ok(Err("501 5.7.0 Cancelled".into()));
                }
                self.prompt("Password:").await?
            }
            _ => return Ok(Err("504 5.5.4 Use AUTH PLAIN or AUTH LOGIN".into())),
        };
        let Some(decoded) = STANDARD.decode(encoded.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok()) else {
            return Ok(Err("501 5.5.2 That is not base64".into()));
        };
        // In PLAIN the password is the last of three parts; in LOGIN it stands alone.
        let logged_in = self.desk.log_in(decoded.rsplit('\0').next().unwrap_or_default()).await;
        self.failed_logins += usize::from(logged_in.is_err());
        Ok(logged_in.map(|client| self.client = Some(client)).map(|()| "235 2.7.0 Logged in".into()))
    }

    async fn prompt(&mut self, text: &str) -> io::Result<String> {
        self.line.reply(&format!("334 {}", STANDARD.encode(text)));
        self.line.command().await
    }

    fn sender(&mut self, rest: &str) -> Answer {
        if self.mail.is_some() {
            return Err("503 5.5.1 A sender was given already".into());
        }
        let (address, parameters) = path(rest, "FROM:")?;
        let from = Some(address).filter(|address| !address.is_empty()).map(str::parse).transpose();
        let from = from.map_err(|cause| format!("501 5.1.7 {cause}"))?;
        let size = parameters
            .split(' ')
            .find_map(|parameter| parameter.to_ascii_uppercase().strip_prefix("SIZE=")?.parse().ok());
        if size.is_some_and(|size: usize| size > self.options.max_bytes) {
            return Err(self.too_large());
        }
        self.mail = Some(Mail { from, to: Vec::new(), bytes: Vec::new() });
        Ok("250 2.1.0 Ok".into())
    }

    async fn recipient(&mut self, rest: &str) -> Answer {
        let mail = self.mail.as_mut().ok_or("503 5.5.1 Send MAIL first")?;
        let to: Address = path(rest, "TO:")?.0.parse().map_err(|cause| format!("501 5.1.3 {cause}"))?;
        if mail.to.len() == self.options.max_recipients {
            return Err(format!("452 4.5.3 Too many recipients: a message may have {}", self.options.max_recipients));
        }
        self.desk.check_recipient(self.client.as_ref(), mail.from.as_ref(), &to).await?;
        mail.to.push(to);
        Ok("250 2.1.5 Ok".into())
    }

    async fn data(&mut self) -> io::Result<Answer> {
        let Some(mail) = self.mail.take_if(|mail| !mail.to.is_empty()) else {
            return Ok(Err("503 5.5.1 No recipient was accepted".into()));
        };
        self.line.reply("354 End with <CRLF>.<CRLF>");
        let Options { max_bytes, kept_of_strangers, .. } = *self.options;
        let (bytes, is_whole, _place) =
            self.line.data(if self.client.is_some() { max_bytes } else { kept_of_strangers }).await?;
        if !is_whole && (self.client.is_some() || kept_of_strangers == max_bytes) {
            return Ok(Err(self.too_large()));
        }
        let taken = self.desk.take(self.client.as_ref(), Mail { bytes, ..mail }).await;
        Ok(taken.inspect(|_| self.refusals = 0).map(|words| format!("250 2.0.0 {words}")))
    }

    fn too_large(&self) -> Reply {
        format!("552 5.3.4 A message may have {} MB", self.options.max_bytes >> 20)
    }
}

/// Splits `FROM:<a@example.com> SIZE=9` into the address and its parameters.
fn path<'a>(rest: &'a str, keyword: &str) -> Result<(&'a str, &'a str), Reply> {
    let split = rest.split_at_checked(keyword.len()).filter(|(word, _)| word.eq_ignore_ascii_case(keyword));
    let path = split.ok_or_else(|| format!("501 5.5.4 Write {keyword}<address>"))?.1.trim_start();
    let bracketed = path.strip_prefix('<').and_then(|path| path.rsplit_once('>'));
    Ok(bracketed.or(path.split_once(' ')).unwrap_or((path, "")))
}
