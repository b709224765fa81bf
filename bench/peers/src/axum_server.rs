use anyhow::Result;
use axum::extract::{Query, State};
use axum::http::{HeaderValue, StatusCode, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use redis::{AsyncConnectionConfig, AsyncTypedCommands, aio::MultiplexedConnection, io::tcp::TcpSettings};
use serde::{Deserialize, Serialize};

use crate::{Options, work};

/// A database driver with its pool.
pub trait Store: Clone + Send + Sync + 'static {
    fn user(&self, id: i32) -> impl Future<Output = Result<impl Serialize>> + Send;
    fn random_transfer(&self) -> impl Future<Output = Result<()>> + Send;
    fn sleep(&self, seconds: f64) -> impl Future<Output = Result<()>> + Send;
}

pub fn serve<S: Store>(options: &Options, store: impl Future<Output = Result<S>>) -> Result<()> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(options.workers).enable_all().build()?.block_on(async {
        let store = store.await?;
        let mut routes = axum::Router::new()
            .route("/plain", get(async || "Hello"))
            .route("/users/random", get(user::<S>))
            .route("/transfer/random", post(transfer::<S>))
            .route("/slow", get(slow::<S>))
            .with_state(store.clone());
        if let Some(url) = &options.redis_url {
            routes = routes.route("/cached/random", get(cached::<S>).with_state((store, connect_to_redis(url).await?)));
        }
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(options.listen)?;
        let listener = socket.listen(4096)?.tap_io(|stream| drop(stream.set_nodelay(true)));
        Ok(axum::serve(listener, routes).await?)
    })
}

async fn user<S: Store>(State(store): State<S>) -> Response {
    let json = store.user(work::random_user()).await.and_then(|user| Ok(serde_json::to_vec(&user)?));
    respond(json.map(|json| ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], json)))
}

/// Set up as ours is: without Nagle's delay, and with room for a whole batch.
async fn connect_to_redis(url: &str) -> Result<MultiplexedConnection> {
    let info = url.parse::<redis::ConnectionInfo>()?.set_tcp_settings(TcpSettings::default().set_nodelay(true));
    let config = AsyncConnectionConfig::new().set_pipeline_buffer_size(1024);
    Ok(redis::Client::open(info)?.get_multiplexed_async_connection_with_config(&config).await?)
}

async fn cached<S: Store>(State((store, mut redis)): State<(S, MultiplexedConnection)>) -> Response {
    let json = async {
        let id = work::random_user();
        let key = format!("user:{id}");
        if let Some(json) = redis.get(&key).await? {
            return Ok(json);
        }
        let json = serde_json::to_string(&store.user(id).await?)?;
        redis.set_ex(&key, &json, 600).await?;
        Ok(json)
    };
    respond(json.await.map(|json| ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], json)))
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
