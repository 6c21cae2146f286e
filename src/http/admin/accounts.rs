//! Sending accounts: connecting a provider, testing it, and how it reports bounces.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::prelude::*;
use crate::ids::AccountId;
use crate::tenancy::accounts::trial::{self, Trial};
use crate::tenancy::accounts::{self, AccountFields, AccountView};
use crate::tenancy::organisations;

/// What a provider's form asks for, and the account URL that the answers go into.
struct Preset {
    key: &'static str,
    name: &'static str,
    url: &'static str,
    /// Each field's name, label and example.
    fields: &'static [(&'static str, &'static str, &'static str)],
}

const PRESETS: &[Preset] = &[
    Preset {
        key: "smtp",
        name: "SMTP",
        url: "smtp://{user}:{secret}@{host}:{port}",
        fields: &[
            ("host", "Host", "smtp.example.com"),
            ("port", "Port", "587"),
            ("user", "User name", ""),
            ("secret", "Password", ""),
        ],
    },
    Preset {
        key: "ses",
        name: "Amazon SES",
        url: "ses://{user}:{secret}@{host}",
        fields: &[
            ("host", "Region", "eu-west-1"),
            ("user", "Access key id", "AKIA…"),
            ("secret", "Secret access key", ""),
        ],
    },
    Preset {
        key: "postmark",
        name: "Postmark",
        url: "smtp://{secret}:{secret}@smtp.postmarkapp.com:587",
        fields: &[("secret", "Server API token", "")],
    },
    Preset {
        key: "mailgun",
        name: "Mailgun",
        url: "smtp://{user}:{secret}@{host}:587",
        fields: &[
            ("host", "Host", "smtp.mailgun.org"),
            ("user", "SMTP login", "postmaster@mg.example.com"),
            ("secret", "SMTP password", ""),
        ],
    },
    Preset {
        key: "sendgrid",
        name: "SendGrid",
        url: "smtp://apikey:{secret}@smtp.sendgrid.net:587",
        fields: &[("secret", "API key", "")],
    },
    Preset {
        key: "resend",
        name: "Resend",
        url: "smtps://resend:{secret}@smtp.resend.com:465",
        fields: &[("secret", "API key", "")],
    },
    Preset {
        key: "url",
        name: "A URL",
        url: "{url}",
        fields: &[("url", "Account URL", "smtp://user:password@host:587")],
    },
];

impl Preset {
    fn named(key: Option<&str>) -> &'static Self {
        PRESETS.iter().find(|preset| Some(preset.key) == key).unwrap_or(&PRESETS[0])
    }

    /// A relay may need no login.
    fn needs(&self, field: &str) -> bool {
        self.key != "smtp" || matches!(field, "host" | "port")
    }

    fn url(&self, form: &Form) -> Result<String> {
        let mut url = self.url.to_string();
        for (name, ..) in self.fields {
            let value = form.get(name).map(str::trim);
            let value = value.or((!self.needs(name)).then_some("")).ok_or(Error::invalid(*name, "is missing"))?;
            let encoded = utf8_percent_encode(value, NON_ALPHANUMERIC).to_string();
            url =
                url.replace(&format!("{{{name}}}"), if matches!(*name, "user" | "secret") { &encoded } else { value });
        }
        Ok(match form.get("security") {
            Some("tls") => url.replacen("smtp:", "smtps:", 1),
            Some("none") => url + "?tls=none",
            _ => url,
        }
        .replacen("://:@", "://", 1))
    }

    /// A fault of the URL is shown at the first field that went into it.
    fn blame(&self, error: Error) -> Error {
        match (error, self.fields) {
            (Error::Invalid { field, cause }, [(first, ..), ..]) if field == "url" => Error::invalid(*first, cause),
            (other, _) => other,
        }
    }
}

pub fn routes() -> Router {
    Router::new()
        .route("/accounts", get(list))
        .route("/accounts/new", get(new).post(create))
        .route("/accounts/{id}", get(one).post(edit))
        .route("/accounts/{id}/connection", get(connection).post(reconnect))
        .route("/accounts/{id}/feedback", post(edit_feedback))
        .route("/accounts/{id}/test", post(test))
}

async fn list(page: Page, By(by): By<Viewer>) -> Shown {
    let accounts = accounts::list(&by, &page.paging()).await?;
    show!(page, "Sending accounts", "admin/sending/accounts.html", accounts: List<AccountView>)
}

fn connection_form(page: Page, title: &str, is_new: bool) -> Shown {
    let preset = Preset::named(page.query.get("provider"));
    show!(page, title, "admin/sending/connect.html", preset: &'static Preset, is_new: bool)
}

async fn new(page: Page, _: By<Manager>) -> Shown {
    connection_form(page.under("/admin/accounts", "Sending accounts"), "Connect a provider", true)
}

async fn connection(page: Page, By(by): By<Manager>, Path(id): Path<AccountId>) -> Shown {
    connection_form(
        page.under(format!("/admin/accounts/{id}"), accounts::get_own(&by, id).await?.name),
        "New credentials",
        false,
    )
}

fn to_test(account: AccountView) -> Done {
    Done::say("The account is saved. Test it now.").to(format!("/admin/accounts/{}", account.id))
}

async fn create(By(by): By<Manager>, form: Form) -> Result<Done> {
    let preset = Preset::named(form.get("provider"));
    let fields = AccountFields { name: form.field("name")?, url: Some(preset.url(&form)?), ..Default::default() };
    accounts::create(&by, fields).await.map(to_test).map_err(|error| preset.blame(error))
}

async fn reconnect(By(by): By<Manager>, Path(id): Path<AccountId>, form: Form) -> Result<Done> {
    let preset = Preset::named(form.get("provider"));
    let fields = AccountFields { url: Some(preset.url(&form)?), ..Default::default() };
    accounts::edit(&by, id, fields).await.map(to_test).map_err(|error| preset.blame(error))
}

async fn one(page: Page, By(by): By<Viewer>, Path(id): Path<AccountId>) -> Shown {
    let (account, me) = (accounts::get_own(&by, id).await?, by.actor.name.clone());
    let from = organisations::usual_sender(&by.store, by.organisation).await?.map(String::from);
    let page = page.under("/admin/accounts", "Sending accounts");
    show!(page, account.name, "admin/sending/account.html", account: AccountView, me: String, from: Option<String>)
}

/// Only what was changed is saved: a rate that is merely shown would otherwise stop following the provider's.
async fn edit(By(by): By<Manager>, Path(id): Path<AccountId>, form: Form) -> Result<Done> {
    let changes = form.changes(&accounts::get_own(&by, id).await?)?;
    accounts::edit(&by, id, super::form::read(&changes)?).await.map(|_| Done::say("The account is saved."))
}

async fn edit_feedback(By(by): By<Manager>, Path(id): Path<AccountId>, form: Form) -> Result<Done> {
    let account = accounts::get_own(&by, id).await?;
    let mut changes = form.changes(&account)?;
    // The key is never shown, so a blank one beside the same provider is no change.
    match (form.get("events.provider"), form.get("events.key"), changes.as_object_mut()) {
        (None, _, Some(changes)) => drop(changes.insert("events".into(), json!(null))),
        (provider, None, Some(changes)) if json!(provider) == json!(account.events_from) => {
            drop(changes.remove("events"))
        }
        _ => {}
    }
    accounts::edit(&by, id, super::form::read(&changes)?).await.map(|_| Done::say("The account is saved."))
}

async fn test(By(by): By<Manager>, Path(id): Path<AccountId>, form: Form) -> Result<Done> {
    let Trial { error, warning, conversation, .. } = trial::test(&by, id, form.read()?).await?;
    let lines: Vec<_> = conversation.iter().map(|said| format!("{:>9}  {}", said.by.word(), said.text)).collect();
    let done = match form.get("to") {
        Some(to) => format!("The provider took a test message for {to}."),
        None => "The provider let Postrider in.".into(),
    };
    Ok(match error {
        Some(error) => Done::reveal("The test failed", error, lines.join("\n")).with_bad_news(),
        None => Done::reveal("The account works", warning.map_or(done, |warning| warning.sentence()), lines.join("\n")),
    })
}
