//! The whole server, for operators.

use utoipa_axum::routes;

use super::{Reply, Routes, reply};
use crate::http::extract::{By, Json};
use crate::operations::hold::{self, Resuming, Sending};
use crate::tenancy::Operator;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(state)).routes(routes!(pause)).routes(routes!(resume))
}

/// See whether sending is paused, and what a restore holds back (operators)
#[utoipa::path(get, path = "/sending", responses((status = 200, body = Sending)))]
async fn state(By(by): By<Operator>) -> Reply<Sending> {
    reply(hold::state(&by.store).await)
}

/// Stop all sending, on every node (operators)
#[utoipa::path(post, path = "/sending/pause", responses((status = 200, body = Sending)))]
async fn pause(By(by): By<Operator>) -> Reply<Sending> {
    reply(hold::pause(&by).await)
}

/// Let sending go on (operators)
#[utoipa::path(post, path = "/sending/resume", responses((status = 200, body = Sending)))]
async fn resume(By(by): By<Operator>, Json(resuming): Json<Resuming>) -> Reply<Sending> {
    reply(hold::resume(&by, resuming).await)
}
