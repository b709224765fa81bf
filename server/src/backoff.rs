//! How long to wait before something that has failed is started again.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(5);
/// A run of this length counts as a recovery.
const STEADY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Backoff(Duration);

impl Backoff {
    /// The pause after a run that failed when it had lasted `ran_for`.
    pub fn after(&mut self, ran_for: Duration) -> Duration {
        self.0 = if ran_for >= STEADY { FIRST } else { (self.0 * 2).clamp(FIRST, LONGEST) };
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit_and_start_over_after_a_steady_run() {
        let mut backoff = Backoff::default();
        let pauses =
            [0, 0, 1, 0, 0, 0, 0, 9, 10, 0].map(|seconds| backoff.after(Duration::from_secs(seconds)).as_millis());
        assert_eq!(pauses, [100, 200, 400, 800, 1600, 3200, 5000, 5000, 100, 200]);
    }
}
