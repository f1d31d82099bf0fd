//! Retention, and sharing a store.

use super::*;
use crate::{forget, store::Store, sweep};

const LARGE: usize = 2 << 20;

fn larges_on_disk(place: &Place) -> usize {
    let files = fs::read_dir(&place.options.stores).unwrap();
    files.map(|file| file.unwrap().metadata().unwrap().len() as usize).sum::<usize>() / LARGE
}

fn step(place: &Place, snapshots: &mut Snapshots, content: impl AsRef<[u8]>) -> SnapshotId {
    place.write("file", content);
    snapshots.take(Agent).unwrap()
}

#[test]
fn the_count_limit_frees_the_disk_and_spares_the_first_snapshot() {
    let mut place = Place::new();
    place.options.max_snapshots = 2;
    let mut snapshots = place.open();
    let first = step(&place, &mut snapshots, "first");
    let large = [1, 2].map(|seed| step(&place, &mut snapshots, noise(seed, LARGE)));
    assert_eq!(larges_on_disk(&place), 2);
    let small = ["1", "2"].map(|text| step(&place, &mut snapshots, text));
    assert_eq!((ids(&snapshots), larges_on_disk(&place)), (vec![first, small[0], small[1]], 0));
    assert!(matches!(snapshots.restore(large[1], true), Err(Error::Gone(_))));
    snapshots.restore(first, false).unwrap();
    assert_eq!(place.read(["file"]), ["first"]);
}

#[test]
fn the_age_limit_drops_all_but_what_live_sessions_stand_on() {
    let mut place = Place::new();
    step(&place, &mut place.open_as("abandoned"), noise(1, LARGE));
    let mut live = place.open_as("live");
    let stands_on = ["1", "2"].map(|text| step(&place, &mut live, text))[1];
    place.options.max_age = Duration::ZERO;
    let mut snapshots = place.open();
    let latest = ["3", "4"].map(|text| step(&place, &mut snapshots, text))[1];
    assert_eq!([ids(&snapshots), ids(&live)], [[latest], [stands_on]]);
    assert_eq!((ids(&place.open_as("abandoned")), larges_on_disk(&place)), (vec![], 0));
}

#[test]
fn the_first_step_after_a_long_pause_can_be_undone() {
    let mut place = Place::new();
    place.options.max_age = Duration::from_secs(3600);
    let mut snapshots = place.open();
    let before = step(&place, &mut snapshots, "before");
    let store = Store::open(&place.store()).unwrap();
    store.db.execute("UPDATE snapshots SET time = 0, used = 0", []).unwrap();
    let after = step(&place, &mut snapshots, "after");
    assert_eq!(ids(&snapshots), [before, after]);
}

#[test]
fn garbage_is_not_collected_under_another_sessions_snapshot() {
    let mut place = Place::new();
    place.options.max_age = Duration::ZERO;
    let mut snapshots = place.open();
    step(&place, &mut snapshots, "1");
    let mut taking = Store::open(&place.store()).unwrap();
    let hash = taking.put(b"in no snapshot yet".to_vec()).unwrap();
    taking.flush().unwrap();
    step(&place, &mut snapshots, "2");
    taking.get(&hash).unwrap();
    drop(taking);
    step(&place, &mut snapshots, "3");
    assert!(matches!(Store::open(&place.store()).unwrap().get(&hash), Err(Error::Damaged)));
}

#[test]
fn sessions_create_fill_and_prune_one_store_at_the_same_time() {
    let mut place = Place::new();
    place.options.max_snapshots = 2;
    let work = |name: &str| {
        let mut snapshots = place.open_as(name);
        let mut taken = vec![snapshots.take(User).unwrap()];
        for round in 0..40 {
            place.write(name, format!("{}\n", round % 3));
            taken.push(snapshots.take(Agent).unwrap());
            let diff = snapshots.diff(taken[round], taken[round + 1], usize::MAX).unwrap();
            let own = diff.files.iter().find(|file| file.change.path == Path::new(name)).unwrap();
            assert!(own.text.ends_with(&format!("+{}\n", round % 3)));
        }
        taken
    };
    let taken = std::thread::scope(|scope| {
        ["a", "b", "c"].map(|name| scope.spawn(move || work(name))).map(|one| one.join().unwrap())
    });
    assert_eq!(taken.concat().into_iter().collect::<std::collections::BTreeSet<_>>().len(), 123);
}

#[test]
fn forgetting_frees_the_disk_and_then_deletes_the_store_and_ids_are_not_reused() {
    let place = Place::new();
    step(&place, &mut place.open(), noise(1, LARGE));
    let other = step(&place, &mut place.open_as("other"), "small");
    forget(&place.options.stores, "one").unwrap();
    assert_eq!((ids(&place.open_as("other")), larges_on_disk(&place)), (vec![other], 0));
    forget(&place.options.stores, "other").unwrap();
    assert!(!place.store().exists());
    assert!(place.open().take(User).unwrap() > other);
}

#[test]
fn sweeping_spares_recent_stores_and_live_ones() {
    let place = Place::new();
    let survives = |max_age| sweep(&place.options.stores, max_age).map(|()| place.store().exists());
    let mut snapshots = place.open();
    snapshots.take(User).unwrap();
    assert!(survives(Duration::ZERO).unwrap());
    drop(snapshots);
    assert!(survives(Duration::from_secs(3600)).unwrap());
    assert!(!survives(Duration::ZERO).unwrap());
}

#[test]
fn a_store_is_private_and_a_newer_one_is_refused_untouched() {
    let place = Place::new();
    place.open().take(User).unwrap();
    assert_eq!(place.store().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    Store::open(&place.store()).unwrap().db.pragma_update(None, "user_version", 2).unwrap();
    let before = fs::read(place.store()).unwrap();
    let error = Snapshots::open(place.options.clone()).err().unwrap();
    assert!(error.to_string().ends_with("Upgrade Simplex"), "{error}");
    forget(&place.options.stores, "one").unwrap();
    assert!(fs::read(place.store()).unwrap() == before);
}
