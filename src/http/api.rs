//! The JSON API under `/api/v1`, the OpenAPI document that its handlers generate, and a page to browse it.

mod accounts;
mod issues;
mod messages;
mod newsletters;
mod organisations;
mod parameters;
mod readers;
mod segments;
mod server;
mod suppressions;
mod templates;
mod webhooks;

use axum::Router;
use axum::http::StatusCode;
use utoipa::OpenApi;
use utoipa::openapi::path::{ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, ObjectBuilder, Ref, Required, ResponseBuilder, Type};
use utoipa_axum::router::OpenApiRouter;
use utoipa_swagger_ui::{Config, SwaggerUi};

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
        ("Messages", messages::routes()),
        ("Templates", templates::routes()),
        ("Newsletters", newsletters::routes()),
        ("Readers", readers::routes()),
        ("Segments", segments::routes()),
        ("Issues", issues::routes()),
        ("Suppressions", suppressions::routes()),
        ("Accounts", accounts::routes()),
        ("Webhooks", webhooks::routes()),
        ("Organisations", organisations::routes()),
        ("Server", server::routes()),
    ];
    let mut all = Routes::with_openapi(Document::openapi());
    for (tag, mut routes) in areas {
        complete(routes.get_openapi_mut(), tag);
        all = all.nest("/api/v1", routes);
    }
    let (router, mut document) = all.split_for_parts();
    let known = parameters::Known::from_document(&document);
    let router = router.route_layer(axum::middleware::map_request_with_state(known, parameters::check));
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("key", bearer);
    // Without `validator_url`, the page would send the document to an outside service.
    let page = Config::from("../openapi.json").validator_url("none");
    router.merge(SwaggerUi::new("/api/docs").url("/api/openapi.json", document).config(page))
}

/// Adds what all the operations of an area have in common.
fn complete(document: &mut utoipa::openapi::OpenApi, tag: &str) {
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let refusal =
        ResponseBuilder::new().description("What is wrong").content("application/problem+json", problem).build();
    let id = ParameterBuilder::new().name("id").parameter_in(ParameterIn::Path).required(Required::True);
    let id = id.schema(Some(ObjectBuilder::new().schema_type(Type::Integer).examples([1]))).build();
    for (path, item) in &mut document.paths.paths {
        item.parameters = path.contains("{id}").then(|| vec![id.clone().into()]);
        for operation in
            [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete].into_iter().flatten()
        {
            operation.tags = Some(vec![tag.into()]);
            operation.operation_id = operation.operation_id.take().map(|name| format!("{}_{name}", tag.to_lowercase()));
            operation.responses.responses.insert("default".into(), refusal.clone().into());
        }
    }
}
