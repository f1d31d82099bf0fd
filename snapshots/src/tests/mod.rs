//! A workspace to test in, and a reading of it that shares no code with the snapshots.

mod random;
mod restoring;
mod storing;
mod taking;

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use nix::unistd::{Uid, setfsuid};
use tempfile::TempDir;

use crate::{
    Author::{Agent, User},
    Change, Error, Options, SnapshotId, Snapshots,
};

#[derive(Clone, Debug, PartialEq)]
enum Node {
    File(u32, Vec<u8>),
    Link(Vec<u8>),
    Folder(u32),
}

type Picture = BTreeMap<PathBuf, Node>;

struct Place {
    home: TempDir,
    options: Options,
}

impl Place {
    fn new() -> Self {
        // Permissions do not bind root. This affects only the calling thread, and only root's.
        setfsuid(Uid::from_raw(65534));
        // In memory if possible, since the tests make thousands of durable commits.
        let home = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let options = Options {
            stores: home.path().join("stores"),
            workspace: home.path().join("work"),
            session: "one".into(),
            excluded: Vec::new(),
            max_files: 100_000,
            max_bytes: 1 << 30,
            max_snapshots: 1000,
            max_age: Duration::MAX,
            mask: Default::default(),
            watch: true,
            abort: Default::default(),
        };
        fs::create_dir(&options.workspace).unwrap();
        Self { home, options }
    }

    fn open(&self) -> Snapshots {
        self.open_as("one")
    }

    fn open_as(&self, session: &str) -> Snapshots {
        Snapshots::open(Options { session: session.into(), ..self.options.clone() }).unwrap()
    }

    fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.options.workspace.join(path)
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), content).unwrap();
    }

    fn write_all(&self, paths: &[&str], content: &str) {
        paths.iter().for_each(|path| self.write(path, content));
    }

    fn read<const N: usize>(&self, paths: [&str; N]) -> [String; N] {
        paths.map(|path| fs::read_to_string(self.at(path)).unwrap_or_else(|_| "(none)".into()))
    }

    fn chmod(&self, path: &str, mode: u32) {
        fs::set_permissions(self.at(path), Permissions::from_mode(mode)).unwrap();
    }

    fn store(&self) -> PathBuf {
        crate::store::Store::path(&self.options.stores, &self.options.workspace)
    }

    fn picture(&self) -> Picture {
        let (mut picture, mut folders) = (Picture::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(self.at(&folder)).unwrap().map(Result::unwrap) {
                let (path, found) = (folder.join(entry.file_name()), entry.metadata().unwrap());
                let mode = found.permissions().mode() & 0o7777;
                let node = if found.is_dir() {
                    folders.push(path.clone());
                    Node::Folder(mode)
                } else if found.is_symlink() {
                    Node::Link(fs::read_link(entry.path()).unwrap().into_os_string().into_vec())
                } else {
                    Node::File(mode, fs::read(entry.path()).unwrap())
                };
                picture.insert(path, node);
            }
        }
        picture
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        unlock(self.home.path());
    }
}

/// Makes a folder and those in it writable.
fn unlock(path: &Path) {
    if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        fs::set_permissions(path, Permissions::from_mode(0o700)).unwrap();
        fs::read_dir(path).unwrap().for_each(|entry| unlock(&entry.unwrap().path()));
    }
}

fn paths(changes: &[Change]) -> Vec<&str> {
    changes.iter().map(|change| change.path.to_str().unwrap()).collect()
}

fn ids(snapshots: &Snapshots) -> Vec<SnapshotId> {
    snapshots.list().unwrap().iter().map(|snapshot| snapshot.id).collect()
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
