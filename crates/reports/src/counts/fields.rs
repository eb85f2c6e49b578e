//! The fields of one line of CSV.

use csv_core::{Reader, ReaderBuilder, Terminator};

/// Splits line by line, so that a stray quotation mark in a workload's output spoils only its own.
pub struct Splitter {
    pub separator: char,
    reader: Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    pub fn new(separator: u8) -> Self {
        let reader =
            ReaderBuilder::new().delimiter(separator).terminator(Terminator::Any(b'\n')).build();
        Self { separator: separator.into(), reader, bytes: Vec::new(), ends: Vec::new() }
    }

    /// The fields of `line`, unquoted and trimmed.
    pub fn split(&mut self, line: &str) -> Vec<&str> {
        self.bytes.resize(line.len() + 1, 0);
        self.ends.resize(line.len() + 1, 0);
        self.reader.reset();
        let (_, _, len, count) =
            self.reader.read_record(line.as_bytes(), &mut self.bytes, &mut self.ends);
        // Empty input ends the last field.
        let (.., last) =
            self.reader.read_record(&[], &mut self.bytes[len..], &mut self.ends[count..]);
        let mut start = 0;
        let field = |&end: &usize| {
            let bytes = &self.bytes[std::mem::replace(&mut start, end)..end];
            str::from_utf8(bytes).unwrap_or_default().trim()
        };
        self.ends[..count + last].iter().map(field).collect()
    }
}

#[test]
fn quotes_are_removed_and_spoil_no_later_line() {
    let mut splitter = Splitter::new(b',');
    assert_eq!(splitter.split(r#"a,"open,b"#), ["a", "open,b"]);
    assert_eq!(splitter.split(r#"" 1.5","a,""b""",,é,"#), ["1.5", "a,\"b\"", "", "é", ""]);
    assert_eq!(splitter.split(""), [""; 0]);
}
