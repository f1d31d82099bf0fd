//! Runs tree-sitter over a text, within a budget, hiding from it what it is known to misread.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, Parser, Tree};

use crate::heredoc::{self, Heredoc};
use crate::word::ends_word;

/// A text with its syntax. Offsets are the same in `text`, `code` and the tree.
#[derive(Default)]
pub struct Source<'a> {
    pub text: &'a str,
    /// `text` with the bodies of heredocs blanked.
    pub code: &'a str,
    pub heredocs: &'a [Heredoc],
    /// Each `$(..)`, `<(..)` and `>(..)`, by the offset after its opening parenthesis.
    pub substitutions: HashMap<usize, Node<'a>>,
}

pub struct Parsed {
    pub tree: Tree,
    code: String,
    heredocs: Vec<Heredoc>,
}

impl Parsed {
    /// `None` once `fuel` has run out.
    pub fn new(text: &str, fuel: &Cell<usize>) -> Option<Self> {
        // Heredocs are guessed from the text, and a guess that the tree does not bear out is taken back.
        let mut wrong = Vec::new();
        loop {
            let heredocs = heredoc::guess(text, &wrong, fuel)?;
            let mut code = text.to_owned();
            for heredoc in &heredocs {
                code.replace_range(heredoc.lines.clone(), &" ".repeat(heredoc.lines.len()));
            }
            let tree = parse(&mask(&code), fuel)?;
            match heredocs.iter().find(|heredoc| !heredoc.fits(tree.root_node())) {
                Some(heredoc) => wrong.push(heredoc.operator),
                None => return Some(Self { tree, code, heredocs }),
            }
        }
    }

    pub fn source<'a>(&'a self, text: &'a str) -> Source<'a> {
        let mut substitutions = HashMap::new();
        let mut cursor = self.tree.walk();
        let mut pending = Vec::from_iter(text.contains('(').then(|| self.tree.root_node()));
        while let Some(node) = pending.pop() {
            if matches!(node.kind(), "command_substitution" | "process_substitution")
                && let Some(open) = node.child(0).filter(|open| open.kind().ends_with('('))
            {
                substitutions.insert(open.end_byte(), node);
            }
            pending.extend(node.children(&mut cursor));
        }
        Source { text, code: &self.code, heredocs: &self.heredocs, substitutions }
    }
}

/// Takes `amount` from `fuel`, or empties it and gives `None`. A unit is about the work of reading one byte.
pub fn burn(fuel: &Cell<usize>, amount: usize) -> Option<()> {
    fuel.set(fuel.get().saturating_sub(amount));
    (fuel.get() > 0).then_some(())
}

/// Text of the same length and nesting, without heredocs, `<>`, `[` tests, most escapes and odd characters.
fn mask(code: &str) -> Vec<u8> {
    let mut bytes = code.as_bytes().to_vec();
    for at in 0..bytes.len() {
        let starts_word = at == 0 || ends_word(bytes[at - 1]);
        let with: &[u8] = match bytes[at..] {
            [b'\\', next, ..] if next != b'\n' && next != b'\'' => b"xx",
            [b'<', b'<', b'<' | b'-', ..] => b"<  ",
            [b'<', b'<' | b'>', ..] => b"< ",
            [b't', b'i', b'm', b'e', b' ', ..] if starts_word && times_compound(&bytes, at) => {
                b"time;"
            }
            [b'[', b' ', ..] if starts_word => b"x",
            [b'=', b'=', b'=', ..] => b"xxx",
            [b'\n' | b'\t' | b' '..=b'~', ..] => continue,
            _ => b"x",
        };
        bytes[at..at + with.len()].copy_from_slice(with);
    }
    bytes.push(b'\n');
    bytes
}

/// tree-sitter does not know the keyword `time`, so before a compound command it is made a command of its own.
fn times_compound(bytes: &[u8], at: usize) -> bool {
    let before = bytes[..at].iter().rfind(|&&byte| byte != b' ');
    before.is_none_or(|byte| b";&(\n".contains(byte))
        && ["(", "{ ", "for ", "while "]
            .iter()
            .any(|opener| bytes[at + "time ".len()..].starts_with(opener.as_bytes()))
}

fn parse(bytes: &[u8], fuel: &Cell<usize>) -> Option<Tree> {
    const CHUNK: usize = 256;
    const HUNDRED_STEPS: usize = 1000;
    thread_local!(static PARSER: RefCell<Parser> = RefCell::new(Parser::new()));
    // Small chunks make the scanner pay for looking far ahead, which the count of steps does not see.
    let mut read = |at: usize, _| {
        let chunk = bytes.get(at..bytes.len().min(at + CHUNK)).unwrap_or_default();
        burn(fuel, chunk.len()).map_or(&[][..], |()| chunk)
    };
    let mut progress =
        |_: &_| burn(fuel, HUNDRED_STEPS).map_or(ControlFlow::Break(()), ControlFlow::Continue);
    PARSER.with_borrow_mut(|parser| {
        if parser.language().is_none() {
            parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
        }
        parser.reset();
        let options = ParseOptions::new().progress_callback(&mut progress);
        parser.parse_with_options(&mut read, None, Some(options)).filter(|_| fuel.get() > 0)
    })
}
