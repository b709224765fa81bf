use std::ops::RangeInclusive;
use std::str::FromStr;

use may_swoole::pool::Value;

/// A `--param`.
#[derive(Clone)]
pub enum Parameter {
    Random(RangeInclusive<i64>),
    Fixed(Value),
}

impl Parameter {
    pub fn value(&self) -> Value {
        match self {
            Self::Random(range) => fastrand::i64(range.clone()).into(),
            Self::Fixed(value) => value.clone(),
        }
    }
}

impl FromStr for Parameter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ends = text
            .split_once("..")
            .and_then(|(low, high)| Some((low.parse().ok()?, high.strip_prefix('=').unwrap_or(high).parse().ok()?)));
        match (ends, text.parse::<i64>()) {
            (Some((low, high)), _) if low > high => Err("a range must go from low to high"),
            (Some((low, high)), _) => Ok(Self::Random(low..=high)),
            // A code such as 007 stays text.
            (None, Ok(number)) if number.to_string() == text => Ok(Self::Fixed(number.into())),
            (None, _) => Ok(Self::Fixed(text.into())),
        }
    }
}
