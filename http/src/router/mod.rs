//! The application's side of a request: its route, the middleware around the handler, and the reply to a failure.

mod application;
mod failure;
mod middleware;
mod path;

use std::panic::Location;
use std::sync::Arc;

pub(crate) use self::application::{Application, Plan};
pub use self::failure::Failure;
pub(crate) use self::middleware::Middleware;
pub use self::middleware::Next;
use crate::{HandlerResult, Request, Response};

type Handler = Arc<dyn Fn(Request, Response) -> HandlerResult + Send + Sync>;
/// Where the application added a handler, for the runtime's reports.
type Site = &'static Location<'static>;

/// Routes, for [`Server::router`](crate::Server::router) or for a [`group`](Self::group) of another router.
///
/// A path may hold parameters, as in `/users/{id}` and `/files/{*rest}`, which [`Request::param`] reads. A mistake, such
/// as two routes that conflict, fails the server's start.
#[derive(Clone, Default)]
#[must_use = "a router does nothing until it is given to a server"]
pub struct Router {
    entries: Vec<Entry>,
    middleware: Vec<Middleware>,
    /// `with` was called before there was anything for it to wrap.
    has_stray_middleware: bool,
}

#[derive(Clone)]
struct Entry {
    path: String,
    middleware: Vec<Middleware>,
    target: Target,
}

#[derive(Clone)]
enum Target {
    Route { methods: Vec<String>, action: Action, site: Site },
    Group(Router),
}

#[derive(Clone)]
enum Action {
    Handler(Handler),
    #[cfg(feature = "websocket")]
    WebSocket(Arc<dyn crate::websocket::Accept>),
}

macro_rules! routes_for {
    ($($(#[$doc:meta])* $name:ident: $methods:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(
            self,
            path: &str,
            handler: impl Fn(Request, Response) -> HandlerResult + Send + Sync + 'static,
        ) -> Self {
            self.route($methods, path, handler)
        }
    )*};
}

impl Router {
    /// A router with no routes.
    pub fn new() -> Self {
        Self::default()
    }

    routes_for! {
        /// Adds a route for `GET`. It answers `HEAD` too, unless that has a route of its own.
        get: ["GET"];
        /// Adds a route for `POST`.
        post: ["POST"];
        /// Adds a route for `PUT`.
        put: ["PUT"];
        /// Adds a route for `PATCH`.
        patch: ["PATCH"];
        /// Adds a route for `DELETE`.
        delete: ["DELETE"];
        /// Adds a route for `GET`, `HEAD`, `POST`, `PUT`, `PATCH`, `DELETE` and `OPTIONS`.
        any: ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
    }

    /// Adds a route for each of `methods`, such as `["GET", "POST"]`.
    #[doc(alias = "addRoute")]
    #[track_caller]
    pub fn route(
        self,
        methods: impl IntoIterator<Item: AsRef<str>>,
        path: &str,
        handler: impl Fn(Request, Response) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        let methods = methods.into_iter().map(|method| method.as_ref().to_ascii_uppercase()).collect();
        self.add(path, Target::Route { methods, action: Action::Handler(Arc::new(handler)), site: Location::caller() })
    }

    /// Adds a route that takes WebSocket connections. It is a `GET` route, and middleware runs around its handshake.
    #[cfg(feature = "websocket")]
    #[track_caller]
    pub fn websocket<T: Send + Sync + 'static>(self, path: &str, websocket: crate::WebSocket<T>) -> Self {
        let action = Action::WebSocket(Arc::new(websocket));
        self.add(path, Target::Route { methods: vec!["GET".into()], action, site: std::panic::Location::caller() })
    }

    /// Adds the routes of `router` under `prefix`, which may be empty. Its route `/` needs no final slash.
    #[doc(alias = "addGroup")]
    pub fn group(self, prefix: &str, router: Self) -> Self {
        self.add(prefix.trim_end_matches('/'), Target::Group(router))
    }

    /// Runs `middleware` around every route of this router, whenever that was added. The first added is outermost.
    pub fn middleware(
        mut self,
        middleware: impl Fn(&Request, &Response, Next) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        self.middleware.push(Arc::new(middleware));
        self
    }

    /// Runs `middleware` around the route or the group that was added last.
    pub fn with(
        mut self,
        middleware: impl Fn(&Request, &Response, Next) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        match self.entries.last_mut() {
            Some(entry) => entry.middleware.push(Arc::new(middleware)),
            None => self.has_stray_middleware = true,
        }
        self
    }

    fn add(mut self, path: &str, target: Target) -> Self {
        self.entries.push(Entry { path: path.into(), middleware: Vec::new(), target });
        self
    }
}
