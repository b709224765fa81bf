//! All routes of a port, ready to run, and the one place where a failure becomes a reply.

use std::sync::Arc;
use std::time::Instant;

use http::{Method, StatusCode};
use may_swoole_runtime::host::{Label, Throttle};
use may_swoole_server::host::{catch, log_failure};

use super::failure::{log, status_of};
use super::middleware::Endpoint;
use super::{Action, Entry, Failure, Handler, Middleware, Router, Site, Target, path};
use crate::error::is_disconnect;
use crate::request::RouteTable;
#[cfg(feature = "websocket")]
use crate::websocket::{Policy, is_handshake};
use crate::{Error, HandlerResult, Request, Response};

type ErrorHook = Box<dyn Fn(&Request, &Response, &Failure) -> HandlerResult + Send + Sync>;

/// What the application has given its server.
#[derive(Default)]
pub(crate) struct Plan {
    pub routers: Vec<Router>,
    pub middleware: Vec<Middleware>,
    pub on_request: Option<(Handler, Site)>,
    pub on_error: Option<ErrorHook>,
    /// The server's own WebSocket callbacks.
    #[cfg(feature = "websocket")]
    pub websocket: Option<crate::WebSocket>,
    #[cfg(feature = "websocket")]
    pub websocket_policy: Policy,
}

#[derive(Default)]
pub(crate) struct Application {
    pub table: Arc<RouteTable>,
    /// One for each route of the table.
    endpoints: Vec<Endpoint>,
    /// Takes the handshakes on every path that has no WebSocket route.
    #[cfg(feature = "websocket")]
    websocket: Option<Endpoint>,
    on_error: Option<ErrorHook>,
    outage_warnings: Throttle,
}

impl Application {
    pub fn new(plan: Plan) -> Result<Self, String> {
        let mut routes = Routes {
            table: RouteTable::default(),
            endpoints: Vec::new(),
            #[cfg(feature = "websocket")]
            websocket_policy: plan.websocket_policy.into(),
        };
        let (on_request, site) = plan.on_request.unzip();
        let label = site.map_or("a request with no route".into(), |site| format!("on_request at {site}"));
        let handler = Arc::new(move |request, response| answer_unrouted(request, response, on_request.as_ref()));
        routes.endpoints.push(routes.endpoint(label, &plan.middleware, Action::Handler(handler)));
        plan.routers.into_iter().try_for_each(|router| routes.add(router, "", &plan.middleware))?;
        Ok(Self {
            #[cfg(feature = "websocket")]
            websocket: plan.websocket.map(|websocket| {
                routes.endpoint("on_handshake".into(), &plan.middleware, Action::WebSocket(Arc::new(websocket)))
            }),
            table: routes.table.into(),
            endpoints: routes.endpoints,
            on_error: plan.on_error,
            outage_warnings: Throttle::new(),
        })
    }

    pub fn handle(&self, request: &Request, response: &Response) {
        let endpoint = &self.endpoints[request.route_id()];
        #[cfg(feature = "websocket")]
        let endpoint = self
            .websocket
            .as_ref()
            .filter(|_| !endpoint.is_websocket && is_handshake(request.headers()))
            .unwrap_or(endpoint);
        if let Err(error) = endpoint.run(request, response) {
            self.fail(request, response, &error.into());
        }
    }

    /// Whether [`fail`](Self::fail) runs the application's code.
    pub fn has_error_hook(&self) -> bool {
        self.on_error.is_some()
    }

    /// Answers with `failure` unless the reply has left, and logs it unless it is the client's doing.
    #[cold]
    pub fn fail(&self, request: &Request, response: &Response, failure: &Failure) {
        let status = status_of(&failure.0);
        let is_open = response.exchange().discard(status);
        if is_open {
            self.write_reply(request, response, failure, status);
        }
        // A 501 is the answer to a request that the server cannot read, and any client can send those.
        let is_refusal = status.is_client_error() || status == StatusCode::NOT_IMPLEMENTED;
        let is_clients_doing =
            is_disconnect(&failure.0) || is_open && (is_refusal || (400..500).contains(&response.status_code()));
        // An outage fails thousands of requests a second, all for one cause.
        if !is_clients_doing
            && (status != StatusCode::SERVICE_UNAVAILABLE || self.outage_warnings.allows(Instant::now()))
        {
            log(request, &failure.0);
        }
    }

    fn write_reply(&self, request: &Request, response: &Response, failure: &Failure, status: StatusCode) {
        if let Some(hook) = &self.on_error
            && let Err(error) = catch(|| hook(request, response, failure))
        {
            log_failure("on_error", &error);
            response.exchange().discard(status);
        }
        response.exchange().end_with_text(failure.message());
    }
}

fn answer_unrouted(request: Request, response: Response, on_request: Option<&Handler>) -> HandlerResult {
    let methods = request.route_table().methods_for(request.path());
    if !methods.is_empty() {
        response.header("Allow", methods.join(", "))?;
        return Err(Error::with_status(405, "Method Not Allowed").into());
    }
    match on_request {
        Some(handler) => handler(request, response),
        None => Err(Error::with_status(404, "Not Found").into()),
    }
}

struct Routes {
    table: RouteTable,
    endpoints: Vec<Endpoint>,
    #[cfg(feature = "websocket")]
    websocket_policy: Arc<Policy>,
}

impl Routes {
    fn endpoint(&self, label: String, middleware: &[Middleware], action: Action) -> Endpoint {
        Endpoint {
            label: Label::new(label),
            middleware: middleware.into(),
            #[cfg(feature = "websocket")]
            is_websocket: matches!(action, Action::WebSocket(_)),
            handler: match action {
                Action::Handler(handler) => handler,
                #[cfg(feature = "websocket")]
                Action::WebSocket(websocket) => {
                    let policy = self.websocket_policy.clone();
                    Arc::new(move |request, response| websocket.clone().accept(request, &response, &policy))
                }
            },
        }
    }

    fn add(&mut self, router: Router, prefix: &str, outer: &[Middleware]) -> Result<(), String> {
        if router.has_stray_middleware {
            return Err("`with` must follow a route or a group; `middleware` wraps a whole router".into());
        }
        for Entry { path, middleware, target } in router.entries {
            let middleware = [outer, &router.middleware, &middleware].concat();
            let is_relative = !path.is_empty() && !path.starts_with('/');
            match target {
                Target::Group(_) if is_relative => return Err(format!("the group {path} must start with `/`")),
                Target::Group(group) => self.add(group, &format!("{prefix}{path}"), &middleware)?,
                Target::Route { methods, action, site } => {
                    let first = methods.first().ok_or_else(|| format!("the route {prefix}{path} has no method"))?;
                    if is_relative || prefix.is_empty() && path.is_empty() {
                        return Err(format!("the route {first} {path} must start with `/`"));
                    }
                    let is_group_root = path == "/" && !prefix.is_empty();
                    let path = if is_group_root { prefix.to_owned() } else { format!("{prefix}{path}") };
                    path::check(&path).map_err(|mistake| format!("the route {first} {path} {mistake}"))?;
                    for method in &methods {
                        let method: Method =
                            method.parse().map_err(|_| format!("{method:?} is not a method, in the route {path}"))?;
                        self.table.insert(&method, &path, is_group_root)?;
                        self.endpoints.push(self.endpoint(
                            format!("{method} {path} at {site}"),
                            &middleware,
                            action.clone(),
                        ));
                    }
                }
            }
        }
        Ok(())
    }
}
