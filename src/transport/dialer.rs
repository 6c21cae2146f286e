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
use tokio_util::either::Either;

use super::endpoint::Security;
use super::guard::resolve;
use super::transcript::Speaker;
use super::{Answer, Endpoint, Stage, Transcript, Verdict};
use crate::settings::Settings;

pub type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

#[derive(Clone, Copy)]
pub struct Timeouts {
    pub connect: Duration,
    pub command: Duration,
    pub final_reply: Duration,
}

pub struct Dialer {
    pub(super) timeouts: Timeouts,
    pub(super) dns_server: Option<SocketAddr>,
    ehlo_name: Option<String>,
    extra_roots: Vec<CertificateDer<'static>>,
    /// Made on first use, since reading the system's authorities would double the time to start.
    tls: OnceCell<Arc<rustls::ClientConfig>>,
    /// For URLs that anyone entered, and for those of operators.
    pub(super) web: [OnceCell<reqwest::Client>; 2],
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
            dns_server: settings.dns_server,
            ehlo_name: settings.ehlo_name.clone().or(public_name.map(Into::into)),
            extra_roots,
            tls: OnceCell::new(),
            web: Default::default(),
        })
    }

    /// A socket to the endpoint, secured if that speaks TLS from the start.
    pub(super) async fn open(&self, endpoint: &Endpoint, trusted: bool, log: &Transcript) -> Result<Socket, Answer> {
        let socket = self.step(endpoint, Stage::Connect, self.connect(endpoint, trusted)).await?;
        log.add(Speaker::Note, || format!("connected to {}:{}", endpoint.host, endpoint.port));
        match endpoint.security {
            Security::Implicit => self.secure(endpoint, socket, log).await,
            _ => Ok(Socket::Left(socket)),
        }
    }

    /// Runs a step that is below the protocol, and so has no reply to quote when it fails.
    async fn step<T>(
        &self,
        endpoint: &Endpoint,
        stage: Stage,
        work: impl Future<Output = io::Result<T>>,
    ) -> Result<T, Answer> {
        let cause = match tokio::time::timeout(self.timeouts.connect, work).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) if error.kind() != io::ErrorKind::TimedOut => error.to_string(),
            _ => format!("timed out after {}", humantime::format_duration(self.timeouts.connect)),
        };
        Err(Answer::new(stage, Verdict::Outage, format!("{}:{}: {cause} (at {stage})", endpoint.host, endpoint.port)))
    }

    /// Connects to the first of the host's addresses that answers.
    async fn connect(&self, endpoint: &Endpoint, trusted: bool) -> io::Result<TcpStream> {
        let addresses = resolve(&endpoint.host_name(), endpoint.port, trusted, self.dns_server).await?;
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

    pub(super) async fn secure(
        &self,
        endpoint: &Endpoint,
        socket: TcpStream,
        log: &Transcript,
    ) -> Result<Socket, Answer> {
        let handshake = async {
            let name = ServerName::try_from(endpoint.host_name()).map_err(io::Error::other)?;
            TlsConnector::from(self.tls().await.map_err(io::Error::other)?).connect(name, socket).await
        };
        let secured = self.step(endpoint, Stage::Tls, handshake).await?;
        log.add(Speaker::Note, || "TLS has started, and the certificate is valid".into());
        Ok(Socket::Right(Box::new(secured)))
    }

    pub(super) async fn tls(&self) -> Result<Arc<rustls::ClientConfig>, rustls::Error> {
        let config = async || {
            let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
            let verifier =
                rustls_platform_verifier::Verifier::new_with_extra_roots(self.extra_roots.clone(), provider.clone())?;
            let config = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
            Ok(Arc::new(config.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth()))
        };
        self.tls.get_or_try_init(config).await.cloned()
    }

    /// The name to greet with. Without one, RFC 5321 asks for this end's address in brackets.
    pub(super) fn ehlo_name(&self, socket: &Socket) -> String {
        let local = match socket {
            Socket::Left(plain) => plain.local_addr(),
            Socket::Right(secured) => secured.get_ref().0.local_addr(),
        };
        match (&self.ehlo_name, local) {
            (Some(name), _) => name.clone(),
            (None, Ok(SocketAddr::V4(local))) => format!("[{}]", local.ip()),
            (None, Ok(SocketAddr::V6(local))) => format!("[IPv6:{}]", local.ip()),
            (None, Err(_)) => "localhost".into(),
        }
    }
}
