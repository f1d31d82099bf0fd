//! Telling the model what the sandbox refused. The kernel says that only to the command, so this
//! goes by the command's output.

use std::path::Path;

use simplex_schemas::{event::Tier, security::Rights};
use simplex_system::sandbox::{Access, View};

const OF_FILES: [&str; 5] = [
    "read-only file system",
    "permission denied",
    "operation not permitted",
    "device or resource busy",
    "no new privileges",
];
const OF_NETWORK: [&str; 9] = [
    "network is unreachable",
    "could not resolve",
    "name resolution",
    "connection refused",
    "couldn't connect",
    "could not connect",
    "failed to connect",
    "cannot connect",
    "eai_again",
];
const MAX_PATHS: usize = 20;

pub(crate) fn explain(
    view: &View,
    rights: Rights,
    output: &str,
    has_failed: bool,
) -> Option<String> {
    if rights == Rights::Full {
        return None;
    }
    let lower = output.to_ascii_lowercase();
    // A command that succeeded may only be quoting.
    let says = |marks: &[&str]| {
        marks
            .iter()
            .any(|mark| lower.contains(&[*mark, if has_failed { "" } else { "\n" }].concat()))
    };
    let (is_full, temporary) = (view.tier == Tier::Full, view.temporary());
    let mut reasons = Vec::new();
    reasons.extend(hidden_path(view, output).map(|path| format!("It hides {}.", path.display())));
    if lower.contains("identity unknown") {
        reasons.push("It hides the files that ~/.gitconfig includes.".into());
    }
    if says(&OF_FILES) {
        reasons.push(match (view.access(&view.workspace) == Access::Write, is_full) {
            (false, _) => "The workspace is read-only: only $TMPDIR can be written.".into(),
            (true, true) => "Only the workspace, /tmp and rw mounts can be written, and not .git/config or .git/hooks.".into(),
            (true, false) => "Only the workspace, $TMPDIR and rw mounts can be written.".into(),
        });
    }
    if rights == Rights::Sandbox && (says(&OF_NETWORK) || (!is_full && says(&OF_FILES[2..3]))) {
        reasons.push(match is_full {
            true => "The only way out is HTTP or HTTPS through $https_proxy, and localhost is your commands' own.".into(),
            false => "Commands can open no socket.".into(),
        });
    }
    (!reasons.is_empty()).then(|| {
        format!(
            "[This may be the sandbox. {} If the task needs more, run it again with `rights`: \
             \"network\", or \"full\" for no sandbox (your temporary files are then in {}). The user is asked.]\n",
            reasons.join(" "),
            temporary.display(),
        )
    })
}

/// One that the output complains of, and that is there outside the sandbox.
fn hidden_path<'a>(view: &View, output: &'a str) -> Option<&'a Path> {
    let complaints = output.lines().filter(|line| {
        ["o such file", "ermission denied", "annot connect"].iter().any(|mark| line.contains(mark))
    });
    let words = complaints.flat_map(|line| line.split([' ', '\'', '"', '`', '‘', '’', ':', ',']));
    let paths = words.filter(|word| word.starts_with('/')).take(MAX_PATHS);
    paths.map(|word| Path::new(word.trim_end_matches('.'))).find(|path| {
        let real = simplex_system::links::real(path);
        let access = view.access(&real);
        let is_own = view.layered(&real).is_some_and(|own| own.exists());
        (access.is_hidden() || (access == Access::Temporary && !is_own)) && real.exists()
    })
}
