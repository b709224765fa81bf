//! The sizes and time limits of a pool.

use std::time::Duration;

use crate::{Error, ErrorKind, Result};

/// Declares each setting once, for [`Settings`] and for builders that hold one.
#[doc(hidden)]
#[macro_export]
macro_rules! with_each_setting {
    ($define:ident) => {
        $define! {
            /// The most connections, over all workers together. Default 64.
            max_size: usize = 64,
            /// How many spare connections to keep open, as far as `max_size` allows. Default 0.
            min_idle: usize = 0,
            /// The most callers that may wait for a connection; the next is refused at once. Default 10,000.
            max_waiters: usize = 10_000,
            /// How long a caller waits for a connection. Default 5 s.
            acquire_timeout: Duration = Duration::from_secs(5),
            /// The limit on opening a connection, login and set-up included. Default 3 s.
            connect_timeout: Duration = Duration::from_secs(3),
            /// The limit on checking, cleaning or closing a connection. Default 5 s.
            cleanup_timeout: Duration = Duration::from_secs(5),
            /// A connection that has been silent for this long is checked, and not lent before that. Default 30 s.
            heartbeat: Duration = Duration::from_secs(30),
            /// A connection above `min_idle` that nobody has borrowed for this long is closed. Default 10 minutes.
            idle_timeout: Duration = Duration::from_secs(600),
            /// A connection is replaced at 90 to 100% of this age, never while it is borrowed. Default 30 minutes.
            max_lifetime: Duration = Duration::from_secs(1800),
            /// A connection that is held for this long is logged with the line that took it. Default 10 s.
            hold_warning: Duration = Duration::from_secs(10),
        }
    };
}

macro_rules! define_settings {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $default:expr,)*) => {
        /// The sizes and time limits of a [`Pool`](super::Pool). `Duration::MAX` lifts a time limit.
        #[derive(Clone, Copy, Debug)]
        #[must_use]
        #[non_exhaustive]
        pub struct Settings {
            $(#[doc(hidden)] pub $name: $type,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl Settings {
            $($(#[$doc])* pub fn $name(self, $name: $type) -> Self {
                Self { $name, ..self }
            })*
        }
    };
}
with_each_setting!(define_settings);

/// The setters of [`Settings`], for a builder that has one in its field `settings`.
#[doc(hidden)]
#[macro_export]
macro_rules! forward_settings {
    () => { $crate::with_each_setting!(forward_settings); };
    ($($(#[$doc:meta])* $name:ident: $type:ty = $default:expr,)+) => {
        $($(#[$doc])* pub fn $name(mut self, $name: $type) -> Self {
            self.settings = self.settings.$name($name);
            self
        })*
    };
}

impl Settings {
    pub(crate) fn validate(&self) -> Result<()> {
        let must_be_positive = [
            ("max_size", self.max_size == 0),
            ("max_waiters", self.max_waiters == 0),
            ("acquire_timeout", self.acquire_timeout.is_zero()),
            ("connect_timeout", self.connect_timeout.is_zero()),
            ("cleanup_timeout", self.cleanup_timeout.is_zero()),
            ("heartbeat", self.heartbeat.is_zero()),
            ("max_lifetime", self.max_lifetime.is_zero()),
        ];
        let problem = match must_be_positive.iter().find(|(_, is_zero)| *is_zero) {
            Some((name, _)) => format!("{name} must be greater than zero"),
            None if self.min_idle > self.max_size => {
                format!("min_idle ({}) is greater than max_size ({})", self.min_idle, self.max_size)
            }
            None => return Ok(()),
        };
        Err(Error::new(ErrorKind::Config, problem))
    }
}
