//! The demo's mail provider: an SMTP server on loopback, and pages to read what it got.

use std::collections::{HashSet, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse};
use axum::routing::{get, post};
use mail_parser::MessageParser;
use parking_lot::Mutex;
use tokio::net::{TcpListener, UdpSocket};
use tokio_util::sync::CancellationToken;

use crate::mail::Address;
use crate::smtp_in::{self, Desk, Mail, Options, Reply};

/// Mailboxes whose names start with this do not exist.
pub const DEAD: &str = "gone";
/// These are full.
pub const FULL: &str = "full";
/// These take a mail only at the second try.
pub const SLOW: &str = "slow";
const KEPT: usize = 2000;

pub struct Inbox {
    pub smtp: SocketAddr,
    pub web: SocketAddr,
    /// Knows no name at all, so that not even a look-up leaves this machine.
    pub dns: SocketAddr,
    tray: Tray,
}

struct Received {
    number: usize,
    to: String,
    subject: String,
    html: String,
}

/// The newest mail first, and the slow mailboxes that have been tried once.
#[derive(Clone, Default)]
struct Tray(Arc<Mutex<VecDeque<Received>>>, Arc<Mutex<HashSet<String>>>);

impl Inbox {
    pub async fn start() -> std::io::Result<Self> {
        let (smtp, web) = (TcpListener::bind("127.0.0.1:0").await?, TcpListener::bind("127.0.0.1:0").await?);
        let (dns, tray) = (UdpSocket::bind("127.0.0.1:0").await?, Tray::default());
        let inbox =
            Self { smtp: smtp.local_addr()?, web: web.local_addr()?, dns: dns.local_addr()?, tray: tray.clone() };
        tokio::spawn(deny_names(dns));
        let options = Options::new("inbox.localhost", 50 << 20, 100);
        tokio::spawn(smtp_in::serve(smtp, options, tray.clone(), CancellationToken::new()));
        let pages = Router::new()
            .route("/", get(list))
            .route("/{number}", get(read))
            .route("/events", post(async || "Thank you"))
            .with_state(tray);
        tokio::spawn(axum::serve(web, pages).into_future());
        Ok(inbox)
    }

    /// The HTML of the newest mails.
    pub fn newest(&self, count: usize) -> Vec<String> {
        self.tray.0.lock().iter().take(count).map(|mail| mail.html.clone()).collect()
    }
}

async fn deny_names(socket: UdpSocket) -> std::io::Result<()> {
    let mut packet = [0; 1500];
    loop {
        let (size, client) = socket.recv_from(&mut packet).await?;
        // The question itself, with the flags of an answer that there is no such name.
        [packet[2], packet[3]] = [0x81, 0x83];
        socket.send_to(&packet[..size], client).await?;
    }
}

#[async_trait::async_trait]
impl Desk for Tray {
    type Client = ();

    async fn log_in(&self, _password: &str) -> Result<(), Reply> {
        Ok(())
    }

    async fn check_recipient(&self, _: Option<&()>, _: Option<&Address>, to: &Address) -> Result<(), Reply> {
        match to.as_str() {
            name if name.starts_with(DEAD) => Err(format!("550 5.1.1 <{to}>: no such mailbox")),
            name if name.starts_with(FULL) => Err(format!("552 5.2.2 <{to}>: the mailbox is full")),
            name if name.starts_with(SLOW) && self.1.lock().insert(name.into()) => {
                Err("451 4.7.1 Greylisted, please try again in a moment".into())
            }
            name => {
                self.1.lock().remove(name);
                Ok(())
            }
        }
    }

    async fn take(&self, _: Option<&()>, mail: Mail) -> Result<String, Reply> {
        let message = MessageParser::default().parse(&mail.bytes).ok_or("554 5.6.0 That is not a message")?;
        let mut tray = self.0.lock();
        let number = tray.front().map_or(1, |newest| newest.number + 1);
        tray.push_front(Received {
            number,
            to: mail.to.iter().map(Address::as_str).collect::<Vec<_>>().join(", "),
            subject: message.subject().unwrap_or_default().into(),
            html: message.body_html(0).unwrap_or_default().into(),
        });
        tray.truncate(KEPT);
        Ok(format!("Kept as {number}"))
    }
}

#[derive(Template)]
#[template(path = "demo/inbox.html")]
struct ListPage<'a> {
    tray: &'a VecDeque<Received>,
}

async fn list(State(tray): State<Tray>) -> Html<String> {
    Html(ListPage { tray: &tray.0.lock() }.to_string())
}

async fn read(State(tray): State<Tray>, Path(number): Path<usize>) -> Result<impl IntoResponse, StatusCode> {
    let html = tray.0.lock().iter().find(|mail| mail.number == number).ok_or(StatusCode::NOT_FOUND)?.html.clone();
    // As in a mail client, links open in a new tab and scripts do not run.
    let sandbox = [(header::CONTENT_SECURITY_POLICY, "sandbox allow-popups allow-popups-to-escape-sandbox")];
    Ok((sandbox, Html(html + "<base target=_blank>")))
}
