//! A person's own page: their password, their second factor, and which organisation they are in.

use qrcodegen::{QrCode, QrCodeEcc};

use super::prelude::*;
use crate::identity::people;
use crate::identity::second_factor::{self, Offer};

pub fn routes() -> Router {
    Router::new()
        .route("/me", get(profile))
        .route("/me/password", post(change_password))
        .route("/me/second-factor", get(offer).post(enable))
        .route("/me/second-factor/off", post(disable))
        .route("/me/recovery-codes", post(renew_codes))
        .route("/me/organisation", post(switch))
        .route("/me/sign-out", post(sign_out))
}

async fn profile(page: Page) -> Shown {
    let person = &page.session()?.person;
    let codes_left = second_factor::recovery_codes_left(&page.app, person).await?;
    let (email, is_on) = (person.email.to_string(), person.has_second_factor());
    show!(page, "Your sign-in", "admin/profile.html", email: String, is_on: bool, codes_left: i64)
}

async fn change_password(page: Page, form: Form) -> Result<Done> {
    people::change_password(&page.app, page.session()?, form.read()?).await?;
    Ok(Done::say("Your password is changed, and every other browser is signed out."))
}

async fn offer(page: Page) -> Shown {
    let earlier = page.refusal.as_ref().and_then(|refusal| refusal.form.get("secret"));
    let offer = second_factor::offer(&page.session()?.person, earlier)?;
    let code = QrCode::encode_text(&offer.url, QrCodeEcc::Medium).map_err(Error::internal)?;
    let size = code.size();
    let dark = (0..size).flat_map(|y| (0..size).map(move |x| (x, y))).filter(|&(x, y)| code.get_module(x, y));
    let modules = dark.map(|(x, y)| format!("M{x} {y}h1v1h-1z")).collect();
    let page = page.under("/admin/me", "Your sign-in");
    show!(page, "Turn on two-step sign-in", "admin/second_factor.html", offer: Offer, size: i32, modules: String)
}

fn codes_to_keep(codes: Vec<String>) -> Done {
    let text = "Each signs you in once if you lose your app. Keep them somewhere safe: they are shown only now.";
    Done::reveal("Your recovery codes", text, codes.join("\n")).to("/admin/me")
}

async fn enable(page: Page, form: Form) -> Result<Done> {
    second_factor::enable(&page.app, page.session()?, form.read()?).await.map(codes_to_keep)
}

async fn disable(page: Page, form: Form) -> Result<Done> {
    second_factor::disable(&page.app, &page.session()?.person, form.field("current_password")?).await?;
    Ok(Done::say("Two-step sign-in is off."))
}

async fn renew_codes(page: Page, form: Form) -> Result<Done> {
    let person = &page.session()?.person;
    second_factor::renew_recovery_codes(&page.app, person, form.field("current_password")?).await.map(codes_to_keep)
}

async fn switch(page: Page, form: Form) -> Result<Done> {
    page.session()?.switch(&page.app, form.field("organisation")?).await?;
    Ok(Done::default().to("/admin"))
}

async fn sign_out(page: Page) -> Result<Done> {
    page.session()?.end(&page.app).await?;
    Ok(Done::say("You are signed out.").to("/admin/sign-in").signed_out())
}
