//! An organisation's own affairs: its members, keys, branding and audit trail.

use axum::response::IntoResponse;

use super::prelude::*;
use super::preview::previewed;
use crate::identity::invitations;
use crate::ids::{KeyId, MemberId};
use crate::templates::{self, Preview, sample};
use crate::tenancy::audit::{self, AuditEntry};
use crate::tenancy::keys::{self, Key};
use crate::tenancy::members::{self, Member};
use crate::tenancy::organisations::{self, Organisation};

pub fn routes() -> Router {
    Router::new()
        .route("/members", get(list_members).post(add_member))
        .route("/members/{id}", post(change_role))
        .route("/members/{id}/invite", post(invite_again))
        .route("/members/{id}/remove", post(remove_member))
        .route("/keys", get(list_keys).post(create_key))
        .route("/keys/{id}/revoke", post(revoke_key))
        .route("/branding", get(branding).post(edit_branding))
        .route("/branding/preview", get(preview))
        .route("/audit", get(audit_trail))
}

async fn list_members(page: Page, By(by): By<Viewer>) -> Shown {
    let members = members::list(&by, &page.paging()).await?;
    show!(page, "Members", "admin/organisation/members.html", members: List<Member>)
}

pub(super) async fn invite(by: &Manager, id: MemberId) -> Result<Done> {
    let text = "It is being mailed, and you can also pass this link on yourself. It works for seven days.";
    Ok(Done::reveal("The invitation is ready", text, invitations::send(by, id).await?))
}

async fn add_member(By(by): By<Manager>, form: Form) -> Result<Done> {
    invite(&by, members::add(&by, form.read()?).await?.id).await
}

async fn invite_again(By(by): By<Manager>, Path(id): Path<MemberId>) -> Result<Done> {
    invite(&by, id).await
}

async fn change_role(By(by): By<Manager>, Path(id): Path<MemberId>, form: Form) -> Result<Done> {
    let member = members::edit(&by, id, form.read()?).await?;
    Ok(Done::say(format!("{} now has the role {}.", member.email, member.role.word())))
}

async fn remove_member(By(by): By<Manager>, Path(id): Path<MemberId>) -> Result<Done> {
    invitations::remove_member(&by, id).await.map(|()| Done::say("The member is removed."))
}

async fn list_keys(page: Page, By(by): By<Manager>) -> Shown {
    let keys = keys::list(&by, &page.paging()).await?;
    show!(page, "API keys", "admin/organisation/keys.html", keys: List<Key>)
}

pub(super) fn key_to_keep(key: Key) -> Done {
    Done::reveal(
        "The new key",
        "Copy it now. Only its hash is kept, so it cannot be shown again.",
        key.key.unwrap_or_default(),
    )
}

async fn create_key(By(by): By<Manager>, form: Form) -> Result<Done> {
    keys::create(&by, form.read()?).await.map(key_to_keep)
}

async fn revoke_key(By(by): By<Manager>, Path(id): Path<KeyId>) -> Result<Done> {
    keys::revoke(&by, id).await.map(|_| Done::say("The key is revoked."))
}

async fn branding(page: Page, By(by): By<Viewer>) -> Shown {
    let organisation = organisations::load(&by.store, by.organisation).await?;
    show!(page, "Branding", "admin/organisation/branding.html", organisation: Organisation)
}

async fn edit_branding(By(by): By<Manager>, form: Form) -> Result<Done> {
    organisations::edit_branding(&by, form.read()?).await.map(|_| Done::say("The branding is saved."))
}

async fn preview(By(by): By<Viewer>) -> Result<impl IntoResponse> {
    let (template, data) =
        ("invoice_sent".to_string().try_into().ok(), sample::data("invoice_sent").as_object().cloned());
    previewed(templates::preview(&by, Preview { template, draft: None, kind: None, locale: None, data }).await)
}

/// The page of what a line in the trail is about, for the kinds that have one.
fn page_of(entry: &AuditEntry) -> Option<String> {
    let area = match entry.action.split_once('.')? {
        (_, "delete" | "erase" | "remove") => return None,
        ("subscriber", "change_many") | ("newsletter", _) => "newsletters",
        ("subscriber", _) => "readers",
        ("issue", _) => "issues",
        ("message", _) => "messages",
        ("import", _) => "imports",
        ("segment", _) => "segments",
        ("rule", _) => "rules",
        _ => return None,
    };
    Some(format!("/admin/{area}/{}", entry.subject))
}

fn subject(entry: &AuditEntry) -> String {
    entry.subject.parse::<i64>().map_or(entry.subject.clone(), |id| format!("No. {id}"))
}

async fn audit_trail(page: Page, By(by): By<Viewer>) -> Shown {
    let entries = audit::list(&by, &page.paging()).await?;
    show!(page, "Audit trail", "admin/organisation/audit.html", entries: List<AuditEntry>)
}
