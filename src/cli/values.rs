//! The syntax of flag values that several commands share.

use std::collections::BTreeSet;
use std::time::Duration;

/// More cores than any system has, so that a mistyped range costs no memory.
const MAX_CORE: u32 = 65_535;

/// Parses `3.5`, `700ms` or `0.01m`: a number and an optional unit, which defaults to seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const UNITS: [(&str, u64); 5] =
        [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
    let (number, milliseconds) = (UNITS.iter())
        .find_map(|&(unit, scale)| Some((text.strip_suffix(unit)?, scale)))
        .unwrap_or((text, 1000));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    (is_digits(whole) && is_digits(fraction))
        .then(|| number.parse::<f64>().ok())
        .flatten()
        .map(|number| (number * milliseconds as f64 * 1e6).round())
        .filter(|&nanoseconds| nanoseconds < i64::MAX as f64)
        .map(|nanoseconds| Duration::from_nanos(nanoseconds as u64))
        .ok_or_else(|| "use a number and a unit (ms, s, m, h or d), such as 3.5 or 700ms".into())
}

/// A parser for the duration that `flag` takes, with the message that WindowsPerf's clients know.
pub fn duration_for(flag: &'static str) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| {
        duration(text)
            .map_err(|hint| format!("input: \"{text}\" to argument '{flag}' is invalid; {hint}"))
    }
}

/// Parses `2.5` or `2.5%`.
pub fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|number| (0.0..f64::INFINITY).contains(number)).ok_or("use a number, such as 2.5")
}

/// Core numbers, sorted and distinct.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cores(pub Vec<u32>);

/// Parses a list such as `0,2,4-7`. A range may run backwards.
pub fn cores(text: &str) -> Result<Cores, String> {
    let core = |text: &str| {
        text.trim().parse().ok().filter(|&core| core <= MAX_CORE).ok_or_else(|| {
            format!(
                "'{text}' is not a core; -c takes cores, such as 0,2,4-7 (for a sampling period, \
                 use -e EVENT:PERIOD)"
            )
        })
    };
    let mut cores = BTreeSet::new();
    for item in text.split(',') {
        let (from, to) = item.split_once('-').unwrap_or((item, item));
        let (from, to): (u32, u32) = (core(from)?, core(to)?);
        cores.extend(from.min(to)..=from.max(to));
    }
    Ok(Cores(cores.into_iter().collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_in_every_unit() {
        let texts = ["3.5", "0.9s", "1.1", "700ms", "0.01m", "2h", "1d", "0"];
        let milliseconds = texts.map(|text| duration(text).unwrap().as_millis());
        assert_eq!(milliseconds, [3500, 900, 1100, 700, 600, 7_200_000, 86_400_000, 0]);
        for bad in [".2m", "2d30m", "", "-1", "1e3", "inf", "1.", "3,5", "999999999999d"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn core_lists_are_sorted_and_distinct() {
        assert_eq!(cores("7,3-1, 2,300").unwrap().0, [1, 2, 3, 7, 300]);
        for bad in ["", "1,", "a", "1-", "0-4000000000"] {
            assert!(cores(bad).is_err(), "{bad}");
        }
    }
}
