//! Writes floating-point numbers with the fewest digits that read back the same, as PHP and the servers do.

/// A finite number as `0.DIGITS` times ten to the power of `point`.
pub(super) struct Digits {
    sign: &'static str,
    digits: String,
    point: i32,
}

impl Digits {
    pub fn of(number: f64) -> Digits {
        let mut buffer = zmij::Buffer::new();
        let text = buffer.format(number.abs());
        let (mantissa, exponent) = text.split_once('e').map_or((text, 0), |(m, e)| (m, e.parse().unwrap_or(0)));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let significant = all.trim_start_matches('0');
        let (digits, point) = match significant.trim_end_matches('0') {
            "" => ("0", 1),
            digits => (digits, exponent + significant.len() as i32 - fraction.len() as i32),
        };
        Digits { sign: if number.is_sign_negative() { "-" } else { "" }, digits: digits.to_owned(), point }
    }

    /// As `json_encode` writes it: `1`, `0.0001`, `1.0e-5`, `1.0e+17`.
    pub fn php(&self) -> String {
        if (-3..=17).contains(&self.point) {
            return self.positional();
        }
        let (first, rest) = self.digits.split_at(1);
        format!("{}{first}.{rest:0<1}e{:+}", self.sign, self.point - 1)
    }

    /// As a server writes it: `1`, `0.00001`, `1e-16`, `1e15`.
    pub fn server(&self) -> String {
        if self.point > -15 && (self.point <= 15 || self.point < self.digits.len() as i32) {
            return self.positional();
        }
        let (first, rest) = self.digits.split_at(1);
        format!("{}{first}{}{rest}e{}", self.sign, if rest.is_empty() { "" } else { "." }, self.point - 1)
    }

    /// With no exponent, and no point unless there is a fraction.
    pub fn positional(&self) -> String {
        let (sign, digits, places) = (self.sign, &self.digits, self.point.unsigned_abs() as usize);
        if self.point <= 0 {
            format!("{sign}0.{:0<places$}{digits}", "")
        } else if places >= digits.len() {
            format!("{sign}{digits:0<places$}")
        } else {
            format!("{sign}{}.{}", &digits[..places], &digits[places..])
        }
    }
}
