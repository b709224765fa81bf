//! Runs a handler inside its middleware.

use std::cell::Cell;
use std::sync::Arc;

use may_swoole_runtime::host::{self, Label};
use may_swoole_server::host::catch;

use super::Handler;
use super::failure::{log, status_of};
use crate::error::{is_disconnect, kind_of};
use crate::{ErrorKind, HandlerResult, Request, Response};

pub(crate) type Middleware = Arc<dyn Fn(&Request, &Response, Next) -> HandlerResult + Send + Sync>;

/// A handler, with all its middleware from the outermost inwards.
pub(super) struct Endpoint {
    /// What a report on a blocked worker or a stack overflow calls it.
    pub label: Label,
    pub middleware: Vec<Middleware>,
    pub handler: Handler,
    #[cfg(feature = "websocket")]
    pub is_websocket: bool,
}

impl Endpoint {
    /// If this fails, whatever was put into `response` and has not left has been taken back.
    pub fn run(&self, request: &Request, response: &Response) -> HandlerResult {
        host::name_coroutine(self.label);
        let call = Call { endpoint: self, request, response, handler_succeeded: Cell::new(false) };
        if self.middleware.is_empty() {
            return call.run_handler();
        }
        response.exchange().hold();
        let outcome = Next { call: &call, depth: 0 }.run();
        response.exchange().release();
        outcome
    }
}

struct Call<'a> {
    endpoint: &'a Endpoint,
    request: &'a Request,
    response: &'a Response,
    handler_succeeded: Cell<bool>,
}

impl Call<'_> {
    fn run_handler(&self) -> HandlerResult {
        self.settle(catch(|| (self.endpoint.handler)(self.request.clone(), self.response.clone())))
    }

    /// Takes back the reply of a step that failed, so that the middleware around it can write another.
    fn settle(&self, outcome: HandlerResult) -> HandlerResult {
        let Err(mut error) = outcome else { return Ok(()) };
        if self.handler_succeeded.get() && kind_of(&error) == Some(ErrorKind::AlreadySent) {
            // Middleware was too late for the headers of a stream, which is whole all the same.
            log(self.request, &error);
            return Ok(());
        }
        if is_disconnect(&error) && self.response.is_writable() {
            // It is not this request's own client that has left, so this is a failure like any other.
            error = error.to_string().into();
        }
        self.response.exchange().discard(status_of(&error));
        Err(error)
    }
}

/// What lies inside a middleware: further middleware, and then the handler.
#[must_use = "the handler runs only if `run` is called"]
pub struct Next<'a> {
    call: &'a Call<'a>,
    depth: usize,
}

impl Next<'_> {
    /// Runs all of that, and returns its error, or its panic as an error. The reply can still be changed afterwards.
    pub fn run(self) -> HandlerResult {
        let Self { call, depth } = self;
        if let Some(middleware) = call.endpoint.middleware.get(depth) {
            return call.settle(catch(|| middleware(call.request, call.response, Next { call, depth: depth + 1 })));
        }
        call.response.exchange().enter_handler();
        let outcome = call.run_handler();
        call.response.exchange().leave_handler();
        call.handler_succeeded.set(outcome.is_ok());
        outcome
    }
}
