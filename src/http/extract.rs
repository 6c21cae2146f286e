//! Reads the parts of a request, with errors that name the field at fault.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use futures_util::{Stream, StreamExt, stream};
use serde::de::DeserializeOwned;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

use crate::app::App;
use crate::error::{Error, Result};
use crate::messages::intake::IdempotencyKey;
use crate::messages::{self, MAX_BYTES};
use crate::newsletters::import;
use crate::tenancy::{Right, keys};

/// Enough for an issue's 2 MB with every character escaped.
const MAX_JSON: u64 = 13 << 20;
/// Enough for the largest message with all of it in lines of base64.
const MAX_MESSAGE_JSON: u64 = MAX_BYTES as u64 / 2 * 3;
/// Bytes a second below which a body is not waited for.
const SLOWEST: f64 = 4000.0;

/// A body beyond this is held several times over while it is parsed and stored.
const LARGE: usize = 2 << 20;

/// What a request's body may take. The listener keeps a clone until the request is answered.
#[derive(Clone)]
pub struct Allowance {
    /// How long the client may send nothing.
    patience: Duration,
    large_places: Arc<Semaphore>,
    place: Arc<OnceCell<OwnedSemaphorePermit>>,
}

impl Allowance {
    pub fn new(patience: Duration, large_places: Arc<Semaphore>) -> Self {
        Self { patience, large_places, place: Arc::default() }
    }

    fn of(request: &Request) -> Result<Self> {
        request
            .extensions()
            .get()
            .cloned()
            .ok_or_else(|| Error::internal(anyhow::anyhow!("a request has lost its allowance")))
    }

    async fn take_large_place(&self) -> Result<()> {
        let taken = self.place.get_or_try_init(|| self.large_places.clone().acquire_owned());
        tokio::time::timeout(self.patience, taken).await.map_err(|_| Error::Busy)?.map(drop).map_err(Error::internal)
    }
}

/// The caller, if their API key has the right `R`. It is checked before any body is read.
pub struct By<R>(pub R);

impl<R: Right> FromRequestParts<App> for By<R> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let credentials =
            parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, key) =
            credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or(Error::Unauthenticated)?;
        R::of(keys::authenticate(app, key.trim()).await?).map(Self)
    }
}

/// Parts of the path. One that cannot be an id names nothing that exists.
pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Sync + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state)
            .await
            .ok()
            .filter(|_| !parts.uri.path().contains("%00"));
        path.map(|path| Self(path.0)).ok_or(Error::NotFound("page"))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parse_form(parts.uri.query().unwrap_or_default().as_bytes()).map(Self)
    }
}

pub fn parse_form<T: DeserializeOwned>(encoded: &[u8]) -> Result<T> {
    let pairs = url::form_urlencoded::parse(encoded);
    if let Some((name, _)) = pairs.clone().find(|(_, value)| value.contains('\0')) {
        return Err(Error::invalid(name, "holds a NUL character"));
    }
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
        .map_err(|error| invalid(error.path(), error.inner()))
}

/// A JSON body, whatever its Content-Type. An empty one counts as `{}`.
pub struct Json<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Json<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        parse_json(&whole_body(request, MAX_JSON).await?).map(Self)
    }
}

/// The JSON body of a call that makes or changes messages, with its `Idempotency-Key` if it has one.
pub struct Keyed<T>(pub T, pub Option<IdempotencyKey>);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Keyed<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let key = request.headers().get("idempotency-key").map(|key| (key.clone(), request.uri().clone()));
        let bytes = match whole_body(request, MAX_MESSAGE_JSON).await {
            Err(Error::TooLarge(_)) => return Err(messages::too_large()),
            other => other?,
        };
        let body = parse_json(&bytes)?;
        let key = key.map(|(key, uri)| {
            // Written anew, so that the order of fields and white space do not make another request.
            let request = format!("{} {}", uri.path(), parse_json::<serde_json::Value>(&bytes)?);
            IdempotencyKey::new(&String::from_utf8_lossy(key.as_bytes()), request)
        });
        Ok(Self(body, key.transpose()?))
    }
}

pub async fn whole_body(request: Request, limit: u64) -> Result<Vec<u8>> {
    let too_large = || Error::TooLarge(format!("the body of this request may have {} MB", limit >> 20));
    let declared = declared_length(request.headers());
    if declared > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(declared.min(1 << 20) as usize);
    let allowance = Allowance::of(&request)?;
    let mut chunks = std::pin::pin!(chunks(request, allowance.patience));
    while let Some(chunk) = chunks.next().await {
        bytes.extend_from_slice(&chunk?);
        if bytes.len() as u64 > limit {
            return Err(too_large());
        }
        if bytes.len() > LARGE {
            allowance.take_large_place().await?;
        }
    }
    Ok(bytes)
}

/// The file of an import as it arrives, since it may be too large to hold.
pub fn import_file(request: Request) -> Result<impl Stream<Item = Result<Bytes>>> {
    if declared_length(request.headers()) > import::MAX_BYTES {
        return Err(import::too_large());
    }
    let patience = Allowance::of(&request)?.patience;
    Ok(chunks(request, patience))
}

fn declared_length(headers: &HeaderMap) -> u64 {
    headers.get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok()).unwrap_or(0)
}

/// A body as it arrives.
fn chunks(request: Request, patience: Duration) -> impl Stream<Item = Result<Bytes>> {
    // Each byte buys a little time, up to `patience`. So a trickle runs out of it as silence does.
    stream::unfold((request.into_body().into_data_stream(), patience), move |(mut body, left)| async move {
        let began = Instant::now();
        let chunk = match tokio::time::timeout(left, body.next()).await {
            Ok(chunk) => chunk?.map_err(|_| Error::Malformed("the body was cut off".into())),
            Err(_) => Err(Error::Malformed("the body stopped arriving, or came too slowly".into())),
        };
        let bought = Duration::from_secs_f64(chunk.as_ref().map_or(0, Bytes::len) as f64 / SLOWEST);
        Some((chunk, (body, patience.min(left.saturating_sub(began.elapsed()) + bought))))
    })
}

pub fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let bytes = if bytes.trim_ascii().is_empty() { b"{}" } else { bytes };
    // PostgreSQL cannot store a NUL, and the two databases must take the same input.
    let is_escape = |at: usize| bytes[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 0;
    if memchr::memmem::find_iter(bytes, br"\u0000").any(is_escape) {
        return Err(Error::Malformed("the body holds a NUL character".into()));
    }
    // Keeping track of the path costs time, so it is done only to explain a failure.
    serde_json::from_slice(bytes).map_err(|error| {
        let traced = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(bytes));
        match traced.err().filter(|_| error.is_data()) {
            Some(traced) => invalid(traced.path(), traced.inner()),
            None => Error::Malformed(format!("the body is not valid JSON: {error}")),
        }
    })
}

fn invalid(path: &serde_path_to_error::Path, cause: impl ToString) -> Error {
    let cause = cause.to_string();
    let cause = cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
    let parent = path.iter().next().map(|_| path.to_string());
    match cause.strip_circumfix("missing field `", '`') {
        Some(name) => Error::invalid(parent.map_or(name.into(), |parent| format!("{parent}.{name}")), "is missing"),
        None => Error::invalid(parent.unwrap_or("body".into()), crate::text::shortened(cause, 500)),
    }
}
