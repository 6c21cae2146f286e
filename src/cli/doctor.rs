//! `postrider doctor`: checks a set-up from the database to DNS, and says what to mend. It sends no
//! mail, and can run beside the server.

use futures_util::{StreamExt, stream};

use crate::app::App;
use crate::clock::Clock;
use crate::settings::Settings;
use crate::submission;
use crate::tenancy::accounts::Account;
use crate::tenancy::domains::{self, RecordState};
use crate::tenancy::organisations;
use crate::transport::has_public_url;

#[derive(Default)]
struct Findings {
    faults: usize,
    warnings: usize,
}

impl Findings {
    fn fine(&self, about: &str, text: &str) {
        println!("ok       {about}: {text}");
    }

    fn warn(&mut self, about: &str, text: &str) {
        self.warnings += 1;
        println!("warning  {about}: {text}");
    }

    fn fault(&mut self, about: &str, text: &str) {
        self.faults += 1;
        println!("FAULT    {about}: {text}");
    }
}

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let mut found = Findings::default();
    match App::open_existing(settings, Clock::default()).await {
        Ok(app) => {
            let checked = check(&app, &mut found).await;
            app.store.close().await;
            checked?;
        }
        Err(error) => found.fault("database", &format!("{error:#}")),
    }
    anyhow::ensure!(found.faults == 0, "faults: {}, warnings: {}", found.faults, found.warnings);
    println!("\nNo faults; warnings: {}.", found.warnings);
    Ok(())
}

async fn check(app: &App, found: &mut Findings) -> anyhow::Result<()> {
    found.fine("database", "it can be written, and the secret key is its own");
    for doubt in app.store.doubts_about_durability().await? {
        found.fault("database", doubt);
    }
    if !organisations::any(&app.store).await? {
        found.fault("set-up", "there is no organisation; run `postrider serve` and open the link that it prints");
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
    for domain in domains::check_all(app).await? {
        for record in &domain.records {
            let about = format!("{} of {}", record.purpose, domain.name);
            match &record.fault {
                None => found.fine(&about, "it is published"),
                // Its mail is being signed with a key that receivers cannot find.
                Some(fault) if domain.verified && record.purpose == "DKIM" && record.state != RecordState::Unknown => {
                    found.fault(&about, fault)
                }
                Some(fault) => found.warn(&about, fault),
            }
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
        match &trial.error {
            Some(error) => found.fault(&about, error),
            None => found.fine(&about, &format!("{} answers and lets it in", account.endpoint.host)),
        }
        trial.warning.iter().for_each(|warning| found.warn(&about, warning));
        account.reason.iter().for_each(|reason| found.warn(&about, &format!("it is paused: {reason}")));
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
