//! Templates, and the rules that use them.

use axum::http::StatusCode;
use utoipa_axum::routes;

use super::{Made, Reply, Routes, created, no_content, reply};
use crate::error::Result;
use crate::http::extract::{By, Json, Path, Query};
use crate::ids::RuleId;
use crate::mail::template::Texts;
use crate::messages::rules::{self, Rule, RuleFields};
use crate::page::{Page, Paging};
use crate::templates::{self, NewTemplate, Preview, Template, TemplateHead, Which};
use crate::tenancy::{Editor, Viewer};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(save, list))
        .routes(routes!(get, delete))
        .routes(routes!(versions))
        .routes(routes!(preview))
        .routes(routes!(create_rule, list_rules))
        .routes(routes!(replace_rule, delete_rule))
}

/// Save a template, or a new version of one
#[utoipa::path(post, path = "/templates", responses((status = 201, body = Template)))]
async fn save(By(by): By<Editor>, Json(new): Json<NewTemplate>) -> Made<Template> {
    created(templates::save(&by, new).await)
}

/// List the templates that can be used, built-in ones among them
#[utoipa::path(get, path = "/templates", params(Paging), responses((status = 200, body = Page<TemplateHead>)))]
async fn list(By(by): By<Viewer>, Query(paging): Query<Paging>) -> Reply<Page<TemplateHead>> {
    reply(paging.cut(templates::list(&by).await?.data))
}

/// See the template that a name and locale lead to
#[utoipa::path(get, path = "/templates/{name}", params(Which), responses((status = 200, body = Template)))]
async fn get(By(by): By<Viewer>, Path(name): Path<String>, Query(which): Query<Which>) -> Reply<Template> {
    reply(templates::get(&by, &name, which).await)
}

/// Delete a template in one locale, with all its versions
#[utoipa::path(delete, path = "/templates/{name}", params(Which), responses((status = 204)))]
async fn delete(By(by): By<Editor>, Path(name): Path<String>, Query(which): Query<Which>) -> Result<StatusCode> {
    no_content(templates::delete(&by, &name, which).await)
}

/// List a template's versions, newest first
#[utoipa::path(get, path = "/templates/{name}/versions", params(Which, Paging), responses((status = 200, body = Page<Template>)))]
async fn versions(
    By(by): By<Viewer>,
    Path(name): Path<String>,
    Query(which): Query<Which>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Template>> {
    reply(templates::versions(&by, &name, which, &paging).await)
}

/// Render a template or a draft, and send nothing
#[utoipa::path(post, path = "/previews", responses((status = 200, body = Texts)))]
async fn preview(By(by): By<Viewer>, Json(preview): Json<Preview>) -> Reply<Texts> {
    reply(templates::preview(&by, preview).await)
}

/// Make a rule
#[utoipa::path(post, path = "/rules", responses((status = 201, body = Rule)))]
async fn create_rule(By(by): By<Editor>, Json(fields): Json<RuleFields>) -> Made<Rule> {
    created(rules::save(&by, None, fields).await)
}

/// List the organisation's own rules
#[utoipa::path(get, path = "/rules", params(Paging), responses((status = 200, body = Page<Rule>)))]
async fn list_rules(By(by): By<Viewer>, Query(paging): Query<Paging>) -> Reply<Page<Rule>> {
    reply(rules::list(&by, &paging).await)
}

/// Replace a rule
#[utoipa::path(put, path = "/rules/{id}", responses((status = 200, body = Rule)))]
async fn replace_rule(By(by): By<Editor>, Path(id): Path<RuleId>, Json(fields): Json<RuleFields>) -> Reply<Rule> {
    reply(rules::save(&by, Some(id), fields).await)
}

/// Delete a rule
#[utoipa::path(delete, path = "/rules/{id}", responses((status = 204)))]
async fn delete_rule(By(by): By<Editor>, Path(id): Path<RuleId>) -> Result<StatusCode> {
    no_content(rules::delete(&by, id).await)
}
