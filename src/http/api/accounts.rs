//! Sending accounts.

use utoipa_axum::routes;

use super::{Made, Reply, Routes, created, reply};
use crate::http::extract::{By, Json, Path, Query};
use crate::ids::AccountId;
use crate::page::{Page, Paging};
use crate::tenancy::accounts::{self, AccountFields, AccountView};
use crate::tenancy::{Manager, Viewer};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(create, list)).routes(routes!(get, edit))
}

/// Add a sending account
#[utoipa::path(post, path = "/accounts", responses((status = 201, body = AccountView)))]
async fn create(By(by): By<Manager>, Json(fields): Json<AccountFields>) -> Made<AccountView> {
    created(accounts::create(&by, fields).await)
}

/// List the organisation's accounts and the shared ones
#[utoipa::path(get, path = "/accounts", params(Paging), responses((status = 200, body = Page<AccountView>)))]
async fn list(By(by): By<Viewer>, Query(paging): Query<Paging>) -> Reply<Page<AccountView>> {
    reply(accounts::list(&by, &paging).await)
}

/// See an account's state
#[utoipa::path(get, path = "/accounts/{id}", responses((status = 200, body = AccountView)))]
async fn get(By(by): By<Viewer>, Path(id): Path<AccountId>) -> Reply<AccountView> {
    reply(accounts::get(&by, id).await)
}

/// Change an account
///
/// A new URL ends a pause at once. Any other change has a paused account probed.
#[utoipa::path(patch, path = "/accounts/{id}", responses((status = 200, body = AccountView)))]
async fn edit(By(by): By<Manager>, Path(id): Path<AccountId>, Json(fields): Json<AccountFields>) -> Reply<AccountView> {
    reply(accounts::edit(&by, id, fields).await)
}
