//! A runnable demo of `may_swoole`.

fn main() {}
