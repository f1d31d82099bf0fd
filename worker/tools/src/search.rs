//! `grep` and `glob`.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use globset::{GlobBuilder, GlobMatcher};
use grep_matcher::Matcher;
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

    pub fn run(
        &self,
        files: &Files,
        room: usize,
        cancel: &CancellationToken,
    ) -> Result<String, String> {
        let regex = RegexMatcherBuilder::new()
            .case_insensitive(self.ignore_case == Some(true))
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(&self.pattern)
            .map_err(|error| format!("Invalid pattern: {error}"))?;
        let filter = self.glob.as_deref().filter(|glob| !glob.is_empty()).unwrap_or("*");
        let (excludes, filter) =
            filter.strip_prefix('!').map_or((false, filter), |rest| (true, rest));
        // As in a .gitignore, a bare name matches at any depth.
        let anywhere = if filter.contains('/') { "" } else { "**/" };
        let filter = matcher(&[anywhere, filter.trim_start_matches("./")].concat())?;
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_LINE_BYTES))
            .build();
        let root = files.places.locate(self.root());
        walk(files, &root, None, room, cancel, |entry, listing| {
            let from = |base| entry.path().strip_prefix(base).is_ok_and(|p| filter.is_match(p));
            let is_wanted =
                entry.depth() == 0 || excludes != (from(&root) || from(&files.places.workspace));
            if !is_wanted || !entry.file_type().is_some_and(|kind| kind.is_file()) {
                return;
            }
            let sink = Lossy(|number, line: &str| {
                let found = regex.find(line.as_bytes()).ok().flatten();
                let shown = text::around(
                    line.trim_end(),
                    found.map_or(0, |found| found.start()),
                    SHOWN_LINE_BYTES,
                );
                listing.add(format!("{}:{number}:{shown}", files.places.show(entry.path())));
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

    pub fn run(
        &self,
        files: &Files,
        room: usize,
        cancel: &CancellationToken,
    ) -> Result<String, String> {
        let (root, pattern) = self.split();
        let (root, glob) = (files.places.locate(&root), matcher(pattern)?);
        let depth = (!pattern.contains("**")).then(|| pattern.split('/').count());
        walk(files, &root, depth, room, cancel, |entry, listing| {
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
    room: usize,
    cancel: &CancellationToken,
    mut visit: impl FnMut(&DirEntry, &mut Listing),
) -> Result<String, String> {
    root.metadata()
        .map_err(|error| format!("Cannot search {}: {error}.", files.places.show(root)))?;
    let (places, was_allowed) = (files.places.clone(), files.places.is_private(root));
    let mut listing = Listing { room, ..Listing::default() };
    let _ = walker(root)
        .parents(!is_ignored(root))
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

fn walker(root: &Path) -> WalkBuilder {
    let mut walker = WalkBuilder::new(root);
    walker.hidden(false).require_git(root.ancestors().any(|folder| folder.join(".git").exists()));
    walker
}

/// Rules that ignore the very folder to be searched, such as `*` in a home folder that is a
/// repository, would hide everything in it.
fn is_ignored(root: &Path) -> bool {
    let wanted = root.to_owned();
    root.parent().is_some_and(|parent| {
        let mut walker = walker(parent);
        walker.max_depth(Some(1)).filter_entry(move |entry| entry.path() == wanted);
        walker.build().flatten().all(|entry| entry.depth() == 0)
    })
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
