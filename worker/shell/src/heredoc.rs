//! Finds heredocs by bash's rules, as tree-sitter misjudges where they end and what they expand.

use std::cell::Cell;
use std::ops::Range;

use tree_sitter::Node;

use crate::source::burn;
use crate::word::ends_word;

pub struct Heredoc {
    /// The offset of `<<`.
    pub operator: usize,
    /// The offset after the delimiter that follows `<<`.
    pub after: usize,
    /// The newline that ends the line with the operator.
    newline: usize,
    /// The body and the closing delimiter.
    pub lines: Range<usize>,
    pub body: String,
    pub is_quoted: bool,
    /// Whether a command took it as a redirection. Otherwise its lines were hidden wrongly.
    pub is_used: Cell<bool>,
}

/// All that looks like a heredoc, but for the operators at `wrong`. `None` once `fuel` has run out.
pub fn guess(text: &str, wrong: &[usize], fuel: &Cell<usize>) -> Option<Vec<Heredoc>> {
    let mut found: Vec<Heredoc> = Vec::new();
    for (at, _) in text.match_indices("<<") {
        burn(fuel, found.len() + wrong.len())?;
        if wrong.contains(&at) || found.iter().any(|heredoc| heredoc.lines.contains(&at)) {
            continue;
        }
        let heredoc = read(text, at, found.last());
        burn(fuel, heredoc.as_ref().map_or(text.len(), |heredoc| heredoc.lines.end) - at)?;
        burn(fuel, heredoc.as_ref().map_or(0, |_| text.len() / 16))?;
        found.extend(heredoc);
    }
    Some(found)
}

fn read(text: &str, operator: usize, previous: Option<&Heredoc>) -> Option<Heredoc> {
    let rest = &text[operator + 2..];
    let strips_tabs = rest.starts_with('-');
    let rest = rest[usize::from(strips_tabs)..].trim_start_matches([' ', '\t']);
    let (delimiter, length) = match rest.bytes().next()? {
        quote @ (b'\'' | b'"') => {
            rest[1..].find(char::from(quote)).map(|end| (&rest[1..=end], end + 2))?
        }
        first => rest
            .bytes()
            .position(ends_word)
            .map(|end| (&rest[usize::from(first == b'\\')..end], end))?,
    };
    let is_quoted = length > delimiter.len();
    let after = text.len() - rest.len() + length;
    let is_odd = delimiter.is_empty() || delimiter.contains(['\'', '"', '\\', '$', '`', '\n']);
    if is_odd || !ends_word(*text.as_bytes().get(after)?) {
        return None;
    }
    let mut newlines = text[after..].match_indices('\n').map(|(at, _)| after + at);
    let newline = newlines.find(|&at| !is_continued(&text[..at]))?;
    if text[after..newline].split_once('#').is_some_and(|(_, comment)| comment.contains('\n')) {
        return None;
    }
    let start = previous.map_or(newline, |previous| previous.lines.end.max(newline)) + 1;
    let (mut body, mut line, mut end) = (String::new(), String::new(), start);
    for piece in text.get(start..)?.split('\n') {
        end += piece.len() + 1;
        line += if strips_tabs && line.is_empty() { piece.trim_start_matches('\t') } else { piece };
        if !is_quoted && is_continued(piece) {
            line.pop();
        } else if line == delimiter {
            let lines = start..end - 1;
            return Some(Heredoc {
                operator,
                after,
                newline,
                lines,
                body,
                is_quoted,
                is_used: Cell::new(false),
            });
        } else if line.starts_with(delimiter) && line.contains(')') {
            // Inside a substitution, bash ends the body here.
            return None;
        } else {
            body.extend([std::mem::take(&mut line).as_str(), "\n"]);
        }
    }
    None
}

fn is_continued(line: &str) -> bool {
    line.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1
}

impl Heredoc {
    /// Whether the operator is a redirection, and the newline is at its level rather than inside a later word.
    pub fn fits(&self, root: Node) -> bool {
        let enclosing = |at: usize| {
            let leaf = root.descendant_for_byte_range(at, at + 1).unwrap_or(root);
            let path = std::iter::successors(Some(root), |node| node.child_with_descendant(leaf));
            let nests = |node: &Node| {
                ["string", "substitution", "expansion", "array", "comment"]
                    .iter()
                    .any(|end| node.kind().ends_with(end))
                    || matches!(node.child(0).map(|first| first.kind()), Some("((" | "[["))
            };
            (leaf.kind(), path.filter(nests).last())
        };
        let (kind, around) = enclosing(self.operator);
        let opener = around.map(|node| node.child(0).map_or("", |first| first.kind()));
        kind == "<"
            && matches!(opener, None | Some("$(" | "<(" | ">("))
            && around == enclosing(self.newline).1
    }
}
