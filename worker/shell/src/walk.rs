//! Walks an outline in order, keeping track of the current folder and of known variables.

use std::cell::Cell;
use std::ops::Range;
use std::path::PathBuf;

use tree_sitter::Node;

use crate::outline::{Item, has_newline, is_faithful, outline};
use crate::source::{Parsed, Source, burn};
use crate::variables::Variables;
use crate::word::Reader;
use crate::{Kind, Part, SYNTAX, Script, Surroundings, TOO_COMPLEX, paths};

const MAX_DEPTH: usize = 32;
const FUEL: usize = 8 << 20;

pub struct Walker {
    pub found: Script,
    pub state: State,
    pub variables: Variables,
    pub home: PathBuf,
    /// The functions whose bodies enclose this point.
    pub functions: Vec<String>,
    pub fuel: Cell<usize>,
    depth: usize,
}

/// What a subshell changes only for itself.
#[derive(Clone, Default, PartialEq)]
pub struct State {
    /// `None` if it is not known.
    pub cwd: Option<PathBuf>,
    /// Where `popd` goes. Deeper entries of the stack are not known.
    pub pushed: Option<PathBuf>,
}

/// The tokens around a command. A newline counts as `;`.
#[derive(Clone, Copy)]
pub struct Between<'a> {
    pub before: &'a str,
    pub after: &'a str,
}

impl Between<'_> {
    pub fn forks(self) -> bool {
        matches!(self.before, "|" | "|&") || matches!(self.after, "|" | "|&" | "&")
    }
}

/// An open compound command, with what held before it.
struct Frame<'a> {
    opener: &'a str,
    before: &'a str,
    state: State,
    list: List,
    variables: usize,
    is_function: bool,
}

/// The commands joined by `&&`, `||` and `|` so far.
#[derive(Clone)]
struct List {
    start: State,
    /// How many variables were known before the list, and before its first command that may not run.
    variables: usize,
    certain: Option<usize>,
}

impl Walker {
    pub fn new(command: &str, at: &Surroundings) -> Self {
        Self {
            found: Script::default(),
            state: State { cwd: Some(paths::normalise(at.cwd)), pushed: None },
            variables: Variables::new(command),
            home: at.home.map_or(paths::UNKNOWN_HOME.into(), paths::normalise),
            functions: Vec::new(),
            fuel: Cell::new(FUEL),
            depth: 0,
        }
    }

    pub fn unclear(&mut self, why: &str) {
        self.found.unclear.get_or_insert_with(|| why.to_owned());
    }

    pub fn catastrophe(&mut self, what: Option<&'static str>) {
        self.found.catastrophe = self.found.catastrophe.or(what);
    }

    /// Whether there was fuel for `amount` bytes of work.
    pub fn spend(&mut self, amount: usize) -> bool {
        burn(&self.fuel, amount).ok_or_else(|| self.unclear(TOO_COMPLEX)).is_ok()
    }

    pub fn add(
        &mut self,
        kind: Kind,
        line: String,
        plain: String,
        (paths, has_unknown_path): (Vec<PathBuf>, bool),
    ) {
        self.spend(line.len() + paths.iter().map(|path| path.as_os_str().len()).sum::<usize>());
        self.found.parts.push(Part { kind, line, plain, paths, has_unknown_path });
    }

    /// Every recursion goes through here, which bounds the stack.
    pub fn deeper<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth == MAX_DEPTH || !self.spend(1) {
            self.unclear(TOO_COMPLEX);
            return None;
        }
        self.depth += 1;
        let result = step(self);
        self.depth -= 1;
        Some(result)
    }

    pub fn subshell(&mut self, step: impl FnOnce(&mut Self)) {
        let (state, variables) = (self.state.clone(), self.variables.known.len());
        step(self);
        self.state = state;
        self.variables.known.truncate(variables);
    }

    pub fn script(&mut self, text: &str) {
        self.parse(text, |_| true);
    }

    /// Walks `text`, which is unclear unless its tree `is_expected`.
    pub fn parse(&mut self, text: &str, is_expected: impl Fn(Node) -> bool) {
        let Some(parsed) = Parsed::new(text, &self.fuel) else { return self.unclear(TOO_COMPLEX) };
        let (root, source) = (parsed.tree.root_node(), parsed.source(text));
        if root.has_error() || !is_expected(root) || text.contains('\0') {
            self.unclear(SYNTAX);
        }
        self.block(&source, root, 0..text.len());
        if source.heredocs.iter().any(|heredoc| !heredoc.is_used.get()) {
            self.unclear(SYNTAX);
        }
    }

    /// Walks the children of `node`, which cover `span`.
    pub fn block(&mut self, source: &Source, node: Node, span: Range<usize>) {
        let mut items = outline(node, source.code);
        if !is_faithful(&items, source.code, span) {
            self.unclear(SYNTAX);
        }
        items.retain(|(item, range)| {
            *item != Item::Ignored && source.code.get(range.clone()).is_some()
        });
        let functions = self.functions.len();
        self.deeper(|walker| walker.items(source, &items));
        self.functions.truncate(functions);
    }

    fn items(&mut self, source: &Source, items: &[(Item, Range<usize>)]) {
        let mut frames = Vec::new();
        let mut list = self.list();
        let mut before = ";";
        let mut rest = items;
        while let Some((item, range)) = rest.split_off_first() {
            if !self.spend(
                self.state.cwd.as_ref().map_or(0, |cwd| cwd.as_os_str().len())
                    + self.functions.len(),
            ) {
                return;
            }
            let is_on_line = |next: &Range<usize>| {
                !source.code.get(range.end..next.start).is_none_or(has_newline)
            };
            let (redirections, after) = match rest {
                [(Item::Token(token), _), ..] => (None, *token),
                [(Item::Simple, next), (Item::Token(token), _), ..] if is_on_line(next) => {
                    (Some(next), *token)
                }
                [(Item::Simple, next), ..] if is_on_line(next) => (Some(next), ";"),
                _ => (None, ";"),
            };
            if before == ";" && !matches!(item, Item::Token("&&" | "||" | "|" | "|&" | "&")) {
                self.variables.known.truncate(list.certain.unwrap_or(usize::MAX));
                list = self.list();
            }
            let mut reader = Reader::new(self, source, range.clone());
            match *item {
                Item::Simple => reader.commands(Between { before, after }),
                Item::Words => reader.loose_words(),
                Item::Arithmetic => reader.arithmetic_command(),
                Item::Loop => reader.loop_head(),
                Item::FunctionName => self.functions.push(source.code[range.clone()].to_owned()),
                Item::Token(
                    opener @ ("(" | "$(" | "<(" | ">(" | "{" | "if" | "while" | "until" | "for"
                    | "select" | "case"),
                ) => {
                    let (state, variables) = (self.state.clone(), self.variables.known.len());
                    let list = std::mem::replace(&mut list, self.list());
                    frames.push(Frame {
                        opener,
                        before,
                        state,
                        list,
                        variables,
                        is_function: before == "function",
                    });
                }
                Item::Token(")" | "}" | "fi" | "done" | "esac") => {
                    if let Some(frame) = frames.pop() {
                        list = self.close(frame, source, redirections, after);
                        rest = &rest[usize::from(redirections.is_some())..];
                    }
                }
                Item::Token("&&") => {
                    list.certain = list.certain.or(Some(self.variables.known.len()))
                }
                Item::Token("||") => {
                    self.variables.known.truncate(list.certain.unwrap_or(usize::MAX))
                }
                Item::Token("&") => {
                    self.state = list.start.clone();
                    self.variables.known.truncate(list.variables);
                }
                Item::Token("elif" | "else" | ";;" | ";&" | ";;&") => {
                    if let Some(frame) = frames.last() {
                        self.forget_changes(frame);
                    }
                }
                Item::Token(_) | Item::Ignored | Item::Unknown => {}
            }
            before = match *item {
                Item::Token(token @ ("&&" | "||" | "|" | "|&")) => token,
                Item::Token("!") => before,
                Item::FunctionName => "function",
                _ => ";",
            };
        }
    }

    fn list(&self) -> List {
        List { start: self.state.clone(), variables: self.variables.known.len(), certain: None }
    }

    /// Ends a compound command, and gives the list that it is in.
    fn close(
        &mut self,
        frame: Frame,
        source: &Source,
        redirections: Option<&Range<usize>>,
        after: &str,
    ) -> List {
        let between = Between { before: frame.before, after };
        if frame.opener.ends_with('(') || between.forks() {
            self.state = frame.state.clone();
        }
        if frame.opener != "{" || frame.is_function || frame.before == "||" {
            self.forget_changes(&frame);
        }
        self.variables.known.truncate(frame.variables);
        if frame.is_function {
            self.functions.pop();
        }
        if let Some(range) = redirections {
            // They are opened before the commands inside run.
            self.subshell(|walker| {
                walker.state = frame.state;
                Reader::new(walker, source, range.clone()).commands(between);
            });
        }
        frame.list
    }

    /// For the end of a branch, which may or may not have run.
    fn forget_changes(&mut self, frame: &Frame) {
        if self.state != frame.state {
            self.state = State::default();
        }
        self.variables.known.truncate(frame.variables);
    }
}
