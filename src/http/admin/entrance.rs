//! The pages for someone who is not signed in: signing in, and following a link to set up, join or reset.

use axum::response::{IntoResponse, Response};
use axum_extra::extract::CookieJar;

use super::door::SESSION;
use super::prelude::*;
use crate::identity::invitations::{self, Invitation};
use crate::identity::tickets::{Purpose, Ticket};
use crate::identity::{self, resets, sessions};
use crate::mail::Address;
use crate::tenancy::organisations;

pub fn routes() -> Router {
    Router::new()
        .route("/sign-in", get(sign_in_page).post(sign_in))
        .route("/code", get(code_page).post(give_code))
        .route("/forgot", get(forgot_page).post(request_reset))
        .route("/link/{secret}", get(link_page).post(follow_link))
}

/// These pages have no menu, even for someone who is signed in.
fn bare(page: Page) -> Page {
    Page { signed_in: None, ..page }
}

async fn sign_in_page(page: Page) -> Shown {
    let is_set_up = organisations::any(&page.app.store).await?;
    show!(bare(page), "Sign in", "admin/entrance/sign_in.html", is_set_up: bool)
}

async fn sign_in(page: Page, form: Form) -> Result<Done> {
    Ok(Done::signed_in(sessions::sign_in(&page.app, form.read()?, &page.client).await?, form.get("_next")))
}

async fn code_page(page: Page) -> Shown {
    show!(bare(page), "Enter your code", "admin/entrance/code.html")
}

async fn give_code(page: Page, jar: CookieJar, form: Form) -> Result<Done> {
    let secret = jar.get(SESSION).ok_or(Error::Unauthenticated)?.value();
    Ok(Done::signed_in(
        sessions::give_code(&page.app, secret, &form.field::<String>("code")?).await?,
        form.get("_next"),
    ))
}

async fn forgot_page(page: Page) -> Shown {
    show!(bare(page), "Reset your password", "admin/entrance/forgot.html")
}

async fn request_reset(page: Page, form: Form) -> Result<Done> {
    resets::request(&page.app, form.field("email")?, &page.client).await?;
    Ok(Done::default().to("/admin/forgot?asked=yes"))
}

async fn link_page(page: Page, Path(secret): Path<String>) -> Result<Response> {
    let app = &page.app.clone();
    let ticket = match Ticket::find(app, &secret).await {
        Err(Error::NotFound(_)) => {
            let shown = show!(bare(page), "This link no longer works", "admin/entrance/dead_link.html");
            return Ok((axum::http::StatusCode::NOT_FOUND, shown?).into_response());
        }
        found => found?,
    };
    let shown = match ticket.purpose {
        Purpose::Demo => return Ok(Done::signed_in(invitations::enter_demo(app, &ticket).await?, None).into_response()),
        Purpose::SetUp => show!(bare(page), "Welcome to Postrider", "admin/entrance/set_up.html"),
        Purpose::Invitation => {
            let invitation = invitations::find(app, &ticket).await?;
            let is_invited =
                page.signed_in.as_ref().is_some_and(|session| Some(session.person.id) == invitation.person);
            let title = format!("Join {}", invitation.member.name);
            show!(bare(page), title, "admin/entrance/invitation.html", invitation: Invitation, is_invited: bool)
        }
        Purpose::Reset | Purpose::Rescue => {
            let email = resets::holder(app, &ticket).await?;
            show!(bare(page), "Choose a new password", "admin/entrance/reset.html", email: Address)
        }
    };
    Ok(shown?.into_response())
}

async fn follow_link(page: Page, Path(secret): Path<String>, form: Form) -> Result<Done> {
    let app = &page.app;
    let ticket = Ticket::find(app, &secret).await?;
    let token = match ticket.purpose {
        Purpose::SetUp => identity::set_up(app, &ticket, form.read()?).await?,
        Purpose::Invitation if invitations::find(app, &ticket).await?.person.is_some() => {
            invitations::accept(app, &ticket, page.session()?).await?;
            return Ok(Done::say("You have joined.").to("/admin"));
        }
        Purpose::Invitation => invitations::accept_as_new(app, &ticket, form.field("password")?).await?,
        Purpose::Reset | Purpose::Rescue => resets::complete(app, &ticket, form.field("password")?).await?,
        Purpose::Demo => invitations::enter_demo(app, &ticket).await?,
    };
    Ok(Done::signed_in(token, None))
}
