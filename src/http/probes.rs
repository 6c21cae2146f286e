//! What supervisors, load balancers and Prometheus ask.

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use axum::routing::get;

use super::client::Client;
use super::extract::By;
use crate::app::App;
use crate::error::Result;
use crate::operations::metrics;
use crate::tenancy::Operator;

pub fn router() -> Router<App> {
    Router::new()
        .route("/livez", get(async || "ok\n"))
        .route("/healthz", get(readiness))
        .route("/metrics", get(read_metrics))
}

async fn readiness(State(app): State<App>) -> Result<&'static str> {
    app.store.check_health().await.map(|()| "ok\n")
}

/// The totals need no key from a private network. They show how much is sent, so from elsewhere they do.
async fn read_metrics(
    State(app): State<App>,
    client: Client,
    headers: HeaderMap,
    by: Result<By<Operator>>,
) -> Result<impl IntoResponse> {
    let operator = match by {
        Err(_) if client.is_private() && !headers.contains_key(header::AUTHORIZATION) => None,
        by => Some(by?.0),
    };
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::text(&app, operator.as_ref()).await?))
}
