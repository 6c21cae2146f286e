//! Mail that comes back: bounces and complaints, to an account's return path.

use super::matching;
use super::news::{Batch, Finding, News, Way, bounce_for};
use crate::app::App;
use crate::error::Result;
use crate::events::EventKind;
use crate::ids::AccountId;
use crate::mail::bounce::{self, Kind, Outcome};
use crate::mail::{Address, off_thread, submitted};
use crate::queue::{MARK_HEADER, Mark};
use crate::store::sql;
use crate::together;

/// Where a mail server notes the address that a mail came to.
const ADDRESSED: [&str; 5] = ["delivered-to", "x-original-to", "envelope-to", "x-envelope-to", "to"];

/// The account whose return path this is: with a genuine mark, or bare, as feedback loops use it.
pub async fn account_of(app: &App, to: &Address) -> Result<Option<AccountId>> {
    match Mark::read(to.as_str()) {
        Some(mark) => Ok(matching::is_genuine(app, &mark).await?.then_some(mark.account)),
        None => sql!(app.store, "SELECT MIN(id) FROM accounts WHERE return_path = {to}", to = to.key()).value().await,
    }
}

/// Takes a mail that came over SMTP, and returns once what it says is on disk.
pub async fn take(app: &App, to: &[Address], mail: Vec<u8>) -> Result<()> {
    let Returned { news, is_auto_reply, .. } = read(mail).await?;
    for to in to.iter().filter(|_| !is_auto_reply) {
        let Some(account) = account_of(app, to).await? else { continue };
        let marks = Mark::read(to.as_str()).map_or(news.marks.clone(), |mark| vec![mark]);
        together::write(app, Batch { account, way: Way::Mail, news: vec![News { marks, ..news.clone() }] }).await?;
    }
    Ok(())
}

pub(super) struct Returned {
    pub news: News,
    pub is_auto_reply: bool,
    /// Its sender was empty, as only a mail system's is.
    pub is_from_nobody: bool,
}

pub(super) async fn read(mail: Vec<u8>) -> Result<Returned> {
    off_thread(move || {
        let (report, own) = (bounce::read(&mail), submitted::headers(&mail));
        let values = |headers: &[(String, String)], names: &[&str]| -> Vec<String> {
            let wanted =
                headers.iter().filter(|(name, _)| names.iter().any(|wanted| wanted.eq_ignore_ascii_case(name)));
            wanted.map(|(_, value)| value.clone()).collect()
        };
        let places = [values(&own, &ADDRESSED), values(&report.original, &[MARK_HEADER, "return-path"])].concat();
        let finding = |found: &bounce::Finding| {
            let kind = match found.outcome {
                Outcome::Failed(cause) => Some(bounce_for(cause)),
                Outcome::Delayed => Some(EventKind::Delayed),
                Outcome::Delivered => Some(EventKind::Delivered),
                Outcome::Complaint => Some(EventKind::Complaint),
                Outcome::Remark => None,
            };
            Finding::new(kind, found.original_recipient.iter().chain(&found.recipient), &found.text)
        };
        let news = News {
            marks: places.iter().filter_map(|place| Mark::read(place)).take(10).collect(),
            provider_id: None,
            message_id: values(&report.original, &["message-id"]).into_iter().next(),
            findings: report.findings.iter().map(finding).collect(),
            source: String::from_utf8_lossy(&mail[..mail.len().min(64 * 1024)]).into(),
        };
        let is_from_nobody = values(&own, &["return-path"]).iter().any(|path| path == "<>");
        Returned { news, is_auto_reply: report.kind == Kind::AutoReply, is_from_nobody }
    })
    .await
}
