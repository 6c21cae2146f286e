//! Joining, confirming, choosing and leaving.

use askama::Template;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect};
use axum::routing::{get, post};
use serde::Deserialize;

use super::{Answer, Say, Visitor};
use crate::app::App;
use crate::error::{Error, Result};
use crate::feedback::codes::{Codes, Copy, Purpose};
use crate::feedback::visits::Subscription;
use crate::http::extract::{Path, Query, parse_form, whole_body};
use crate::ids::{IssueId, SubscriberId};
use crate::mail::{Branding, Locale};
use crate::messages;
use crate::newsletters::archive::{self, Entry};
use crate::newsletters::signup::{self, SignUp};
use crate::newsletters::{Publication, tracking};

const MAX_FORM: u64 = 1 << 20;
const ISSUES_A_PAGE: usize = 30;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/n/{slug}", get(home).post(sign_up))
        .route("/confirm/{token}", get(ask_to_confirm).post(confirm))
        .route("/u/{code}", get(ask_to_unsubscribe).post(unsubscribe))
        .route("/u/{code}/preferences", post(set_preferences))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Form {
    email: String,
    name: String,
    locale: Option<Locale>,
    /// Hidden from people, and filled in by the programs that spam forms.
    website: String,
    resubscribe: Option<String>,
}

#[derive(Template)]
#[template(path = "public/home.html")]
struct Home<'a> {
    publication: &'a Publication,
    branding: &'a Branding,
    locale: &'a Locale,
    url: String,
    typed: &'a Form,
    /// The key of what is wrong with that.
    fault: Option<&'a str>,
    issues: Vec<Entry>,
    older: Option<IssueId>,
}

#[derive(Deserialize)]
struct Older {
    before: Option<IssueId>,
}

async fn home_page(
    app: &App,
    publication: &Publication,
    locale: &Locale,
    typed: &Form,
    fault: Option<&str>,
    before: Option<IssueId>,
) -> Result<Html<String>> {
    let mut issues = archive::entries(app, publication, before, ISSUES_A_PAGE as i64 + 1).await?;
    let older = issues.get(ISSUES_A_PAGE).and(issues.get(ISSUES_A_PAGE - 1)).map(|last| last.id);
    issues.truncate(ISSUES_A_PAGE);
    let (branding, url) = (&publication.branding, publication.url(&app.settings));
    Ok(Html(Home { publication, branding, locale, url, typed, fault, issues, older }.to_string()))
}

async fn home(
    State(app): State<App>,
    visitor: Visitor,
    Path(slug): Path<String>,
    Query(older): Query<Older>,
) -> Answer<Html<String>> {
    let publication = Publication::by_slug(&app.store, &slug).await?;
    let locale = visitor.locale.as_ref().unwrap_or(&publication.branding.locale);
    Ok(home_page(&app, &publication, locale, &Form::default(), None, older.before).await?)
}

/// Also takes the form that is embedded in other sites.
async fn sign_up(State(app): State<App>, visitor: Visitor, Path(slug): Path<String>, request: Request) -> Answer {
    let publication = Publication::by_slug(&app.store, &slug).await?;
    publication.signup.ok_or(Error::NotFound("page"))?;
    let form: Form = parse_form(&whole_body(request, MAX_FORM).await?)?;
    let (branding, locale) =
        (&publication.branding, &form.locale.clone().or(visitor.locale).unwrap_or(publication.branding.locale.clone()));
    let requested = match form.email.parse() {
        Ok(_) if !form.website.is_empty() => Ok(()),
        Ok(email) => {
            let new = SignUp { email, name: Some(form.name.clone()), locale: locale.clone(), client: visitor.address };
            signup::request(&app, &publication, new).await
        }
        Err(cause) => Err(Error::invalid("email", cause)),
    };
    let (status, fault) = match requested {
        Ok(()) => {
            return Ok(Say { branding, locale, key: "check_inbox", about: &form.email, button: None }.into_response());
        }
        Err(Error::Invalid { field, .. }) if field == "email" => (StatusCode::UNPROCESSABLE_ENTITY, "bad_address"),
        Err(Error::Invalid { field, .. }) if field == "name" => (StatusCode::UNPROCESSABLE_ENTITY, "bad_name"),
        Err(Error::Conflict(_)) => (StatusCode::TOO_MANY_REQUESTS, "too_many"),
        // The visitor can do nothing about a sender that may not be used, so that is for the log.
        Err(error) => return Err(Error::internal(error).into()),
    };
    Ok((status, home_page(&app, &publication, locale, &form, Some(fault), None).await?).into_response())
}

async fn ask_to_confirm(State(app): State<App>, Path(token): Path<String>) -> Answer {
    let found = signup::find(&app, &token).await?;
    let branding = &Publication::by_id(&app.store, found.newsletter_id).await?.branding;
    let (key, button) = if found.is_done { ("confirmed", None) } else { ("confirm", Some("confirm_button")) };
    Ok(Say { branding, locale: &found.locale, key, about: found.email.as_str(), button }.into_response())
}

async fn confirm(State(app): State<App>, visitor: Visitor, Path(token): Path<String>) -> Answer {
    signup::confirm(&app, &token, visitor.address).await?;
    ask_to_confirm(State(app), Path(token)).await
}

#[derive(Template)]
#[template(path = "public/unsubscribe.html")]
struct Leave<'a> {
    subscription: &'a Subscription,
    branding: &'a Branding,
    locale: &'a Locale,
    code: &'a str,
    saved: bool,
}

/// The copy that an unsubscribe code names, and its reader if it is a newsletter's.
async fn holder(app: &App, code: &str) -> Result<(Copy, Option<SubscriberId>)> {
    Ok(match Codes::verify(&app.secrets, code, Purpose::Unsubscribe)?.copy {
        copy @ Copy::Issue(_, subscriber) => (copy, Some(subscriber)),
        copy @ Copy::Message(_, delivery) => (copy, messages::tracking::subscriber(app, delivery).await?),
    })
}

#[derive(Default, Deserialize)]
struct Saved {
    saved: Option<String>,
}

async fn ask_to_unsubscribe(
    State(app): State<App>,
    visitor: Visitor,
    Path(code): Path<String>,
    Query(query): Query<Saved>,
) -> Answer {
    let subscription = match holder(&app, &code).await? {
        (_, Some(subscriber)) => tracking::subscription(&app, subscriber).await?,
        (Copy::Message(_, delivery), None) => messages::tracking::subscription(&app, delivery).await?,
        (Copy::Issue(..), None) => None,
    };
    let Some(subscription) = &subscription else {
        let locale = &visitor.locale.unwrap_or_default();
        return Ok(
            Say { branding: &Branding::default(), locale, key: "erased", about: "", button: None }.into_response()
        );
    };
    let branding = &subscription.branding;
    let locale = subscription
        .locale
        .as_ref()
        .filter(|locale| locale.is_spoken())
        .or(visitor.locale.as_ref())
        .unwrap_or(&branding.locale);
    Ok(Html(Leave { subscription, branding, locale, code: &code, saved: query.saved.is_some() }.to_string())
        .into_response())
}

/// The page's button and RFC 8058's one-click alike. The URL says everything, so the body is not read.
async fn unsubscribe(State(app): State<App>, visitor: Visitor, Path(code): Path<String>) -> Answer {
    match holder(&app, &code).await? {
        (copy, Some(subscriber)) => tracking::unsubscribe(&app, subscriber, copy).await?,
        (Copy::Message(message, delivery), None) => messages::tracking::unsubscribe(&app, message, delivery).await?,
        (Copy::Issue(..), None) => {}
    }
    ask_to_unsubscribe(State(app), visitor, Path(code), Query(Saved::default())).await
}

async fn set_preferences(
    State(app): State<App>,
    visitor: Visitor,
    Path(code): Path<String>,
    request: Request,
) -> Answer<Redirect> {
    let subscriber = holder(&app, &code).await?.1.ok_or(Error::NotFound("link"))?;
    let form: Form = parse_form(&whole_body(request, MAX_FORM).await?)?;
    match form.resubscribe {
        Some(_) => tracking::resubscribe(&app, subscriber, visitor.address).await?,
        None => tracking::set_preferences(&app, subscriber, Some(&form.name), form.locale).await?,
    }
    Ok(Redirect::to(&format!("../{code}?saved=1")))
}
