//! A public issue's page and card, and the newsletter's feed.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::http::header;
use axum::response::{Html, IntoResponse};
use axum::routing::get;

use super::Answer;
use crate::app::App;
use crate::error::Error;
use crate::http::extract::Path;
use crate::ids::IssueId;
use crate::mail::prepend_to;
use crate::newsletters::Publication;
use crate::newsletters::archive::{self, Entry};

const CACHED: (header::HeaderName, &str) = (header::CACHE_CONTROL, "public, max-age=300");
/// The page is its author's HTML on our origin, so it gets an origin of its own and runs nothing.
const SANDBOX: (header::HeaderName, &str) = (
    header::CONTENT_SECURITY_POLICY,
    "sandbox allow-popups allow-popups-to-escape-sandbox; script-src 'none'; form-action 'none'",
);

pub fn routes() -> Router<App> {
    Router::new()
        .route("/n/{slug}/feed.xml", get(feed))
        .route("/n/{slug}/{id}", get(page))
        .route("/n/{slug}/{id}/card.png", get(card))
}

#[derive(Template)]
#[template(path = "public/open_graph.html")]
struct OpenGraph<'a> {
    name: &'a str,
    entry: &'a Entry,
}

#[derive(Template)]
#[template(path = "public/feed.xml")]
struct Feed<'a> {
    /// Without the slug, since feed readers would show every entry again after a change of that.
    id: String,
    name: &'a str,
    url: String,
    entries: Vec<Entry>,
}

async fn page(State(app): State<App>, Path((slug, id)): Path<(String, IssueId)>) -> Answer<impl IntoResponse> {
    let publication = Publication::by_slug(&app.store, &slug).await?;
    let (entry, mut html) = archive::page(&app, &publication, id).await?;
    // First in the head, so that they win over any that the author's template has.
    prepend_to(&mut html, "head", &OpenGraph { name: &publication.branding.name, entry: &entry }.to_string());
    Ok(([CACHED, SANDBOX], Html(html)))
}

async fn card(State(app): State<App>, Path((slug, id)): Path<(String, IssueId)>) -> Answer<impl IntoResponse> {
    let png = archive::public_card(&app, &Publication::by_slug(&app.store, &slug).await?, id).await?;
    Ok(([CACHED, (header::CONTENT_TYPE, "image/png")], png))
}

async fn feed(State(app): State<App>, Path(slug): Path<String>) -> Answer<impl IntoResponse> {
    let publication = Publication::by_slug(&app.store, &slug).await?;
    publication.archive.ok_or(Error::NotFound("page"))?;
    let entries = archive::entries(&app, &publication, None, 30).await?;
    let id = format!("{}/#newsletter-{}", app.settings.public_base(), publication.id);
    let feed = Feed { id, name: &publication.branding.name, url: publication.url(&app.settings), entries };
    Ok(([CACHED, (header::CONTENT_TYPE, "application/atom+xml; charset=utf-8")], feed.to_string()))
}
