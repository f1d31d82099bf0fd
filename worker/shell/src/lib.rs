//! What a shell command would do, found without running it or looking at any file.
//!
//! tree-sitter-bash only says how commands nest ([`outline`]). It differs from bash over words, redirections and
//! heredocs, so those are read here, and whatever the two readings disagree on is unclear.

mod catastrophe;
mod expansion;
mod heredoc;
mod outline;
mod paths;
mod program;
mod simple;
mod source;
mod variables;
mod walk;
mod word;
mod wrappers;

use std::path::{Path, PathBuf};

/// Where a command starts. Both paths are absolute.
pub struct Surroundings<'a> {
    pub cwd: &'a Path,
    pub home: Option<&'a Path>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Script {
    /// All that could be found, even if unclear. A substitution comes before the command that holds it.
    pub parts: Vec<Part>,
    /// Why `parts` may be incomplete, in words for a person.
    pub unclear: Option<String>,
    /// What the command does that is never allowed.
    pub catastrophe: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub kind: Kind,
    /// Literal words are single-quoted only if they need it; words with expansions or globs are as in the source.
    pub line: String,
    /// For deny and ask rules: `line`, with the program's bare name and without git's global options.
    pub plain: String,
    /// Each operand that could name a file, absolute and lexically normalised. Globs stay as written.
    pub paths: Vec<PathBuf>,
    /// An operand or its folder is not known before it runs, or there were too many to list.
    pub has_unknown_path: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A simple command, builtins too.
    Program,
    /// A redirection to a file: `> target`.
    Write,
    /// A redirection from a file: `< target`.
    Read,
    /// `NAME=value`, alone or before a command, or a loop variable.
    Assign,
}

/// Finds the parts of a bash command. Work is bounded: what is too large or too deep is unclear.
pub fn parse(command: &str, at: &Surroundings) -> Script {
    let mut walker = walk::Walker::new(command, at);
    walker.script(command);
    walker.found
}

const SYNTAX: &str = "its syntax is not understood";
const TOO_COMPLEX: &str = "it is too large or too deeply nested";
