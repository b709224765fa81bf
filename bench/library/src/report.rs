//! The Markdown table.

use crate::turn::Sample;
use crate::workload::Workload;

pub struct Row {
    pub workload: Workload,
    /// Each contender's name and rounds. Ours comes first.
    pub samples: Vec<(&'static str, Vec<Sample>)>,
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

fn median_seconds(samples: &[Sample]) -> f64 {
    median(samples.iter().map(|sample| sample.seconds))
}

pub fn time(seconds: f64) -> String {
    match seconds * 1e9 {
        nanos @ ..1e3 => format!("{nanos:.1} ns"),
        nanos @ ..1e6 => format!("{:.2} µs", nanos / 1e3),
        nanos => format!("{:.2} ms", nanos / 1e6),
    }
}

impl Row {
    fn line(&self, shows_memory: bool) -> String {
        let Workload { name, unit, size, is_sized, .. } = self.workload;
        let figure = |samples: &[Sample]| {
            let time = time(median_seconds(samples) / self.workload.units());
            let peak_mib = median(samples.iter().map(|sample| sample.peak_mib));
            if shows_memory { format!("{time}, {peak_mib:.0} MiB") } else { time }
        };
        let ((_, ours), peers) = self.samples.split_first().expect("ours always runs");
        let best = peers.iter().min_by(|(_, a), (_, b)| median_seconds(a).total_cmp(&median_seconds(b)));
        let ratio = best.map_or_else(String::new, |(peer, theirs)| {
            let ratios = theirs.iter().zip(ours).map(|(theirs, ours)| theirs.seconds / ours.seconds);
            format!("{:.2}x {peer}", median(ratios))
        });
        let peers: Vec<String> = peers.iter().map(|(peer, samples)| format!("{peer} {}", figure(samples))).collect();
        let size = if is_sized { format!(" ({size})") } else { String::new() };
        format!("| {name}{size} | {unit} | {} | {} | {ratio} |\n", figure(ours), peers.join("; "))
    }
}

pub fn table(rows: &[Row], shows_memory: bool) -> String {
    let head = "| Workload | Time per | may_swoole | Peers | Against the best |\n|---|---|--:|---|---|\n";
    rows.iter().fold(head.to_owned(), |table, row| table + &row.line(shows_memory))
}
