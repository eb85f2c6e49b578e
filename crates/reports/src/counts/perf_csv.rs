//! The output of `perf stat -x SEPARATOR`.
//!
//! A row is `[TIME] [PLACE [CPUS]] COUNT UNIT EVENT [CGROUP] [SPREAD%] RUN-TIME RUNNING [COMMENT]`.
//! perf quotes nothing, so a comma may also be part of an event, or the locale's decimal point.
//! A file that was saved again may have any field quoted.

use std::iter::Peekable;

use super::fields::Splitter;
use super::number;
use super::table::{Aggregate, Comment, Row, StatOutput, Tool, numbered_lines};

const SEPARATORS: [u8; 7] = *b",;\t|@ :";
const UNITS: [&str; 4] = ["msec", "ns", "Joules", "MiB"];

pub fn parse(text: &str) -> StatOutput {
    let mut output = StatOutput::of(Tool::Perf);
    let mut splitters = SEPARATORS.map(Splitter::new);
    let chosen = numbered_lines(text).find_map(|(_, text)| {
        splitters.iter_mut().position(|splitter| {
            let separator = splitter.separator;
            text.contains(separator) && read_row(&splitter.split(text), separator).is_some()
        })
    });
    let Some(splitter) = chosen.map(|index| &mut splitters[index]) else { return output };
    let separator = splitter.separator;
    for (line, text) in numbered_lines(text) {
        let fields = splitter.split(text);
        if text.trim_start_matches('"').starts_with("# started on") {
            output.begin(line);
            output.has_headings = true;
        } else if let Some(row) = read_row(&fields, separator) {
            if row.time.is_some() || !output.is_in_intervals() {
                output.push(line, row);
            }
        } else if looks_like_row(&fields, separator) {
            output.skip(line);
        }
    }
    output.split_repeats().finish()
}

/// A line that holds only a second comment has empty fields where the count would be.
fn looks_like_row(fields: &[&str], separator: char) -> bool {
    let Some(&first) = fields.first() else { return false };
    let has_all_fields = ![' ', ':'].contains(&separator) && fields.len() >= 7;
    (number::count(first).is_some() || Aggregate::from_label(first).is_some() || has_all_fields)
        && !fields.windows(3).any(|three| three[..2] == ["", ""])
        && !["", "summary"].contains(&first)
}

fn read_row(fields: &[&str], separator: char) -> Option<Row> {
    let mut fields = Fields { fields: fields.iter().copied().peekable(), separator };
    let mut row = Row { time: fields.timestamp(), ..Row::default() };
    row.place = fields.take(Aggregate::from_label).unwrap_or_default();
    if let Aggregate::Cpus { count, .. } = &mut row.place {
        *count = fields.take(|cpus| cpus.parse().ok());
    }
    row.value = number::count(&fields.number()?)?;
    row.unit = Some(fields.next()?).filter(|unit| !unit.is_empty()).map(String::from);
    row.event = fields.event()?;
    let is_name = |field: &str| !field.starts_with(|c: char| c.is_ascii_digit());
    let cgroup = fields.take(|field| is_name(field).then_some(field));
    row.cgroup = cgroup.filter(|cgroup| !cgroup.is_empty()).map(String::from);
    fields.times(&mut row)?;
    row.comment = fields.comment();
    Some(row)
}

struct Fields<I: Iterator> {
    fields: Peekable<I>,
    separator: char,
}

impl<'a, I: Iterator<Item = &'a str> + Clone> Fields<I> {
    fn next(&mut self) -> Option<&'a str> {
        self.fields.next()
    }

    /// Takes the next field if `read` accepts it.
    fn take<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let value = read(self.fields.peek()?)?;
        self.next();
        Some(value)
    }

    /// The end of an interval. If it has lost its last zeroes, the count after it gives it away.
    fn timestamp(&mut self) -> Option<f64> {
        let is_followed = self.fields.clone().nth(1).is_some_and(|next| {
            number::count(next).is_some() || Aggregate::from_label(next).is_some()
        });
        let shortened = |time: &str| number::decimal(time).filter(|_| time.contains('.'));
        self.take(if is_followed { shortened } else { number::timestamp })
    }

    /// A number that no other number follows, so that digits after it are its fraction.
    fn number(&mut self) -> Option<String> {
        let first = self.next()?;
        let is_split = |next: &&str| match self.separator {
            ',' => number::is_digits(first) && number::is_digits(next.trim_end_matches('%')),
            ' ' => first == "<not",
            _ => false,
        };
        Some(match self.fields.next_if(is_split) {
            Some(rest) => format!("{first}{}{rest}", self.separator),
            None => first.into(),
        })
    }

    /// An event's terms lie between slashes, and are separated by commas.
    fn event(&mut self) -> Option<String> {
        let mut event = String::from(self.next()?);
        let mut is_open = event.matches('/').count() == 1;
        while let Some(term) =
            self.fields.next_if(|term| is_open && term.starts_with(char::is_alphabetic))
        {
            is_open = !term.contains('/');
            event.extend([self.separator].into_iter().chain(term.chars()));
        }
        // A colon also comes before an event's modifiers, and in a tracepoint's name.
        let has_colons = self.separator == ':';
        while let Some(part) =
            self.fields.next_if(|part| has_colons && part.starts_with(char::is_alphabetic))
        {
            event.extend([":", part]);
        }
        let is_name = event.starts_with(char::is_alphanumeric) && number::count(&event).is_none();
        is_name.then_some(event)
    }

    /// Reads the spread of a mean, the time on a counter, and that time as a percentage.
    fn times(&mut self, row: &mut Row) -> Option<()> {
        if self.fields.clone().take(2).any(|field| field.ends_with('%')) {
            row.spread = Some(number::percent(&self.number()?)?);
        }
        number::count(self.next()?)?;
        // A spreadsheet drops the zeroes of a fraction. Else the two decimals tell perf's rows from
        // other tables of numbers, and a whole from a cut one.
        let has_decimals =
            |text: &String| text.rsplit_once(['.', ',']).is_some_and(|(_, end)| end.len() == 2);
        let has_perfs_unit = row.unit.as_deref().is_none_or(|unit| UNITS.contains(&unit));
        let may_be_resaved = ![' ', ':'].contains(&self.separator) && has_perfs_unit;
        let running = match may_be_resaved && self.is_before_last_comment() {
            true => self.next()?.into(),
            false => self.number().filter(has_decimals)?,
        };
        row.running = Some(number::decimal(&running).filter(|&percent| percent <= 100.0)?);
        Some(())
    }

    /// Whether all that follows the next field is a comment of two fields, which may be empty.
    fn is_before_last_comment(&self) -> bool {
        let mut rest = self.fields.clone().skip(1);
        let is_comment = rest.next().zip(rest.next()).is_some_and(|(value, unit)| match value {
            "" => unit.is_empty(),
            _ => number::decimal(value).is_some() && !unit.is_empty() && !number::is_digits(unit),
        });
        is_comment && rest.all(str::is_empty)
    }

    fn comment(&mut self) -> Option<Comment> {
        let value = number::decimal(&self.number()?)?;
        let words: Vec<&str> = self.fields.by_ref().filter(|word| !word.is_empty()).collect();
        Some(Comment { value, unit: words.join(" ") })
    }
}
