//! Telling people how two snapshots differ.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use similar::TextDiff;
use simplex_schemas::event::{self, FileChange};

use crate::{
    Result,
    store::Store,
    tree::{self, Entry, Hash, is_folder},
};

const MAX_TEXT_BYTES: u64 = 1 << 20;
/// For all files together. After it diffs are still right, but not the shortest.
pub(crate) const DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Added,
    Removed,
    Modified,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// Relative to the workspace, and not always UTF-8.
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// Whether it is a folder afterwards, or was one if it is removed.
    pub is_folder: bool,
}

impl Change {
    pub(crate) fn new(path: &Path, old: Option<&Entry>, new: Option<&Entry>) -> Self {
        let kind = match (old, new) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            _ => ChangeKind::Modified,
        };
        Self { path: path.into(), kind, is_folder: is_folder(new.or(old)) }
    }

    /// As events and the API show it.
    pub fn with_diff(&self, diff: Option<String>) -> FileChange {
        let kind = match self.kind {
            ChangeKind::Added => event::ChangeKind::Added,
            ChangeKind::Removed => event::ChangeKind::Removed,
            ChangeKind::Modified => event::ChangeKind::Modified,
        };
        let path = format!("{}{}", self.path.display(), if self.is_folder { "/" } else { "" });
        FileChange { path, kind, diff }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub listed: Vec<Change>,
    pub total: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileDiff {
    pub change: Change,
    /// A line for each change that is not to text, then unified hunks without a file header.
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diff {
    pub files: Vec<FileDiff>,
    /// How many paths differ.
    pub total: usize,
    /// Whether files, or the end of the last one, were left out.
    pub is_cut: bool,
}

/// Nothing is known of a path that either side skipped.
pub(crate) fn is_known(old: Option<&Entry>, new: Option<&Entry>) -> bool {
    ![old, new].contains(&Some(&Entry::Skipped))
}

pub fn changes(store: &Store, from: Hash, to: Hash, limit: usize) -> Result<Changes> {
    let mut changes = Changes::default();
    tree::compare(store, from, to, &mut |path, old, new| {
        if is_known(old, new) {
            changes.total += 1;
            if changes.total <= limit {
                changes.listed.push(Change::new(path, old, new));
            }
        }
        Ok(())
    })?;
    Ok(changes)
}

pub fn diff(store: &Store, from: Hash, to: Hash, max_bytes: usize) -> Result<Diff> {
    let (mut diff, mut room, deadline) = (Diff::default(), max_bytes, Instant::now() + DEADLINE);
    tree::compare(store, from, to, &mut |path, old, new| {
        if !is_known(old, new) {
            return Ok(());
        }
        diff.total += 1;
        diff.is_cut |= room <= path.as_os_str().len();
        if !diff.is_cut {
            room -= path.as_os_str().len();
            let mut text = describe(store, old, new, deadline)?;
            if text.len() > room {
                let line_end = text.as_bytes()[..room].iter().rposition(|byte| *byte == b'\n');
                text.truncate(line_end.map_or(0, |end| end + 1));
                diff.is_cut = true;
            }
            room -= text.len();
            diff.files.push(FileDiff { change: Change::new(path, old, new), text });
        }
        Ok(())
    })?;
    Ok(diff)
}

pub(crate) fn describe(
    store: &Store,
    old: Option<&Entry>,
    new: Option<&Entry>,
    deadline: Instant,
) -> Result<String> {
    let mut text = match (old, new) {
        (Some(Entry::File { mode: old, .. }), Some(Entry::File { mode: new, .. }))
        | (Some(Entry::Folder { mode: old, .. }), Some(Entry::Folder { mode: new, .. })) => {
            if old == new {
                String::new()
            } else {
                format!("Mode changed from {old:o} to {new:o}\n")
            }
        }
        _ => format!("Was {}, now {}\n", noun(old), noun(new)),
    };
    let [old, new] = [old, new].map(|entry| match entry {
        Some(Entry::File { size, chunks, .. }) => (*size, &chunks[..]),
        _ => (0, &[][..]),
    });
    if old == new {
        return Ok(text);
    }
    let sizes = format!("from {} to {} bytes", old.0, new.0);
    if old.0.max(new.0) > MAX_TEXT_BYTES {
        text += &format!("Too large to compare: {sizes}\n");
    } else if let (Some(old), Some(new)) = (read_text(store, old.1)?, read_text(store, new.1)?) {
        let lines = TextDiff::configure().deadline(deadline).diff_lines(&old, &new);
        text += &lines.unified_diff().to_string();
    } else {
        text += &format!("Binary content changed: {sizes}\n");
    }
    Ok(text)
}

fn noun(entry: Option<&Entry>) -> String {
    match entry {
        Some(Entry::File { mode, .. }) => format!("a file with mode {mode:o}"),
        Some(Entry::Link(target)) => format!("a symlink to {target:?}"),
        Some(Entry::Folder { .. }) => "a folder".into(),
        Some(Entry::Skipped) | None => "absent".into(),
    }
}

fn read_text(store: &Store, chunks: &[Hash]) -> Result<Option<String>> {
    let chunks = chunks.iter().map(|hash| store.get(hash)).collect::<Result<Vec<_>>>()?;
    Ok(String::from_utf8(chunks.concat()).ok().filter(|text| !text.contains('\0')))
}
