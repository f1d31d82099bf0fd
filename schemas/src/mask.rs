//! Hides known secrets in text that is stored, shown or sent to a model.

use std::borrow::Cow;

pub const MASKED: &str = "[masked secret]";

/// Shorter values are placeholders such as `none`, and masking them would garble ordinary text.
const SHORTEST_SECRET: usize = 8;

#[derive(Clone, Default)]
pub struct Mask {
    secrets: Vec<String>,
}

impl Mask {
    pub fn new(secrets: &[String]) -> Self {
        let mut secrets = secrets.to_vec();
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        // One secret may contain another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { secrets }
    }

    pub fn apply<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.secrets.iter().fold(text.into(), |text, secret| {
            if text.contains(secret) { text.replace(secret, MASKED).into() } else { text }
        })
    }

    /// Masks one piece of a stream. An ending that could be the start of a secret stays in `held`
    /// until the next piece settles it.
    pub fn apply_piece(&self, held: &mut String, piece: &str) -> String {
        held.push_str(piece);
        let mut text = self.apply(held).into_owned();
        let longest = self.secrets.first().map_or(0, String::len);
        let unsettled = (text.len().saturating_sub(longest)..text.len()).find(|&at| {
            text.get(at..).is_some_and(|end| self.secrets.iter().any(|s| s.starts_with(end)))
        });
        *held = text.split_off(unsettled.unwrap_or(text.len()));
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_masked_wherever_it_is_split() {
        let mask = Mask::new(&["sk-sk-12345678".into(), "none".into()]);
        let text = "é sk-sk-sk-12345678 none sk-sk-1234 sk-sk-12345678sk-sk-12345678.";
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (mut rest, mut held, mut shown) = (text, String::new(), String::new());
            while !rest.is_empty() {
                let (piece, after) = rest.split_at(rest.ceil_char_boundary(rng.usize(1..9)));
                shown += &mask.apply_piece(&mut held, piece);
                rest = after;
            }
            assert_eq!(shown, format!("é sk-{MASKED} none sk-sk-1234 {MASKED}{MASKED}."));
        }
    }
}
