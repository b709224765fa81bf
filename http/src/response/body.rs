//! The bodies that a reply can have.

use std::io::{self, Seek, SeekFrom};
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::HeaderValue;
use hyper::body::Body as HttpBody;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::{mpsc, oneshot};

use crate::BoxError;

const FILE_CHUNK: u64 = 128 * 1024;
const QUEUED_CHUNKS: usize = 8;

pub(crate) type Reply = http::Response<Body>;

pub(crate) enum Body {
    Full(Bytes),
    Stream {
        chunks: mpsc::Receiver<Bytes>,
        last: oneshot::Receiver<Bytes>,
    },
    File(Box<FileBody>),
    /// What a tower layer has made of a body.
    Foreign(Box<dyn ForeignBody>),
}

pub(crate) trait ForeignBody: Send {
    fn remaining(&self) -> Option<u64>;

    /// `None` at the end.
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>>;
}

impl<B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send> ForeignBody for Pin<Box<B>> {
    fn remaining(&self) -> Option<u64> {
        B::size_hint(self).exact()
    }

    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>> {
        let frame = ready!(self.as_mut().poll_frame(cx));
        Poll::Ready(frame.map(|frame| Ok(frame.map_err(io::Error::other)?.into_data().unwrap_or_default())))
    }
}

/// The writing end of [`Body::Stream`]. Dropping it unfinished breaks the reply off, so that it never looks whole.
pub(crate) struct StreamWriter {
    pub chunks: mpsc::Sender<Bytes>,
    last: oneshot::Sender<Bytes>,
}

impl StreamWriter {
    pub fn finish(self, last: Bytes) {
        _ = self.last.send(last);
    }
}

impl Body {
    pub const EMPTY: Self = Self::Full(Bytes::new());

    pub fn stream() -> (StreamWriter, Self) {
        let (chunk_sender, chunks) = mpsc::channel(QUEUED_CHUNKS);
        let (last_sender, last) = oneshot::channel();
        (StreamWriter { chunks: chunk_sender, last: last_sender }, Self::Stream { chunks, last })
    }

    pub fn file(mut file: std::fs::File, offset: u64, length: u64) -> io::Result<Self> {
        file.seek(SeekFrom::Start(offset))?;
        Ok(Self::File(Box::new(FileBody { file: file.into(), remaining: length, buffer: Vec::new() })))
    }

    pub fn foreign(body: impl HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static) -> Self {
        Self::Foreign(Box::new(Box::pin(body)))
    }

    /// How much is left, if that is known.
    pub fn remaining(&self) -> Option<u64> {
        match self {
            Self::Full(bytes) => Some(bytes.len() as u64),
            Self::Stream { .. } => None,
            Self::File(file) => Some(file.remaining),
            Self::Foreign(body) => body.remaining(),
        }
    }

    pub fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        match self {
            Self::Full(bytes) => Poll::Ready(Ok(std::mem::take(bytes))),
            Self::File(file) => file.poll_chunk(cx),
            Self::Foreign(body) => Poll::Ready(ready!(body.poll_chunk(cx)).unwrap_or_else(|| {
                *self = Self::EMPTY;
                Ok(Bytes::new())
            })),
            Self::Stream { chunks, last } => {
                if let Some(chunk) = ready!(chunks.poll_recv(cx)) {
                    return Poll::Ready(Ok(chunk));
                }
                let last = ready!(Pin::new(last).poll(cx));
                *self = Self::EMPTY;
                Poll::Ready(last.map_err(|_| io::Error::other("the handler failed part-way through its reply")))
            }
        }
    }
}

pub(crate) struct FileBody {
    file: tokio::fs::File,
    remaining: u64,
    buffer: Vec<u8>,
}

impl FileBody {
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        self.buffer.resize(self.remaining.min(FILE_CHUNK) as usize, 0);
        let mut buffer = ReadBuf::new(&mut self.buffer);
        ready!(Pin::new(&mut self.file).poll_read(cx, &mut buffer))?;
        let read = buffer.filled().len();
        if read == 0 {
            return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
        }
        self.remaining -= read as u64;
        self.buffer.truncate(read);
        Poll::Ready(Ok(std::mem::take(&mut self.buffer).into()))
    }
}

/// Opens a regular file. Looking first keeps a FIFO from blocking the thread.
pub(crate) fn open_file(path: &Path) -> io::Result<(std::fs::File, std::fs::Metadata)> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let file = std::fs::File::open(path)?;
    let metadata = file.metadata()?;
    Ok((file, metadata))
}

pub(crate) fn content_type_of(path: &Path) -> HeaderValue {
    let essence = mime_guess::from_path(path).first_raw().unwrap_or("application/octet-stream");
    HeaderValue::from_static(essence)
}
