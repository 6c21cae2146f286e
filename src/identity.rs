//! The people who sign in.

use crate::app::App;
use crate::error::Result;
use crate::tenancy::organisations;

/// What to tell whoever starts a server that nobody can use yet.
pub async fn first_step(app: &App) -> Result<Option<String>> {
    let advice = "nobody can use this server yet: run `postrider init --email YOUR_ADDRESS`";
    Ok((!organisations::any(&app.store).await?).then(|| advice.into()))
}
