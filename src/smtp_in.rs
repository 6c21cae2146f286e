//! An SMTP server. It speaks the protocol, and leaves every decision to a [`Desk`].
//!
//! A message is acknowledged only after the desk has taken it. Input is read strictly and within
//! limits: only CRLF, a dot and CRLF end a message, so one cannot be smuggled inside another.

mod conversation;
mod line;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::mail::Address;
use crate::sockets::accept;
use crate::transport::is_public_address;
use line::Line;

const MAX_CONNECTIONS: usize = 1000;
/// From one public address.
const MAX_OF_ONE_PEER: usize = 100;
/// Large messages being read or stored; further ones wait.
const LARGE_AT_ONCE: usize = 4;

/// A whole reply line, such as `550 5.1.1 no such user`.
pub type Reply = String;

pub struct Mail {
    /// `None` for a bounce, whose sender is empty.
    pub from: Option<Address>,
    pub to: Vec<Address>,
    pub bytes: Vec<u8>,
}

/// What the server does with what it is told. An `Err` is the refusal to send back.
#[async_trait::async_trait]
pub trait Desk: Send + Sync + 'static {
    /// Someone who has logged in.
    type Client: Send + Sync;

    async fn log_in(&self, password: &str) -> Result<Self::Client, Reply>;

    async fn check_recipient(
        &self,
        client: Option<&Self::Client>,
        from: Option<&Address>,
        to: &Address,
    ) -> Result<(), Reply>;

    /// Returns the words for the 250 once the mail is safe.
    async fn take(&self, client: Option<&Self::Client>, mail: Mail) -> Result<String, Reply>;
}

pub struct Options {
    pub name: String,
    /// Without it, passwords are taken on loopback only.
    pub tls: Option<TlsAcceptor>,
    pub max_bytes: usize,
    pub max_recipients: usize,
    /// Of a message from someone who has not logged in, only this much is kept.
    pub kept_of_strangers: usize,
    /// How long a client may be silent. It has twice that for a message, and to log in or be done.
    pub patience: Duration,
}

impl Options {
    /// With the five minutes' patience that RFC 5321 asks for, and no TLS.
    pub fn new(name: &str, max_bytes: usize, max_recipients: usize) -> Self {
        let patience = Duration::from_secs(300);
        Self { name: name.into(), tls: None, max_bytes, max_recipients, kept_of_strangers: max_bytes, patience }
    }
}

/// Serves until `closing` is cancelled and the messages under way are answered.
pub async fn serve(listener: TcpListener, options: Options, desk: impl Desk, closing: CancellationToken) {
    serve_each(|| accept(&listener), options, desk, closing).await;
}

/// As [`serve`], for the connections that `next` gives, each with its client's address.
pub async fn serve_each<F: Future<Output = (TcpStream, SocketAddr)>>(
    next: impl Fn() -> F,
    options: Options,
    desk: impl Desk,
    closing: CancellationToken,
) {
    let (options, desk) = (Arc::new(options), Arc::new(desk));
    let (tasks, places) = (TaskTracker::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let large = Arc::new(Semaphore::new(LARGE_AT_ONCE));
    let mut peers: HashMap<IpAddr, Arc<()>> = HashMap::new();
    while let Some((socket, peer)) = closing.run_until_cancelled(next()).await {
        peers.retain(|_, connections| Arc::strong_count(connections) > 1);
        let of_peer = peers.entry(peer.ip()).or_default().clone();
        let is_greedy = is_public_address(peer.ip()) && Arc::strong_count(&of_peer) > MAX_OF_ONE_PEER + 1;
        let Some(place) = places.clone().try_acquire_owned().ok().filter(|_| !is_greedy) else {
            let _ = socket.try_write(b"421 4.3.2 Too many connections\r\n");
            continue;
        };
        let line = Line::new(socket, options.patience, large.clone());
        let (options, desk, closing) = (options.clone(), desk.clone(), closing.clone());
        tasks.spawn(async move {
            if let Err(error) = conversation::hold(line, peer, &options, &*desk, &closing).await {
                tracing::debug!(%peer, %error, "an SMTP connection ended early");
            }
            drop((place, of_peer));
        });
    }
    tasks.close();
    tasks.wait().await;
}
