//! Shortening text without splitting a character.

/// The start of `text`, within `bytes`.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The end of `text`, within `bytes`.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// `text` on one line, cut with an ellipsis after `bytes`.
pub fn one_line(text: &str, bytes: usize) -> String {
    let text = text.trim();
    let start = head(text, bytes);
    let line = start.split_whitespace().collect::<Vec<_>>().join(" ");
    if start.len() < text.len() { line + "…" } else { line }
}

/// A line, or `bytes` of a long one around the place `found`.
pub fn around(line: &str, found: usize, bytes: usize) -> String {
    let latest = line.len().saturating_sub(bytes);
    let start = line.floor_char_boundary(found.saturating_sub(bytes / 3).min(latest));
    let shown = head(&line[start..], bytes);
    let cut = |is_cut| if is_cut { "…" } else { "" };
    [cut(start > 0), shown, cut(start + shown.len() < line.len())].concat()
}
