//! All that a session's agent has changed, as one diff for each file.

use std::{collections::HashSet, path::Path, time::Instant};

use simplex_schemas::{event::Changes, text};

use crate::{Author, Change, Result, diff, history::History, store::Store, tree};

const MAX_FILES: usize = 500;
const FILE_BYTES: usize = 64 << 10;
const ALL_BYTES: usize = 512 << 10;
const CUT: &str = "The rest of this diff is too long to show\n";

/// From the session's oldest snapshot to its latest, or `None` if it has none. It takes no snapshot,
/// so it works beside a worker. `workspace` is canonical, and `is_withheld` is given full paths.
pub fn net_changes(
    stores: &Path,
    workspace: &Path,
    session: &str,
    is_withheld: &dyn Fn(&Path) -> bool,
) -> Result<Option<Changes>> {
    let path = Store::path(stores, workspace);
    if !path.exists() {
        return Ok(None);
    }
    let store = Store::open(&path)?;
    let history = History { store: &store, session };
    let (Some(first), Some(latest)) = (history.list()?.first().copied(), history.latest()?) else {
        return Ok(None);
    };
    let mut by_agent = HashSet::new();
    history.edits_since(first.id, |path, by, _| {
        by_agent.extend((by == Author::Agent).then_some(path));
    })?;
    let (mut all, mut room) = (Changes::default(), ALL_BYTES);
    let deadline = Instant::now() + diff::DEADLINE;
    tree::compare(&store, history.root(first.id)?, latest.root, &mut |path, old, new| {
        let is_only_folder = [old, new].iter().all(|side| side.is_none() || tree::is_folder(*side));
        if is_only_folder || !diff::is_known(old, new) || !by_agent.contains(path) {
            return Ok(());
        }
        all.total += 1;
        if all.changes.len() < MAX_FILES {
            let shown = (room > 0 && !is_withheld(&workspace.join(path)))
                .then(|| diff::describe(&store, old, new, deadline).map(shortened))
                .transpose()?;
            room = room.saturating_sub(shown.as_ref().map_or(0, String::len));
            all.changes.push(Change::new(path, old, new).with_diff(shown));
        }
        Ok(())
    })?;
    Ok(Some(all))
}

fn shortened(diff: String) -> String {
    if diff.len() <= FILE_BYTES {
        return diff;
    }
    let whole_lines = text::head(&diff, FILE_BYTES).rfind('\n').map_or(0, |end| end + 1);
    [&diff[..whole_lines], CUT].concat()
}
