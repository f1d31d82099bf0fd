//! Reads a word as bash does: quotes, escapes, tildes, globs and braces.

use std::ops::Range;

use crate::SYNTAX;
use crate::source::Source;
use crate::variables::assignment_length;
use crate::walk::Walker;

const MAX_VALUES: usize = 64;

#[derive(Clone, Default)]
pub struct Word {
    pub source: String,
    /// Its form in a part's line.
    pub shown: String,
    /// The arguments that it becomes, with globs as written. Empty if they are not known.
    pub values: Vec<String>,
    /// The text without quotes, and with NUL for each expansion that is not known.
    pub text: String,
    pub has_glob: bool,
    pub has_braces: bool,
    /// An expansion that is not known may make any number of arguments of it.
    pub may_split: bool,
}

impl Word {
    pub fn literal(value: &str) -> Self {
        let shown = quote(value);
        Self {
            source: shown.clone(),
            shown,
            values: vec![value.into()],
            text: value.into(),
            ..Self::default()
        }
    }

    /// The one argument that it is sure to become.
    pub fn value(&self) -> Option<&str> {
        match &self.values[..] {
            [value] if !self.has_glob => Some(value),
            _ => None,
        }
    }
}

pub fn quote(value: &str) -> String {
    let is_safe = |c: char| c.is_alphanumeric() || "_-+=:,./@%^".contains(c);
    let is_bare =
        matches!(value, "[" | "]" | "{}") || !value.is_empty() && value.chars().all(is_safe);
    if is_bare { value.to_owned() } else { format!("'{}'", value.replace('\'', r"'\''")) }
}

pub fn ends_word(byte: u8) -> bool {
    b" \t\n;&|()<>".contains(&byte)
}

/// A word as far as it has been read.
#[derive(Default)]
pub struct Draft {
    pub text: String,
    pub is_expanded: bool,
    pub may_split: bool,
    /// What known variables outside quotes put in it.
    pub unquoted: String,
}

/// A position in a stretch of source. What it finds goes to the walker.
pub struct Reader<'a> {
    pub walker: &'a mut Walker,
    pub source: &'a Source<'a>,
    pub at: usize,
    pub end: usize,
}

impl<'a> Reader<'a> {
    pub fn new(walker: &'a mut Walker, source: &'a Source<'a>, range: Range<usize>) -> Self {
        Self { walker, source, at: range.start, end: range.end }
    }

    pub fn rest(&self) -> &'a str {
        self.source.code.get(self.at..self.end).unwrap_or_default()
    }

    pub fn next(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|next| self.at += next.len_utf8())
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest().starts_with(prefix).then(|| self.at += prefix.len()).is_some()
    }

    pub fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
    }

    /// Reads up to and over `closer`, and gives what came before it.
    pub fn until(&mut self, closer: char) -> &'a str {
        let rest = self.rest();
        let Some(length) = rest.find(closer) else {
            self.give_up();
            return rest;
        };
        self.at += length + 1;
        &rest[..length]
    }

    pub fn give_up(&mut self) {
        self.walker.unclear(SYNTAX);
        self.at = self.end;
    }

    pub fn is_at_word(&self) -> bool {
        match self.rest().as_bytes() {
            [b'<' | b'>', b'(', ..] => true,
            [first, ..] => !ends_word(*first),
            [] => false,
        }
    }

    /// In an assignment, bash neither splits the word nor expands globs and braces.
    pub fn word(&mut self, is_assignment: bool) -> Word {
        let start = self.at;
        let value_start = start + assignment_length(self.rest()).unwrap_or(0);
        let mut draft = Draft::default();
        // The characters outside quotes.
        let mut bare = String::new();
        while self.is_at_word() {
            let may_be_tilde = self.at == value_start || value_start > start && bare.ends_with(':');
            match self.next() {
                Some('\\') => match self.next() {
                    Some('\n') if self.is_at_word() => {
                        self.walker.unclear("a line break splits a word")
                    }
                    Some('\n') => {}
                    escaped => draft.text.push(escaped.unwrap_or('\\')),
                },
                Some('\'') => draft.text += self.until('\''),
                Some('"') => self.string(&mut draft, Some('"')),
                Some('$') if self.eat("'") => self.ansi_string(&mut draft),
                Some('$') if self.eat("\"") => self.string(&mut draft, Some('"')),
                Some('$') => self.dollar(&mut draft, false),
                Some('`') => self.backticks(&mut draft, false),
                Some('<' | '>') => {
                    self.at += 1;
                    self.substitution();
                    draft.is_expanded = true;
                    draft.text.push('\0');
                }
                Some('~') if may_be_tilde => {
                    let is_own = !self.is_at_word() || self.rest().starts_with(['/', ':']);
                    draft.is_expanded = true;
                    draft.text +=
                        self.walker.variable("HOME").filter(|_| is_own).as_deref().unwrap_or("\0");
                }
                Some(other) => {
                    if other.is_control() || other.is_whitespace() {
                        self.walker.unclear("it has unusual white space or control characters");
                    }
                    bare.push(other);
                    draft.text.push(other);
                }
                None => {}
            }
        }
        if is_assignment {
            bare.clear();
            draft.unquoted.clear();
        }
        let source = self.source.text.get(start..self.at).unwrap_or_default();
        self.walker.spend(source.len() + draft.text.len());
        finish(draft, source, &bare, self.walker.variables.may_be_set("IFS"))
    }

    /// Reads the rest of a double-quoted string, or without a `closer`, the body of a heredoc.
    pub fn string(&mut self, draft: &mut Draft, closer: Option<char>) {
        loop {
            match self.next() {
                next if next == closer => return,
                None => return self.give_up(),
                Some('\\') => match self.next() {
                    Some('\n') => {}
                    next if next == closer || matches!(next, Some('$' | '`' | '\\')) => {
                        draft.text.extend(next)
                    }
                    next => draft.text.extend(['\\'].into_iter().chain(next)),
                },
                Some('$') => self.dollar(draft, true),
                Some('`') => self.backticks(draft, true),
                Some(other) => draft.text.push(other),
            }
        }
    }

    /// Reads the rest of `$'..'`. Only the common escapes are known.
    pub fn ansi_string(&mut self, draft: &mut Draft) {
        loop {
            let next = match self.next() {
                None => return self.give_up(),
                Some('\'') => return,
                Some('\\') => match self.next() {
                    Some('n') => '\n',
                    Some('t') => '\t',
                    Some('r') => '\r',
                    Some(same @ ('\\' | '\'' | '"')) => same,
                    _ => '\0',
                },
                Some(other) => other,
            };
            draft.text.push(next);
        }
    }
}

fn finish(draft: Draft, source: &str, bare: &str, has_own_separators: bool) -> Word {
    let Draft { text, is_expanded, may_split, unquoted } = draft;
    let inside = |open, close| Some(bare.split_once(open)?.1.rsplit_once(close)?.0);
    let has_glob = bare.contains(['*', '?'])
        || inside('[', ']').is_some()
        || unquoted.contains(['*', '?', '[']);
    let has_braces =
        inside('{', '}').is_some_and(|inner| inner.contains(',') || inner.contains(".."));
    let marks = |text: &str| text.matches(['{', ',', '}']).count();
    let values = if text.contains('\0') || has_own_separators && !unquoted.is_empty() {
        None
    } else if unquoted.contains([' ', '\t', '\n']) {
        (unquoted == text).then(|| {
            text.split([' ', '\t', '\n']).filter(|s| !s.is_empty()).map(Into::into).collect()
        })
    } else if has_braces {
        (marks(bare) == marks(&text) && !text.contains('~')).then(|| expand_braces(&text)).flatten()
    } else {
        Some(vec![text.clone()])
    };
    let is_literal = !is_expanded && !has_glob && !has_braces && values.is_some();
    let shown = if is_literal { quote(&text) } else { source.to_owned() };
    let may_split = may_split || values.is_none() && (has_braces || !unquoted.is_empty());
    Word {
        source: source.to_owned(),
        shown,
        values: values.unwrap_or_default(),
        text,
        has_glob,
        has_braces,
        may_split,
    }
}

/// `None` for ranges, nested braces and too many results.
fn expand_braces(text: &str) -> Option<Vec<String>> {
    let mut pieces = text.split('{');
    let mut values = vec![pieces.next()?.to_owned()];
    for piece in pieces {
        let (choices, tail) = piece.split_once('}').filter(|(choices, _)| choices.contains(','))?;
        if values.len() * choices.split(',').count() > MAX_VALUES {
            return None;
        }
        values = values
            .iter()
            .flat_map(|head| choices.split(',').map(move |one| [head, one, tail].concat()))
            .collect();
    }
    Some(values)
}
