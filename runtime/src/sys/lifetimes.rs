//! Lets a coroutine borrow from the code that waits for it.

use super::fatal;
use std::{
    marker::PhantomData,
    mem,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

/// Lets borrowing closures pass for `'static` ones during a call of [`extend_lifetimes`].
pub(crate) struct Extender<'scope, 'env: 'scope, D> {
    pub(crate) data: D,
    live_jobs: Arc<AtomicUsize>,
    invariant: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// A closure and its place in the count of live jobs. Fields drop in order, so the count falls last.
struct Counted<F> {
    job: F,
    _count: JobCount,
}

struct JobCount(Arc<AtomicUsize>);

impl Drop for JobCount {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Release);
    }
}

/// Calls `f`, which must see every erased closure finished or dropped before it ends. Otherwise the process aborts.
pub(crate) fn extend_lifetimes<'env, D, R>(
    data: D,
    f: impl for<'scope> FnOnce(&'scope Extender<'scope, 'env, D>) -> R,
) -> R {
    let extender = Extender { data, live_jobs: Arc::default(), invariant: PhantomData };
    let _check = scopeguard::guard(extender.live_jobs.clone(), |live_jobs| {
        if live_jobs.load(Ordering::Acquire) != 0 {
            fatal(format_args!("a coroutine outlived the data that it borrows"));
        }
    });
    f(&extender)
}

impl<'scope, D> Extender<'scope, '_, D> {
    pub(crate) fn erase(&'scope self, job: impl FnOnce() + 'scope) -> Box<dyn FnOnce()> {
        self.live_jobs.fetch_add(1, Ordering::Relaxed);
        let counted = Counted { job, _count: JobCount(self.live_jobs.clone()) };
        let job: Box<dyn FnOnce() + 'scope> = Box::new(move || {
            let counted = counted;
            (counted.job)();
        });
        // SAFETY: only the lifetime changes. `'scope` lasts until `extend_lifetimes` returns, which it does only
        // once the job is dropped, after the closure's last use of what it borrows.
        unsafe { mem::transmute::<Box<dyn FnOnce() + 'scope>, Box<dyn FnOnce()>>(job) }
    }
}
