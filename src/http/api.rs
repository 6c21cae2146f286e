//! The JSON API under `/api/v1`, and the OpenAPI document that its handlers generate.

mod accounts;
mod issues;
mod newsletters;
mod organisations;
mod readers;
mod suppressions;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;

use super::problem::Problem;
use crate::app::App;
use crate::error::Result;

type Routes = OpenApiRouter<App>;
/// A 200.
type Reply<T> = Result<axum::Json<T>>;
/// A 201 or a 202.
type Made<T> = Result<(StatusCode, axum::Json<T>)>;

fn reply<T>(result: Result<T>) -> Reply<T> {
    result.map(axum::Json)
}

fn created<T>(result: Result<T>) -> Made<T> {
    Ok((StatusCode::CREATED, axum::Json(result?)))
}

fn accepted<T>(result: Result<T>) -> Made<T> {
    Ok((StatusCode::ACCEPTED, axum::Json(result?)))
}

fn no_content(result: Result<()>) -> Result<StatusCode> {
    result.map(|()| StatusCode::NO_CONTENT)
}

#[derive(OpenApi)]
#[openapi(info(title = "Postrider"), components(schemas(Problem)), security(("key" = [])))]
struct Document;

pub fn router() -> Router<App> {
    let areas = [
        ("Newsletters", newsletters::routes()),
        ("Readers", readers::routes()),
        ("Issues", issues::routes()),
        ("Suppressions", suppressions::routes()),
        ("Accounts", accounts::routes()),
        ("Organisations", organisations::routes()),
    ];
    let mut all = Routes::with_openapi(Document::openapi());
    for (tag, mut routes) in areas {
        complete(routes.get_openapi_mut(), tag);
        all = all.nest("/api/v1", routes);
    }
    let (router, mut document) = all.split_for_parts();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("key", bearer);
    let json = axum::body::Bytes::from(document.to_json().unwrap_or_default());
    router.route("/api/openapi.json", get(async || ([(header::CONTENT_TYPE, "application/json")], json)))
}

/// Adds what all the operations of an area have in common.
fn complete(document: &mut utoipa::openapi::OpenApi, tag: &str) {
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let refusal =
        ResponseBuilder::new().description("What is wrong").content("application/problem+json", problem).build();
    for item in document.paths.paths.values_mut() {
        for operation in
            [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete].into_iter().flatten()
        {
            operation.tags = Some(vec![tag.into()]);
            operation.operation_id = operation.operation_id.take().map(|name| format!("{}_{name}", tag.to_lowercase()));
            operation.responses.responses.insert("default".into(), refusal.clone().into());
        }
    }
}
