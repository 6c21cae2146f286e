//! `postrider demo`: the real server with sample data, sending over SMTP to an inbox of its own.
//!
//! It does everything through the API, as a user would, and nothing leaves this machine.

mod inbox;

use std::fmt::Write;
use std::net::SocketAddr;

use reqwest::Method;
use serde_json::json;

use super::client::{Client, Connection};
use super::{import, send};
use crate::clock::Clock;
use crate::server::Server;
use crate::settings::Settings;
use crate::tenancy::organisations;
use crate::text::Name;
use inbox::Inbox;

const OWNER: &str = "owner@example.com";

#[derive(clap::Args)]
pub struct Demo {
    /// Address and port for HTTP; 127.0.0.1:8725 if that is free
    #[arg(long, env = "POSTRIDER_LISTEN")]
    listen: Option<SocketAddr>,
    /// How many sample readers to mail
    #[arg(long, default_value = "500", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    readers: u32,
}

impl Demo {
    pub async fn run(self) -> anyhow::Result<()> {
        let stop = super::stop_signal()?;
        let folder = tempfile::Builder::new().prefix("postrider-demo-").tempdir()?;
        let mut settings = Settings::from_toml("log = 'warn'")?;
        settings.data_dir = folder.path().into();
        match self.listen {
            Some(listen) => settings.listen = listen,
            None if std::net::TcpListener::bind(settings.listen).is_err() => settings.listen.set_port(0),
            None => {}
        }
        super::start_logging(&settings)?;
        let inbox = Inbox::start().await?;
        let server = Server::start(settings, Clock::default()).await?;
        let shown = async {
            self.show(&server, &inbox).await?;
            std::future::pending().await
        };
        let result = tokio::select! {
            result = shown => result,
            () = stop => Ok(()),
        };
        server.stop().await;
        result
    }

    async fn show(&self, server: &Server, inbox: &Inbox) -> anyhow::Result<()> {
        let name = Name::try_from("Demo".to_string()).map_err(anyhow::Error::msg)?;
        let api_key =
            organisations::found(&server.app, name, OWNER.parse().map_err(anyhow::Error::msg)?).await?.api_key;
        let url = server.app.settings.public_base();
        println!("Postrider is running in a temporary folder. No mail leaves this machine.\n");
        println!("  Inbox    http://{}", inbox.web);
        println!("  Sign-up  {url}/n/demo");
        println!("  API      {url}/api/docs/");
        println!("  API key  {api_key}\n");

        let client = Client::new(Connection { url: url.parse()?, api_key: api_key.clone() })?;
        let account = json!({"name": "Demo inbox", "url": format!("smtp://{}?tls=none", inbox.smtp), "rate": 100});
        client.post("/accounts", account).await?;
        let newsletter = json!({"name": "The Post Road", "from": "The Post Road <news@example.com>", "slug": "demo", "archive": true});
        let newsletter = client.post("/newsletters", newsletter).await?["id"].take();

        let upload = client.request(Method::POST, &format!("/newsletters/{newsletter}/imports")).body(self.readers());
        let started = client.call(upload).await?;
        import::report(&client, &import::follow(&client, &started["id"]).await?).await?;

        let issue =
            json!({"subject": "News from {{ town | default('the road') }}", "markdown": include_str!("demo/issue.md")});
        let issue = client.post(&format!("/newsletters/{newsletter}/issues"), issue).await?["id"].take();
        client.post(&format!("/issues/{issue}/send"), json!({})).await?;
        println!("{}", send::describe(&send::follow(&client, &issue).await?));
        println!("\nThe inbox has each reader's copy, and the summary for {OWNER}. To see who failed and why:\n");
        println!("  curl -H 'Authorization: Bearer {api_key}' '{url}/api/v1/issues/{issue}/recipients?status=failed'");
        println!("\nCtrl-C stops the demo and deletes its folder.");
        Ok(())
    }

    /// A list as lists are: with a few dead addresses, a repeat and a typing mistake.
    fn readers(&self) -> String {
        const TOWNS: [&str; 5] = ["Brno", "Ghent", "Leeds", "Graz", "Tromsø"];
        let mut csv = String::from("Email,Name,Town\n");
        for (number, town) in (1..=self.readers).zip(TOWNS.iter().cycle()) {
            let mailbox = if number % 97 == 0 { inbox::DEAD } else { "reader" };
            let _ = writeln!(csv, "{mailbox}{number}@example.org,Reader {number},{town}");
        }
        csv + "READER1@example.org,,\nreader.example.org,,\n"
    }
}
