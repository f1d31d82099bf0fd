//! Source code in pieces, each with the kind that decides its colour.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use syntect::{
    easy::ScopeRegionIterator,
    parsing::{ParseState, ScopeStack, SyntaxSet},
};

/// What is not reached by then, or follows a longer line, stays plain.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_LINE_BYTES: usize = 2000;

/// The start of a scope's name, and its kind. The first that fits counts.
const KINDS: [(&str, &str); 14] = [
    ("comment", "comment"),
    ("entity.name.tag", "name"),
    ("string", "string"),
    ("constant", "constant"),
    ("keyword.operator", ""),
    ("keyword", "keyword"),
    ("storage", "keyword"),
    ("entity", "name"),
    ("support", "name"),
    ("variable.function", "name"),
    ("markup.heading", "keyword"),
    ("markup.inserted", "added"),
    ("markup.deleted", "removed"),
    ("meta.diff", "comment"),
];

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// Together they are `text`. `language` is a name or a file's extension.
pub(crate) fn pieces(language: &str, text: &str) -> Vec<(&'static str, String)> {
    let language = match language {
        "jsonc" | "json5" => "json",
        "shell" | "console" => "sh",
        other => other,
    };
    let mut parser = SYNTAXES.find_syntax_by_token(language).map(ParseState::new);
    let (began, mut scopes, mut pieces) =
        (Instant::now(), ScopeStack::new(), Vec::<(_, String)>::new());
    let mut add = |kind, more: &str| match pieces.last_mut() {
        Some((last, piece)) if *last == kind => *piece += more,
        _ if more.is_empty() => {}
        _ => pieces.push((kind, more.into())),
    };
    for line in text.split_inclusive('\n') {
        parser.take_if(|_| line.len() > MAX_LINE_BYTES || began.elapsed() > PATIENCE);
        let Some(changes) =
            parser.as_mut().and_then(|parser| parser.parse_line(line, &SYNTAXES).ok())
        else {
            add("", line);
            continue;
        };
        for (piece, change) in ScopeRegionIterator::new(&changes, line) {
            let _ = scopes.apply(change);
            add(kind_of(&scopes), piece);
        }
    }
    pieces
}

fn kind_of(scopes: &ScopeStack) -> &'static str {
    let mut names = scopes.as_slice().iter().rev().map(|scope| scope.build_string());
    names
        .find_map(|name| KINDS.iter().find(|(start, _)| name.starts_with(start)))
        .map_or("", |kind| kind.1)
}
