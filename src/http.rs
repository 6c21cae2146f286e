//! The HTTP doors. A handler parses, calls one feature and words its answer; none has SQL or rules.

mod admin;
mod api;
mod client;
mod extract;
mod hooks;
mod problem;
mod public;
mod resend;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower_http::catch_panic::CatchPanicLayer;

use crate::app::App;
use crate::error::{Error, Result};

/// Serves until `closing` is cancelled and the requests under way are answered.
pub async fn serve(app: App, listener: TcpListener, closing: CancellationToken) {
    let router = Router::new()
        .route("/healthz", get(health))
        .merge(admin::router())
        .merge(api::router())
        .merge(hooks::router())
        .merge(public::router())
        .nest("/resend", resend::router())
        .fallback(async || Error::NotFound("page"))
        .method_not_allowed_fallback(problem::wrong_method)
        .layer(CatchPanicLayer::custom(|_| Error::internal(anyhow::anyhow!("a handler panicked")).into_response()))
        .with_state(app);
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    if let Err(error) = axum::serve(listener, router.into_make_service_with_connect_info::<std::net::SocketAddr>())
        .with_graceful_shutdown(closing.cancelled_owned())
        .await
    {
        tracing::error!(%error, "the HTTP server has stopped");
    }
}

async fn health(State(app): State<App>) -> Result<&'static str> {
    app.store.ping().await.map(|()| "ok\n")
}
