//! An HTTP server on loopback that answers as a test's script says: SES, SNS, or a webhook's endpoint.

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{Value, eventually};

#[derive(Clone)]
pub struct Call {
    /// With its query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
}

#[derive(Clone)]
pub enum Play {
    Answer(u16, Vec<(&'static str, String)>, String),
    /// After the whole request has been read.
    HangUp,
}

type Script = Box<dyn FnMut(&Call) -> Play + Send>;

pub struct Web {
    pub url: String,
    state: Arc<Mutex<(Vec<Call>, Script)>>,
    _listening: AbortOnDropHandle<()>,
}

impl Play {
    pub fn ok(body: impl ToString) -> Self {
        Self::Answer(200, Vec::new(), body.to_string())
    }

    pub fn status(status: u16) -> Self {
        Self::Answer(status, Vec::new(), String::new())
    }
}

impl Call {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

impl Web {
    pub async fn start(script: impl FnMut(&Call) -> Play + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new((Vec::new(), Box::new(script) as Script)));
        let shared = state.clone();
        let listening = tokio::spawn(async move {
            loop {
                let (socket, state) = (TokioIo::new(listener.accept().await.unwrap().0), shared.clone());
                let service = hyper::service::service_fn(move |request| answer(state.clone(), request));
                tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(socket, service));
            }
        });
        Self { url, state, _listening: AbortOnDropHandle::new(listening) }
    }

    pub fn script(&self, script: impl FnMut(&Call) -> Play + Send + 'static) {
        self.state.lock().1 = Box::new(script);
    }

    /// Those so far whose path or body has `words`.
    pub fn calls(&self, words: &str) -> Vec<Call> {
        self.state
            .lock()
            .0
            .iter()
            .filter(|call| call.path.contains(words) || call.body.contains(words))
            .cloned()
            .collect()
    }

    pub async fn called(&self, words: &str, times: usize) -> Vec<Call> {
        eventually(&format!("{times} calls with {words}"), async || {
            Some(self.calls(words)).filter(|calls| calls.len() >= times)
        })
        .await
    }
}

async fn answer(
    state: Arc<Mutex<(Vec<Call>, Script)>>,
    request: Request<Incoming>,
) -> anyhow::Result<Response<String>> {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(axum::body::Body::new(body), usize::MAX).await?;
    let call = Call { path: head.uri.to_string(), headers: head.headers, body: String::from_utf8(body.into())? };
    let mut state = state.lock();
    state.0.push(call.clone());
    let Play::Answer(status, headers, body) = (state.1)(&call) else { anyhow::bail!("hanging up") };
    Ok(headers
        .into_iter()
        .fold(Response::builder().status(status), |response, (name, value)| response.header(name, value))
        .body(body)?)
}
