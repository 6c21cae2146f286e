//! `postrider reset-password`: the way back in for whoever can reach the server's machine.

use super::Configured;
use crate::app::App;
use crate::clock::Clock;
use crate::identity::resets;
use crate::mail::Address;

#[derive(clap::Args)]
pub struct ResetPassword {
    /// The address that they sign in with
    #[arg(long)]
    email: Address,
    #[command(flatten)]
    configured: Configured,
}

impl ResetPassword {
    pub async fn run(self) -> anyhow::Result<()> {
        let app = App::open_existing(self.configured.settings, Clock::default()).await?;
        let link = resets::rescue_locally(&app, &self.email).await;
        app.store.close().await;
        println!("This link works for a day. It sets a new password, and turns two-step sign-in off:\n\n    {}", link?);
        Ok(())
    }
}
