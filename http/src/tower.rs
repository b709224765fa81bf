//! The types that a tower layer meets when it wraps the server with [`Server::layer`](crate::Server::layer).

use std::any::Any;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::request::Parts;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use tower_service::Service;

use crate::BoxError;
use crate::response::body::{Body, Reply};

type Answer = Pin<Box<dyn Future<Output = Result<http::Response<ReplyBody>, Infallible>> + Send>>;

/// Puts one layer around a service.
pub(crate) type Wrap = Box<dyn FnOnce(Inner) -> Inner + Send + Sync>;

/// The service that a layer wraps: the layers that were added after it, and then the application.
#[derive(Clone)]
pub struct Inner(Arc<dyn Fn(http::Request<RequestBody>) -> Answer + Send + Sync>);

impl Inner {
    /// All `layers` around the application, with the first outermost. `None` if there are none.
    pub(crate) fn stack(layers: Vec<Wrap>) -> Option<Self> {
        let application = Self(Arc::new(|request| {
            let (head, body) = request.into_parts();
            (body.application)(head)
        }));
        (!layers.is_empty()).then(|| layers.into_iter().rfold(application, |inner, wrap| wrap(inner)))
    }

    pub(crate) fn new<S, B>(service: S) -> Self
    where
        S: Service<http::Request<RequestBody>, Response = http::Response<B>, Error = Infallible, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self(Arc::new(move |request| {
            let mut service = service.clone();
            Box::pin(async move {
                poll_fn(|cx| service.poll_ready(cx)).await?;
                Ok(service.call(request).await?.map(ReplyBody::new))
            })
        }))
    }

    /// Sends a request through the layers. If they pass it on, `application` gets its head as they have left it.
    pub(crate) async fn answer<F: Future<Output = Reply> + Send + 'static>(
        &self,
        head: Parts,
        bytes: Bytes,
        application: impl FnOnce(Parts) -> F + Send + Sync + 'static,
    ) -> Reply {
        let application = Box::new(|head| {
            let reply = application(head);
            Box::pin(async { Ok(reply.await.map(ReplyBody)) }) as Answer
        });
        let Ok(reply) = self.0(http::Request::from_parts(head, RequestBody { bytes, application })).await;
        reply.map(|body| body.0)
    }
}

impl Service<http::Request<RequestBody>> for Inner {
    type Response = http::Response<ReplyBody>;
    type Error = Infallible;
    type Future = Answer;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<RequestBody>) -> Answer {
        self.0(request)
    }
}

/// The body of a request, which has fully arrived. A layer that reads it takes nothing from the handler.
pub struct RequestBody {
    bytes: Bytes,
    application: Box<dyn FnOnce(Parts) -> Answer + Send + Sync>,
}

impl HttpBody for RequestBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready((!self.bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(&mut self.bytes)))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes.len() as u64)
    }
}

/// The body of a reply. The default is empty.
pub struct ReplyBody(Body);

impl ReplyBody {
    fn new(body: impl HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static) -> Self {
        // Most layers hand ours back, and that needs no box.
        let mut slot = Some(body);
        let ours = (&mut slot as &mut dyn Any).downcast_mut::<Option<Self>>().and_then(Option::take);
        ours.or_else(|| slot.map(|body| Self(Body::foreign(body)))).unwrap_or_default()
    }
}

impl Default for ReplyBody {
    fn default() -> Self {
        Self(Body::EMPTY)
    }
}

impl From<Bytes> for ReplyBody {
    fn from(bytes: Bytes) -> Self {
        Self(Body::Full(bytes))
    }
}

impl HttpBody for ReplyBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.is_end_stream() {
            return Poll::Ready(None);
        }
        self.0.poll_chunk(cx).map(|chunk| Some(chunk.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.0.remaining() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.remaining().map(SizeHint::with_exact).unwrap_or_default()
    }
}
