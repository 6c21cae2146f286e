//! Reads new mail from an IMAP folder, and changes nothing in it.

use anyhow::Context;
use async_imap::{Client, Session};
use futures_util::TryStreamExt;
use tokio_util::either::Either;

use super::dialer::Socket;
use super::endpoint::Security;
use super::{Dialer, Endpoint, Transcript};
use crate::clock::Timestamp;

/// A notice says all that it has to say long before this.
const MAX_BYTES: usize = 1 << 20;

pub struct Folder {
    session: Session<Socket>,
    /// The ids of its mails mean something only for as long as this stays the same.
    pub validity: u32,
}

impl Folder {
    pub async fn open(dialer: &Dialer, endpoint: &Endpoint, trusted: bool) -> anyhow::Result<Self> {
        let log = Transcript::default();
        let mut client = Client::new(dialer.open(endpoint, trusted, &log).await?);
        client.read_response().await?.context("the server closed the connection")?;
        if endpoint.security == Security::StartTls {
            let refused = "the server refuses STARTTLS; to read in the clear, add ?tls=none to the URL";
            client.run_command_and_check_ok("STARTTLS", None).await.context(refused)?;
            client = Client::new(match client.into_inner() {
                Either::Left(socket) => dialer.secure(endpoint, socket, &log).await?,
                secured => secured,
            });
        }
        let (user, password) = endpoint.credentials.as_ref().context("the URL has no password")?;
        let refused = |(error, _): (async_imap::error::Error, _)| {
            anyhow::anyhow!("the server refuses the login: {}", error.to_string().replace(password, "…"))
        };
        let mut session = client.login(user, password).await.map_err(refused)?;
        let name = endpoint.folder();
        let folder = session.examine(&name).await.with_context(|| format!("cannot open the folder {name}"))?;
        Ok(Self { session, validity: folder.uid_validity.unwrap_or(0) })
    }

    /// The ids, in order, of the mails that came after the one with the id `last` and not before `since`.
    pub async fn newer(&mut self, last: u32, since: Timestamp) -> anyhow::Result<Vec<u32>> {
        let day = jiff::Timestamp::from_second(since.seconds())?.strftime("%d-%b-%Y");
        let found = self.session.uid_search(format!("UID {}:* SINCE {day}", last.saturating_add(1))).await?;
        // A range that ends in a star has the newest mail in it, however old that is.
        let mut ids: Vec<_> = found.into_iter().filter(|id| *id > last).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// The start of a mail, unless it has been deleted meanwhile.
    pub async fn read(&mut self, id: u32) -> anyhow::Result<Option<Vec<u8>>> {
        let answers = self.session.uid_fetch(id.to_string(), format!("BODY.PEEK[]<0.{MAX_BYTES}>")).await?;
        let answers: Vec<_> = answers.try_collect().await?;
        Ok(answers.iter().find_map(|answer| answer.body()).map(Vec::from))
    }

    pub async fn close(mut self) {
        let _ = self.session.logout().await;
    }
}
