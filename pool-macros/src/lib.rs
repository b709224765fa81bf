//! The attribute and derive macros of may_swoole.
