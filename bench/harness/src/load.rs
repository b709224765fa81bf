//! Load from wrk.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::workload::Workload;

#[derive(Deserialize)]
pub struct Summary {
    pub seconds: f64,
    replies: u64,
    /// Replies with an error status.
    pub refused: u64,
    /// Socket errors and timeouts.
    pub lost: u64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

impl Summary {
    pub fn served(&self) -> u64 {
        self.replies - self.refused
    }
}

#[derive(PartialEq)]
pub enum Check {
    Statuses,
    /// Slows wrk down.
    Bodies,
}

pub fn run(address: SocketAddr, workload: Workload, seconds: u16, check: Check) -> Result<Summary> {
    let route = workload.route();
    let output = Command::new("wrk")
        .args(["--threads=1", "--timeout=30s", concat!("--script=", env!("CARGO_MANIFEST_DIR"), "/src/load.lua")])
        .args([format!("--connections={}", workload.clients()), format!("--duration={seconds}s")])
        .args([&format!("http://{address}{}", route.target), "--", route.method])
        .args((check == Check::Bodies).then_some(route.reply))
        .output()
        .context("cannot run wrk")?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let line = |prefix| printed.lines().find_map(|line| line.strip_prefix(prefix));
    if let Some(body) = line("WRONG ") {
        bail!("a wrong reply: {body}");
    }
    let summary = line("SUMMARY ").with_context(|| format!("wrk: {}", String::from_utf8_lossy(&output.stderr)))?;
    Ok(serde_json::from_str(summary)?)
}
