//! The HTTP doors. A handler parses, calls one feature and words its answer; none has SQL or rules.

mod admin;
mod answers;
mod api;
mod client;
mod extract;
mod hooks;
mod listener;
mod probes;
mod problem;
mod public;
mod resend;

use axum::Router;
use axum::response::IntoResponse;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower_http::catch_panic::CatchPanicLayer;

use crate::app::App;
use crate::error::Error;

/// Serves until `closing` is cancelled and the requests under way are answered.
pub async fn serve(app: App, listener: TcpListener, closing: CancellationToken) {
    let router = Router::new()
        .merge(probes::router())
        .merge(admin::router())
        .merge(api::router())
        .merge(hooks::router())
        .merge(public::router())
        .nest("/resend", resend::router())
        .fallback(async || Error::NotFound("page"))
        .method_not_allowed_fallback(problem::wrong_method)
        .layer(CatchPanicLayer::custom(|_| Error::internal(anyhow::anyhow!("a handler panicked")).into_response()))
        .with_state(app.clone());
    listener::serve(app, router, listener, closing).await;
}
