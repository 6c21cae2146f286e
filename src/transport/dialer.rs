//! Opens sockets to providers, and secures them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::Endpoint;
use super::guard::resolve;
use crate::settings::Settings;

#[derive(Clone, Copy)]
pub struct Timeouts {
    pub connect: Duration,
    pub command: Duration,
    pub final_reply: Duration,
}

pub struct Dialer {
    pub(super) timeouts: Timeouts,
    ehlo_name: Option<String>,
    extra_roots: Vec<CertificateDer<'static>>,
    /// Made on first use, since reading the system's authorities would double the time to start.
    tls: OnceCell<TlsConnector>,
}

impl Dialer {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let mut extra_roots = Vec::new();
        if let Some(path) = &settings.tls_ca_file {
            let roots = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
            extra_roots = roots.with_context(|| format!("cannot read tls_ca_file {}", path.display()))?;
            anyhow::ensure!(!extra_roots.is_empty(), "tls_ca_file {} holds no PEM certificate", path.display());
        }
        let public_name = settings.public_url.as_ref().and_then(|url| url.domain()).filter(|name| name.contains('.'));
        Ok(Self {
            timeouts: Timeouts {
                connect: settings.connect_timeout,
                command: settings.command_timeout,
                final_reply: settings.final_timeout,
            },
            ehlo_name: settings.ehlo_name.clone().or(public_name.map(Into::into)),
            extra_roots,
            tls: OnceCell::new(),
        })
    }

    /// Connects to the first of the host's addresses that answers.
    pub(super) async fn connect(&self, endpoint: &Endpoint, trusted: bool) -> io::Result<TcpStream> {
        let addresses = resolve(&endpoint.host_name(), endpoint.port, trusted).await?;
        // An address that drops packets, as IPv6 often does, must leave time for the next.
        let patience = self.timeouts.connect / addresses.len().clamp(1, 4) as u32;
        let mut failure = io::Error::other("it has no address");
        for address in addresses {
            match tokio::time::timeout(patience, TcpStream::connect(address))
                .await
                .unwrap_or_else(|late| Err(late.into()))
            {
                Ok(socket) => return socket.set_nodelay(true).map(|()| socket),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    pub(super) async fn secure(&self, endpoint: &Endpoint, socket: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(endpoint.host_name()).map_err(io::Error::other)?;
        let tls = self.tls.get_or_try_init(async || self.connector()).await.map_err(io::Error::other)?;
        tls.connect(name, socket).await
    }

    fn connector(&self) -> Result<TlsConnector, rustls::Error> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier =
            rustls_platform_verifier::Verifier::new_with_extra_roots(self.extra_roots.clone(), provider.clone())?;
        let config = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = config.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
        Ok(Arc::new(config).into())
    }

    /// The name to greet with. Without one, RFC 5321 asks for this end's address in brackets.
    pub(super) fn ehlo_name(&self, local: SocketAddr) -> String {
        match (&self.ehlo_name, local) {
            (Some(name), _) => name.clone(),
            (None, SocketAddr::V4(local)) => format!("[{}]", local.ip()),
            (None, SocketAddr::V6(local)) => format!("[IPv6:{}]", local.ip()),
        }
    }
}
