//! Message templates, with their languages and versions.
//!
//! A name can hold any character, so it travels in the query and not in the path.

use std::collections::{BTreeMap, BTreeSet};

use axum::response::IntoResponse;
use serde::Deserialize;

use super::prelude::*;
use super::preview::previewed;
use crate::mail::Locale;
use crate::mail::template::Texts;
use crate::page::Paging;
use crate::templates::{self, Preview, Template, TemplateHead, Which, sample};

pub fn routes() -> Router {
    Router::new()
        .route("/templates", get(list).post(save))
        .route("/templates/edit", get(edit))
        .route("/templates/preview", post(preview))
        .route("/templates/delete", post(delete))
}

pub(super) async fn choices(by: &Viewer) -> Result<Choices> {
    let names: BTreeSet<_> = templates::list(by).await?.data.into_iter().map(|head| head.name).collect();
    Ok(names.into_iter().map(|name| (name.clone(), name)).collect())
}

fn link(name: &str, locale: &Locale) -> String {
    let query = serde_urlencoded::to_string([("name", name), ("locale", locale.as_str())]).unwrap_or_default();
    format!("/admin/templates/edit?{query}")
}

/// For each name, the languages that are in use: an organisation's own hide the platform's, and those the built-in.
async fn in_use(by: &Viewer) -> Result<BTreeMap<String, Vec<TemplateHead>>> {
    let mut names: BTreeMap<String, Vec<TemplateHead>> = BTreeMap::new();
    let mut heads = templates::list(by).await?.data;
    heads.sort_by_key(TemplateHead::remoteness);
    for head in heads {
        let known = names.entry(head.name.clone()).or_default();
        if known.first().is_none_or(|first| first.remoteness() == head.remoteness()) {
            known.push(head);
        }
    }
    Ok(names)
}

async fn list(page: Page, By(by): By<Viewer>) -> Shown {
    let mut names: Vec<_> = in_use(&by).await?.into_values().collect();
    names.sort_by_key(|heads| heads.first().map(TemplateHead::remoteness));
    show!(page, "Templates", "admin/templates/list.html", names: Vec<Vec<TemplateHead>>)
}

#[derive(Deserialize)]
struct Wanted {
    name: Option<String>,
    locale: Option<Locale>,
    version: Option<String>,
}

async fn edit(page: Page, By(by): By<Viewer>) -> Shown {
    let Wanted { name, locale, version } = page.query.read()?;
    let (mut template, mut versions, mut languages) = (None, Vec::new(), Vec::new());
    if let Some(name) = &name {
        let newest = templates::get(&by, name, Which { locale }).await?;
        let which = Which { locale: Some(newest.head.locale.clone()) };
        versions = templates::versions(&by, name, which, &Paging::new(20, None)).await?.data;
        let older = versions.iter().find(|older| Some(older.head.version.to_string()) == version);
        template = Some(older.cloned().unwrap_or(newest));
        languages = in_use(&by).await?.remove(name).unwrap_or_default();
    }
    let data = format!("{:#}", sample::data(name.as_deref().unwrap_or_default()));
    show!(
        page.under("/admin/templates", "Templates"),
        name.unwrap_or("New template".into()),
        "admin/templates/edit.html",
        template: Option<Template>,
        versions: Vec<Template>,
        languages: Vec<TemplateHead>,
        data: String,
    )
}

async fn preview(By(by): By<Viewer>, form: Form) -> Result<impl IntoResponse> {
    let rendered = async {
        let text = |name| form.get(name).map(String::from);
        let draft = Texts {
            subject: text("subject").unwrap_or_default(),
            html: text("html").unwrap_or_default(),
            text: text("text"),
        };
        let data = serde_json::from_str(form.get("_data").unwrap_or("{}"));
        let data = data.map_err(|error| Error::invalid("sample_data", error))?;
        let (data, kind, locale) = (sample::completed(&draft, data).await?, form.field("kind")?, form.field("locale")?);
        templates::preview(&by, Preview { template: None, draft: Some(draft), kind, locale, data: Some(data) }).await
    };
    previewed(rendered.await)
}

async fn save(By(by): By<Editor>, form: Form) -> Result<Done> {
    let TemplateHead { name, locale, version, .. } = templates::save(&by, form.read()?).await?.head;
    Ok(Done::say(format!("Saved as version {version}.")).to(link(&name, &locale)))
}

async fn delete(By(by): By<Editor>, form: Form) -> Result<Done> {
    templates::delete(&by, &form.field::<String>("name")?, form.read()?).await?;
    Ok(Done::say("The template is deleted.").to("/admin/templates"))
}
