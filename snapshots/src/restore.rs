//! Carrying out a plan in the workspace.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, DirBuilder, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown, lchown, symlink},
    path::PathBuf,
};

use crate::{
    Plan, Result, SnapshotId,
    folder::Folder,
    plan::{Fate, Step},
    store::Store,
    tree::{self, Entry, is_folder},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restored {
    /// The workspace as it was just before. Restoring it undoes the restore.
    pub undo: SnapshotId,
    /// What was done. The paths that failed are not in it.
    pub plan: Plan,
    pub failed: Vec<Failure>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub path: PathBuf,
    pub why: String,
}

/// Does all that it can. A path that fails does not stop the others.
pub fn apply(store: &Store, root: &Folder, steps: &[Step], undo: SnapshotId) -> Restored {
    let mut failed = BTreeMap::new();
    let mut attempt = |step: &Step, action: &dyn Fn(&Folder, &OsStr) -> Result<()>| {
        if !failed.contains_key(&step.path)
            && let Err(error) = in_parent(root, step, action)
        {
            failed.insert(step.path.clone(), error.to_string());
        }
    };
    let chosen = || steps.iter().filter(|step| step.fate == Fate::Restored);
    for step in chosen().rev().filter(|step| step.clears()) {
        attempt(step, &|folder, name| remove(folder, name, step.present.as_ref()));
    }
    for step in chosen() {
        if let Some(target) = &step.target {
            let present = step.present.as_ref().filter(|_| !step.clears());
            attempt(step, &|folder, name| create(store, folder, name, present, target));
        }
    }
    // Last, since a folder's mode may forbid filling it.
    for step in chosen().rev() {
        if let Some(Entry::Folder { mode, .. }) = step.target {
            attempt(step, &|folder, name| Ok(folder.descend(name)?.set_mode(mode)?));
        }
    }
    let mut plan = Plan::of(steps);
    plan.restored.retain(|change| !failed.contains_key(&change.path));
    let failed = failed.into_iter().map(|(path, why)| Failure { path, why }).collect();
    Restored { undo, plan, failed }
}

/// Acts in the folder that holds a path, which is made writable meanwhile.
fn in_parent(
    root: &Folder,
    step: &Step,
    action: &dyn Fn(&Folder, &OsStr) -> Result<()>,
) -> Result<()> {
    let folder = root.descend(step.path.parent().unwrap_or(&step.path))?;
    let mode = folder.mode()?;
    let is_unlocked = mode & 0o700 != 0o700 && folder.set_mode(mode | 0o700).is_ok();
    let result = action(&folder, step.path.file_name().unwrap_or_default());
    if is_unlocked {
        folder.set_mode(mode)?;
    }
    result
}

/// Fails unless the snapshot of the present still has a copy of this file or symlink.
fn check_copied(folder: &Folder, name: &OsStr, present: Option<&Entry>) -> Result<()> {
    let found = match present {
        Some(Entry::Link(_)) => folder.read_link(name)?,
        _ => folder.read(name, |chunk| Ok(tree::hash(&chunk)))?,
    };
    if present != Some(&found) {
        return Err(io::Error::other("it changed during the restore").into());
    }
    Ok(())
}

fn remove(folder: &Folder, name: &OsStr, present: Option<&Entry>) -> Result<()> {
    let path = folder.path().join(name);
    if is_folder(present) {
        return Ok(fs::remove_dir(path)?);
    }
    check_copied(folder, name, present)?;
    Ok(fs::remove_file(path)?)
}

/// Puts `target` in place of `present` by a rename, so other hard links to a file keep what they
/// have. Where that is allowed, it gets the owner of what it replaces, or else of its folder.
fn create(
    store: &Store,
    folder: &Folder,
    name: &OsStr,
    present: Option<&Entry>,
    target: &Entry,
) -> Result<()> {
    let path = folder.path().join(name);
    let owner = fs::symlink_metadata(&path).or_else(|_| folder.metadata())?;
    let (user, group) = (Some(owner.uid()), Some(owner.gid()));
    let mut temporary = tempfile::Builder::new();
    temporary.prefix(".simplex-restore-");
    let new = match target {
        Entry::File { mode, chunks, .. } => {
            let mut file = temporary.tempfile_in(folder.path())?;
            for hash in chunks {
                file.as_file_mut().write_all(&store.get(hash)?)?;
            }
            let _ = fchown(&file, user, group);
            file.as_file().set_permissions(Permissions::from_mode(*mode))?;
            file.as_file().sync_all()?;
            file.into_temp_path()
        }
        Entry::Link(to) => {
            let link = temporary.make_in(folder.path(), |path| symlink(to, path))?;
            let _ = lchown(link.path(), user, group);
            link.into_temp_path()
        }
        Entry::Folder { .. } if present.is_none() => {
            DirBuilder::new().mode(0o700).create(&path)?;
            let _ = std::os::unix::fs::chown(folder.descend(name)?.path(), user, group);
            return Ok(());
        }
        Entry::Folder { .. } | Entry::Skipped => return Ok(()),
    };
    let renamed = if present.is_some() {
        check_copied(folder, name, present)?;
        new.persist(path)
    } else {
        new.persist_noclobber(path)
    };
    Ok(renamed.map_err(|failure| failure.error)?)
}
