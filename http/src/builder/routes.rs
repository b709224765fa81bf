use std::convert::Infallible;
use std::panic::Location;
use std::sync::Arc;

use bytes::Bytes;
use tower_layer::Layer;
use tower_service::Service;

use super::Server;
use crate::tower::{Inner, RequestBody};
use crate::{BoxError, Failure, HandlerResult, Next, Request, Response, Router};

/// # Routes, middleware and errors
impl Server {
    /// Adds the routes of `router`. Each request runs in a new coroutine.
    pub fn router(mut self, router: Router) -> Self {
        self.settings.plan.routers.push(router);
        self
    }

    /// Handles each request whose path has no route, in a new coroutine. Without it, those get a 404.
    #[track_caller]
    pub fn on_request(mut self, handler: impl Fn(Request, Response) -> HandlerResult + Send + Sync + 'static) -> Self {
        self.settings.plan.on_request = Some((Arc::new(handler), Location::caller()));
        self
    }

    /// Runs `middleware` around every route, `on_request`, and the 404 and 405. The first added is outermost.
    ///
    /// A reply that is not a stream leaves when the outermost middleware has returned.
    pub fn middleware(
        mut self,
        middleware: impl Fn(&Request, &Response, Next) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        self.settings.plan.middleware.push(Arc::new(middleware));
        self
    }

    /// Writes every error reply: that to a handler's error or panic, and the server's own, such as 404 and 413.
    ///
    /// The response already has the failure's status. If `hook` fails, or does not end the response, the failure's
    /// message is sent as plain text.
    pub fn on_error(
        mut self,
        hook: impl Fn(&Request, &Response, &Failure) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        self.settings.plan.on_error = Some(Box::new(hook));
        self
    }

    /// Wraps the server in a tower layer, such as `tower_http::cors::CorsLayer`. The first added is outermost.
    ///
    /// A layer runs outside the request's coroutine, so it must not block.
    pub fn layer<L, B>(mut self, layer: L) -> Self
    where
        L: Layer<Inner, Service: Clone + Send + Sync + 'static> + Send + Sync + 'static,
        L::Service: Service<http::Request<RequestBody>, Response = http::Response<B>, Error = Infallible, Future: Send>,
        B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        self.settings.layers.push(Box::new(move |inner| Inner::new(layer.layer(inner))));
        self
    }

    /// Whether each reply is an `INFO` event of `tracing`, with the target `may_swoole::access`. Off by default.
    pub fn access_log(mut self, enabled: bool) -> Self {
        self.settings.access_log = enabled;
        self
    }

    /// The proxies that [`Request::client_ip`] believes: addresses, networks such as `"10.0.0.0/8"`, or `"unix"` for
    /// whatever connects to a Unix socket. The default is none.
    pub fn trusted_proxies(mut self, proxies: impl IntoIterator<Item: ToString>) -> Self {
        self.settings.trusted_proxies = proxies.into_iter().map(|proxy| proxy.to_string()).collect();
        self
    }

    /// The header in which trusted proxies name the client. The default is `X-Forwarded-For`.
    pub fn client_ip_header(mut self, name: &str) -> Self {
        self.settings.client_ip_header = Some(name.into());
        self
    }
}
