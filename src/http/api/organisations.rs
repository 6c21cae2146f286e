//! Organisations, their keys, their members and their audit trail.

use axum::http::StatusCode;
use utoipa_axum::routes;

use super::{Made, Reply, Routes, created, no_content, reply};
use crate::error::Result;
use crate::http::extract::{By, Json, Path, Query};
use crate::identity::invitations;
use crate::ids::{KeyId, MemberId, OrganisationId};
use crate::page::{Page, Paging};
use crate::tenancy::audit::{self, AuditEntry};
use crate::tenancy::keys::{self, Key, NewKey};
use crate::tenancy::members::{self, Member, MemberEdit, NewMember};
use crate::tenancy::organisations::{self, BrandingEdit, NewOrganisation, Organisation, OrganisationEdit};
use crate::tenancy::{Manager, Operator, Viewer};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create, list))
        .routes(routes!(get, edit))
        .routes(routes!(create_key_for))
        .routes(routes!(own, brand))
        .routes(routes!(create_key, list_keys))
        .routes(routes!(revoke_key))
        .routes(routes!(add_member, list_members))
        .routes(routes!(edit_member, remove_member))
        .routes(routes!(audit_trail))
}

/// Make an organisation (operators)
#[utoipa::path(post, path = "/organisations", responses((status = 201, body = Organisation)))]
async fn create(By(by): By<Operator>, Json(new): Json<NewOrganisation>) -> Made<Organisation> {
    created(organisations::create(&by, new).await)
}

/// List all organisations (operators)
#[utoipa::path(get, path = "/organisations", params(Paging), responses((status = 200, body = Page<Organisation>)))]
async fn list(By(by): By<Operator>, Query(paging): Query<Paging>) -> Reply<Page<Organisation>> {
    reply(organisations::list(&by, &paging).await)
}

/// See an organisation (operators)
#[utoipa::path(get, path = "/organisations/{id}", responses((status = 200, body = Organisation)))]
async fn get(By(by): By<Operator>, Path(id): Path<OrganisationId>) -> Reply<Organisation> {
    reply(organisations::get(&by, id).await)
}

/// Rename, suspend or cap an organisation (operators)
#[utoipa::path(patch, path = "/organisations/{id}", responses((status = 200, body = Organisation)))]
async fn edit(
    By(by): By<Operator>,
    Path(id): Path<OrganisationId>,
    Json(edit): Json<OrganisationEdit>,
) -> Reply<Organisation> {
    reply(organisations::edit(&by, id, edit).await)
}

/// Make a key for any organisation (operators)
#[utoipa::path(post, path = "/organisations/{id}/keys", responses((status = 201, body = Key)))]
async fn create_key_for(By(by): By<Operator>, Path(id): Path<OrganisationId>, Json(new): Json<NewKey>) -> Made<Key> {
    created(keys::create_for(&by, id, new).await)
}

/// See the caller's own organisation
#[utoipa::path(get, path = "/organisation", responses((status = 200, body = Organisation)))]
async fn own(By(by): By<Viewer>) -> Reply<Organisation> {
    reply(organisations::load(&by.store, by.organisation).await)
}

/// Change the caller's branding, locale and usual sender
#[utoipa::path(patch, path = "/organisation", responses((status = 200, body = Organisation)))]
async fn brand(By(by): By<Manager>, Json(edit): Json<BrandingEdit>) -> Reply<Organisation> {
    reply(organisations::edit_branding(&by, edit).await)
}

/// Make a key
#[utoipa::path(post, path = "/keys", responses((status = 201, body = Key)))]
async fn create_key(By(by): By<Manager>, Json(new): Json<NewKey>) -> Made<Key> {
    created(keys::create(&by, new).await)
}

/// List the keys
#[utoipa::path(get, path = "/keys", params(Paging), responses((status = 200, body = Page<Key>)))]
async fn list_keys(By(by): By<Manager>, Query(paging): Query<Paging>) -> Reply<Page<Key>> {
    reply(keys::list(&by, &paging).await)
}

/// Revoke a key
#[utoipa::path(delete, path = "/keys/{id}", responses((status = 200, body = Key)))]
async fn revoke_key(By(by): By<Manager>, Path(id): Path<KeyId>) -> Reply<Key> {
    reply(keys::revoke(&by, id).await)
}

/// Add a member
#[utoipa::path(post, path = "/members", responses((status = 201, body = Member)))]
async fn add_member(By(by): By<Manager>, Json(new): Json<NewMember>) -> Made<Member> {
    created(members::add(&by, new).await)
}

/// List the members
#[utoipa::path(get, path = "/members", params(Paging), responses((status = 200, body = Page<Member>)))]
async fn list_members(By(by): By<Viewer>, Query(paging): Query<Paging>) -> Reply<Page<Member>> {
    reply(members::list(&by, &paging).await)
}

/// Change a member's role
#[utoipa::path(patch, path = "/members/{id}", responses((status = 200, body = Member)))]
async fn edit_member(By(by): By<Manager>, Path(id): Path<MemberId>, Json(edit): Json<MemberEdit>) -> Reply<Member> {
    reply(members::edit(&by, id, edit).await)
}

/// Remove a member
#[utoipa::path(delete, path = "/members/{id}", responses((status = 204)))]
async fn remove_member(By(by): By<Manager>, Path(id): Path<MemberId>) -> Result<StatusCode> {
    no_content(invitations::remove_member(&by, id).await)
}

/// Read who did what, newest first
#[utoipa::path(get, path = "/audit", params(Paging), responses((status = 200, body = Page<AuditEntry>)))]
async fn audit_trail(By(by): By<Viewer>, Query(paging): Query<Paging>) -> Reply<Page<AuditEntry>> {
    reply(audit::list(&by, &paging).await)
}
