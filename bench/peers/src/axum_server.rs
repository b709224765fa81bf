use anyhow::Result;
use axum::extract::{Query, State};
use axum::http::{HeaderValue, StatusCode, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use serde::{Deserialize, Serialize};

use crate::Options;

/// A database driver with its pool.
pub trait Store: Clone + Send + Sync + 'static {
    fn random_user(&self) -> impl Future<Output = Result<impl Serialize>> + Send;
    fn random_transfer(&self) -> impl Future<Output = Result<()>> + Send;
    fn sleep(&self, seconds: f64) -> impl Future<Output = Result<()>> + Send;
}

pub fn serve<S: Store>(options: &Options, store: impl Future<Output = Result<S>>) -> Result<()> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(options.workers).enable_all().build()?.block_on(async {
        let routes = axum::Router::new()
            .route("/plain", get(async || "Hello"))
            .route("/users/random", get(user::<S>))
            .route("/transfer/random", post(transfer::<S>))
            .route("/slow", get(slow::<S>))
            .with_state(store.await?);
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(options.listen)?;
        let listener = socket.listen(4096)?.tap_io(|stream| drop(stream.set_nodelay(true)));
        Ok(axum::serve(listener, routes).await?)
    })
}

async fn user<S: Store>(State(store): State<S>) -> Response {
    let json = store.random_user().await.and_then(|user| Ok(serde_json::to_vec(&user)?));
    respond(json.map(|json| ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], json)))
}

async fn transfer<S: Store>(State(store): State<S>) -> Response {
    respond(store.random_transfer().await.map(|()| "ok"))
}

#[derive(Deserialize)]
struct Slow {
    ms: f64,
}

async fn slow<S: Store>(State(store): State<S>, Query(slow): Query<Slow>) -> Response {
    respond(store.sleep(slow.ms / 1000.0).await.map(|()| "ok"))
}

fn respond(result: Result<impl IntoResponse>) -> Response {
    result.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())).into_response()
}
