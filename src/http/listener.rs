//! Accepts HTTP connections, and keeps slow, idle or many clients from using the server up.

use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{ConnectInfo, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower_layer::Layer;

use super::extract::Allowance;
use crate::app::App;
use crate::sockets::accept;

const MAX_CONNECTIONS: usize = 4000;
const MAX_HEAD: usize = 64 * 1024;
const LARGE_BODIES_AT_ONCE: usize = 4;
/// After this much silence, a client that has had its last answer is taken to have finished.
const LINGER: Duration = Duration::from_secs(2);

/// Serves until `closing` is cancelled and the requests under way are answered.
pub async fn serve(app: App, router: Router, listener: TcpListener, closing: CancellationToken) {
    let (patience, places) = (app.settings.client_timeout, Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let (mut http, connections) = (http1::Builder::new(), TaskTracker::new());
    // The wait for a head is also the wait between two requests.
    http.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(MAX_HEAD);
    let router = router
        .layer(axum::middleware::from_fn_with_state((app, Arc::new(Semaphore::new(LARGE_BODIES_AT_ONCE))), bound));
    // With every place taken, new clients wait in the system's backlog.
    let next = async || (places.clone().acquire_owned().await, accept(&listener).await);
    while let Some((place, (socket, peer))) = closing.run_until_cancelled(next()).await {
        let service = TowerToHyperService::new(Extension(ConnectInfo::<SocketAddr>(peer)).layer(router.clone()));
        // A token of its own, since each poll of the connection locks it.
        let (http, closing) = (http.clone(), closing.child_token());
        connections.spawn(async move {
            let mut socket = TimeoutStream::new(socket);
            socket.set_write_timeout(Some(patience));
            let mut socket = pin!(socket);
            {
                let mut connection = pin!(http.serve_connection(TokioIo::new(socket.as_mut()), service));
                if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
                    connection.as_mut().graceful_shutdown();
                    let _ = connection.await;
                }
            }
            closing.run_until_cancelled(tokio::time::timeout(patience, hear_out(socket))).await;
            drop(place);
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

/// Throws away the rest of a request that was refused early. Closing on it would reset the connection,
/// and a client that writes all before it reads would see a broken pipe instead of the reason.
async fn hear_out(mut socket: Pin<&mut TimeoutStream<TcpStream>>) -> std::io::Result<u64> {
    socket.shutdown().await?;
    socket.as_mut().set_read_timeout_pinned(Some(LINGER));
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
}

async fn bound(State((app, large_places)): State<(App, Arc<Semaphore>)>, mut request: Request, next: Next) -> Response {
    let allowance = Allowance::new(app.settings.client_timeout, large_places);
    request.extensions_mut().insert(allowance.clone());
    let response = next.run(request).await;
    drop(allowance);
    app.meters.http_responses.get_or_create(&[("class", response.status().as_str()[..1].into())]).inc();
    response
}
