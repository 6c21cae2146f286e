//! An SMTP server. It speaks the protocol, and leaves every decision to a [`Desk`].
//!
//! A message is acknowledged only after the desk has taken it. Input is read strictly and within
//! limits: only CRLF, a dot and CRLF end a message, so one cannot be smuggled inside another.

mod conversation;
mod line;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::mail::Address;

const MAX_CONNECTIONS: usize = 1000;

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
}

/// Serves until `closing` is cancelled and the messages under way are answered.
pub async fn serve(listener: TcpListener, options: Options, desk: impl Desk, closing: CancellationToken) {
    let (options, desk) = (Arc::new(options), Arc::new(desk));
    let (tasks, places) = (TaskTracker::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
        let (socket, peer): (_, SocketAddr) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::error!(%error, "cannot accept an SMTP connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let Ok(place) = places.clone().try_acquire_owned() else {
            let _ = socket.try_write(b"421 4.3.2 Too many connections\r\n");
            continue;
        };
        let (options, desk, closing) = (options.clone(), desk.clone(), closing.clone());
        tasks.spawn(async move {
            if let Err(error) = conversation::hold(socket, peer, &options, &*desk, &closing).await {
                tracing::debug!(%peer, %error, "an SMTP connection ended early");
            }
            drop(place);
        });
    }
    tasks.close();
    tasks.wait().await;
}
