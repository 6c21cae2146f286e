//! Tries an account for a person, who gets to read the whole conversation.
//!
//! A test message goes straight to the provider and not through the queue, so that its answer can be
//! shown at once, also while the account is paused.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Account, Row, listening, standing};
use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::AccountId;
use crate::jobs::Job;
use crate::mail::{Address, Body, Letter, Mailbox, NoValues};
use crate::secrets::token;
use crate::tenancy::organisations::usual_sender;
use crate::tenancy::{Manager, domains};
use crate::transport::imap::Folder;
use crate::transport::{Answer, Outgoing, Said, Session, Transcript, Verdict};

/// A person is waiting.
const PATIENCE: Duration = Duration::from_secs(45);

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TrialFields {
    /// Who gets a test message. Without it the test only logs in.
    pub to: Option<Address>,
    /// The organisation's usual sender unless given.
    pub from: Option<Mailbox>,
}

#[derive(Serialize, ToSchema)]
pub struct Trial {
    pub ok: bool,
    /// What went wrong.
    pub error: Option<String>,
    /// What works, but not as one would want.
    pub warning: Option<String>,
    /// With passwords and signatures left out.
    pub conversation: Vec<Said>,
}

pub async fn test(by: &Manager, id: AccountId, TrialFields { to, from }: TrialFields) -> Result<Trial> {
    Row::owned(by, &by.store, id).await?;
    let account = Account::load(by, [id]).await?.pop().ok_or(Error::NotFound("account"))?;
    let mut mail = None;
    if let Some(to) = to {
        let from = match from {
            Some(given) => given,
            None => usual_sender(&by.store, by.organisation).await?.ok_or(Error::invalid("from", "is missing"))?,
        };
        let text = format!("This test message shows that the sending account \"{}\" works.\n", account.name);
        mail = Some(account.test_message(by, from, to, text).await?);
    }
    let trial = account.try_out(by, mail).await?;
    let tx = by.store.write().await?;
    if trial.ok {
        for job in [Job::Probe(id), Job::ReadStanding(id)] {
            job.schedule(&tx, by.now()).await?;
        }
    }
    by.commit(tx, if trial.ok { "account.test" } else { "account.failed_test" }, id).await?;
    Ok(trial)
}

impl Account {
    pub async fn test_message(&self, app: &App, from: Mailbox, to: Address, text: String) -> Result<Outgoing> {
        let (recipients, id, text) = ([to.clone().into()], token::<16>()?, Body::from(text));
        let letter = Letter {
            headers: &[("Auto-Submitted", "auto-generated")],
            text: Some(&text),
            ..Letter::new(&from, &recipients, "Postrider test message", app.now(), &id)
        };
        let mail = Outgoing::new(from.address.clone(), to, letter.compose(&NoValues));
        domains::sign(app, self.organisation_id, self, mail).await
    }

    /// Logs in to the provider and to the bounce mailbox, and sends `mail` if there is one.
    pub async fn try_out(&self, app: &App, mail: Option<Outgoing>) -> Result<Trial> {
        let (log, mailbox) = (Transcript::kept(), listening::mailbox(app, self.id).await?);
        let tried = async {
            let warning = self.converse(app, mail, log.clone()).await.map_err(|failure| failure.text)?;
            if let Some((endpoint, trusted)) = mailbox {
                let opened = Folder::open(&app.dialer, &endpoint, trusted).await;
                opened.map_err(|error| format!("the bounce mailbox cannot be read: {error:#}"))?.close().await;
            }
            Ok(warning)
        };
        let late = |_| Err(format!("it took more than {} seconds", PATIENCE.as_secs()));
        let result: Result<_, String> = tokio::time::timeout(PATIENCE, tried).await.unwrap_or_else(late);
        Ok(Trial {
            ok: result.is_ok(),
            warning: result.clone().ok().flatten(),
            error: result.err(),
            conversation: log.lines(),
        })
    }

    async fn converse(&self, app: &App, mail: Option<Outgoing>, log: Transcript) -> Result<Option<String>, Answer> {
        let mut session = Session::open(&app.dialer, &self.endpoint, self.trusted, log).await?;
        let mut sent = None;
        if let Some(mail) = &mail {
            sent = Some(session.send(mail).await);
        }
        let standing = session.standing().await;
        session.close().await;
        match (sent, standing) {
            (Some(refusal), _) if refusal.verdict != Verdict::Accepted => Err(refusal),
            (_, Ok(standing)) => Ok(standing.as_ref().and_then(standing::warning).map(String::from)),
            // A key may be allowed to send and not to ask.
            (Some(_), Err(failure)) => Ok(Some(standing::unknown(&failure))),
            (None, Err(failure)) => Err(failure),
        }
    }
}
