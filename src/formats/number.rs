//! Numbers as fabscope rounds them and as spreadsheets spell them.

use super::Problem;
use super::error::quoted;

/// Six significant digits, or all whole ones: finer than any measurement repeats.
pub(crate) fn round(value: f64) -> f64 {
    const SCALES: [f64; 13] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12];
    let scale = SCALES.into_iter().find(|scale| value.abs() * scale >= 1e5).unwrap_or(1e12);
    (value * scale).round() / scale
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    fn character(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    fn other(self) -> Self {
        match self {
            Self::Point => Self::Comma,
            Self::Comma => Self::Point,
        }
    }

    /// The error for the figure that `of` fails with.
    pub fn doubt((line, text): &(u64, String)) -> Problem {
        let cause = format!(
            "cannot tell whether {} has decimals or thousands; save the numbers with another count of decimals",
            quoted(text)
        );
        Problem::at(*line, cause)
    }

    /// Goes by a file's first figures, each with its line. Fails with one that can be read in two ways.
    pub fn of(figures: &[(u64, String)], separator: u8) -> Result<Self, &(u64, String)> {
        let usual = if separator == b';' { Self::Comma } else { Self::Point };
        let reads_as = |text: &str, mark| figure(text, mark).ok();
        let mut doubtful = Vec::new();
        for entry in figures {
            match (reads_as(&entry.1, usual), reads_as(&entry.1, usual.other())) {
                (Some(_), None) => return Ok(usual),
                (None, Some(_)) => return Ok(usual.other()),
                (one, other) if one != other => doubtful.push(entry),
                _ => {}
            }
        }
        let unusual: Vec<_> = doubtful.iter().filter(|entry| !entry.1.contains(usual.character())).collect();
        match unusual.first() {
            None => Ok(usual),
            // Measurements are not all whole thousands, so many such figures have three decimals.
            Some(_) if unusual.len() == doubtful.len() && unusual.len() > 3 => Ok(usual.other()),
            Some(entry) => Err(entry),
        }
    }
}

pub(crate) fn figure(text: &str, mark: DecimalMark) -> Result<f64, String> {
    let plain = if mark == DecimalMark::Point { text.parse().ok() } else { None };
    match plain.or_else(|| respelt(text, mark)?.parse::<f64>().ok()) {
        Some(value) if value.is_finite() && value >= 0.0 => Ok(value.abs()),
        Some(_) => Err("a finite number, zero or more".into()),
        None => Err(format!(
            "a number with no unit, written like 1{}5 as in the rest of the file",
            mark.character()
        )),
    }
}

pub(crate) fn count(text: &str, mark: DecimalMark) -> Result<u64, String> {
    if let Ok(count) = text.parse() {
        return Ok(count);
    }
    if let Some(count) = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
        return Ok(count);
    }
    // A narrow column saves 1048576 as 1.05E+06, which is another size.
    if text.split_once(['e', 'E']).is_some_and(|(digits, power)| {
        power.parse::<usize>().is_ok_and(|power| digits.bytes().filter(u8::is_ascii_digit).count() <= power)
    }) {
        return Err(
            "a whole number with all of its digits; format the column as a number and save again".into()
        );
    }
    let whole = |mark| figure(text, mark).ok().filter(|value| value.fract() == 0.0 && *value < 9e15);
    whole(mark)
        .or_else(|| whole(mark.other()))
        .map(|value| value as u64)
        .ok_or_else(|| "a whole number".into())
}

/// As Rust reads numbers. Thousands must be grouped in threes.
fn respelt(text: &str, mark: DecimalMark) -> Option<String> {
    let is_grouping = |c: char| c == mark.other().character() || matches!(c, '\'' | '’') || c.is_whitespace();
    let (whole, fraction) = text.split_once(mark.character()).unwrap_or((text, ""));
    let mut groups = whole.split(is_grouping);
    let first = groups.next()?;
    let mut plain = String::with_capacity(text.len());
    plain.push_str(first);
    for group in groups {
        let in_threes = group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
        if !in_threes || !(1..=3).contains(&first.len()) || first.starts_with('0') {
            return None;
        }
        plain.push_str(group);
    }
    if !fraction.is_empty() {
        plain.extend([".", fraction]);
    }
    Some(plain)
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::{Comma, Point};
    use super::*;

    #[test]
    fn rounding_keeps_six_digits() {
        assert_eq!(
            [26.428571428, 0.00123456789, 1234567.8, 0.0].map(round),
            [26.4286, 0.00123457, 1234568.0, 0.0]
        );
    }

    #[test]
    fn figures_follow_the_files_decimal_mark() {
        for (text, mark) in
            [("1,234.5", Point), ("1.234,5", Comma), ("1\u{202f}234,5", Comma), ("1,2345E+03", Comma)]
        {
            assert_eq!(figure(text, mark), Ok(1234.5), "{text}");
        }
        for (text, mark) in [("1,5", Point), ("1.5", Comma), ("0.123", Comma), ("-1", Point), ("inf", Point)]
        {
            assert!(figure(text, mark).is_err(), "{text}");
        }
    }

    #[test]
    fn counts_may_be_grouped_but_not_shortened() {
        for text in ["65536", "65,536", "65.536", "65536.0", "6.5536E+04", "0x10000"] {
            assert_eq!(count(text, Point), Ok(65536), "{text}");
        }
        assert!(count("1.05E+06", Point).is_err());
        assert!(count("2.5", Point).is_err());
    }

    #[test]
    fn a_doubtful_mark_is_not_guessed() {
        let mark = |figures: &[&str], separator| {
            let figures: Vec<_> = figures.iter().map(|text| (2, text.to_string())).collect();
            DecimalMark::of(&figures, separator).ok()
        };
        assert_eq!(mark(&["1.234", "26,4"], b'\t'), Some(Comma));
        assert_eq!(mark(&["1.234"], b','), Some(Point));
        assert_eq!(mark(&["1,234"], b';'), Some(Comma));
        assert_eq!(mark(&["1.234", "1.301", "26.012", "25.990"], b';'), Some(Point));
        assert_eq!(mark(&["1.234"], b';'), None);
        assert_eq!(mark(&["1.234", "1,234"], b','), None);
    }
}
