//! Sending accounts, the domains that may be sent from, and limits on hosts.

use axum::http::StatusCode;
use utoipa_axum::routes;

use super::{Made, Reply, Routes, created, no_content, reply};
use crate::error::Result;
use crate::http::extract::{By, Json, Path, Query};
use crate::ids::{AccountId, DomainId, OrganisationId};
use crate::page::{Page, Paging};
use crate::queue::{self, PoolState};
use crate::tenancy::accounts::trial::{self, Trial, TrialFields};
use crate::tenancy::accounts::{self, AccountFields, AccountView};
use crate::tenancy::domains::{self, Domain, NewDomain};
use crate::tenancy::hosts::{self, HostCap, NewHostCap};
use crate::tenancy::{Manager, Operator, Viewer};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create, list))
        .routes(routes!(get, edit))
        .routes(routes!(add_domain, list_domains))
        .routes(routes!(test))
        .routes(routes!(get_domain, remove_domain))
        .routes(routes!(check_domain))
        .routes(routes!(cap_host, list_hosts))
        .routes(routes!(pools))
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

/// Try an account, and read the conversation
#[utoipa::path(post, path = "/accounts/{id}/test", responses((status = 200, body = Trial)))]
async fn test(By(by): By<Manager>, Path(id): Path<AccountId>, Json(fields): Json<TrialFields>) -> Reply<Trial> {
    reply(trial::test(&by, id, fields).await)
}

/// Add a domain, or as an operator grant one
#[utoipa::path(post, path = "/organisations/{id}/domains", responses((status = 201, body = Domain)))]
async fn add_domain(By(by): By<Manager>, Path(id): Path<OrganisationId>, Json(new): Json<NewDomain>) -> Made<Domain> {
    created(domains::add(&by, id, new).await)
}

/// List an organisation's domains
#[utoipa::path(get, path = "/organisations/{id}/domains", params(Paging), responses((status = 200, body = Page<Domain>)))]
async fn list_domains(
    By(by): By<Viewer>,
    Path(id): Path<OrganisationId>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Domain>> {
    reply(domains::list(&by, id, &paging).await)
}

/// See a domain, with the records to put in DNS
#[utoipa::path(get, path = "/domains/{id}", responses((status = 200, body = Domain)))]
async fn get_domain(By(by): By<Viewer>, Path(id): Path<DomainId>) -> Reply<Domain> {
    reply(domains::get(&by, id).await)
}

/// Look a domain's records up now
#[utoipa::path(post, path = "/domains/{id}/check", responses((status = 200, body = Domain)))]
async fn check_domain(By(by): By<Manager>, Path(id): Path<DomainId>) -> Reply<Domain> {
    reply(domains::check(&by, id).await)
}

/// Remove a domain
#[utoipa::path(delete, path = "/domains/{id}", responses((status = 204)))]
async fn remove_domain(By(by): By<Manager>, Path(id): Path<DomainId>) -> Result<StatusCode> {
    no_content(domains::remove(&by, id).await)
}

/// Limit the connections of all accounts to one host (operators)
#[utoipa::path(post, path = "/hosts", responses((status = 200, body = HostCap)))]
async fn cap_host(By(by): By<Operator>, Json(new): Json<NewHostCap>) -> Reply<HostCap> {
    reply(hosts::set(&by, new).await)
}

/// List the hosts that have a limit (operators)
#[utoipa::path(get, path = "/hosts", params(Paging), responses((status = 200, body = Page<HostCap>)))]
async fn list_hosts(By(by): By<Operator>, Query(paging): Query<Paging>) -> Reply<Page<HostCap>> {
    reply(paging.cut(hosts::list(&by).await?))
}

/// See this node's connections to each account (operators)
#[utoipa::path(get, path = "/pools", params(Paging), responses((status = 200, body = Page<PoolState>)))]
async fn pools(By(by): By<Operator>, Query(paging): Query<Paging>) -> Reply<Page<PoolState>> {
    reply(paging.cut(queue::pools(&by)))
}
