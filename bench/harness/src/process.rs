//! CPU time and memory of a process and its descendants, from Linux's `/proc`.

use std::fs;
use std::process::Command;
use std::time::Duration;

const CLOCK_TICK: Duration = Duration::from_millis(10);
const PARENT_FIELD: usize = 4;
const USER_TIME_FIELD: usize = 14;
const SYSTEM_TIME_FIELD: usize = 15;

/// A field of `/proc/ID/stat`, numbered as in proc(5).
fn stat(id: u32, field: usize) -> Option<u32> {
    let line = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let (_name, from_third_field) = line.rsplit_once(") ")?;
    from_third_field.split(' ').nth(field - 3)?.parse().ok()
}

fn family(root: u32) -> Vec<u32> {
    let ids = fs::read_dir("/proc").into_iter().flatten().filter_map(|id| id.ok()?.file_name().to_str()?.parse().ok());
    let parents: Vec<(u32, u32)> = ids.filter_map(|id| Some((id, stat(id, PARENT_FIELD)?))).collect();
    let mut family = vec![root];
    let mut next = 0;
    while let Some(&member) = family.get(next) {
        family.extend(parents.iter().filter(|(_, parent)| *parent == member).map(|(id, _)| id));
        next += 1;
    }
    family
}

pub fn cpu_time(root: u32) -> Duration {
    let ticks = family(root).into_iter().flat_map(|id| [stat(id, USER_TIME_FIELD), stat(id, SYSTEM_TIME_FIELD)]);
    CLOCK_TICK * ticks.flatten().sum()
}

/// The proportional set size, in which a page that processes share counts once.
pub fn memory_mib(root: u32) -> f64 {
    let kib = |id| {
        let summary = fs::read_to_string(format!("/proc/{id}/smaps_rollup")).ok()?;
        summary.lines().find_map(|line| line.strip_prefix("Pss:")?.trim_end_matches("kB").trim().parse::<f64>().ok())
    };
    family(root).into_iter().filter_map(kib).sum::<f64>() / 1024.0
}

pub fn kill_family(root: u32) {
    let ids = family(root).into_iter().map(|id| id.to_string());
    let _ = Command::new("sh").args(["-c", r#"kill -9 "$@""#, "kill"]).args(ids).status();
}
