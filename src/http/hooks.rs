//! Where providers post their events. Each status is chosen for what it makes that provider do.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;

use super::extract::{Path, whole_body};
use crate::app::App;
use crate::error::Result;
use crate::feedback::providers::{self, Hook, Refusal};
use crate::ids::AccountId;
use crate::tenancy::accounts::Provider;

/// SendGrid's batches, which are the largest, have about 768 KB.
const MAX_BODY: u64 = 2 << 20;

pub fn router() -> Router<App> {
    Router::new().route("/hooks/{account}", post(take))
}

async fn take(State(app): State<App>, Path(account): Path<AccountId>, request: Request) -> Result<Response> {
    let headers = request.headers().clone();
    let body = whole_body(request, MAX_BODY).await?;
    Ok(match providers::take(&app, Hook { account, headers: &headers, body: &body }).await {
        Ok(()) => StatusCode::OK.into_response(),
        // Not 403, after which Postmark gives up, nor 406, after which Mailgun does.
        Err(Refusal::Unproven(cause)) => {
            tracing::warn!(%account, cause, "an event is refused");
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"events\"")], cause).into_response()
        }
        Err(Refusal::Malformed(Provider::Mailgun)) => {
            (StatusCode::NOT_ACCEPTABLE, "it is not a signed event").into_response()
        }
        Err(Refusal::Malformed(_)) => {
            (StatusCode::BAD_REQUEST, "it is not an SNS message; turn raw message delivery off").into_response()
        }
        // Every provider tries again after a 5xx.
        Err(Refusal::Failed(error)) => return Err(error),
    })
}
