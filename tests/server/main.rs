//! What the server does besides HTTP: ports, tasks, jobs, TCP, `Table`, signals and the supervisor.

mod jobs;
mod ports;
mod program;
mod signals;
mod supervisor;
mod support;
mod swoole_peer;
mod table;
mod tasks;
mod tcp;
mod traces;
