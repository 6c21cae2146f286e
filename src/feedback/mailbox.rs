//! Looks into an account's bounce mailbox each minute.
//!
//! How far it has read commits with what it found, and the mailbox itself is never changed. It may be
//! someone's inbox too, so a mail that has nothing of a bounce about it is passed over and not kept.

use std::time::Duration;

use super::news::{Batch, News, Way};
use super::returns::{self, Returned};
use crate::app::App;
use crate::error::Result;
use crate::ids::AccountId;
use crate::jobs::Job;
use crate::store::sql;
use crate::tenancy::accounts;
use crate::text::{one_line, shortened};
use crate::together::Together;
use crate::transport::Endpoint;
use crate::transport::imap::Folder;

const EVERY: Duration = Duration::from_secs(60);
/// Mail from before this is not read, which matters for a mailbox with years in it.
const OLDEST: Duration = Duration::from_secs(30 * 24 * 3600);
const AT_ONCE: usize = 100;

/// A folder's validity, and the id of the last mail read in it.
type Place = (i64, i64);

/// What a look has found so far, which is kept even if the look then fails.
#[derive(Default)]
struct Found {
    news: Vec<News>,
    place: Place,
    more: bool,
}

pub async fn read(app: &App, id: AccountId) -> Result<()> {
    let Some((endpoint, trusted)) = accounts::mailbox(app, id).await? else { return Ok(()) };
    let place = sql!(app.store, "SELECT mailbox_validity, mailbox_read_to FROM accounts WHERE id = {id}", id)
        .one("account")
        .await?;
    let mut found = Found { place, ..Found::default() };
    let patience = app.settings.connect_timeout + app.settings.command_timeout;
    let fault = match tokio::time::timeout(patience, look(app, &endpoint, trusted, &mut found)).await {
        Ok(looked) => looked.err().map(|error| shortened(&one_line(&format!("{error:#}")), 500).into_owned()),
        Err(_) => (found.place == place).then(|| format!("timed out after {}", humantime::format_duration(patience))),
    };

    let tx = app.store.write().await?;
    Batch::write(app, &tx, &[Batch { account: id, way: Way::Mail, news: found.news }]).await?;
    let same_mailbox = sql!(
        tx,
        "UPDATE accounts SET mailbox_validity = {validity}, mailbox_read_to = {last}, mailbox_fault = {fault}
         WHERE id = {id} AND mailbox = {url}",
        validity = found.place.0,
        last = found.place.1,
        fault = &fault,
        id,
        url = endpoint.to_string(),
    );
    if same_mailbox.run().await? > 0 {
        let wait = if found.more && fault.is_none() { Duration::ZERO } else { EVERY };
        Job::ReadMailbox(id).schedule(&tx, app.now() + wait).await?;
    }
    tx.commit().await
}

async fn look(app: &App, endpoint: &Endpoint, trusted: bool, found: &mut Found) -> anyhow::Result<()> {
    let mut folder = Folder::open(&app.dialer, endpoint, trusted).await?;
    if found.place.0 != i64::from(folder.validity) {
        found.place = (folder.validity.into(), 0);
    }
    let ids = folder.newer(found.place.1.try_into()?, app.now() - OLDEST).await?;
    found.more = !ids.is_empty();
    for id in ids.into_iter().take(AT_ONCE) {
        if let Some(mail) = folder.read(id).await? {
            let Returned { news, is_auto_reply, is_from_nobody } = returns::read(mail).await?;
            if !is_auto_reply && (is_from_nobody || !news.findings.is_empty() || !news.marks.is_empty()) {
                found.news.push(news);
            }
        }
        found.place.1 = id.into();
    }
    folder.close().await;
    Ok(())
}
