//! Accepts HTTP connections, and keeps slow, idle or many clients from using the server up.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;
use tokio_util::sync::CancellationToken;
use tower_layer::Layer;

use super::extract::Allowance;
use crate::app::App;
use crate::sockets::accept;

const MAX_CONNECTIONS: usize = 4000;
const MAX_HEAD: usize = 64 * 1024;
const LARGE_BODIES_AT_ONCE: usize = 4;

/// Serves until `closing` is cancelled and the requests under way are answered.
pub async fn serve(app: App, router: Router, listener: TcpListener, closing: CancellationToken) {
    let (patience, places) = (app.settings.client_timeout, Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let (mut http, connections) = (http1::Builder::new(), GracefulShutdown::new());
    // The wait for a head is also the wait between two requests.
    http.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(MAX_HEAD);
    let router = router
        .layer(axum::middleware::from_fn_with_state((app, Arc::new(Semaphore::new(LARGE_BODIES_AT_ONCE))), bound));
    // With every place taken, new clients wait in the system's backlog.
    let next = async || (places.clone().acquire_owned().await, accept(&listener).await);
    while let Some((place, (socket, peer))) = closing.run_until_cancelled(next()).await {
        let mut socket = TimeoutStream::new(socket);
        socket.set_write_timeout(Some(patience));
        let service = TowerToHyperService::new(Extension(ConnectInfo::<SocketAddr>(peer)).layer(router.clone()));
        let connection = connections.watch(http.serve_connection(TokioIo::new(Box::pin(socket)), service));
        tokio::spawn(async move { (connection.await.is_ok(), drop(place)) });
    }
    drop(listener);
    connections.shutdown().await;
}

async fn bound(State((app, large_places)): State<(App, Arc<Semaphore>)>, mut request: Request, next: Next) -> Response {
    let allowance = Allowance::new(app.settings.client_timeout, large_places);
    request.extensions_mut().insert(allowance.clone());
    let response = next.run(request).await;
    drop(allowance);
    app.meters.http_responses.get_or_create(&[("class", response.status().as_str()[..1].into())]).inc();
    response
}
