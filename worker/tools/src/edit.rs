//! Replacing text in a file's bytes, and touching no other byte.
//!
//! Models write `\n` whatever the file has. So `old` matches either line ending, lines that stay
//! keep their own, and a new line gets that of the line it stands in for. An `old` with a `\r` in
//! it is taken literally, which is how to change line endings on purpose.

use std::ops::Range;

use memchr::memmem;
use similar::{Algorithm, capture_diff_slices};

/// The new content, and the number of matches replaced.
pub(crate) fn apply(
    content: &[u8],
    old: &str,
    new: &str,
    all: bool,
    max_bytes: usize,
) -> Result<(Vec<u8>, usize), String> {
    if old.is_empty() {
        return Err("`old` is empty. To create a file, use write_file".into());
    } else if old == new {
        return Err("`old` and `new` are the same".into());
    }
    let is_literal = old.contains('\r');
    let returns: Vec<_> = memmem::find_iter(content, b"\r\n").filter(|_| !is_literal).collect();
    let plain = Plain::new(content, &returns);
    let starts: Vec<_> = memmem::find_iter(&plain.bytes, old).collect();
    let Some(&first) = starts.first() else {
        return Err("`old` is not in it. Read it again, and copy the text exactly".into());
    };
    if !all && memmem::find(&plain.bytes[first + 1..], old.as_bytes()).is_some() {
        return Err("`old` matches more than once. Add the text around it, or set `all`".into());
    }
    if content.len() + starts.len().saturating_mul(new.len().saturating_sub(old.len())) > max_bytes
    {
        return Err("the result would be over the size limit".into());
    }
    let lines = Lines::new(old, new);
    let breaks: Vec<_> =
        memchr::memchr_iter(b'\n', content).filter(|_| !returns.is_empty()).collect();
    let (mut edited, mut copied) = (Vec::with_capacity(content.len()), 0);
    for &start in &starts {
        let Range { start, end } = plain.original(start..start + old.len());
        edited.extend(&content[copied..start]);
        copied = end;
        if returns.is_empty() {
            edited.extend(new.as_bytes());
            continue;
        }
        let first_break = breaks.partition_point(|&at| at < start);
        lines.write(&mut edited, |old_line| {
            let at = breaks[(first_break + old_line).min(breaks.len() - 1)];
            content[..at].ends_with(b"\r")
        });
    }
    edited.extend(&content[copied..]);
    Ok((edited, starts.len()))
}

/// The content without the `\r` of each `\r\n`.
struct Plain {
    bytes: Vec<u8>,
    /// Where the `\n` of each such pair is in `bytes`.
    pairs: Vec<usize>,
}

impl Plain {
    fn new(content: &[u8], returns: &[usize]) -> Self {
        let (mut bytes, mut pairs, mut copied) = (Vec::with_capacity(content.len()), Vec::new(), 0);
        for &at in returns {
            bytes.extend(&content[copied..at]);
            pairs.push(bytes.len());
            copied = at + 1;
        }
        bytes.extend(&content[copied..]);
        Self { bytes, pairs }
    }

    fn original(&self, range: Range<usize>) -> Range<usize> {
        let place = |at| at + self.pairs.partition_point(|&pair| pair < at);
        place(range.start)..place(range.end)
    }
}

/// Each line of `new`, with the line of `old` whose ending it takes.
struct Lines<'a>(Vec<(&'a str, usize)>);

impl<'a> Lines<'a> {
    fn new(old: &'a str, new: &'a str) -> Self {
        let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let pairs =
            capture_diff_slices(Algorithm::Myers, &old, &new).into_iter().flat_map(|change| {
                let from = change.old_range();
                let last = from.end.saturating_sub(1);
                change
                    .new_range()
                    .zip(from.start..)
                    .map(move |(line, origin)| (line, origin.min(last)))
            });
        Self(pairs.map(|(line, origin)| (new[line], origin)).collect())
    }

    fn write(&self, out: &mut Vec<u8>, had_return: impl Fn(usize) -> bool) {
        for &(line, origin) in &self.0 {
            match line.strip_suffix('\n') {
                Some(text) if !text.ends_with('\r') && had_return(origin) => {
                    out.extend([text, "\r\n"].concat().as_bytes());
                }
                _ => out.extend(line.as_bytes()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(content: &str, old: &str, new: &str) -> Result<String, String> {
        let (bytes, _) = apply(content.as_bytes(), old, new, false, 1 << 20)?;
        Ok(String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn new_lines_take_the_ending_of_their_neighbours() {
        assert_eq!(edit("a\r\nb\r\n", "a", "a\nx").unwrap(), "a\r\nx\r\nb\r\n");
        assert_eq!(edit("a\r\nb", "b", "b\nc\n").unwrap(), "a\r\nb\r\nc\r\n");
        assert_eq!(edit("a\r\nb\nc\r\n", "b\n", "b\nx\n").unwrap(), "a\r\nb\nx\nc\r\n");
        assert_eq!(edit("a\r\nb\r\n", "\nb", "").unwrap(), "a\r\n");
        assert_eq!(edit("a\r\nb\r\n", "a\r\n", "a\n").unwrap(), "a\nb\r\n");
    }

    #[test]
    fn overlapping_matches_are_ambiguous() {
        assert!(edit("aaa", "aa", "b").unwrap_err().contains("more than once"));
    }

    #[test]
    fn changing_words_among_mixed_endings_changes_only_those_words() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let endings: Vec<_> = (0..8).map(|_| if rng.bool() { "\r\n" } else { "\n" }).collect();
            let start = rng.usize(..8);
            let span = start..rng.usize(start + 1..=8);
            let before: Vec<_> = (0..8).map(|i| format!("line {i}")).collect();
            let mut after = before.clone();
            for _ in 0..2 {
                after[rng.usize(span.clone())] += "é";
            }
            let file = |lines: &[String]| -> String {
                lines.iter().zip(&endings).map(|(line, end)| format!("{line}{end}")).collect()
            };
            let (old, new) = (before[span.clone()].join("\n"), after[span].join("\n"));
            assert_eq!(edit(&file(&before), &old, &new).unwrap(), file(&after));
        }
    }
}
