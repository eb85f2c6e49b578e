//! Words as a POSIX shell reads them.

use std::borrow::Cow;

use crate::PlanError;

/// Quotes `word` so that a POSIX shell reads it as that one argument.
pub fn quote(word: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

/// Quotes a file name from the target, which need not be UTF-8.
pub fn quote_bytes(word: &[u8]) -> Vec<u8> {
    let parts: Vec<&[u8]> = word.split(|&byte| byte == b'\'').collect();
    [b"'", &parts.join(&br"'\''"[..])[..], b"'"].concat()
}

/// The command line of `words`.
pub fn join(words: &[String]) -> String {
    let mut quoted: Vec<_> = words.iter().map(|word| quote(word)).collect();
    // A first word with `=` in it would set a variable.
    if let Some(first @ Cow::Borrowed(_)) = quoted.first_mut().filter(|first| first.contains('=')) {
        *first = format!("'{first}'").into();
    }
    quoted.join(" ")
}

/// Splits `text` into words, with a shell's quotes and backslashes. Nothing is expanded, so what
/// only a shell could do is refused rather than passed on as text.
pub fn split(text: &str) -> Result<Vec<String>, PlanError> {
    if let Some(operator) = first_operator(text) {
        return Err(PlanError::new(format!(
            "no shell reads `{text}`, so `{operator}` would have no effect; put it in single \
             quotes to pass it on, or write the list [sh, -c, 'SCRIPT']"
        )));
    }
    shlex::split(text).ok_or_else(|| PlanError::new(format!("`{text}` has a quote with no end")))
}

fn first_operator(text: &str) -> Option<char> {
    let (mut open_quote, mut escaped, mut previous) = (None, false, ' ');
    text.chars().find(|&c| {
        let starts_word = std::mem::replace(&mut previous, c).is_whitespace();
        match (open_quote, c) {
            _ if std::mem::take(&mut escaped) => {}
            (Some(quote), _) if quote == c => open_quote = None,
            (Some('\''), _) => {}
            (_, '\\') => escaped = true,
            (_, '$' | '`') | (None, '|' | '&' | ';' | '<' | '>') => return true,
            (None, '#') => return starts_word,
            (None, '\'' | '"') => open_quote = Some(c),
            _ => {}
        }
        false
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_split_and_never_expanded() {
        let words = split(r#"python -c 10**10**100 'a | $b' "c;d" e\&f g#h"#).unwrap();
        assert_eq!(words, ["python", "-c", "10**10**100", "a | $b", "c;d", "e&f", "g#h"]);
        for text in ["a | b", "a > b", "$HOME/a", "\"$HOME\"", "a; b", "a #b", "`a`", "'a"] {
            assert!(split(text).is_err(), "{text}");
        }
    }
}
