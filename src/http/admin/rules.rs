//! Rules, which turn events into mail.

use std::time::Duration;

use super::prelude::*;
use crate::ids::RuleId;
use crate::messages::rules::{self, Rule};

pub fn routes() -> Router {
    Router::new()
        .route("/rules", get(list).post(create))
        .route("/rules/{id}", get(edit).post(replace))
        .route("/rules/{id}/delete", post(delete))
}

fn delay(rule: &Rule) -> Option<String> {
    let delay = Duration::from_secs(rule.delay_seconds.unsigned_abs());
    (!delay.is_zero()).then(|| humantime::format_duration(delay).to_string())
}

async fn list(page: Page, By(by): By<Viewer>) -> Shown {
    let (rules, templates) = (rules::list(&by, &page.paging()).await?, super::templates::choices(&by).await?);
    show!(page, "Rules", "admin/rules/list.html", rules: List<Rule>, templates: Choices)
}

async fn edit(page: Page, By(by): By<Viewer>, Path(id): Path<RuleId>) -> Shown {
    let rule = rules::get(&by, id).await?;
    let (title, templates) = (format!("On {}", rule.event_type), super::templates::choices(&by).await?);
    show!(page.under("/admin/rules", "Rules"), title, "admin/rules/edit.html", rule: Rule, templates: Choices)
}

async fn create(By(by): By<Editor>, form: Form) -> Result<Done> {
    rules::save(&by, None, form.read()?).await.map(|_| Done::say("The rule is added."))
}

async fn replace(By(by): By<Editor>, Path(id): Path<RuleId>, form: Form) -> Result<Done> {
    rules::save(&by, Some(id), form.read()?).await.map(|_| Done::say("The rule is saved.").to("/admin/rules"))
}

async fn delete(By(by): By<Editor>, Path(id): Path<RuleId>) -> Result<Done> {
    rules::delete(&by, id).await.map(|()| Done::say("The rule is deleted.").to("/admin/rules"))
}
