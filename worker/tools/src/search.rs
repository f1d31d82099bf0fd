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
use simplex_system::{links, sandbox::Access};
use tokio_util::sync::CancellationToken;

use crate::{Withheld, files::Files};

const SHOWN_LINE_BYTES: usize = 300;
const MAX_LINE_BYTES: usize = 64 << 20;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grep {
    pattern: String,
    path: Option<PathBuf>,
    glob: Option<String>,
    ignore_case: Option<bool>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Glob {
    pattern: String,
    path: Option<PathBuf>,
}

impl Grep {
    pub fn root(&mut self) -> &mut PathBuf {
        self.path.get_or_insert_default()
    }

    pub fn run(
        &self,
        files: &Files,
        withheld: &Withheld,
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
        let root = self.path.clone().unwrap_or_default();
        walk(files, &root, None, room, cancel, |entry, listing| {
            let from = |base| entry.path().strip_prefix(base).is_ok_and(|p| filter.is_match(p));
            let is_wanted = entry.depth() == 0
                || excludes != (from(&root) || from(&files.places.view.workspace));
            if !is_wanted || !entry.file_type().is_some_and(|kind| kind.is_file()) {
                return;
            } else if entry.depth() > 0 && withheld(entry.path()) {
                return listing.withheld += 1;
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
            let searched = links::open(entry.path())
                .and_then(|file| searcher.search_file(&regex, &file, sink));
            listing.unreadable += usize::from(searched.is_err());
        })
    }
}

impl Glob {
    /// The folder to walk, which takes over the pattern's leading plain names.
    pub fn root(&mut self) -> &mut PathBuf {
        let plain = self.pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        let (folder, rest) = self.pattern.split_at(plain.rfind('/').map_or(0, |at| at + 1));
        let root = self.path.take().unwrap_or_default().join(folder);
        self.pattern = if rest.is_empty() { "*" } else { rest }.to_owned();
        self.path.insert(root)
    }

    pub fn run(
        &self,
        files: &Files,
        room: usize,
        cancel: &CancellationToken,
    ) -> Result<String, String> {
        let (root, pattern) = (self.path.clone().unwrap_or_default(), &self.pattern);
        let glob = matcher(pattern)?;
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

/// Visits paths in order, until the listing is full. It follows no symlink and enters no hidden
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
    let (places, was_allowed) =
        (files.places.clone(), files.places.access(root) == Access::Private);
    let mut listing = Listing { room, ..Listing::default() };
    let _ = walker(root)
        .parents(!is_ignored(root))
        .max_depth(depth)
        .sort_by_file_path(Ord::cmp)
        .filter_entry(move |e| {
            let access = places.access(e.path());
            let is_open = !access.is_hidden() || (was_allowed && access == Access::Private);
            e.file_name() != ".git" && is_open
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
    withheld: usize,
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
        if self.withheld > 0 {
            let count = self.withheld;
            self.lines.push(format!("[Files that the policy keeps from searches: {count}.]"));
        }
        self.lines.join("\n")
    }
}
