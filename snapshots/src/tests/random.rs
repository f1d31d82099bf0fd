//! Random changes, checked against an independent reading of the workspace.

use std::{collections::BTreeSet, ffi::OsStr, os::unix::ffi::OsStrExt, os::unix::fs::symlink};

use fastrand::Rng;

use super::*;
use crate::ChangeKind;

/// There are few names, so that files, folders and symlinks often take each other's place.
fn change(place: &Place, rng: &mut Rng) {
    let picture = place.picture();
    let folders = picture.iter().filter(|(_, node)| matches!(node, Node::Folder(_)));
    let folders: Vec<_> = folders.map(|(path, _)| &**path).chain([Path::new("")]).collect();
    let name = OsStr::from_bytes(rng.choice([&b"a"[..], b"a.b", b"c d\n", b"\xff\xfe"]).unwrap());
    let new = place.at(rng.choice(folders).unwrap().join(name));
    let old = rng.choice(picture.keys()).map_or_else(|| new.clone(), |path| place.at(path));
    let remove = |path: &Path| fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    let chmod = |mode| fs::set_permissions(&old, Permissions::from_mode(mode));
    let length = if rng.u8(..60) == 0 { (1 << 20) + 7 } else { rng.usize(..3) * 8 };
    // Many of these fail, on a read-only folder for one, and that is as good a change as any.
    let _ = match rng.u8(..13) {
        0..3 if !new.is_symlink() => fs::write(&new, noise(rng.u64(..4), length)),
        3 if !old.is_symlink() => fs::write(&old, noise(rng.u64(..4), length)),
        4..7 => fs::create_dir(&new),
        7 => symlink(rng.choice(["a", "..", "nowhere"]).unwrap(), &new),
        8 if !old.is_symlink() && old.is_dir() => {
            chmod(rng.choice([0o555, 0o700, 0o1777]).unwrap())
        }
        8 if !old.is_symlink() => chmod(rng.choice([0o444, 0o600, 0o755]).unwrap()),
        9 => fs::rename(&old, &new),
        10 => remove(&old),
        11 if old.is_dir() => remove(&old).and_then(|()| fs::write(&old, "was a folder")),
        11 => remove(&old).and_then(|()| fs::create_dir(&old)),
        _ => fs::hard_link(&old, &new),
    };
}

fn differences(old: &Picture, new: &Picture) -> Vec<(PathBuf, ChangeKind)> {
    let paths: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let kind = |path| match (old.get(path), new.get(path)) {
        (None, _) => Some(ChangeKind::Added),
        (_, None) => Some(ChangeKind::Removed),
        (old, new) => (old != new).then_some(ChangeKind::Modified),
    };
    paths.into_iter().filter_map(|path| Some((path.clone(), kind(path)?))).collect()
}

fn kinds(changes: Vec<Change>) -> Vec<(PathBuf, ChangeKind)> {
    changes.into_iter().map(|change| (change.path, change.kind)).collect()
}

fn rewinds(watch: bool) {
    for seed in 0..8 {
        let (mut place, mut rng) = (Place::new(), Rng::with_seed(seed));
        place.options.watch = watch;
        let mut snapshots = place.open();
        let mut past = vec![(snapshots.take(User).unwrap(), place.picture())];
        for _ in 0..40 {
            (0..rng.u8(..10)).for_each(|_| change(&place, &mut rng));
            if rng.u8(..15) == 0 {
                snapshots = place.open();
            }
            let (id, now) = (snapshots.take(Agent).unwrap(), place.picture());
            let (last, before) = past.last().unwrap();
            let changes = snapshots.changes(*last, id, usize::MAX).unwrap();
            assert_eq!(kinds(changes.listed), differences(before, &now), "seed {seed}");
            assert_eq!(id == *last, *before == now, "seed {seed}");
            past.push((id, now));
            if rng.u8(..4) == 0 {
                let (target, then) = rng.choice(&past).unwrap().clone();
                let restored = snapshots.restore(target, false).unwrap();
                assert_eq!((restored.undo, restored.failed), (id, vec![]), "seed {seed}");
                assert_eq!(differences(&place.picture(), &then), [], "seed {seed}");
                past.push((snapshots.take(User).unwrap(), then));
            }
        }
    }
}

#[test]
fn random_changes_rewind_to_an_identical_tree_when_watching() {
    rewinds(true);
}

#[test]
fn random_changes_rewind_to_an_identical_tree_when_walking() {
    rewinds(false);
}

#[test]
fn a_restore_does_what_its_preview_says_spares_the_user_and_can_be_undone() {
    for seed in 0..40 {
        let (place, mut rng) = (Place::new(), Rng::with_seed(seed));
        let mut snapshots = place.open();
        let mut work = |by, count| {
            (0..count).for_each(|_| change(&place, &mut rng));
            (snapshots.take(by).unwrap(), place.picture())
        };
        let [(target, first), (_, second), (_, third)] =
            [work(User, 30), work(Agent, 15), work(User, 8)];

        let plan = snapshots.preview(target).unwrap();
        let restored = snapshots.restore(target, false).unwrap();
        assert_eq!((&restored.plan, restored.failed), (&plan, vec![]), "seed {seed}");
        let after = place.picture();
        assert_eq!(differences(&third, &after), kinds(plan.restored), "seed {seed}");
        let mut left = kinds([plan.kept, plan.conflicts].concat());
        left.sort_by(|a, b| a.0.cmp(&b.0));
        assert_eq!(differences(&after, &first), left, "seed {seed}");
        for (path, _) in differences(&second, &third) {
            assert_eq!(after.get(&path), third.get(&path), "seed {seed}");
        }

        snapshots.restore(restored.undo, false).unwrap();
        assert_eq!(differences(&place.picture(), &third), [], "seed {seed}");
        snapshots.restore(target, true).unwrap();
        assert_eq!(differences(&place.picture(), &first), [], "seed {seed}");
    }
}
