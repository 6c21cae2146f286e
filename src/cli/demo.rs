//! `postrider demo`: the real server with sample data, sending over SMTP to an inbox of its own.
//!
//! It does everything through the API, as a user would, and nothing leaves this machine. Its clock
//! starts a week ago, so that the admin has a real history to show.

mod inbox;
mod story;

use std::net::SocketAddr;

use super::client::{Client, Connection};
use crate::clock::Clock;
use crate::identity::invitations;
use crate::server::Server;
use crate::settings::Settings;
use crate::tenancy::organisations;
use crate::text::Name;
use inbox::Inbox;
use story::Story;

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
        settings.dns_server = Some(inbox.dns);
        let server = Server::start(settings, Clock::behind(story::LENGTH)).await?;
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
        let (app, owner) = (&server.app, OWNER.parse().map_err(anyhow::Error::msg)?);
        let name = Name::try_from("Post Road Press".to_string()).map_err(anyhow::Error::msg)?;
        let api_key = organisations::found(app, name, Clone::clone(&owner)).await?.api_key;
        let url = app.settings.public_base();
        println!("Postrider is running in a temporary folder. No mail leaves this machine.\n");
        let client = Client::new(Connection { url: url.parse()?, api_key: api_key.clone() })?;
        Story { client, clock: &app.clock, inbox, readers: self.readers }.play().await?;

        println!("\nA new issue is being sent now. The first link signs you in to watch it.\n");
        let password = crate::secrets::token::<10>()?;
        let link =
            invitations::demo_link(app, &owner, password.clone().try_into().map_err(anyhow::Error::msg)?).await?;
        println!("  Admin    {link}\n           or sign in as {OWNER} with the password {password}");
        println!("  Inbox    http://{}", inbox.web);
        println!("  Sign-up  {url}/n/demo");
        println!("  API      {url}/api/docs/");
        println!("  API key  {api_key}");
        println!("\nCtrl-C stops the demo and deletes its folder.");
        Ok(())
    }
}
