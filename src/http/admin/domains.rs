//! Domains, with the DNS records to copy and what the last look at them found.

use super::prelude::*;
use crate::ids::DomainId;
use crate::tenancy::domains::{self, Domain};

pub fn routes() -> Router {
    Router::new()
        .route("/domains", get(list).post(add))
        .route("/domains/{id}", get(one))
        .route("/domains/{id}/check", post(check))
        .route("/domains/{id}/remove", post(remove))
}

async fn list(page: Page, By(by): By<Viewer>) -> Shown {
    let domains = domains::list(&by, by.organisation, &page.paging()).await?;
    show!(page, "Domains", "admin/sending/domains.html", domains: List<Domain>)
}

async fn add(By(by): By<Manager>, form: Form) -> Result<Done> {
    let id = domains::add(&by, by.organisation, form.read()?).await?.id;
    Ok(Done::say("Now put these records in your DNS.").to(format!("/admin/domains/{id}")))
}

async fn one(page: Page, By(by): By<Viewer>, Path(id): Path<DomainId>) -> Shown {
    let domain = domains::get(&by, id).await?;
    show!(page.under("/admin/domains", "Domains"), domain.name, "admin/sending/domain.html", domain: Domain)
}

async fn check(By(by): By<Manager>, Path(id): Path<DomainId>) -> Result<Done> {
    Ok(Done::say(match domains::check(&by, id).await?.verified {
        true => "The domain is verified.",
        false => "Its key was not found yet. A change to DNS can take an hour to show.",
    }))
}

async fn remove(By(by): By<Manager>, Path(id): Path<DomainId>) -> Result<Done> {
    domains::remove(&by, id).await.map(|()| Done::say("The domain is removed.").to("/admin/domains"))
}
