//! What every request to the admin passes: the session, the form, and the way an action ends.
//!
//! A form names the page that it is on. When it is refused, that page is made again with what was
//! typed and the cause, so no handler has to know how to show its own form.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::handler::Handler;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::any_service;
use axum::{Extension, Router};
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};

use super::done::{Done, HOME, own_path, with_next};
use super::form::Form;
use super::page::{Page, Refusal, show};
use crate::app::App;
use crate::error::{Error, Result};
use crate::http::answers::guarded;
use crate::http::client::Client;
use crate::http::extract::{Allowance, whole_body};
use crate::http::problem::Problem;
use crate::identity::sessions::{self, Session};
use crate::insight::recount;
use crate::operations::hold;
use crate::tenancy::Right;

pub const SESSION: &str = "postrider_session";
/// Carries a [`Done`]'s words across its redirect.
const SAID: &str = "postrider_said";
/// Enough for a source of 2 MB with every byte escaped. A stranger gets far less.
const MAX_FORM: u64 = 13 << 20;
const MAX_STRANGERS_FORM: u64 = 1 << 20;
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
                      frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// The member, if their role has the right `R`.
pub struct By<R>(pub R);

impl<R: Right> FromRequestParts<()> for By<R> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, (): &()) -> Result<Self> {
        let page = Page::from_request_parts(parts, &()).await?;
        let tenant = page.session()?.tenant(&page.app)?;
        let meant = parts.extensions.get::<Form>().and_then(|form| form.get("_organisation"));
        if meant.is_some_and(|meant| meant != tenant.organisation.to_string()) {
            return Err(Error::Conflict("you have switched to another organisation since this page was opened".into()));
        }
        R::of(tenant).map(Self)
    }
}

pub async fn serve(
    State(app): State<App>,
    Extension(pages): Extension<Router>,
    Extension(allowance): Extension<Allowance>,
    client: Client,
    request: Request,
) -> Response {
    let page = Page::new(app, request.uri().clone(), client.name());
    let door = Door { pages, headers: request.headers().clone(), allowance };
    let response = door.answer(page.clone(), request).await.unwrap_or_else(|error| sorry(page, error.into()));
    guarded(response, POLICY, "same-origin")
}

struct Door {
    pages: Router,
    headers: HeaderMap,
    allowance: Allowance,
}

impl Door {
    fn header(&self, name: header::HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    async fn answer(&self, mut page: Page, request: Request) -> Result<Response> {
        let (jar, method) = (CookieJar::from_headers(&self.headers), request.method().clone());
        if let Some(cookie) = jar.get(SESSION) {
            page.signed_in = Session::find(&page.app, cookie.value()).await?.map(Arc::new);
        }
        // The admin's own scripts get problems as the API words them.
        let is_script = self.headers.contains_key("x-script");
        let is_form = self.header(header::CONTENT_TYPE).is_some_and(|kind| kind.contains("x-www-form-urlencoded"));
        let (form, body) = if is_form {
            let limit = if page.signed_in.is_some() { MAX_FORM } else { MAX_STRANGERS_FORM };
            (Form::parse(&whole_body(request, limit).await?), Body::empty())
        } else {
            (Form::default(), request.into_body())
        };
        let is_visit = method == Method::GET && !is_script;
        page.said = jar.get(SAID).filter(|_| is_visit).map(|cookie| cookie.value().into());

        let mut response = self.dispatch(method.clone(), page.clone(), form.clone(), body).await?;
        let home = if method == Method::POST { own_path(form.get("_page")).to_string() } else { page.url() };
        if let Some(done) = response.extensions_mut().remove::<Done>() {
            return self.finish(page.at(&home), done).await;
        }
        Ok(match response.extensions_mut().remove::<Problem>().filter(|_| !is_script) {
            None if page.said.is_some() => {
                (jar.remove(self.cookie(&page, SAID, String::new())), response).into_response()
            }
            None => response,
            Some(problem) if problem.status == 401 => {
                Redirect::to(&with_next("/admin/sign-in", own_path(Some(&home)))).into_response()
            }
            Some(problem) if form.get("_page").is_some() && self.is_from_here() => {
                let refusal = Refusal { action: page.uri.path().into(), form, problem: problem.clone() };
                let again = Page { refusal: Some(Arc::new(refusal)), ..page.at(&home) };
                match self.dispatch(Method::GET, again, Form::default(), Body::empty()).await? {
                    shown if shown.status() == StatusCode::OK => (problem.status_code(), shown).into_response(),
                    _ => sorry(page, problem),
                }
            }
            Some(problem) => sorry(page, problem),
        })
    }

    /// Another site must not be able to fill in a form for someone, to be sent with one more click.
    fn is_from_here(&self) -> bool {
        match (self.headers.get("sec-fetch-site"), self.header(header::ORIGIN)) {
            (Some(site), _) => site == "same-origin",
            (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) == self.header(header::HOST),
            (None, None) => true,
        }
    }

    async fn dispatch(&self, method: Method, mut page: Page, form: Form, body: Body) -> Result<Response> {
        if method == Method::GET && page.membership().is_some() {
            page.sending = Some(hold::state(&page.app.store).await?.into());
        }
        let path = page.uri.path().strip_prefix(HOME).filter(|rest| !rest.is_empty()).unwrap_or("/").to_string();
        let request = Request::builder()
            .method(method)
            .uri(path)
            .extension(page)
            .extension(form)
            .extension(self.allowance.clone());
        let mut request = request.body(body).map_err(|_| Error::NotFound("page"))?;
        *request.headers_mut() = self.headers.clone();
        Ok(any_service(self.pages.clone()).call(request, ()).await)
    }

    async fn finish(&self, page: Page, Done { said, to, reveal, session }: Done) -> Result<Response> {
        if let Some(membership) = page.membership() {
            recount::note_change(&page.app, membership.organisation_id);
        }
        if reveal.is_some() {
            let page = Page { reveal, ..to.map_or(page.clone(), |to| page.at(&to)) };
            return self.dispatch(Method::GET, page, Form::default(), Body::empty()).await;
        }
        let mut jar = CookieJar::from_headers(&self.headers);
        if !said.is_empty() {
            jar = jar.add(self.cookie(&page, SAID, crate::text::shortened(&said, 300).into()));
        }
        if let Some(secret) = session {
            let mut cookie = self.cookie(&page, SESSION, secret);
            cookie.set_max_age(sessions::LIFE.try_into().ok());
            jar = if cookie.value().is_empty() { jar.remove(cookie) } else { jar.add(cookie) };
        }
        Ok((jar, Redirect::to(&to.unwrap_or(page.url()))).into_response())
    }

    /// It is `Secure` unless the browser itself is on plain http, where it would not keep such a cookie.
    fn cookie(&self, page: &Page, name: &'static str, value: String) -> Cookie<'static> {
        let origin = self.header(header::ORIGIN).map_or_else(|| page.app.settings.public_base(), String::from);
        let cookie = Cookie::build((name, value)).path(HOME).http_only(true).same_site(SameSite::Lax);
        cookie.secure(!origin.starts_with("http://")).build()
    }
}

fn sorry(page: Page, problem: Problem) -> Response {
    let status = problem.status_code();
    let title = match status {
        StatusCode::NOT_FOUND => "Not at this address",
        StatusCode::FORBIDDEN => "Not for you to open",
        _ => "That did not work",
    };
    // What a key would need is no help to a person.
    let detail = super::words::sentence(problem.detail.split(", or a key").next().unwrap_or_default());
    (status, show!(page, title, "admin/sorry.html", detail: String)).into_response()
}
