//! For those who run the server: its organisations, and its health across them.

use std::sync::Arc;

use super::organisation::{invite, key_to_keep};
use super::prelude::*;
use crate::identity::resets;
use crate::ids::OrganisationId;
use crate::insight::health::{self, Health, Pool};
use crate::operations::hold;
use crate::page::Paging;
use crate::tenancy::domains::{self, Domain};
use crate::tenancy::hosts::{self, HostCap};
use crate::tenancy::keys;
use crate::tenancy::members::{self, Member};
use crate::tenancy::organisations::{self, Organisation};

pub fn routes() -> Router {
    Router::new()
        .route("/organisations", get(list).post(create))
        .route("/organisations/rescue", post(rescue))
        .route("/organisations/{id}", get(one).post(edit))
        .route("/organisations/{id}/standing", post(edit))
        .route("/organisations/{id}/members", post(add_member))
        .route("/organisations/{id}/domains", post(grant_domain))
        .route("/organisations/{id}/keys", post(create_key))
        .route("/health", get(health))
        .route("/health/pause", post(pause))
        .route("/health/resume", post(resume))
        .route("/health/hosts", post(cap_host))
}

async fn list(page: Page, By(by): By<Operator>) -> Shown {
    let organisations = organisations::list(&by, &page.paging()).await?;
    show!(page, "Organisations", "admin/operator/organisations.html", organisations: List<Organisation>)
}

async fn create(By(by): By<Operator>, form: Form) -> Result<Done> {
    let id = organisations::create(&by, form.read()?).await?.id;
    let done = match members::list_for(&by, id, &Paging::default()).await?.data.first() {
        Some(owner) => invite(&by, owner.id).await?,
        None => Done::say("The organisation is made."),
    };
    Ok(done.to(format!("/admin/organisations/{id}")))
}

async fn one(page: Page, By(by): By<Operator>, Path(id): Path<OrganisationId>) -> Shown {
    let (organisation, all) = (organisations::get(&by, id).await?, Paging::new(1000, None));
    let (members, domains) = (members::list_for(&by, id, &all).await?.data, domains::list(&by, id, &all).await?.data);
    show!(
        page.under("/admin/organisations", "Organisations"),
        organisation.branding.name,
        "admin/operator/organisation.html",
        organisation: Organisation,
        members: Vec<Member>,
        domains: Vec<Domain>,
    )
}

async fn edit(By(by): By<Operator>, Path(id): Path<OrganisationId>, form: Form) -> Result<Done> {
    organisations::edit(&by, id, form.read()?).await.map(|_| Done::say("The organisation is saved."))
}

async fn add_member(By(by): By<Operator>, Path(id): Path<OrganisationId>, form: Form) -> Result<Done> {
    invite(&by, members::add_for(&by, id, form.read()?).await?.id).await
}

async fn grant_domain(By(by): By<Operator>, Path(id): Path<OrganisationId>, form: Form) -> Result<Done> {
    let domain = domains::add(&by, id, form.read()?).await?;
    Ok(Done::say(format!("{} is {}.", domain.name, if domain.granted { "granted" } else { "no longer granted" })))
}

async fn create_key(By(by): By<Operator>, Path(id): Path<OrganisationId>, form: Form) -> Result<Done> {
    keys::create_for(&by, id, form.read()?).await.map(key_to_keep)
}

async fn rescue(By(by): By<Operator>, form: Form) -> Result<Done> {
    let text = "Whoever opens it chooses that person's password, and their two-step sign-in is turned off. It works for a day.";
    Ok(Done::reveal("The link is ready", text, resets::rescue(&by, &form.field("email")?).await?))
}

async fn health(mut page: Page, By(by): By<Operator>) -> Shown {
    let (health, caps) = (page.figures(health::across(&by).await?), hosts::list(&by).await?);
    page.live = true;
    let pools = health::pools(&by).await?;
    show!(page, "Health", "admin/operator/health.html", health: Option<Arc<Health>>, caps: Vec<HostCap>, pools: Vec<Pool>)
}

async fn pause(By(by): By<Operator>) -> Result<Done> {
    hold::pause(&by).await.map(|_| Done::default())
}

async fn resume(By(by): By<Operator>, form: Form) -> Result<Done> {
    hold::resume(&by, form.read()?).await.map(|_| Done::say("Sending goes on."))
}

async fn cap_host(By(by): By<Operator>, form: Form) -> Result<Done> {
    let cap = hosts::set(&by, form.read()?).await?;
    Ok(Done::say(format!(
        "The limit on {} is {}.",
        cap.host,
        if cap.max_connections.is_some() { "set" } else { "lifted" }
    )))
}
