//! Finds the documents in a file, and makes strict JSON of each.
//!
//! WindowsPerf leaves tabs and quotation marks in strings as they are. Shells add documents to a
//! file with `>>`, with whatever else the command printed.

use serde_json::Value;
use wperf_profile::{Code, Diagnostic};

use super::error::{Error, MAX_VALUES};
use crate::encoding;

pub(super) struct Split {
    pub documents: Vec<Value>,
    pub warnings: Vec<Diagnostic>,
}

pub(super) fn split(text: &str) -> Result<Split, Error> {
    encoding::check(text)?;
    if count_values(text) > MAX_VALUES {
        return Err(Error::TooManyValues);
    }
    let (mut documents, mut warnings) = (Vec::new(), Vec::new());
    let (mut rest, mut other_lines) = (text, 0);
    loop {
        let start = find_document(rest).unwrap_or(rest.len());
        // Files that were joined have a byte-order mark at each seam.
        let is_blank = |line: &&str| line.chars().all(|c| c.is_whitespace() || c == '\u{feff}');
        other_lines += rest[..start].lines().filter(|line| !is_blank(line)).count();
        rest = &rest[start..];
        if rest.is_empty() {
            break;
        }
        let Some((json, len)) = first_document(rest) else {
            warnings.push(
                Code::Unfinished
                    .with("the last document in the file is cut short, and was skipped"),
            );
            break;
        };
        documents.push(serde_json::from_slice(&json).map_err(|cause| {
            let line = 1 + text[..text.len() - rest.len()].matches('\n').count();
            Error::Syntax { line, cause }
        })?);
        rest = &rest[len..];
    }
    if other_lines > 0 {
        warnings.push(
            Code::SkippedInput
                .with(format!("lines of the file that are not JSON were skipped: {other_lines}")),
        );
    }
    Ok(Split { documents, warnings })
}

/// An upper bound, since it takes in the punctuation inside strings.
fn count_values(text: &str) -> usize {
    let commas = memchr::memchr_iter(b',', text.as_bytes()).count();
    commas + 4 * memchr::memchr2_iter(b'{', b'[', text.as_bytes()).count()
}

/// A document begins with a brace and a key, which other output does not.
fn find_document(text: &str) -> Option<usize> {
    let mut braces = text.match_indices('{').map(|(at, _)| at);
    braces.find(|&at| text[at + 1..].trim_start().starts_with('"'))
}

/// The strict form of the object that `text` begins with, and its length in `text`.
fn first_document(text: &str) -> Option<(Vec<u8>, usize)> {
    let (mut rest, mut json, mut depth) = (text.as_bytes(), Vec::new(), 0usize);
    loop {
        let &byte = rest.split_off_first()?;
        match byte {
            b',' if matches!(rest.trim_ascii_start(), [b'}' | b']', ..]) => continue,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        json.push(byte);
        if byte == b'"' {
            copy_string(&mut rest, &mut json)?;
        }
        if depth == 0 {
            return Some((json, text.len() - rest.len()));
        }
    }
}

/// Copies the rest of a string, with its closing mark.
fn copy_string(rest: &mut &[u8], json: &mut Vec<u8>) -> Option<()> {
    loop {
        match (*rest.split_off_first()?, *rest) {
            (b'"', after) if may_follow_string(after) => {
                json.push(b'"');
                return Some(());
            }
            (b'\\', [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' | b'u', ..]) => {
                json.extend([b'\\', *rest.split_off_first()?]);
            }
            (byte @ (b'"' | b'\\'), _) => json.extend([b'\\', byte]),
            (byte @ ..b' ', _) => json.extend(format!("\\u{byte:04x}").bytes()),
            (byte, _) => json.push(byte),
        }
    }
}

/// Tells a closing quotation mark from one in a name, such as `operator""_km:units.dll`.
fn may_follow_string(text: &[u8]) -> bool {
    let (next, after) = match text.trim_ascii_start() {
        [next, after @ ..] => (next, after.trim_ascii_start()),
        [] => return true,
    };
    let is_word = [&b"true"[..], b"false", b"null", b"nan", b"NaN", b"inf", b"Inf"]
        .iter()
        .any(|word| after.starts_with(word));
    let is_value = is_word || matches!(after, [b'"' | b'{' | b'[' | b'-' | b'0'..=b'9', ..]);
    match next {
        b':' => is_value,
        b',' => is_value || matches!(after, [b'}' | b']', ..]),
        _ => matches!(next, b'}' | b']'),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn raw_tabs_quotes_and_trailing_commas() {
        let text = "{\"a\": \"mov\tx9\", \"b\": [\"operator\"\"_km:u.dll\", \"C:\\\\x\\q\",],}";
        let expected = json!({"a": "mov\tx9", "b": ["operator\"\"_km:u.dll", "C:\\x\\q"]});
        assert_eq!(split(text).unwrap().documents, [expected]);
    }

    #[test]
    fn text_between_documents_and_a_cut_one_are_reported() {
        let Split { documents, warnings } =
            split("sampling {...} done\n{\"a\":1}{\"b\":2}\r\n{\"c\":[").unwrap();
        assert_eq!(documents, [json!({"a": 1}), json!({"b": 2})]);
        assert_eq!(warnings.len(), 2, "{warnings:?}");
    }

    proptest! {
        #![proptest_config(wperf_testkit::seeded(256))]

        #[test]
        fn strict_json_is_left_as_it_is(
            key in "[ -~]{0,8}",
            texts in prop::collection::vec("[\\\\\",:{}\\[\\] a1é\t]{0,8}", 0..4)
        ) {
            let document = json!({ key: texts, "z": [-1.5, true, texts.concat()] });
            let split = split(&format!("{document}{document:#}")).unwrap();
            prop_assert_eq!(split.documents, [document.clone(), document]);
        }
    }
}
