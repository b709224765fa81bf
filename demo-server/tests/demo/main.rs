//! The demo's two programs, driven from outside against a real database.

mod client;
mod demo;

mod cached;
mod dashboard;
mod load;
mod reload;
mod routes;
mod sizer;
mod start_up;
mod unavailable;
