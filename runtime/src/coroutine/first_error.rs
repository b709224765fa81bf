use crate::{log, sched::origin::Site};
use parking_lot::Mutex;
use std::fmt::Display;

/// Keeps the first error of a group of coroutines for their parent. Each that the parent does not take is logged.
pub(super) struct FirstError<E: Display>(Mutex<Option<(E, Site)>>);

impl<E: Display> FirstError<E> {
    pub(super) fn offer(&self, error: E, site: Site) {
        let mut first = self.0.lock();
        if first.is_none() {
            *first = Some((error, site));
        } else {
            drop(first);
            report(&error, site);
        }
    }

    pub(super) fn take(&self) -> Option<E> {
        self.0.lock().take().map(|(error, _)| error)
    }
}

impl<E: Display> Default for FirstError<E> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<E: Display> Drop for FirstError<E> {
    fn drop(&mut self) {
        if let Some((error, site)) = self.0.get_mut() {
            report(error, site);
        }
    }
}

fn report(error: &impl Display, site: Site) {
    log::warn(format_args!("a coroutine that was started at {site} failed as well: {error:#}"));
}
