//! Text that holds UTF-16 with no byte-order mark at its start, which is refused and not guessed at.

/// The text is wholly or partly UTF-16, and was read as UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "part of it is UTF-16, as when PowerShell's `>>` adds to another tool's file; save each part \
     to a file of its own"
)]
pub struct MixedEncodings;

/// Fails if skipping what is not UTF-8 would silently lose a document or a run.
pub fn check(text: &str) -> Result<(), MixedEncodings> {
    if text.contains("\0\n\0") || text.contains("{\0\"\0") { Err(MixedEncodings) } else { Ok(()) }
}
