//! From nothing to a session that may send: connect, greet, secure, authenticate.
//!
//! Unless the account says `tls=none`, neither a password nor a mail leaves without verified TLS.

use std::time::Duration;

use encodify::base64::STANDARD;

use super::wire::{Reply, Wire};
use super::{Extensions, Session};
use crate::transport::dialer::Socket;
use crate::transport::endpoint::Security;
use crate::transport::{Answer, Dialer, Endpoint, Stage, Transcript, Verdict};

impl Session {
    pub async fn open(dialer: &Dialer, endpoint: &Endpoint, trusted: bool, log: Transcript) -> Result<Self, Answer> {
        let (timeouts, socket) = (dialer.timeouts, dialer.open(endpoint, trusted, &log).await?);
        let name = dialer.ehlo_name(&socket);
        let mut wire = Wire::new(socket, log.clone());
        wire.expect(Stage::Greeting, 2, timeouts.connect).await?;
        let mut extensions = hello(&mut wire, &name, timeouts.command).await?;

        if endpoint.security == Security::StartTls {
            if !extensions.start_tls {
                let cause = "the server does not offer STARTTLS; to send in the clear, add ?tls=none to the URL";
                return Err(Answer::new(Stage::Tls, Verdict::Outage, cause));
            }
            command(&mut wire, Stage::Tls, "STARTTLS", 2, timeouts.command).await?;
            let secured = match wire.into_socket() {
                Socket::Left(socket) => dialer.secure(endpoint, socket, &log).await?,
                secured => secured,
            };
            wire = Wire::new(secured, log);
            extensions = hello(&mut wire, &name, timeouts.command).await?;
        }
        if let Some(credentials) = &endpoint.credentials {
            authenticate(&mut wire, &extensions.auth, credentials, timeouts.command).await?;
        }
        Ok(Self { wire, extensions, timeouts, ahead: None, needs_reset: false })
    }
}

async fn command(wire: &mut Wire, stage: Stage, line: &str, class: u16, patience: Duration) -> Result<Reply, Answer> {
    wire.write(stage, format!("{line}\r\n").as_bytes(), patience).await?;
    wire.expect(stage, class, patience).await
}

async fn hello(wire: &mut Wire, name: &str, patience: Duration) -> Result<Extensions, Answer> {
    let reply = match command(wire, Stage::Ehlo, &format!("EHLO {name}"), 2, patience).await {
        // "Command not recognised" and "not implemented": a server from before extensions.
        Err(refusal) if refusal.text.starts_with("500") || refusal.text.starts_with("502") => {
            command(wire, Stage::Ehlo, &format!("HELO {name}"), 2, patience).await.map_err(|_| refusal)?
        }
        reply => reply?,
    };
    let mut extensions = Extensions::default();
    for line in reply.lines.iter().skip(1).map(|line| line.to_ascii_uppercase()) {
        let mut words = line.split([' ', '=']);
        match words.next() {
            Some("PIPELINING") => extensions.pipelining = true,
            Some("SMTPUTF8") => extensions.utf8 = true,
            Some("8BITMIME") => extensions.eight_bit = true,
            Some("STARTTLS") => extensions.start_tls = true,
            Some("AUTH") => extensions.auth.extend(words.map(String::from)),
            _ => {}
        }
    }
    Ok(extensions)
}

async fn authenticate(
    wire: &mut Wire,
    offered: &[String],
    (user, password): &(String, String),
    patience: Duration,
) -> Result<(), Answer> {
    let offers = |mechanism: &str| offered.iter().any(|offered| offered == mechanism);
    let lines = if offers("PLAIN") {
        vec![format!("AUTH PLAIN {}", STANDARD.encode(format!("\0{user}\0{password}")))]
    } else if offers("LOGIN") {
        // Servers word their two prompts as they like, so these are answered by order.
        vec!["AUTH LOGIN".into(), STANDARD.encode(user), STANDARD.encode(password)]
    } else {
        let cause = "the account has a password, but the server offers neither AUTH PLAIN nor AUTH LOGIN";
        return Err(Answer::new(Stage::Auth, Verdict::AccountFault, cause));
    };
    let secret = lines.last().and_then(|line| line.rsplit(' ').next()).unwrap_or_default();
    wire.secrets = vec![secret.into(), password.clone()];
    for (at, line) in lines.iter().enumerate() {
        command(wire, Stage::Auth, line, if at + 1 == lines.len() { 2 } else { 3 }, patience).await?;
    }
    wire.secrets.clear();
    Ok(())
}
