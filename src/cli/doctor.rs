//! `postrider doctor`: checks a set-up from the database to DNS, and says what to mend. It sends no
//! mail, and can run beside the server.

mod findings;

use futures_util::{StreamExt, stream};

use crate::app::App;
use crate::clock::Clock;
use crate::operations::hold;
use crate::settings::Settings;
use crate::submission;
use crate::tenancy::accounts::{Account, PauseKind};
use crate::tenancy::domains::{self, RecordState};
use crate::tenancy::organisations;
use crate::transport::has_public_url;
use findings::{Findings, Severity};

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let (mut found, mut checked) = (Findings::default(), Ok(()));
    match App::open_existing(settings, Clock::default()).await {
        Ok(app) => {
            checked = check(&app, &mut found).await;
            app.store.close().await;
        }
        Err(error) => found.fault("database", &format!("{error:#}")),
    }
    print!("{found}");
    checked?;
    let (faults, warnings) = (found.count(Severity::Fault), found.count(Severity::Warning));
    anyhow::ensure!(faults == 0, "faults: {faults}, warnings: {warnings}");
    println!("\nNo faults; warnings: {warnings}.");
    Ok(())
}

/// Of findings that are equally bad, those that keep mail from going come first.
async fn check(app: &App, found: &mut Findings) -> anyhow::Result<()> {
    found.fine("database", "it can be written, and the secret key is its own");
    for doubt in app.store.doubts_about_durability().await? {
        found.fault("database", doubt);
    }
    if !organisations::any(&app.store).await? {
        found.fault("set-up", "there is no organisation; run `postrider serve` and open the link that it prints");
    }
    if let Some(reason) = hold::state(&app.store).await?.paused {
        found.warn("sending", &format!("it is paused, because {reason}"));
    }
    let url = app.settings.public_base();
    if has_public_url(&app.settings) {
        found.fine("public_url", &url);
    } else {
        found.warn(
            "public_url",
            &format!("{url} is not public https, so issues and marketing go only to a relay on this machine"),
        );
    }
    if let Some(Err(error)) = app.settings.smtp_listen.map(|_| submission::options(&app.settings)) {
        found.fault("smtp_listen", &format!("{error:#}"));
    }
    check_accounts(app, found).await?;
    check_domains(app, found).await
}

async fn check_domains(app: &App, found: &mut Findings) -> anyhow::Result<()> {
    for domain in domains::check_all(app).await? {
        for record in &domain.records {
            let severity = match record.state {
                RecordState::Ok => Severity::Fine,
                // Its mail is being signed with a key that receivers cannot find.
                RecordState::Missing | RecordState::Wrong if domain.verified && record.purpose == "DKIM" => {
                    Severity::Fault
                }
                _ => Severity::Warning,
            };
            let text = record.fault.as_deref().unwrap_or("it is published");
            // Each fault's words name its domain. Only a wrong record has more to say than which one it is.
            let kind = if record.state == RecordState::Wrong {
                text.into()
            } else {
                format!("{} {:?}", record.purpose, record.state)
            };
            found.add(severity, &kind, &format!("{} of {}", record.purpose, domain.name), text);
        }
    }
    Ok(())
}

async fn check_accounts(app: &App, found: &mut Findings) -> anyhow::Result<()> {
    let accounts = Account::all(app).await?;
    if accounts.is_empty() {
        found.warn("accounts", "there is none, so mail only waits");
    }
    let mut trials =
        stream::iter(&accounts).map(async |account| (account, account.try_out(app, None).await)).buffered(8);
    while let Some((account, trial)) = trials.next().await {
        let (about, trial) = (format!("account {} ({})", account.id, account.name), trial?);
        let reason = account.reason.as_deref().unwrap_or_default();
        match (&trial.error, account.pause) {
            (Some(error), None) => found.fault(&about, error),
            (Some(error), Some(_)) => found.fault(&about, &format!("it is paused, and its mail waits: {error}")),
            (None, Some(PauseKind::OverQuota)) => {
                found.warn(&about, &format!("its mail waits for the daily quota: {reason}"))
            }
            (None, Some(_)) => found.fault(&about, &format!("it is paused, and its mail waits: {reason}")),
            (None, None) => found.fine(&about, &format!("{} answers and lets it in", account.endpoint.host)),
        }
        trial.warning.iter().for_each(|warning| found.warn(&about, warning));
        if account.events_from.is_none() && account.return_path.is_none() && !account.has_mailbox {
            found.warn(
                &about,
                "it will not hear of bounces or complaints; give it events, a return_path or a bounce_mailbox",
            );
        } else if account.return_path.is_some() && !account.has_mailbox && app.settings.smtp_listen.is_none() {
            found.warn(&about, "nothing reads its return path; set smtp_listen, or give it a bounce_mailbox");
        }
    }
    Ok(())
}
