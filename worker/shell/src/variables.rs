//! Knows the variables that a command sets once, to a literal.

use std::collections::{HashMap, HashSet};

const MAX_KNOWN: usize = 64;
const MAX_LENGTH: usize = 1024;
/// Bash changes these by itself, as it does those that start with `BASH`.
#[rustfmt::skip]
const VOLATILE: &[&str] = &[
    "_", "PWD", "OLDPWD", "REPLY", "OPTARG", "OPTIND", "MAPFILE", "RANDOM", "SRANDOM", "SECONDS", "LINENO",
    "PIPESTATUS", "FUNCNAME", "DIRSTACK", "GROUPS",
];

pub struct Variables {
    /// Names and values, oldest first, so that the end of a scope is a truncation.
    pub known: Vec<(String, String)>,
    /// The names seen to be set so far, which may no longer have their inherited values.
    pub changed: HashSet<String>,
    /// Something set a variable whose name is not known.
    pub are_lost: bool,
    /// How often each name occurs other than to be read or in a path. Bash has too many ways to set a variable to
    /// list them, and a loop or a function can run a later one first, so any such occurrence counts as one.
    mentions: HashMap<String, usize>,
}

impl Variables {
    pub fn new(command: &str) -> Self {
        let text = command.replace("\\\n", "").replace(['\'', '"', '\\'], "");
        let mut mentions = HashMap::new();
        let mut at = 0;
        for name in text.as_bytes().split(|&byte| !is_name_byte(byte)) {
            let (before, after) = text.as_bytes().split_at(at);
            let after = &after[name.len()..];
            let is_read =
                before.ends_with(b"${") && !after.starts_with(b"=") && !after.starts_with(b":=");
            if !name.is_empty() && !is_read && !matches!(before.last(), Some(b'$' | b'.' | b'/')) {
                *mentions.entry(String::from_utf8_lossy(name).into_owned()).or_default() += 1;
            }
            at += name.len() + 1;
        }
        Self { known: Vec::new(), changed: HashSet::new(), are_lost: false, mentions }
    }

    pub fn may_be_set(&self, name: &str) -> bool {
        self.mentions.contains_key(name)
    }

    pub fn set(&mut self, name: &str, value: &str) {
        let is_steady = self.mentions.get(name) == Some(&1)
            && !VOLATILE.contains(&name)
            && !name.starts_with("BASH");
        if is_steady && self.known.len() < MAX_KNOWN && value.len() <= MAX_LENGTH {
            self.known.push((name.to_owned(), value.to_owned()));
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.known
            .iter()
            .rfind(|known| !self.are_lost && known.0 == name)
            .map(|known| known.1.as_str())
    }
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The length of the variable name that `text` starts with.
pub fn name_length(text: &str) -> usize {
    if text.starts_with(|first: char| first.is_ascii_digit()) {
        return 0;
    }
    text.bytes().take_while(|&byte| is_name_byte(byte)).count()
}

/// The length of the `NAME=`, `NAME+=` or `NAME[..]=` that `text` starts with.
pub fn assignment_length(text: &str) -> Option<usize> {
    let mut rest = &text[Some(name_length(text)).filter(|&length| length > 0)?..];
    if rest.starts_with('[') {
        rest = rest[rest.find([']', ' ', '\n'])?..].strip_prefix(']')?;
    }
    rest.strip_prefix('+').unwrap_or(rest).strip_prefix('=').map(|value| text.len() - value.len())
}
