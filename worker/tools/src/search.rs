//! `grep` and `glob`.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use globset::{GlobBuilder, GlobMatcher};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks::Lossy};
use ignore::{DirEntry, WalkBuilder};
use serde::Deserialize;
use simplex_schemas::text;
use tokio_util::sync::CancellationToken;

use crate::files::Files;

const SHOWN_LINE_BYTES: usize = 300;
const MAX_LINE_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grep {
    pattern: String,
    path: Option<PathBuf>,
    glob: Option<String>,
    ignore_case: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Glob {
    pattern: String,
    path: Option<PathBuf>,
}

impl Grep {
    pub fn root(&self) -> &Path {
        self.path.as_deref().unwrap_or(Path::new("."))
    }

    pub fn run(&self, files: &Files, cancel: &CancellationToken) -> Result<String, String> {
        let regex = RegexMatcherBuilder::new()
            .case_insensitive(self.ignore_case == Some(true))
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(&self.pattern)
            .map_err(|error| format!("Invalid pattern: {error}"))?;
        // As in a .gitignore, a bare name matches at any depth.
        let anywhere =
            |glob: &str| if glob.contains('/') { glob.into() } else { format!("**/{glob}") };
        let filter = self.glob.as_deref().filter(|glob| !glob.is_empty());
        let filter =
            filter.map(|glob| matcher(&anywhere(glob.trim_start_matches("./")))).transpose()?;
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_LINE_BYTES))
            .build();
        let root = files.places.locate(self.root());
        walk(files, &root, None, cancel, |entry, listing| {
            let is_wanted = |filter: &GlobMatcher| {
                let from = |base| entry.path().strip_prefix(base).is_ok_and(|p| filter.is_match(p));
                entry.depth() == 0 || from(&root) || from(&files.places.workspace)
            };
            if !entry.file_type().is_some_and(|kind| kind.is_file())
                || !filter.iter().all(is_wanted)
            {
                return;
            }
            let sink = Lossy(|number, line: &str| {
                let line = line.trim_end();
                let shown = text::head(line, SHOWN_LINE_BYTES);
                let (path, cut) = (files.places.show(entry.path()), shown.len() < line.len());
                listing.add(format!("{path}:{number}:{shown}{}", if cut { "…" } else { "" }));
                Ok(!listing.is_full)
            });
            listing.unreadable +=
                usize::from(searcher.search_path(&regex, entry.path(), sink).is_err());
        })
    }
}

impl Glob {
    /// The folder to walk, which takes in the pattern's leading plain names, and the rest.
    pub fn split(&self) -> (PathBuf, &str) {
        let plain = self.pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        let (folder, rest) = self.pattern.split_at(plain.rfind('/').map_or(0, |at| at + 1));
        (
            self.path.clone().unwrap_or_default().join(folder),
            if rest.is_empty() { "*" } else { rest },
        )
    }

    pub fn run(&self, files: &Files, cancel: &CancellationToken) -> Result<String, String> {
        let (root, pattern) = self.split();
        let (root, glob) = (files.places.locate(&root), matcher(pattern)?);
        let depth = (!pattern.contains("**")).then(|| pattern.split('/').count());
        walk(files, &root, depth, cancel, |entry, listing| {
            if entry.depth() > 0 && entry.path().strip_prefix(&root).is_ok_and(|p| glob.is_match(p))
            {
                let slash =
                    if entry.file_type().is_some_and(|kind| kind.is_dir()) { "/" } else { "" };
                listing.add(format!("{}{slash}", files.places.show(entry.path())));
            }
        })
    }
}

fn matcher(pattern: &str) -> Result<GlobMatcher, String> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    Ok(glob.map_err(|error| format!("Invalid glob: {error}"))?.compile_matcher())
}

/// Visits paths in order, until the listing is full. It follows no symlink and enters no private
/// folder, so it reads only what the gate was asked about.
fn walk(
    files: &Files,
    root: &Path,
    depth: Option<usize>,
    cancel: &CancellationToken,
    mut visit: impl FnMut(&DirEntry, &mut Listing),
) -> Result<String, String> {
    root.metadata()
        .map_err(|error| format!("Cannot search {}: {error}.", files.places.show(root)))?;
    let (places, was_allowed) = (files.places.clone(), files.places.is_private(root));
    let mut listing = Listing { room: files.result_bytes, ..Listing::default() };
    let _ = WalkBuilder::new(root)
        .hidden(false)
        .require_git(root.ancestors().any(|folder| folder.join(".git").exists()))
        .max_depth(depth)
        .sort_by_file_path(Ord::cmp)
        .filter_entry(move |e| {
            e.file_name() != ".git" && (was_allowed || !places.is_private(e.path()))
        })
        .build()
        .try_for_each(|entry| {
            match entry {
                Ok(entry) => visit(&entry, &mut listing),
                Err(_) => listing.unreadable += 1,
            }
            match listing.is_full || cancel.is_cancelled() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        });
    Ok(listing.finish())
}

#[derive(Default)]
struct Listing {
    lines: Vec<String>,
    room: usize,
    is_full: bool,
    unreadable: usize,
}

impl Listing {
    fn add(&mut self, line: String) {
        match self.room.checked_sub(line.len() + 1) {
            Some(room) => {
                self.room = room;
                self.lines.push(line);
            }
            None => self.is_full = true,
        }
    }

    fn finish(mut self) -> String {
        if self.is_full {
            self.lines.push("[There are more. Narrow the search.]".into());
        } else if self.lines.is_empty() {
            self.lines.push("[No matches.]".into());
        }
        if self.unreadable > 0 {
            self.lines.push(format!("[Paths that could not be read: {}.]", self.unreadable));
        }
        self.lines.join("\n")
    }
}
