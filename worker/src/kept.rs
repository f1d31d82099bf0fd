//! Keeping track of what every compaction carries over.

use simplex_schemas::event::{Kept, Said, Standing};

const MAX_FILES: usize = 100;

/// The messages that have had no final answer yet.
pub(crate) fn open(kept: &Kept) -> impl Iterator<Item = &Said> {
    kept.messages.iter().filter(|said| said.standing == Standing::Open)
}

/// Gives the latest messages that stand as `from` another standing.
pub(crate) fn restate(kept: &mut Kept, from: Standing, to: Standing) {
    for said in kept.messages.iter_mut().rev().take_while(|said| said.standing == from) {
        said.standing = to;
        if !matches!(to, Standing::Open | Standing::Cancelled) {
            said.images.clear();
        }
    }
}

pub(crate) fn add_file(kept: &mut Kept, path: String) {
    kept.files.retain(|earlier| *earlier != path);
    kept.files.push(path);
    kept.files.drain(..kept.files.len().saturating_sub(MAX_FILES));
}
