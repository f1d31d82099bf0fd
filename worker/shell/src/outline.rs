//! Flattens a syntax tree into commands and the tokens between them. Only known kinds of node pass.
//!
//! A flat list needs no recursion, and undoes tree-sitter's habit of binding a redirection to a whole list.

use std::ops::Range;

use tree_sitter::Node;

use crate::word::ends_word;

#[derive(Clone, Copy, PartialEq)]
pub enum Item<'a> {
    /// Assignments, words and redirections.
    Simple,
    /// A keyword or an operator.
    Token(&'a str),
    /// Words that are only expanded: `[[ .. ]]`, or the subject or patterns of a `case`.
    Words,
    /// `(( .. ))`.
    Arithmetic,
    /// `NAME in WORDS`.
    Loop,
    FunctionName,
    /// A comment, or a token with no bearing on what runs.
    Ignored,
    Unknown,
}

pub type Outline<'a> = Vec<(Item<'a>, Range<usize>)>;

pub fn outline<'a>(root: Node<'a>, code: &str) -> Outline<'a> {
    let mut items = Outline::new();
    let mut cursor = root.walk();
    let mut pending: Vec<_> = root.children(&mut cursor).map(|node| (node, root.kind())).collect();
    pending.reverse();
    while let Some((node, parent)) = pending.pop() {
        let mut range = node.start_byte().min(code.len())..node.end_byte().min(code.len());
        let first = node.child(0).map(|first| first.kind());
        let item = match (node.kind(), parent) {
            ("comment", _) => Some(Item::Ignored),
            ("\n", _) => continue,
            ("function" | "(" | ")", "function_definition") | ("(" | ")" | "|", "case_item") => {
                Some(Item::Ignored)
            }
            ("word", "function_definition") => Some(Item::FunctionName),
            ("variable_name", "for_statement") => Some(Item::Loop),
            ("((", "c_style_for_statement") => {
                while let Some((inner, _)) =
                    pending.pop_if(|(_, parent)| *parent == "c_style_for_statement")
                {
                    range.end = inner.end_byte().min(code.len());
                    if inner.kind() == "))" {
                        break;
                    }
                }
                Some(Item::Arithmetic)
            }
            ("compound_statement", _) if first == Some("((") => Some(Item::Arithmetic),
            ("test_command", _) if first == Some("[[") => Some(Item::Words),
            (kind, _) if SIMPLE.contains(&kind) => Some(Item::Simple),
            (kind, _) if NESTING.contains(&kind) => None,
            ("in", "for_statement") => Some(Item::Loop),
            (kind, _) if !node.is_named() && TOKENS.contains(&kind) => Some(Item::Token(kind)),
            (_, "for_statement") => Some(Item::Loop),
            (_, "case_statement" | "case_item") if node.is_named() => Some(Item::Words),
            ("command_substitution", _) => Some(Item::Simple),
            _ => Some(Item::Unknown),
        };
        let Some(item) = item else {
            let from = pending.len();
            pending.extend(node.children(&mut cursor).map(|child| (child, node.kind())));
            pending[from..].reverse();
            continue;
        };
        match items.last_mut() {
            Some((last, span))
                if *last == item && is_continuation(item, code.get(span.end..range.start)) =>
            {
                span.end = range.end;
            }
            _ => items.push((item, range)),
        }
    }
    items
}

fn is_continuation(item: Item, gap: Option<&str>) -> bool {
    let Some(gap) = gap else { return false };
    match item {
        Item::Simple | Item::Loop => !has_newline(gap),
        Item::Words => gap.is_empty(),
        _ => false,
    }
}

pub fn has_newline(gap: &str) -> bool {
    gap.matches('\n').count() > gap.matches("\\\n").count()
}

/// Whether the items cover `span` but for white space, and start and end where bash's tokens would.
pub fn is_faithful(items: &Outline, code: &str, span: Range<usize>) -> bool {
    let is_operator = |range: &Range<usize>| {
        code.as_bytes().get(range.start).is_some_and(|b| b";&|()".contains(b))
    };
    let mut last = (Item::Token(";"), span.start..span.start);
    for (item, range) in items.iter().chain([&(Item::Token(";"), span.end..span.end)]) {
        let Some(gap) = code.get(last.1.end..range.start) else { return false };
        let gap = gap.replace("\\\n", "");
        let (Some(before), Some(text)) = (code.get(last.1.clone()), code.get(range.clone())) else {
            return false;
        };
        let touches = gap.is_empty()
            && before.bytes().last().is_some_and(|byte| !ends_word(byte) || last.0 == Item::Simple)
            && text.bytes().next().is_some_and(|byte| !ends_word(byte));
        let is_argument = last.0 == Item::Simple
            && !gap.contains('\n')
            && !(text.trim().is_empty() || text.starts_with('#') || is_operator(range));
        if *item == Item::Unknown
            || touches
            || is_argument
            || !gap.trim_matches([' ', '\t', '\n']).is_empty()
        {
            return false;
        }
        last = (*item, range.clone());
    }
    true
}

#[rustfmt::skip]
const SIMPLE: &[&str] = &[
    "command", "declaration_command", "unset_command", "test_command", "variable_assignment", "variable_assignments",
    "file_redirect",
];
#[rustfmt::skip]
const NESTING: &[&str] = &[
    "list", "pipeline", "subshell", "compound_statement", "redirected_statement", "negated_command", "if_statement",
    "elif_clause", "else_clause", "while_statement", "for_statement", "c_style_for_statement", "do_group",
    "case_statement", "case_item", "function_definition", "ERROR",
];
#[rustfmt::skip]
const TOKENS: &[&str] = &[
    ";", "&", "&&", "||", "|", "|&", "!", "(", ")", "$(", "<(", ">(", "{", "}", "if", "then", "elif", "else", "fi",
    "while", "until", "for", "select", "do", "done", "case", "in", ";;", ";&", ";;&", "esac",
];
