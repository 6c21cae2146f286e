//! Newsletters: the list of them, and each one's issues, sign-up form and settings.

use std::sync::Arc;

use futures_util::future::try_join_all;

use super::prelude::*;
use crate::ids::NewsletterId;
use crate::insight::figures;
use crate::newsletters::issues::{self, Issue};
use crate::newsletters::report::Report;
use crate::newsletters::{self, Newsletter, SignUpForm};
use crate::page::Paging;
use crate::tenancy::accounts;

pub fn routes() -> Router {
    Router::new()
        .route("/newsletters", get(list).post(create))
        .route("/newsletters/{id}", get(home))
        .route("/newsletters/{id}/form", get(sign_up_form))
        .route("/newsletters/{id}/settings", get(settings).post(edit))
}

pub(super) async fn account_choices(by: &Viewer) -> Result<Choices> {
    let accounts = accounts::list(by, &Paging::default()).await?.data;
    Ok(accounts.into_iter().map(|account| (account.id.to_string(), account.name)).collect())
}

/// For a page that is one of a newsletter's tabs.
pub(super) async fn tab(page: Page, by: &Viewer, id: NewsletterId) -> Result<(Page, Newsletter)> {
    Ok((page.under("/admin/newsletters", "Newsletters"), newsletters::get(by, id).await?))
}

/// For a page about something in one of those tabs.
pub(super) async fn below(page: Page, by: &Viewer, id: NewsletterId, tab: &str) -> Result<(Page, Newsletter)> {
    let newsletter = newsletters::get(by, id).await?;
    Ok((page.under(format!("/admin/newsletters/{id}{tab}"), &newsletter.name), newsletter))
}

async fn list(mut page: Page, By(by): By<Viewer>) -> Shown {
    let list = newsletters::list(&by, &page.paging()).await?;
    let sizes = try_join_all(list.data.iter().map(|newsletter| figures::active_readers(&by, newsletter.id))).await?;
    let list = page.with_figures(list, sizes);
    show!(page, "Newsletters", "admin/newsletters/list.html", list: List<(Newsletter, Option<Arc<i64>>)>)
}

async fn create(By(by): By<Editor>, form: Form) -> Result<Done> {
    let id = newsletters::create(&by, form.read()?).await?.id;
    Ok(Done::say("The newsletter is ready for readers.").to(format!("/admin/newsletters/{id}/imports")))
}

async fn home(page: Page, By(by): By<Viewer>, Path(id): Path<NewsletterId>) -> Shown {
    let (mut page, newsletter) = tab(page, &by, id).await?;
    let list = issues::list_uncounted(&by, id, &page.paging_by(20)).await?;
    let reports = try_join_all(list.data.iter().map(|issue| figures::report(&by, issue))).await?;
    page.live |= list.data.iter().any(|issue| issue.status.is("sending"));
    let list = page.with_figures(list, reports);
    show!(
        page,
        newsletter.name,
        "admin/newsletters/issues.html",
        newsletter: Newsletter,
        issues: List<(Issue, Option<Arc<Report>>)> = list,
    )
}

async fn sign_up_form(page: Page, By(by): By<Viewer>, Path(id): Path<NewsletterId>) -> Shown {
    let ((page, newsletter), form) = (tab(page, &by, id).await?, newsletters::form(&by, id).await?);
    show!(page, newsletter.name, "admin/newsletters/form.html", newsletter: Newsletter, form: SignUpForm)
}

async fn settings(page: Page, By(by): By<Viewer>, Path(id): Path<NewsletterId>) -> Shown {
    let ((page, newsletter), accounts) = (tab(page, &by, id).await?, account_choices(&by).await?);
    show!(page, newsletter.name, "admin/newsletters/settings.html", newsletter: Newsletter, accounts: Choices)
}

async fn edit(By(by): By<Editor>, Path(id): Path<NewsletterId>, form: Form) -> Result<Done> {
    newsletters::edit(&by, id, form.read()?).await.map(|_| Done::say("The settings are saved."))
}
