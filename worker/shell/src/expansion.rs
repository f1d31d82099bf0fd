//! Reads what follows `$` or a backtick, and walks the commands inside.

use crate::source::Source;
use crate::variables::name_length;
use crate::walk::Walker;
use crate::word::{Draft, Reader};
use crate::{Kind, SYNTAX};

impl Walker {
    pub fn variable(&self, name: &str) -> Option<String> {
        let inherited = match name {
            _ if self.variables.changed.contains(name) => {
                return self.variables.get(name).map(Into::into);
            }
            "HOME" => &self.home,
            "PWD" => self.state.cwd.as_ref()?,
            _ => return None,
        };
        inherited.to_str().map(Into::into)
    }

    /// Expands the body of an unquoted heredoc. What is not known becomes NUL.
    pub fn expand(&mut self, body: &str) -> String {
        let source = Source { text: body, code: body, ..Source::default() };
        let mut draft = Draft::default();
        Reader::new(self, &source, 0..body.len()).string(&mut draft, None);
        draft.text
    }
}

impl Reader<'_> {
    /// Reads what follows a `$`.
    pub fn dollar(&mut self, draft: &mut Draft, is_quoted: bool) {
        let rest = self.rest();
        let braced = rest.strip_prefix('{').map(|inner| inner.split_at(name_length(inner)));
        let mut may_split = !is_quoted;
        let value = if let Some((name, _)) =
            braced.filter(|(_, tail)| tail.starts_with('}') || tail.starts_with(":?}"))
        {
            self.until('}');
            self.walker.variable(name)
        } else if let name @ 1.. = name_length(rest) {
            self.at += name;
            // An inherited search path is taken to hold no spaces.
            may_split &= !rest[..name].ends_with("PATH")
                || self.walker.variables.changed.contains(&rest[..name]);
            self.walker.variable(&rest[..name])
        } else if self.eat("((") {
            self.nested(Self::arithmetic);
            may_split = false;
            None
        } else if self.eat("(") {
            self.substitution();
            may_split &= !rest.starts_with("(nproc)");
            self.walker.variable("PWD").filter(|_| rest.starts_with("(pwd)"))
        } else if self.eat("{") {
            self.nested(Self::parameter);
            may_split |= rest[..rest.len() - self.rest().len()].contains('@');
            None
        } else if rest.starts_with(|next: char| next.is_ascii_digit() || "@*#?-$!".contains(next)) {
            may_split |= self.next() == Some('@');
            None
        } else {
            if rest.starts_with('[') || rest.starts_with("\\\n") {
                self.walker.unclear(SYNTAX);
            }
            return draft.text.push('$');
        };
        draft.is_expanded = true;
        match value.filter(|value| is_quoted || !value.is_empty()) {
            Some(value) if self.walker.spend(value.len()) => {
                draft.text += &value;
                draft.unquoted += if is_quoted { "" } else { &value };
            }
            _ => {
                draft.text.push('\0');
                draft.may_split |= may_split;
            }
        }
    }

    fn nested(&mut self, read: fn(&mut Reader)) {
        let (source, range) = (self.source, self.at..self.end);
        let end = self.walker.deeper(|walker| {
            let mut reader = Reader::new(walker, source, range);
            read(&mut reader);
            reader.at
        });
        self.at = end.unwrap_or(self.end);
    }

    /// Reads the rest of `${..}`.
    fn parameter(reader: &mut Reader) {
        let (rest, mut draft) = (reader.rest(), Draft::default());
        if rest.starts_with([' ', '\t', '\n', '|', '(', '\\']) {
            reader.walker.unclear(SYNTAX);
        }
        loop {
            match reader.next() {
                None => return reader.give_up(),
                Some('}') => break,
                Some('\\') => drop(reader.next()),
                // Whether these quote depends on the operator and on the quotes around it.
                Some('\'') if reader.until('\'').contains(['$', '`', '}', '"']) => {
                    reader.walker.unclear(SYNTAX)
                }
                Some('"') => reader.string(&mut draft, Some('"')),
                Some('$') if reader.rest().starts_with("'\\'") => reader.walker.unclear(SYNTAX),
                Some('$') => reader.dollar(&mut draft, true),
                Some('`') => reader.backticks(&mut draft, true),
                Some('<' | '>') if reader.eat("(") => reader.substitution(),
                Some('@') if reader.eat("P") => {
                    reader.walker.unclear("it expands a variable as a prompt")
                }
                Some(_) => {}
            }
        }
        let (name, tail) = rest[..rest.len() - reader.rest().len() - 1].split_at(name_length(rest));
        if let Some(value) = tail.strip_prefix(':').unwrap_or(tail).strip_prefix('=') {
            let line = format!("{name}={value}");
            reader.walker.variables.changed.insert(name.to_owned());
            reader.walker.add(Kind::Assign, line.clone(), line, (Vec::new(), true));
        }
    }

    pub fn arithmetic_command(&mut self) {
        self.eat("((");
        Self::arithmetic(self);
        if self.at < self.end {
            self.give_up();
        }
    }

    /// Reads the rest of `((..))`.
    fn arithmetic(reader: &mut Reader) {
        let (mut depth, mut draft) = (0, Draft::default());
        loop {
            match reader.next() {
                Some(')') if depth > 0 => depth -= 1,
                Some(')') if reader.eat(")") => return,
                None | Some(')' | '\'' | '\\') => return reader.give_up(),
                Some('(') => depth += 1,
                Some('"') => reader.string(&mut draft, Some('"')),
                Some('$') => reader.dollar(&mut draft, true),
                Some('`') => reader.backticks(&mut draft, true),
                Some(_) => {}
            }
        }
    }

    /// Reads the rest of `$(..)`, `<(..)` or `>(..)`.
    pub fn substitution(&mut self) {
        let source = self.source;
        if let Some(node) =
            source.substitutions.get(&self.at).filter(|node| node.end_byte() <= self.end)
        {
            self.at = node.end_byte();
            return self.walker.subshell(|walker| walker.block(source, *node, node.byte_range()));
        }
        // In a heredoc or a pattern there is no node. The end is guessed, and then has to parse as the end.
        let mut depth = 1;
        let length = self.rest().find(|next| {
            depth += i32::from(next == '(') - i32::from(next == ')');
            depth == 0
        });
        let Some(length) = length else { return self.give_up() };
        let text = format!("( {}", &source.text[self.at..=self.at + length]);
        self.at += length + 1;
        self.walker.parse(&text, |root| {
            root.child(0)
                .is_some_and(|first| first.kind() == "subshell" && first.end_byte() == text.len())
        });
    }

    /// Reads the rest of a substitution in backticks.
    pub fn backticks(&mut self, draft: &mut Draft, is_quoted: bool) {
        let mut text = String::new();
        loop {
            match self.next() {
                None => break self.give_up(),
                Some('`') => break,
                Some('\\') => match self.next() {
                    Some('\n') => {}
                    Some(escaped @ ('$' | '`' | '\\')) => text.push(escaped),
                    // The backslash goes in a string, but stays in a heredoc.
                    Some('"') if is_quoted => self.walker.unclear(SYNTAX),
                    other => text.extend(['\\'].into_iter().chain(other)),
                },
                Some(other) => text.push(other),
            }
        }
        self.walker.subshell(|walker| walker.script(&text));
        draft.text.push('\0');
        draft.is_expanded = true;
        draft.may_split |= !is_quoted;
    }
}
