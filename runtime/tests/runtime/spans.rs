//! Each coroutine has its own `tracing` spans.

use crate::support::*;
use may_swoole_runtime::{self as co, host};
use tracing::{Span, info_span};
use tracing_subscriber::{
    Registry,
    layer::{Identity, SubscriberExt},
    registry::LookupSpan,
};

/// The names of the current span and of its parents, outermost first.
fn path() -> String {
    let names = Span::current().with_subscriber(|(id, subscriber)| {
        let span = subscriber.downcast_ref::<Registry>().unwrap().span(id).unwrap();
        Vec::from_iter(span.scope().from_root().map(|span| span.name())).join("/")
    });
    names.unwrap_or_default()
}

fn traced(f: impl FnOnce()) {
    in_own_process(|| {
        tracing::subscriber::set_global_default(Registry::default().with(Identity::new())).unwrap();
        f();
    })
    .succeeded();
}

#[test]
fn a_child_starts_in_its_parents_span_and_a_root_in_none() {
    traced(|| {
        let _program = info_span!("program").entered();
        run(|| {
            let parent = info_span!("parent").entered();
            let child = go(|| {
                let _child = info_span!("child").entered();
                [path(), (co::yield_(), path()).1, co::blocking(path).unwrap()]
            });
            assert_eq!(path(), "program/parent");
            host::go_root(|| assert_eq!(path(), "")).unwrap();
            drop(parent);
            co::resume(child.id()).unwrap();
            assert_eq!(path(), "program");
            assert_eq!(child.join().unwrap(), ["program/parent/child"; 3]);
            assert_eq!(go(path).join().unwrap(), "program");
        });
        assert_eq!(path(), "program");
    });
}

#[test]
fn a_child_keeps_its_parents_span_open_until_it_ends() {
    traced(|| {
        run(|| {
            let (child, span) = info_span!("parent")
                .in_scope(|| (go(|| [0; 2].map(|_| (co::sleep(ms(1)), path()).1)), Span::current().id()));
            assert_eq!(child.join().unwrap(), ["parent"; 2]);
            assert!(tracing::dispatcher::get_default(|subscriber| subscriber
                .downcast_ref::<Registry>()
                .unwrap()
                .span(span.as_ref().unwrap())
                .is_none()));
        });
    });
}

#[test]
fn spans_that_are_entered_across_waits_never_chain() {
    traced(|| {
        let request = |index: usize| {
            let span = info_span!("request", index).entered();
            co::sleep(ms(0)).unwrap();
            assert_eq!(Span::current().id(), span.id());
            assert!(!index.is_multiple_of(1000) || path() == "request");
        };
        run(|| co::parallel(64, || (0..1_000_000 / 64 + 1).for_each(request))).unwrap();
    });
}
