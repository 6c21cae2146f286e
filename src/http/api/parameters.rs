//! Refuses a query parameter that its call does not take. Passed over, a mistyped filter would give a
//! wrong list, and a mistyped `dry_run` a real import.
//!
//! What each call takes is read from the OpenAPI document, so there is no second list to keep.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use utoipa::openapi::path::{Operation, ParameterIn};
use utoipa::openapi::{OpenApi, RefOr};

use crate::error::{Error, Result};
use crate::text::shortened;

/// The names of the query parameters of each method and route.
#[derive(Clone)]
pub struct Known(Arc<HashMap<(Method, String), Vec<String>>>);

impl Known {
    pub fn from_document(document: &OpenApi) -> Self {
        let calls = document.paths.paths.iter().flat_map(|(route, item)| {
            let methods = [
                (Method::GET, &item.get),
                (Method::POST, &item.post),
                (Method::PUT, &item.put),
                (Method::PATCH, &item.patch),
                (Method::DELETE, &item.delete),
            ];
            methods.into_iter().filter_map(|(method, call)| Some(((method, route.clone()), names(call.as_ref()?))))
        });
        Self(Arc::new(calls.collect()))
    }
}

fn names(call: &Operation) -> Vec<String> {
    let in_query = call.parameters.iter().flatten().filter_map(|parameter| match parameter {
        RefOr::T(parameter) if parameter.parameter_in == ParameterIn::Query => Some(parameter.name.clone()),
        _ => None,
    });
    in_query.collect()
}

pub async fn check(State(known): State<Known>, route: MatchedPath, request: Request) -> Result<Request> {
    if let Some(query) = request.uri().query()
        && let Some(taken) = known.0.get(&(request.method().clone(), route.as_str().into()))
        && let Some((name, _)) =
            url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| taken.iter().all(|known| known != name))
    {
        let taken = if taken.is_empty() { "none".into() } else { taken.join(", ") };
        return Err(Error::invalid(shortened(&name, 100), format!("unknown query parameter; this call takes {taken}")));
    }
    Ok(request)
}
