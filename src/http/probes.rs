//! What supervisors, load balancers and Prometheus ask.

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, Version, header};
use axum::response::IntoResponse;
use axum::routing::get;

use super::client::ClientAddress;
use super::extract::By;
use crate::app::App;
use crate::error::Result;
use crate::operations::metrics;
use crate::settings::Settings;
use crate::tenancy::Operator;
use crate::transport::{has_public_url, is_public_address};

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
    ClientAddress(client): ClientAddress,
    version: Version,
    headers: HeaderMap,
    by: Result<By<Operator>>,
) -> Result<impl IntoResponse> {
    let is_private = !is_public_address(client) && !hides_its_client(&app.settings, version, &headers);
    let operator = match by {
        Err(_) if is_private && !headers.contains_key(header::AUTHORIZATION) => None,
        by => Some(by?.0),
    };
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::text(&app, operator.as_ref()).await?))
}

/// Whether it seems to have come through a proxy that does not say for whom: it asks for the public
/// host, or speaks HTTP/1.0 as a bare `proxy_pass` may.
fn hides_its_client(settings: &Settings, version: Version, headers: &HeaderMap) -> bool {
    let asked = headers.get(header::HOST).and_then(|host| host.to_str().ok()?.split(':').next());
    let public = settings.public_url.as_ref().filter(|_| has_public_url(settings)).and_then(|url| url.host_str());
    let is_proxied = public.is_some_and(|public| {
        version == Version::HTTP_10 || asked.is_some_and(|asked| asked.eq_ignore_ascii_case(public))
    });
    is_proxied && !headers.contains_key("x-forwarded-for")
}
