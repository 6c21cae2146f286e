//! A mail provider on loopback that does what a test's script says.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use encodify::base64::STANDARD;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufStream};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::{Copy, eventually, until};

/// Where a conversation is. The script also gets the command's argument; from RCPT on, the recipient.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum At {
    Greeting,
    Ehlo,
    Auth,
    Mail,
    Rcpt,
    Data,
    Dot,
}

pub enum Act {
    Usual,
    /// A 421 also closes the connection. At the dot, the mail is kept if this is a 250.
    Reply(String),
    /// At the dot, the mail is kept all the same.
    HangUp,
    /// The usual, once the test calls `release`. At the dot, the mail is kept before the wait.
    Hold,
    /// The usual, and then the end of the connection.
    ThenClose,
    /// The usual, after this long.
    Wait(Duration),
}

impl From<&str> for Act {
    fn from(reply: &str) -> Self {
        Self::Reply(reply.into())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tls {
    None,
    Start,
    Implicit,
}

#[derive(Clone)]
pub struct Setup {
    pub tls: Tls,
    pub extensions: &'static [&'static str],
    /// The mechanism offered, once the connection is secure, and the user and password that it wants.
    pub auth: Option<[&'static str; 3]>,
}

impl Default for Setup {
    fn default() -> Self {
        Self { tls: Tls::None, extensions: &["PIPELINING", "8BITMIME"], auth: None }
    }
}

type Script = Box<dyn FnMut(At, &str) -> Act + Send>;

#[derive(Default)]
pub struct Record {
    pub copies: Vec<Copy>,
    pub steps: Vec<(At, String)>,
    pub open: usize,
    pub most_open: usize,
    pub held: usize,
    waiting: usize,
    /// The most conversations that were in an [`Act::Wait`] at once.
    pub most_waiting: usize,
    /// Dots that had the next MAIL behind them in the same packet.
    pub dots_with_next: usize,
    script: Option<Script>,
}

struct State {
    setup: Setup,
    record: Mutex<Record>,
    acceptor: TlsAcceptor,
    releases: Semaphore,
}

pub struct Relay {
    pub address: SocketAddr,
    /// A file with the relay's self-signed certificate.
    pub certificate: tempfile::NamedTempFile,
    state: Arc<State>,
    _listening: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn start(setup: Setup) -> Self {
        let keys = rcgen::generate_simple_self_signed(["127.0.0.1".to_string()]).unwrap();
        let certificate = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&certificate, keys.cert.pem()).unwrap();
        let key = keys.signing_key.serialize_der().try_into().unwrap();
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![keys.cert.der().clone()], key);
        let acceptor = Arc::new(config.unwrap()).into();

        let state = Arc::new(State { setup, record: Mutex::default(), acceptor, releases: Semaphore::new(0) });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, shared) = (listener.local_addr().unwrap(), state.clone());
        let listening = tokio::spawn(async move {
            loop {
                tokio::spawn(shared.clone().serve(listener.accept().await.unwrap().0));
            }
        });
        Self { address, certificate, state, _listening: AbortOnDropHandle::new(listening) }
    }

    pub fn url(&self) -> String {
        format!("smtp://{}?tls=none", self.address)
    }

    pub fn script(&self, script: impl FnMut(At, &str) -> Act + Send + 'static) {
        self.record().script = Some(Box::new(script));
    }

    /// Does `act` at one step, for one argument or recipient or else for all.
    pub fn on(&self, step: At, only: Option<&'static str>, act: impl Fn() -> Act + Send + 'static) {
        self.script(
            move |at, about| if at == step && only.is_none_or(|only| only == about) { act() } else { Act::Usual },
        );
    }

    /// Drops the script, and lets every held conversation go on.
    pub fn behave(&self) {
        let mut record = self.record();
        record.script = None;
        self.state.releases.add_permits(std::mem::take(&mut record.held));
    }

    pub async fn holding(&self, count: usize) {
        until("the relay to hold conversations", async || self.record().held >= count).await;
    }

    pub fn record(&self) -> parking_lot::MutexGuard<'_, Record> {
        self.state.record.lock()
    }

    pub fn count(&self, step: At, about: &str) -> usize {
        self.record().steps.iter().filter(|(at, argument)| *at == step && argument == about).count()
    }

    /// The copies for readers, in the order of their arrival. Owners have `owner@` addresses.
    pub fn copies(&self) -> Vec<Copy> {
        self.record().copies.iter().filter(|copy| !copy.to.starts_with("owner@")).cloned().collect()
    }

    pub fn recipients(&self) -> Vec<String> {
        self.record().copies.iter().map(|copy| copy.to.clone()).filter(|to| !to.starts_with("owner@")).collect()
    }

    pub fn copies_to(&self, to: &str) -> Vec<Copy> {
        self.record().copies.iter().filter(|copy| copy.to == to).cloned().collect()
    }

    pub async fn has(&self, count: usize) {
        until("copies at the relay", async || self.recipients().len() >= count).await;
    }

    /// Waits for a mail to this address whose subject has those words.
    pub async fn mail(&self, to: &str, subject: &str) -> Copy {
        let look = async || self.copies_to(to).into_iter().find(|copy| copy.subject().contains(subject));
        eventually(&format!("a mail to {to} about {subject:?}"), look).await
    }

    /// Checks that these got one copy each, and nobody else got any.
    #[track_caller]
    pub fn assert_once_each(&self, expected: &[impl ToString]) {
        let (mut got, mut expected) = (self.recipients(), expected.iter().map(ToString::to_string).collect::<Vec<_>>());
        got.sort();
        expected.sort();
        assert_eq!(got, expected);
    }
}

trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}
type Stream = BufStream<Box<dyn Socket>>;

async fn say(stream: &mut Stream, line: &str) -> io::Result<()> {
    stream.write_all(format!("{line}\r\n").as_bytes()).await?;
    stream.flush().await
}

async fn hear(stream: &mut Stream) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    stream.read_until(b'\n', &mut line).await?;
    if line.ends_with(b"\n") { Ok(line) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

async fn hear_text(stream: &mut Stream) -> io::Result<String> {
    Ok(String::from_utf8(hear(stream).await?).unwrap().trim_end().into())
}

impl State {
    async fn serve(self: Arc<Self>, socket: TcpStream) {
        socket.set_nodelay(true).unwrap();
        {
            let mut record = self.record.lock();
            record.open += 1;
            record.most_open = record.most_open.max(record.open);
        }
        let _ = self.converse(socket).await;
        self.record.lock().open -= 1;
    }

    /// Answers as the script says, and returns whether that was the usual answer.
    async fn answer(
        &self,
        stream: &mut Stream,
        at: At,
        about: &str,
        usual: &str,
        copy: Option<Copy>,
    ) -> io::Result<bool> {
        let act = {
            let mut record = self.record.lock();
            record.steps.push((at, about.into()));
            let act = record.script.as_mut().map_or(Act::Usual, |script| script(at, about));
            record.copies.extend(copy.filter(|_| !matches!(&act, Act::Reply(reply) if !reply.starts_with("250"))));
            record.held += usize::from(matches!(act, Act::Hold));
            act
        };
        let reply = match &act {
            Act::HangUp => return Err(io::ErrorKind::ConnectionAborted.into()),
            Act::Reply(reply) => reply,
            Act::Hold => self.releases.acquire().await.map(|permit| permit.forget()).map(|()| usual).unwrap(),
            Act::Wait(time) => {
                self.wait(*time).await;
                usual
            }
            Act::Usual | Act::ThenClose => usual,
        };
        say(stream, reply).await?;
        if reply.starts_with("421") || matches!(act, Act::ThenClose) {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        Ok(!matches!(act, Act::Reply(_)))
    }

    async fn wait(&self, time: Duration) {
        {
            let mut record = self.record.lock();
            record.waiting += 1;
            record.most_waiting = record.most_waiting.max(record.waiting);
        }
        tokio::time::sleep(time).await;
        self.record.lock().waiting -= 1;
    }

    async fn converse(&self, socket: TcpStream) -> io::Result<()> {
        let mut secure = self.setup.tls == Tls::Implicit;
        let socket: Box<dyn Socket> =
            if secure { Box::new(self.acceptor.accept(socket).await?) } else { Box::new(socket) };
        let mut stream = BufStream::new(socket);
        self.answer(&mut stream, At::Greeting, "", "220 relay.example ready", None).await?;
        let (mut from, mut to, mut may_send) = (None::<String>, None::<String>, self.setup.auth.is_none());
        loop {
            let line = hear_text(&mut stream).await?;
            let (verb, argument) = line.split_once(' ').unwrap_or((&line, ""));
            let path = argument.split(['<', '>']).nth(1).unwrap_or_default().to_string();
            match (verb, &from, &to) {
                ("EHLO", ..) => drop(self.answer(&mut stream, At::Ehlo, argument, &self.offers(secure), None).await?),
                ("STARTTLS", ..) => {
                    say(&mut stream, "220 go ahead").await?;
                    stream = BufStream::new(Box::new(self.acceptor.accept(stream.into_inner()).await?));
                    secure = true;
                }
                ("AUTH", ..) => may_send = self.log_in(&mut stream, argument).await?,
                ("MAIL", ..) if !may_send => say(&mut stream, "530 5.7.0 Authentication required").await?,
                ("MAIL", None, _) => {
                    from = self.answer(&mut stream, At::Mail, &path, "250 ok", None).await?.then_some(path)
                }
                ("RCPT", Some(_), None) => {
                    to = self.answer(&mut stream, At::Rcpt, &path, "250 ok", None).await?.then_some(path)
                }
                ("DATA", Some(sender), Some(recipient)) => {
                    if self.answer(&mut stream, At::Data, recipient, "354 go ahead", None).await? {
                        let bytes = self.message(&mut stream).await?;
                        let copy =
                            Copy { from: sender.clone(), to: recipient.clone(), bytes, at: Instant::now(), secure };
                        self.answer(&mut stream, At::Dot, recipient, "250 2.0.0 queued as 4Xy7", Some(copy)).await?;
                        (from, to) = (None, None);
                    }
                }
                ("RSET", ..) => {
                    (from, to) = (None, None);
                    say(&mut stream, "250 ok").await?;
                }
                ("QUIT", ..) => return say(&mut stream, "221 bye").await,
                _ => say(&mut stream, "503 5.5.1 bad sequence of commands").await?,
            }
        }
    }

    fn offers(&self, secure: bool) -> String {
        let mut lines: Vec<_> =
            ["relay.example"].iter().chain(self.setup.extensions).map(ToString::to_string).collect();
        lines.extend((self.setup.tls == Tls::Start && !secure).then(|| "STARTTLS".into()));
        let auth = self.setup.auth.filter(|_| secure || self.setup.tls == Tls::None);
        lines.extend(auth.map(|[mechanism, ..]| format!("AUTH {mechanism}")));
        lines.iter().map(|line| format!("250-{line}\r\n")).collect::<String>() + "250 HELP"
    }

    async fn log_in(&self, stream: &mut Stream, argument: &str) -> io::Result<bool> {
        let decoded = |text: &str| String::from_utf8(STANDARD.decode(text).unwrap()).unwrap();
        let [mechanism, user, password] = self.setup.auth.unwrap();
        let mut given = argument.strip_prefix("PLAIN ").map_or_default(decoded);
        if argument == "LOGIN" {
            for prompt in ["login name", "secret"] {
                say(stream, &format!("334 {}", STANDARD.encode(prompt))).await?;
                given += &format!("\0{}", decoded(&hear_text(stream).await?));
            }
        }
        let right = argument.starts_with(mechanism) && given == format!("\0{user}\0{password}");
        let reply = if right { "235 2.7.0 welcome" } else { "535 5.7.8 Authentication credentials invalid" };
        Ok(self.answer(stream, At::Auth, "", reply, None).await? && right)
    }

    async fn message(&self, stream: &mut Stream) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        loop {
            match &hear(stream).await?[..] {
                b".\r\n" => break,
                line => bytes.extend(line.strip_prefix(b".").unwrap_or(line)),
            }
        }
        let behind = futures_util::FutureExt::now_or_never(stream.fill_buf());
        self.record.lock().dots_with_next += usize::from(matches!(behind, Some(Ok([b'M', ..]))));
        Ok(bytes)
    }
}
