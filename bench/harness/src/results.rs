//! The samples of one workload, and their medians over the rounds.

use crate::{Server, Workload, measure::Sample};

pub type Figure = fn(&Sample) -> f64;
pub const RATE: Figure = |sample| sample.rate;

/// Which end of a figure is the best.
pub type Best = fn(f64, f64) -> f64;

pub struct Results {
    pub workload: Workload,
    /// Each server's samples, in the order of the rounds.
    pub servers: Vec<(Server, Vec<Sample>)>,
}

impl Results {
    pub fn new(workload: Workload, servers: &[Server]) -> Self {
        let servers = servers.iter().filter(|server| server.serves(workload));
        Self { workload, servers: servers.map(|&server| (server, Vec::new())).collect() }
    }

    pub fn add(&mut self, server: Server, sample: Sample) {
        let (_, samples) = self.servers.iter_mut().find(|(known, _)| *known == server).expect("listed in `new`");
        samples.push(sample);
    }

    pub fn ours(&self) -> Option<&[Sample]> {
        self.servers.iter().find(|(server, _)| *server == Server::Ours).map(|(_, samples)| &samples[..])
    }

    /// The median over the rounds of our figure divided by the best among `rivals` in the same round.
    pub fn ratio(&self, figure: Figure, best: Best, rivals: impl Fn(Server) -> bool) -> Option<f64> {
        let ratios = self.ours()?.iter().enumerate().map(|(round, ours)| {
            let rivals = self.servers.iter().filter(|(server, _)| rivals(*server));
            Some(figure(ours) / rivals.map(|(_, samples)| figure(&samples[round])).reduce(best)?)
        });
        ratios.collect::<Option<_>>().map(median)
    }

    /// The median over the rounds of our rate divided by our rate at another workload.
    pub fn rate_over(&self, other: &Self) -> Option<f64> {
        Some(median(self.ours()?.iter().zip(other.ours()?).map(|(here, there)| here.rate / there.rate).collect()))
    }
}

pub fn typical(samples: &[Sample], figure: Figure) -> f64 {
    median(samples.iter().map(figure).collect())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
