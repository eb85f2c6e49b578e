//! Numbers as perf prints them in any locale.
//!
//! The locale need not be known. Only counts are ever grouped, their last group has three digits
//! (four in Taiwan), and a count's fraction has two or six.

use super::table::{Comment, Value};

const POINTS: [char; 3] = ['.', ',', '\u{66b}'];
const GROUP_MARKS: [char; 10] =
    ['.', ',', '\'', '\u{2019}', ' ', '\u{a0}', '\u{2009}', '\u{202f}', '\u{66c}', NOT_UTF_8];
/// What is left of a no-break space in Latin-1.
const NOT_UTF_8: char = char::REPLACEMENT_CHARACTER;

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A count: `1,234,567`, `1.234,56`, `12 34 567` or `<not counted>`.
pub fn count(text: &str) -> Option<Value> {
    match text {
        "<not counted>" => return Some(Value::NotCounted),
        "<not supported>" => return Some(Value::NotSupported),
        _ => {}
    }
    let (whole, fraction) = (text.rsplit_once(POINTS))
        .filter(|(whole, last)| !matches!(last.len(), 3 | 4) || *whole == "0" || is_too_long(whole))
        .unwrap_or((text, "0"));
    let mut groups = whole.split(GROUP_MARKS);
    let well_grouped = groups.next().is_some_and(is_digits)
        && groups.all(|group| is_digits(group) && (2..=4).contains(&group.len()))
        && whole.split(NOT_UTF_8).skip(1).all(|group| group.len() == 3);
    if !well_grouped || !is_digits(fraction) {
        return None;
    }
    let whole: u64 = whole.replace(GROUP_MARKS, "").parse().ok()?;
    if fraction.bytes().all(|digit| digit == b'0') {
        return Some(Value::Whole(whole));
    }
    format!("{whole}.{fraction}").parse().ok().map(Value::Fractional)
}

/// Whether `digits` are too many for a first group, so that a point follows them.
fn is_too_long(digits: &str) -> bool {
    digits.len() > 4 && is_digits(digits)
}

/// A number that is never grouped: a time, a percentage or a derived figure.
pub fn decimal(text: &str) -> Option<f64> {
    let (whole, fraction) = text.split_once(POINTS).unwrap_or((text, "0"));
    let number =
        (is_digits(whole) && is_digits(fraction)).then(|| format!("{whole}.{fraction}"))?;
    number.parse().ok().filter(|number: &f64| number.is_finite())
}

/// A percentage, with its sign.
pub fn percent(text: &str) -> Option<f64> {
    decimal(text.trim().strip_suffix('%')?.trim_end())
}

/// The end of an interval, which has nine decimals and a point in every locale.
pub fn timestamp(text: &str) -> Option<f64> {
    text.split_once('.').filter(|(_, fraction)| fraction.len() == 9).and_then(|_| decimal(text))
}

/// A derived figure and its words: `0.26  insn per cycle` or `19.40% of all branches`.
pub fn comment(text: &str) -> Option<Comment> {
    let text = text.trim();
    let (value, unit) = text.split_at(text.find([' ', '%'])?);
    let unit = unit.split_whitespace().collect::<Vec<_>>().join(" ");
    Some(Comment { value: decimal(value)?, unit })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_in_every_locale() {
        for text in [
            "1234567",
            "1,234,567",
            "1.234.567",
            "1'234'567",
            "1\u{202f}234\u{202f}567",
            "1\u{fffd}234\u{fffd}567",
            "12,34,567",
            "123,4567",
            "1234567.000000",
        ] {
            assert_eq!(count(text), Some(Value::Whole(1_234_567)), "{text}");
        }
        for text in ["1,234.56", "1.234,56", "1234,56", "1 234,560000"] {
            assert_eq!(count(text), Some(Value::Fractional(1234.56)), "{text}");
        }
        assert_eq!(count("1.234"), Some(Value::Whole(1234)));
        assert_eq!(count("0.125"), Some(Value::Fractional(0.125)));
        for bad in
            ["", "-1", "1,,234", "1,", "1e9", "12\u{fffd}45", "1.2.3", "18446744073709551616"]
        {
            assert_eq!(count(bad), None, "{bad}");
        }
    }
}
