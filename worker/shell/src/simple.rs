//! Splits a simple command into assignments, redirections and words, and reads the other lists of words.

use crate::program::Input;
use crate::variables::{assignment_length, name_length};
use crate::walk::{Between, State, Walker};
use crate::word::{Reader, Word, quote};
use crate::{Kind, SYNTAX, catastrophe};

pub const DECLARERS: &[&str] = &["export", "declare", "typeset", "local", "readonly"];
/// Longer operators come before their prefixes.
const REDIRECTIONS: &[&str] = &["<<<", "<<", "&>>", "&>", ">>", ">|", ">&", "<&", "<>", "<", ">"];

impl Reader<'_> {
    /// Reads one simple command, or several where tree-sitter has run lines together.
    pub fn commands(&mut self, mut between: Between) {
        while !self.rest().is_empty() {
            self.command(between);
            between.before = "||";
        }
    }

    fn command(&mut self, mut between: Between) {
        let (mut assignments, mut words, mut input) =
            (Vec::new(), Vec::<Word>::new(), Input::Inherited);
        loop {
            self.skip_blanks();
            if self.rest().is_empty() {
                break;
            } else if self.eat("\n") {
                between.after = ";";
                break;
            } else if self.rest().starts_with('#') {
                self.skip_comment();
            } else if self.redirection(&mut input) {
            } else if !self.is_at_word() {
                self.walker.unclear(SYNTAX);
                self.next();
                break;
            } else if assignment_length(self.rest()).is_some()
                && words.first().is_none_or(|first| DECLARERS.contains(&first.source.as_str()))
            {
                let word = self.assignment();
                assignments.push(word.clone());
                words.extend((!words.is_empty()).then_some(word));
            } else {
                words.push(self.word(false));
            }
        }
        let walker = &mut *self.walker;
        assignments.iter().for_each(|word| walker.assign(word));
        let name = words.first().and_then(Word::value);
        if between.forks() {
            let is_recursive =
                walker.functions.iter().any(|function| Some(function.as_str()) == name);
            walker.catastrophe(catastrophe::fork_bomb(is_recursive, &words));
            return walker.subshell(|walker| walker.run(&words, &input));
        }
        let state = walker.state.clone();
        walker.run(&words, &input);
        if between.before == "||" {
            if walker.state != state {
                walker.state = State::default();
            }
        } else if words.is_empty() || name == Some("export") && words.len() == assignments.len() + 1
        {
            for (name, value) in assignments.iter().filter_map(|word| word.value()?.split_once('='))
            {
                walker.variables.set(name, value);
            }
        }
    }

    fn skip_comment(&mut self) {
        self.at += self.rest().find('\n').unwrap_or(self.rest().len());
    }

    fn assignment(&mut self) -> Word {
        let start = self.at;
        let mut word = self.word(true);
        if word.source.ends_with('=') && self.eat("(") {
            while self.skip_to_word() {
                let element = self.word(false);
                self.walker.check_subscript(&element);
            }
            if !self.eat(")") {
                self.give_up();
            }
            word.shown = self.source.text.get(start..self.at).unwrap_or_default().to_owned();
            word.values.clear();
        }
        word
    }

    fn skip_to_word(&mut self) -> bool {
        loop {
            self.skip_blanks();
            if self.rest().starts_with('#') {
                self.skip_comment();
            } else if !self.eat("\n") {
                return self.is_at_word();
            }
        }
    }

    /// Reads a redirection, if one is next.
    fn redirection(&mut self, input: &mut Input) -> bool {
        let rest = self.rest();
        let (descriptor, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let Some(&operator) = REDIRECTIONS.iter().find(|operator| rest.starts_with(**operator))
        else {
            return false;
        };
        if rest[1..].starts_with('(') || operator.starts_with('&') && !descriptor.is_empty() {
            return false;
        }
        let at = self.at + descriptor.len();
        self.at = at + operator.len();
        let fed = if operator == "<<" { self.heredoc(at) } else { self.target(operator) };
        if descriptor == "0" || descriptor.is_empty() && operator.starts_with('<') {
            *input = fed;
        }
        true
    }

    fn heredoc(&mut self, operator: usize) -> Input {
        let Some(heredoc) =
            self.source.heredocs.iter().find(|heredoc| heredoc.operator == operator)
        else {
            self.walker.unclear("the end of a heredoc is not clear");
            return Input::Inherited;
        };
        heredoc.is_used.set(true);
        self.at = heredoc.after;
        Input::Text(if heredoc.is_quoted {
            heredoc.body.clone()
        } else {
            self.walker.expand(&heredoc.body)
        })
    }

    fn target(&mut self, operator: &str) -> Input {
        self.skip_blanks();
        if !self.is_at_word() || self.rest().starts_with('#') {
            self.walker.unclear(SYNTAX);
        }
        if operator.ends_with('&') && self.eat("-") {
            return Input::Inherited;
        }
        let word = self.word(operator == "<<<");
        let is_descriptor = |value: &str| value.trim_end_matches('-').parse::<u32>().is_ok();
        let is_pipe = word.source.starts_with(['<', '>']) && word.text == "\0";
        if operator == "<<<" {
            return Input::Text(word.text);
        } else if is_pipe || operator.ends_with('&') && word.value().is_some_and(is_descriptor) {
            return Input::Inherited;
        }
        let paths =
            self.walker.paths(word.values.iter().map(String::as_str), word.values.is_empty());
        let is_sink = matches!(word.value(), Some("/dev/null" | "/dev/stdout" | "/dev/stderr"));
        let (kind, sign) =
            if operator.contains('>') { (Kind::Write, '>') } else { (Kind::Read, '<') };
        if kind == Kind::Write {
            self.walker.catastrophe(paths.0.iter().find_map(|path| catastrophe::write(path)));
        }
        if !is_sink {
            let line = format!("{sign} {}", word.shown);
            self.walker.add(kind, line.clone(), line, paths);
        }
        if self.walker.is_stream(&word) { Input::Inherited } else { Input::File }
    }

    /// Reads words that are only expanded, and the operators between them.
    pub fn loose_words(&mut self) {
        while !self.rest().is_empty() {
            if self.skip_to_word() {
                let word = self.word(false);
                self.walker.check_subscript(&word);
                if word.source == "]]" && !self.rest().is_empty() {
                    self.walker.unclear(SYNTAX);
                }
            } else if self.next() == Some(';') {
                self.walker.unclear(SYNTAX);
            }
        }
    }

    /// Reads `NAME in WORDS`, as an assignment of each word.
    pub fn loop_head(&mut self) {
        let mut words = Vec::new();
        while self.skip_to_word() {
            words.push(self.word(false));
        }
        let Some(name) = words.first().filter(|_| self.rest().is_empty()) else {
            return self.give_up();
        };
        self.walker.variables.changed.insert(name.text.clone());
        let arguments = [Word { shown: "\"$@\"".into(), ..Word::default() }];
        for word in words.get(2..).unwrap_or(&arguments) {
            self.walker.check_subscript(word);
            let line = format!("{}={}", name.shown, word.shown);
            let paths =
                self.walker.paths(word.values.iter().map(String::as_str), word.values.is_empty());
            if self.walker.spend(line.len()) {
                self.walker.add(Kind::Assign, line.clone(), line, paths);
            }
        }
    }
}

impl Walker {
    pub fn assign(&mut self, word: &Word) {
        self.check_subscript(word);
        let name = &word.text[..name_length(&word.text)];
        self.variables.changed.insert(name.to_owned());
        if matches!(name, "BASH_ALIASES" | "BASH_CMDS" | "PS4") {
            self.unclear("it sets a variable that bash runs as code");
        }
        let split = word.value().and_then(|value| Some(value.split_at(assignment_length(value)?)));
        let line = match split {
            Some((head, value)) if word.shown == quote(&word.text) && !head.contains('[') => {
                head.to_owned() + &if value.is_empty() { String::new() } else { quote(value) }
            }
            _ => word.shown.clone(),
        };
        let paths = self.paths(split.map(|(_, value)| value).into_iter(), split.is_none());
        self.add(Kind::Assign, line.clone(), line, paths);
    }

    /// Bash runs the `b` in a quoted `a[$(b)]` once that text is used as a number or as a variable's name.
    pub fn check_subscript(&mut self, word: &Word) {
        if word
            .text
            .split_once('[')
            .is_some_and(|(_, index)| index.contains("$(") || index.contains('`'))
        {
            self.unclear("it may run a command in an array subscript");
        }
    }
}
