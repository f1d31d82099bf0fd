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
