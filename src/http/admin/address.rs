//! The one search, which says why an address did or did not get its mail.

use axum::response::{IntoResponse, Redirect, Response};

use super::prelude::*;
use crate::insight::address::{self, Dossier};
use crate::messages::log;
use crate::newsletters::{self, Newsletter};
use crate::page::Paging;

pub fn routes() -> Router {
    Router::new().route("/search", get(search))
}

async fn search(page: Page, By(by): By<Viewer>) -> Result<Response> {
    let text = page.query.get("q").unwrap_or_default().trim().to_string();
    let shown = match text.parse::<crate::mail::Mailbox>() {
        Ok(mailbox) => {
            let dossier = address::look_up(&by, mailbox.address, &page.paging_by(20)).await?;
            show!(page, dossier.email, "admin/address.html", dossier: Dossier)
        }
        Err(_) if log::load(&by, &by.store, &text).await.is_ok() => {
            return Ok(Redirect::to(&format!("/admin/messages/{text}")).into_response());
        }
        Err(_) => {
            let newsletters = newsletters::list(&by, &Paging::default()).await?.data;
            show!(page, "Look up an address", "admin/search.html", text: String, newsletters: Vec<Newsletter>)
        }
    };
    Ok(shown?.into_response())
}
