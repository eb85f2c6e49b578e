//! Paths as text, without loss. A path on Unix is any bytes, and the model's paths are strings.
//!
//! Each byte that is not UTF-8 becomes U+FFFD and two hex digits, as in `caf�e9`. A real U+FFFD is
//! written in the same way, byte by byte. All other text stays as it is.

use std::borrow::Cow;
use std::path::Path;

/// What Linux adds to the path of a file that is gone. No file at the plain path is taken for it.
pub const DELETED: &str = " (deleted)";

const ESCAPE: char = char::REPLACEMENT_CHARACTER;

/// The text for a path that a kernel or a file gives as bytes.
pub fn from_bytes(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains(ESCAPE)
    {
        return text.into();
    }
    let escaped =
        |bytes: &[u8]| -> String { bytes.iter().map(|it| format!("{ESCAPE}{it:02x}")).collect() };
    let escape = escaped(ESCAPE.to_string().as_bytes());
    (bytes.utf8_chunks())
        .map(|chunk| chunk.valid().replace(ESCAPE, &escape) + &escaped(chunk.invalid()))
        .collect()
}

/// The inverse of [`from_bytes`].
pub fn to_bytes(text: &str) -> Cow<'_, [u8]> {
    let Some((plain, rest)) = text.split_once(ESCAPE) else { return text.as_bytes().into() };
    let mut bytes = plain.as_bytes().to_vec();
    for part in rest.split(ESCAPE) {
        let byte = part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        match byte.filter(|byte| !byte.is_ascii()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(part[2..].bytes())),
            None => bytes.extend(format!("{ESCAPE}{part}").bytes()),
        }
    }
    bytes.into()
}

/// The text for a path of this machine.
pub fn from_os(path: &Path) -> Cow<'_, str> {
    if cfg!(unix) {
        from_bytes(path.as_os_str().as_encoded_bytes())
    } else {
        path.to_string_lossy()
    }
}

/// The path to open on this machine: the inverse of [`from_os`].
pub fn to_os(text: &str) -> Cow<'_, Path> {
    #[cfg(unix)]
    if let Cow::Owned(bytes) = to_bytes(text) {
        use std::os::unix::ffi::OsStringExt;
        return Cow::Owned(std::ffi::OsString::from_vec(bytes).into());
    }
    Path::new(text).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_what_is_not_utf8_is_escaped() {
        assert_eq!(from_bytes(b"/caf\xe9/caf\xc3\xa9%e9"), "/caf\u{fffd}e9/café%e9");
        assert_eq!(&*to_bytes("a\u{fffd}2f\u{fffd}"), "a\u{fffd}2f\u{fffd}".as_bytes());
    }

    proptest! {
        #![proptest_config(wperf_testkit::seeded(500))]

        #[test]
        fn any_bytes_come_back(
            parts in prop::collection::vec(
                prop::sample::select(vec![&b"\xef\xbf\xbd"[..], b"e9", b"\xe9", b"\xc3", b"\xa9", b"/"]),
                0..8,
            )
        ) {
            let bytes = parts.concat();
            prop_assert_eq!(to_bytes(&from_bytes(&bytes)).into_owned(), bytes);
        }
    }
}
