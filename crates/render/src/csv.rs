//! CSV cells that stay text in a spreadsheet.

use std::borrow::Cow;

/// `text` as one cell. A leading `'` keeps a spreadsheet from running it as a formula.
pub fn text_cell(text: &str) -> Cow<'_, str> {
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    let text: Cow<str> = if is_formula { format!("'{text}").into() } else { text.into() };
    if text.contains([',', ';', '"', '\t', '\r', '\n']) {
        format!("\"{}\"", text.replace('"', "\"\"")).into()
    } else {
        text
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn formulas_and_separators_stay_text() {
        let cells = ["plain", "=cmd()", "a,\"b\"\n", " +1;2"].map(super::text_cell);
        assert_eq!(cells, ["plain", "'=cmd()", "\"a,\"\"b\"\"\n\"", "\"' +1;2\""]);
    }
}
