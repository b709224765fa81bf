use std::time::{Duration, SystemTime};

use croner::errors::CronError;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use may_swoole_runtime::host::Throttle;
use may_swoole_runtime::{self as co};

use super::Job;
use crate::{Error, Result, ServerHandle, callback};

/// The longest sleep, after which the clock is read again in case it has been set.
const CLOCK_CHECK: Duration = Duration::from_secs(30);

/// When a cron job runs. A plain `&str` converts into one.
#[derive(Debug, Clone)]
#[must_use]
pub struct Cron {
    expression: String,
    time_zone: Option<String>,
    allows_overlap: bool,
}

impl Cron {
    /// Five fields as in a crontab, six with the seconds in front, or a name such as `@daily`.
    pub fn new(expression: impl Into<String>) -> Self {
        Self { expression: expression.into(), time_zone: None, allows_overlap: false }
    }

    /// A zone of the system's tz database, such as `"Asia/Shanghai"`, or an offset such as `"+08:00"`.
    ///
    /// The default is the system's own zone, or `TZ`.
    pub fn time_zone(mut self, name: impl Into<String>) -> Self {
        self.time_zone = Some(name.into());
        self
    }

    /// Begins a run even while the last one is suspended. By default, such a time is skipped.
    pub fn allow_overlap(mut self) -> Self {
        self.allows_overlap = true;
        self
    }

    /// The first time after `time` that matches.
    ///
    /// # Errors
    /// `Misuse` if the expression is malformed or never matches, or if the time zone is unknown.
    pub fn next_after(&self, time: SystemTime) -> Result<SystemTime> {
        let unusable = |error| {
            let cause = match error {
                CronError::TimeSearchLimitExceeded => "no date in the future matches it".to_owned(),
                error => error.to_string(),
            };
            Error::misuse(format_args!("cannot use the cron expression {:?}: {cause}", self.expression))
        };
        // By the default rule, "0 2,14 * * *" would run twice or not at all at 2:00 when the clocks change.
        let parser = CronParser::builder().sloppy_ranges(true).fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let (pattern, zone) = (parser.parse(&self.expression).map_err(unusable)?, self.zone()?);
        let whole_seconds = Timestamp::try_from(time).and_then(|time| Timestamp::from_second(time.as_second()));
        let from = whole_seconds.map_err(Error::misuse)?.to_zoned_datetime(zone);
        pattern.find_next_occurrence(&from, false).map_err(unusable)?.timestamp().try_into().map_err(Error::misuse)
    }

    fn zone(&self) -> Result<TimeZone> {
        match self.time_zone.as_deref() {
            None => Ok(TimeZone::system()),
            // Only offsets, because this parser would read "UTC+8" as POSIX does, which is west of Greenwich.
            Some(offset) if offset.starts_with(['+', '-']) => DateTimeParser::new().parse_time_zone(offset),
            Some(name) => TimeZone::get(name),
        }
        .map_err(|error| {
            Error::misuse(format_args!("{error}; give a name such as Asia/Shanghai, or an offset such as +08:00"))
        })
    }

    pub(super) fn run(&self, job: &Job, server: &ServerHandle, mut since: SystemTime) {
        let skips = Throttle::new();
        // An expression with a year comes to an end.
        while let Ok(due) = self.next_after(since)
            && wait_until(due, server)
        {
            let began = SystemTime::now();
            let (name, call) = (job.name.clone(), job.call(server));
            if self.allows_overlap {
                if let Err(error) = co::host::go_root(move || callback::run_logged(name, call)) {
                    callback::log_failure(&job.name, &error.into());
                }
            } else {
                callback::run_apart_logged(&name, call);
            }
            since = SystemTime::now().max(due);
            if self.next_after(began).is_ok_and(|next| next <= since) {
                skips.warn(format_args!("{} skips a run, because the last one had not ended", job.name));
            }
        }
    }
}

/// Returns false if the server's stop began before `due`. At a reload the next process takes over from that moment.
fn wait_until(due: SystemTime, server: &ServerHandle) -> bool {
    loop {
        match (server.stop_time(), due.duration_since(SystemTime::now())) {
            (Some(stop_time), _) => return due <= stop_time,
            (None, Ok(left)) => _ = co::wait_timeout(server.stopping(), left.min(CLOCK_CHECK)),
            (None, Err(_)) => return true,
        }
    }
}

impl From<&str> for Cron {
    fn from(expression: &str) -> Self {
        Self::new(expression)
    }
}

impl From<String> for Cron {
    fn from(expression: String) -> Self {
        Self::new(expression)
    }
}
