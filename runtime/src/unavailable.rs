//! The mark of an error that says "try again later".

use std::{error::Error, fmt, iter, sync::Arc};

/// Marks an error as caused by something that is down, slow or full. The HTTP server answers such an error with 503.
///
/// An error carries the mark by returning it from [`Error::source`]. Wrappers such as `anyhow::Error` hide the type of
/// the error inside them, but they all pass its sources on.
#[derive(Clone, Debug, Default)]
pub struct Unavailable(Option<Arc<dyn Error + Send + Sync>>);

impl Unavailable {
    /// A mark with no cause.
    pub const fn new() -> Self {
        Self(None)
    }

    /// A mark with no cause, for an error that has no room to keep one.
    pub fn bare() -> &'static Self {
        const { &Self::new() }
    }

    /// A mark whose own source is `cause`.
    pub fn caused_by(cause: Arc<dyn Error + Send + Sync>) -> Self {
        Self(Some(cause))
    }

    /// Whether `error` or one of its sources is this mark.
    pub fn is_in(error: &(dyn Error + 'static)) -> bool {
        iter::successors(Some(error), |error| (*error).source()).any(<dyn Error>::is::<Self>)
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("service unavailable")
    }
}

impl Error for Unavailable {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.0.as_deref()?)
    }
}
