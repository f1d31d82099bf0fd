//! What a restore changes, and what it leaves.

use std::os::unix::fs::symlink;

use super::*;
use crate::{
    folder::Folder,
    history::{History, Point},
    plan, restore,
    store::Store,
};

#[test]
fn the_users_edits_are_kept_or_flagged_even_after_pruning_and_a_restart() {
    let mut place = Place::new();
    place.options.max_snapshots = 1;
    let all = ["agent", "both", "user", "user took back"];
    place.write_all(&all, "start");
    let mut snapshots = place.open();
    let start = snapshots.take(User).unwrap();
    place.write_all(&["both", "user", "user took back"], "user");
    snapshots.take(User).unwrap();
    place.write("user took back", "start");
    snapshots.take(User).unwrap();
    place.write_all(&["agent", "both", "user took back", "new/agent"], "agent");
    snapshots.take(Agent).unwrap();
    drop(snapshots);
    place.write("new/user", "user");

    let mut snapshots = place.open();
    let plan = snapshots.restore(start, false).unwrap().plan;
    assert_eq!(paths(&plan.restored), ["agent", "new/agent", "user took back"]);
    assert_eq!(paths(&plan.kept), ["new/user", "user"]);
    assert_eq!(paths(&plan.conflicts), ["both", "new"]);
    assert_eq!(place.read(all), ["start", "agent", "user", "start"]);

    let undo = snapshots.restore(start, true).unwrap().undo;
    assert_eq!(place.read(all), ["start"; 4]);
    snapshots.restore(undo, false).unwrap();
    assert_eq!(place.read(["user", "new/user"]), ["user"; 2]);
    assert_eq!(paths(&snapshots.preview(start).unwrap().kept), ["new/user", "user"]);
}

#[test]
fn edits_stay_the_users_when_their_snapshot_failed() {
    let mut place = Place::new();
    place.options.max_bytes = 10;
    let mut snapshots = place.open();
    let start = snapshots.take(User).unwrap();
    place.write_all(&["large", "mine"], "123456");
    assert!(matches!(snapshots.take(User), Err(Error::TooLarge)));
    fs::remove_file(place.at("large")).unwrap();
    snapshots.take(Agent).unwrap();
    assert_eq!(paths(&snapshots.preview(start).unwrap().kept), ["mine"]);
}

#[test]
fn what_has_no_copy_is_left_alone() {
    let mut place = Place::new();
    place.options.excluded = vec![place.at("keys/secret")];
    let spared = [".git/index", "inner/.git/HEAD", "a.log", "build/out", "keys/secret"];
    place.write_all(&spared, "before");
    place.write_all(&["locked", "plain"], "before");
    place.write(".gitignore", "*.log");
    place.write(".git/info/exclude", "/build/");
    nix::unistd::mkfifo(&place.at("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut snapshots = place.open();
    let start = snapshots.take(User).unwrap();
    place.write_all(&spared, "after");
    place.write_all(&["locked", "plain", "new/b.log", "new/file"], "after");
    place.chmod("locked", 0);
    snapshots.take(Agent).unwrap();

    let restored = snapshots.restore(start, true).unwrap();
    assert_eq!(paths(&restored.plan.restored), ["new/file", "plain"]);
    assert_eq!((paths(&restored.plan.skipped), restored.failed), (vec!["locked", "new"], vec![]));
    place.chmod("locked", 0o600);
    assert_eq!(place.read(spared), ["after"; 5]);
    assert_eq!(place.read(["locked", "new/b.log", "plain"]), ["after", "after", "before"]);
    assert!(place.at("pipe").exists());
}

#[test]
fn a_change_of_ignore_rules_costs_no_file() {
    let place = Place::new();
    let both = ["was ignored/file", "now ignored/file"];
    place.write_all(&both, "before");
    place.write(".gitignore", "was*");
    let mut snapshots = place.open();
    let start = snapshots.take(User).unwrap();
    place.write_all(&both, "after");
    place.write(".gitignore", "now*");
    snapshots.take(Agent).unwrap();
    let plan = snapshots.restore(start, true).unwrap().plan;
    assert_eq!(paths(&plan.restored), [".gitignore"]);
    assert_eq!(paths(&plan.conflicts), ["now ignored/file"]);
    assert_eq!(place.read(both), ["after"; 2]);
}

#[test]
fn a_path_excluded_later_does_not_come_back() {
    let mut place = Place::new();
    place.write("secret", "key");
    let start = place.open().take(User).unwrap();
    fs::remove_file(place.at("secret")).unwrap();
    place.options.excluded = vec![place.at("secret")];
    assert_eq!(paths(&place.open().restore(start, true).unwrap().plan.skipped), ["secret"]);
    assert_eq!(place.picture(), Picture::new());
}

#[test]
fn changes_between_planning_and_restoring_fail_those_paths_alone() {
    let place = Place::new();
    let all = ["edited", "folder/file", "linked", "../outside/file", "../outside/link"];
    place.write_all(&all[..3], "before");
    let mut snapshots = place.open();
    let start = snapshots.take(User).unwrap();
    place.write_all(&all[..4], "after");
    fs::hard_link(place.at("linked"), place.at("../outside/link")).unwrap();
    let present = snapshots.take(Agent).unwrap();

    let store = Store::open(&place.store()).unwrap();
    let history = History { store: &store, session: "one" };
    let [from, to] = [present, start].map(|id| Point { id, root: history.root(id).unwrap() });
    let steps = plan::steps(history, from, to, &place.options, false).unwrap();
    place.write("edited", "meanwhile");
    fs::remove_dir_all(place.at("folder")).unwrap();
    symlink("../outside", place.at("folder")).unwrap();
    let root = Folder::root(&place.options.workspace).unwrap();
    let restored = restore::apply(&store, &root, &steps, present);

    let failed: Vec<_> = restored.failed.iter().map(|failure| &failure.path).collect();
    assert_eq!(failed, ["edited", "folder/file"]);
    assert_eq!(paths(&restored.plan.restored), ["linked"]);
    assert_eq!(place.read(all), ["meanwhile", "after", "before", "after", "after"]);
    assert_eq!(place.picture().len(), 3);
}

#[test]
fn a_fork_restores_what_it_adopted_after_its_parent_is_forgotten() {
    for takes_first in [false, true] {
        let place = Place::new();
        let (mut parent, mut fork) = (place.open(), place.open_as("fork"));
        let start = parent.take(User).unwrap();
        place.write_all(&["agent", "both"], "agent");
        parent.take(Agent).unwrap();
        place.write("both", "user");
        if takes_first {
            fork.take(User).unwrap();
        }
        assert!(matches!(fork.preview(start), Err(Error::Gone(id)) if id == start));
        fork.adopt("one").unwrap();
        crate::forget(&place.options.stores, "one").unwrap();
        assert_eq!(paths(&fork.restore(start, false).unwrap().plan.conflicts), ["both"]);
        assert_eq!(place.read(["agent", "both"]), ["(none)", "user"]);
    }
}
