//! Deciding which paths a restore changes, and which it leaves.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use crate::{
    Author, Change, Options, Result, SnapshotId,
    history::{History, Point},
    tree::{self, Entry, is_folder},
};

/// The paths that differ from the target. Each change is from the present to the target.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub restored: Vec<Change>,
    /// Changed by the user alone.
    pub kept: Vec<Change>,
    /// Changed by both, or not restorable without undoing the user's change to a folder around it
    /// or a path inside it.
    pub conflicts: Vec<Change>,
    /// Never restored, since that would destroy something of which there is no copy: it is ignored,
    /// excluded or unreadable, holds such a thing, or is one under a new name. Or it was one, and is gone.
    pub skipped: Vec<Change>,
}

/// Ordered so that the strongest reason to leave a path wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Restored,
    Kept,
    Conflict,
    Skipped,
}

pub struct Step {
    pub path: PathBuf,
    pub present: Option<Entry>,
    pub target: Option<Entry>,
    pub fate: Fate,
}

impl Step {
    /// Whether what is there must go before the target's entry can come.
    pub fn clears(&self) -> bool {
        let (present, target) = (self.present.as_ref(), self.target.as_ref());
        present.is_some() && (target.is_none() || is_folder(present) != is_folder(target))
    }
}

impl Plan {
    pub(crate) fn of(steps: &[Step]) -> Self {
        let mut plan = Self::default();
        for Step { path, present, target, fate } in steps {
            let list = match (fate, present, target) {
                // What has no copy is worth a mention only if it is gone, or in the way.
                (_, Some(_), Some(Entry::Skipped)) | (_, Some(Entry::Skipped), None) => continue,
                (Fate::Restored, ..) => &mut plan.restored,
                (Fate::Kept, ..) => &mut plan.kept,
                (Fate::Conflict, ..) => &mut plan.conflicts,
                (Fate::Skipped, ..) => &mut plan.skipped,
            };
            list.push(Change::new(path, present.as_ref(), target.as_ref()));
        }
        plan
    }
}

/// A step for each path that differs, a folder before what it holds.
pub fn steps(
    history: History,
    present: Point,
    target: Point,
    Options { workspace, excluded, .. }: &Options,
    overwrite: bool,
) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    tree::compare(history.store, present.root, target.root, &mut |path, present, target| {
        let is_skipped = [present, target].contains(&Some(&Entry::Skipped))
            || excluded.iter().any(|excluded| path.starts_with(excluded));
        let fate = if is_skipped { Fate::Skipped } else { Fate::Restored };
        steps.push(Step {
            path: path.into(),
            present: present.cloned(),
            target: target.cloned(),
            fate,
        });
        Ok(())
    })?;
    keep_moved(&mut steps, workspace, target.id);
    let places: HashMap<&Path, usize> = steps.iter().map(|step| &*step.path).zip(0..).collect();
    let parents: Vec<_> =
        steps.iter().map(|step| places.get(step.path.parent()?).copied()).collect();

    if !overwrite {
        let mut trails: Vec<_> =
            steps.iter().map(|step| Trail::from(step.target.as_ref())).collect();
        history.edits_since(target.id, |path, by, state| {
            if let Some(place) = places.get(&*path) {
                trails[*place].follow(by, state);
            }
        })?;
        for (step, trail) in steps.iter_mut().zip(trails) {
            step.fate = step.fate.max(trail.fate.unwrap_or(Fate::Kept));
        }
    }

    let pairs =
        || parents.iter().enumerate().filter_map(|(child, parent)| Some((child, (*parent)?)));
    // A folder cannot go while something in it stays.
    for (child, parent) in pairs().rev() {
        if steps[parent].clears() && steps[child].present.is_some() {
            hold_back(&mut steps, parent, child);
        }
    }
    // Nothing can come back into a folder that does not.
    for (child, parent) in pairs() {
        if !is_folder(steps[parent].present.as_ref()) {
            hold_back(&mut steps, child, parent);
        }
    }
    Ok(steps)
}

/// Where something without a copy has gone, a file that is older than the target and that the target
/// has under no name may be all that is left of it.
fn keep_moved(steps: &mut [Step], workspace: &Path, target: SnapshotId) {
    if !steps.iter().any(|step| step.present.is_none() && step.target == Some(Entry::Skipped)) {
        return;
    }
    let copied: HashSet<_> = steps.iter().map(|step| tree::state(step.target.as_ref())).collect();
    let taken = UNIX_EPOCH + Duration::from_micros(target);
    let is_older = |path: &Path| {
        let found = workspace.join(path).symlink_metadata();
        found.and_then(|file| file.created().or(file.modified())).is_ok_and(|made| made < taken)
    };
    for step in steps.iter_mut().filter(|step| matches!(step.present, Some(Entry::File { .. }))) {
        let is_new = step.target.is_none() && !copied.contains(&tree::state(step.present.as_ref()));
        if is_new && is_older(&step.path) {
            step.fate = Fate::Skipped;
        }
    }
}

fn hold_back(steps: &mut [Step], step: usize, needed: usize) {
    steps[step].fate = match (steps[step].fate, steps[needed].fate) {
        (_, Fate::Skipped) => Fate::Skipped,
        (Fate::Restored, Fate::Kept | Fate::Conflict) => Fate::Conflict,
        (fate, _) => fate,
    };
}

/// Follows one path's edits since the target, to find whose work its present state holds.
struct Trail {
    target: i64,
    /// `None` while the path is as in the target.
    fate: Option<Fate>,
    earlier: Vec<(i64, Fate)>,
}

impl Trail {
    fn from(target: Option<&Entry>) -> Self {
        Self { target: tree::state(target), fate: None, earlier: Vec::new() }
    }

    fn follow(&mut self, by: Author, state: i64) {
        let earlier = self.earlier.iter().rfind(|(earlier, _)| *earlier == state);
        self.fate = match (by, self.fate, earlier) {
            _ if state == self.target => None,
            // What the agent only brings back, as by an undo, is still its first author's.
            (Author::Agent, _, Some((_, fate))) => Some(*fate),
            (Author::Agent, None | Some(Fate::Restored), _) => Some(Fate::Restored),
            (Author::User, None | Some(Fate::Kept), _) => Some(Fate::Kept),
            _ => Some(Fate::Conflict),
        };
        self.earlier.extend(self.fate.map(|fate| (state, fate)));
    }
}
