//! Outgoing webhooks, with the log of their calls.

use std::sync::Arc;

use super::prelude::*;
use crate::ids::WebhookId;
use crate::insight::recount::{Effort, recounted};
use crate::tenancy::{Right, Tenant};
use crate::webhooks::calls::{self, Call, CallFilter};
use crate::webhooks::{self, Topic, Webhook};

pub fn routes() -> Router {
    Router::new()
        .route("/webhooks", get(list).post(create))
        .route("/webhooks/{id}", get(one).post(edit))
        .route("/webhooks/{id}/replay", post(replay))
        .route("/webhooks/{id}/delete", post(delete))
}

fn topics() -> Choices {
    Topic::ALL.iter().map(|topic| (topic.word(), topic.word())).collect()
}

async fn list(page: Page, By(by): By<Manager>) -> Shown {
    let webhooks = webhooks::list(&by, &page.paging()).await?;
    show!(page, "Webhooks", "admin/sending/webhooks.html", webhooks: List<Webhook>, topics: Choices = topics())
}

async fn create(By(by): By<Manager>, form: Form) -> Result<Done> {
    let Webhook { id, secret, .. } = webhooks::create(&by, form.read()?).await?;
    let text = "Any Standard Webhooks library checks calls with it. Copy it now: it is not shown again.";
    Ok(Done::reveal("The webhook's secret", text, secret.unwrap_or_default()).to(format!("/admin/webhooks/{id}")))
}

async fn one(mut page: Page, By(by): By<Manager>, Path(id): Path<WebhookId>) -> Shown {
    let (webhook, filter, paging) =
        (webhooks::get(&by, id).await?, page.filter::<CallFilter>().unwrap_or_default(), page.paging_by(20));
    let manager = Manager::of(Tenant::clone(&by))?;
    let found =
        recounted(
            &by,
            Effort::Short,
            page.url(),
            move |_| async move { calls::list(&manager, id, filter, &paging).await },
        );
    let calls = page.figures(found.await?);
    page.live |= calls.as_ref().is_some_and(|calls| calls.data.iter().any(|call| call.attempts.is_empty()));
    show!(
        page.under("/admin/webhooks", "Webhooks"),
        "Webhook",
        "admin/sending/webhook.html",
        webhook: Webhook,
        calls: Option<Arc<List<Call>>>,
        topics: Choices = topics(),
    )
}

/// The URL is shown without its password, so it is saved only if it was changed.
async fn edit(By(by): By<Manager>, Path(id): Path<WebhookId>, form: Form) -> Result<Done> {
    let changes = form.changes(&webhooks::get(&by, id).await?)?;
    webhooks::edit(&by, id, super::form::read(&changes)?).await.map(|_| Done::say("The webhook is saved."))
}

async fn replay(By(by): By<Manager>, Path(id): Path<WebhookId>, form: Form) -> Result<Done> {
    let count = calls::replay(&by, id, form.read()?).await?.replayed as usize;
    Ok(Done::say(format!("{} will be made again.", count.of("call"))))
}

async fn delete(By(by): By<Manager>, Path(id): Path<WebhookId>) -> Result<Done> {
    webhooks::delete(&by, id).await.map(|()| Done::say("The webhook is deleted.").to("/admin/webhooks"))
}
