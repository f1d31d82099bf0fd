//! Hides known secrets in text that is stored, shown or sent to a model.

use std::{borrow::Cow, ops::Range};

use crate::text;

pub const MASKED: &str = "[masked secret]";

/// Output is cut to size before it is masked, so this much of either end of a secret counts too.
const EDGE_BYTES: usize = 12;

#[derive(Clone, Default)]
pub struct Mask {
    secrets: Vec<String>,
}

/// Such as `none` or `placeholder`, for a server that wants no key. Masking it would garble
/// ordinary text.
pub(crate) fn is_dummy(secret: &str) -> bool {
    let is_all = |case: fn(char) -> bool| secret.chars().skip(1).all(|c| case(c) || c == '_');
    let is_word = secret.len() < 20 && (is_all(char::is_lowercase) || is_all(char::is_uppercase));
    is_word || secret.len() < 8
}

impl Mask {
    pub fn new(secrets: &[String]) -> Self {
        let passwords =
            secrets.iter().filter_map(|url| Some(url::Url::parse(url).ok()?.password()?.into()));
        let all = secrets.iter().cloned().chain(passwords);
        Self { secrets: all.filter(|secret| !is_dummy(secret)).collect() }
    }

    pub fn apply<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found: Vec<_> = self.secrets.iter().flat_map(|secret| find(text, secret)).collect();
        if found.is_empty() {
            return text.into();
        }
        found.sort_unstable_by_key(|range| range.start);
        let (mut masked, mut done) = (String::new(), 0);
        for Range { start, end } in found {
            if start >= done {
                masked = masked + &text[done..start] + MASKED;
            }
            done = done.max(end);
        }
        (masked + &text[done..]).into()
    }

    /// Overwrites secrets with `*`, so that every other byte keeps its place.
    pub fn blot(&self, bytes: &mut [u8]) {
        let (mut found, mut at) = (Vec::new(), 0);
        for chunk in bytes.utf8_chunks().take_while(|_| !self.secrets.is_empty()) {
            let ranges = self.secrets.iter().flat_map(|secret| find(chunk.valid(), secret));
            found.extend(ranges.map(|range| at + range.start..at + range.end));
            at += chunk.valid().len() + chunk.invalid().len();
        }
        found.into_iter().for_each(|range| bytes[range].fill(b'*'));
    }

    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.secrets.iter().any(|secret| memchr::memmem::find(bytes, secret.as_bytes()).is_some())
    }

    pub fn longest(&self) -> usize {
        self.secrets.iter().map(String::len).max().unwrap_or(0)
    }

    /// Masks one piece of a stream. An ending that could be the start of a secret stays in `held`
    /// until the next piece settles it.
    pub fn apply_piece(&self, held: &mut String, piece: &str) -> String {
        held.push_str(piece);
        let unsettled = (held.len().saturating_sub(self.longest())..held.len()).find(|&at| {
            held.get(at..).is_some_and(|end| self.secrets.iter().any(|s| s.starts_with(end)))
        });
        let settled: String = held.drain(..unsettled.unwrap_or(held.len())).collect();
        self.apply(&settled).into_owned()
    }
}

/// Where `text` has the start or the end of `secret`, and as much of the rest as is there.
fn find<'a>(text: &'a str, secret: &'a str) -> impl Iterator<Item = Range<usize>> {
    // The ends of an address are ordinary text.
    let edge = if secret.contains("://") { secret.len() } else { EDGE_BYTES };
    let starts = text.match_indices(text::head(secret, edge));
    let ends = text.rmatch_indices(text::tail(secret, edge)).map(|(at, edge)| at + edge.len());
    let starts = starts.map(|(at, _)| at..at + shared(text[at..].chars(), secret.chars()));
    starts.chain(ends.map(|at| at - shared(text[..at].chars().rev(), secret.chars().rev())..at))
}

/// The bytes for which both agree.
fn shared(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
    one.zip(other).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_masked_wherever_it_is_split() {
        let mask = Mask::new(&["sk-sk-12345678".into(), "none".into(), "placeholder".into()]);
        let text = "é sk-sk-sk-12345678 none placeholder sk-sk-1234 sk-sk-12345678sk-sk-12345678.";
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (mut rest, mut held, mut shown) = (text, String::new(), String::new());
            while !rest.is_empty() {
                let (piece, after) = rest.split_at(rest.ceil_char_boundary(rng.usize(1..9)));
                shown += &mask.apply_piece(&mut held, piece);
                rest = after;
            }
            assert_eq!(
                shown,
                format!("é sk-{MASKED} none placeholder sk-sk-1234 {MASKED}{MASKED}.")
            );
        }
    }

    #[test]
    fn a_passphrase_is_masked_and_of_an_address_only_the_whole_and_its_password() {
        let address = "postgresql://app:s3cret-pw@localhost:5432/db";
        let mask = Mask::new(&[address.into(), "CorrectHorseBattery".into()]);
        assert_eq!(
            mask.apply(&format!(
                "{address} s3cret-pw CorrectHorseBattery postgresql://localhost:5432/db"
            )),
            format!("{MASKED} {MASKED} {MASKED} postgresql://localhost:5432/db")
        );
    }

    #[test]
    fn a_secret_that_was_cut_shows_less_than_its_edge() {
        let secret = "sk-0123456789abcdefghijklmnopqrstuv";
        let mask = Mask::new(&[secret.into()]);
        for length in EDGE_BYTES..=secret.len() {
            for part in [&secret[..length], &secret[secret.len() - length..]] {
                assert_eq!(mask.apply(&format!("é{part}é")), format!("é{MASKED}é"));
            }
        }
    }
}
