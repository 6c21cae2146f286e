//! The admin's pages, under `/admin`.
//!
//! Pages are rendered on the server and call the same functions as the API. A GET handler takes a
//! [`Page`] and ends in [`show!`]. A POST handler reads a [`Form`], calls one feature and returns
//! [`Done`] or an error; `door` turns the one into a redirect, and the other into the form's own page
//! with all that was typed. Users' HTML is only ever put into the sandboxed frame of `preview`.

mod assets;
mod chart;
mod controls;
mod done;
mod door;
mod form;
mod page;
mod preview;
mod words;

mod accounts;
mod address;
mod domains;
mod editor;
mod entrance;
mod imports;
mod issues;
mod messages;
mod newsletters;
mod operator;
mod organisation;
mod overview;
mod profile;
mod readers;
mod rules;
mod segments;
mod suppressions;
mod templates;
mod webhooks;

use axum::Router;
use axum::response::IntoResponse;
use axum::routing::any;
use tower_http::csrf::CsrfLayer;

use crate::app::App;
use crate::error::Error;

/// What nearly every page needs.
mod prelude {
    pub use axum::Router;
    pub use axum::routing::{get, post};

    pub use super::controls::Choices;
    pub use super::done::Done;
    pub use super::door::By;
    pub use super::form::Form;
    pub(crate) use super::page::show;
    pub use super::page::{Page, Shown};
    pub use super::words::{Figure, Moment, Worded};
    pub use crate::error::{Error, Result};
    pub use crate::http::extract::Path;
    pub use crate::page::Page as List;
    pub use crate::tenancy::{Editor, Manager, Operator, Viewer};
}

pub fn router() -> Router<App> {
    let areas = [
        accounts::routes(),
        address::routes(),
        assets::routes(),
        domains::routes(),
        editor::routes(),
        entrance::routes(),
        imports::routes(),
        issues::routes(),
        messages::routes(),
        newsletters::routes(),
        operator::routes(),
        organisation::routes(),
        overview::routes(),
        preview::routes(),
        profile::routes(),
        readers::routes(),
        rules::routes(),
        segments::routes(),
        suppressions::routes(),
        templates::routes(),
        webhooks::routes(),
    ];
    let foreign = |_| Error::Forbidden("this form was sent from another site".into()).into_response();
    let pages = areas
        .into_iter()
        .fold(Router::new(), Router::merge)
        .fallback(async || Error::NotFound("page"))
        .method_not_allowed_fallback(async || Error::NotFound("page"))
        .layer(CsrfLayer::new().with_rejection_response(foreign));
    let door = any(door::serve).layer(axum::Extension(pages));
    Router::new()
        .route("/", axum::routing::get(async || axum::response::Redirect::to(done::HOME)))
        .route("/admin", door.clone())
        .route("/admin/", door.clone())
        .route("/admin/{*rest}", door)
}
