//! Reading the workspace into the store: only dirty folders, and in those only changed files.

use std::{collections::HashMap, ffi::OsStr, io, path::Path, sync::atomic::Ordering};

use nix::libc::{EMFILE, ENFILE, ENOMEM};

use crate::{
    Error, Options, Result,
    folder::{Folder, Status},
    history::now_us,
    rules::Rules,
    store::Store,
    tree::{self, Amount, Entry, Hash, Tree},
    watch::{Dirty, Watcher},
};

/// How much may be read before the whole workspace is measured against the limits. A workspace
/// that is too large is refused almost unread, and a small change is spared the second walk.
const UNMEASURED: Amount = Amount { files: 256, bytes: 3 << 20 };
/// The stamp of what must be read again next time.
const NO_STAMP: u64 = 0;

pub struct Scan<'a> {
    options: &'a Options,
    store: &'a mut Store,
    watcher: &'a mut Watcher,
    dirty: Dirty,
    found: Amount,
    /// `None` once the workspace has been measured.
    read: Option<Amount>,
    /// Whether a changed file has hard links, of which no event tells.
    is_link_changed: bool,
    /// How many entries it has looked at.
    pub effort: u32,
}

impl<'a> Scan<'a> {
    pub fn new(options: &'a Options, store: &'a mut Store, watcher: &'a mut Watcher) -> Self {
        let (dirty, found) = (watcher.take_dirty(), Amount::default());
        let read = Some(found);
        Self { options, store, watcher, dirty, found, read, is_link_changed: false, effort: 0 }
    }

    /// The workspace's tree. What is not dirty is taken from `previous`, if there is one.
    pub fn run(&mut self, previous: Option<Hash>) -> Result<Hash> {
        let (options, path) = (self.options, Path::new(""));
        let rules = Rules::around(&options.workspace, &options.excluded);
        let previous = previous.filter(|_| !self.dirty.has(path));
        self.found = Amount::default();
        let root = self.folder(&Folder::root(&options.workspace)?, path, &rules, previous)?;
        self.store.flush()?;
        if self.is_link_changed && previous.is_some() { self.run(None) } else { Ok(root) }
    }

    fn folder(
        &mut self,
        folder: &Folder,
        path: &Path,
        rules: &Rules,
        previous: Option<Hash>,
    ) -> Result<Hash> {
        self.watcher.add(folder, path);
        let rules = rules.inside(folder, path);
        let started_ns = now_us() * 1000;
        let list = folder.list()?;
        let previous = previous.map(|hash| self.store.tree(&hash)).transpose()?.unwrap_or_default();
        let seen = self.store.seen(path)?;
        let mut known = HashMap::new();
        if let Some((hash, stamps)) = &seen {
            let stamps = stamps.as_chunks().0.iter().map(|stamp| u64::from_le_bytes(*stamp));
            known.extend(stamps.zip(self.store.tree(hash)?.into_values()));
            known.remove(&NO_STAMP);
        }

        let (mut tree, mut stamps) = (Tree::new(), Vec::new());
        for (name, status) in list {
            let path = path.join(&name);
            let read = if rules.skips(&path, status) {
                Ok(Entry::Skipped)
            } else {
                self.found = self.count(self.found, status)?;
                match status {
                    Status::File { stamp, size, is_linked, .. } => match known.remove(&stamp) {
                        // A write through a memory map may leave the times as they were.
                        Some(entry) if !self.dirty.has(&path) => Ok(entry),
                        _ => self.file(folder, &name, size).inspect(|entry| {
                            self.is_link_changed |= is_linked && previous.get(&name) != Some(entry);
                        }),
                    },
                    Status::Folder => self.subfolder(folder, &path, &rules, previous.get(&name)),
                    Status::Link => folder.read_link(&name),
                    Status::Other => Ok(Entry::Skipped),
                }
            };
            let entry = match read {
                Err(Error::Io(error)) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(Error::Io(error)) if !is_exhaustion(&error) => Entry::Skipped,
                read => read?,
            };
            let stamp = match (status, &entry) {
                (Status::File { stamp, settled_ns, .. }, Entry::File { .. })
                    if settled_ns < started_ns =>
                {
                    stamp
                }
                _ => NO_STAMP,
            };
            stamps.extend(stamp.to_le_bytes());
            tree.insert(name, entry);
        }

        let encoded = tree::encode(&tree);
        let hash = tree::hash(&encoded);
        if seen.is_none_or(|seen| seen.0 != hash || seen.1 != stamps) {
            self.store.put(encoded)?;
            self.store.put_seen(path, hash, stamps);
        }
        Ok(hash)
    }

    fn subfolder(
        &mut self,
        parent: &Folder,
        path: &Path,
        rules: &Rules,
        previous: Option<&Entry>,
    ) -> Result<Entry> {
        let previous = match previous {
            Some(entry @ Entry::Folder { holds, .. }) if !self.dirty.reaches(path) => {
                self.found = self.add(self.found, *holds)?;
                return Ok(entry.clone());
            }
            Some(Entry::Folder { tree, .. }) if !self.dirty.has(path) => Some(*tree),
            _ => None,
        };
        let (folder, before) = (parent.descend(path.file_name().unwrap_or_default())?, self.found);
        let tree = self.folder(&folder, path, rules, previous)?;
        let holds = Amount {
            files: self.found.files - before.files,
            bytes: self.found.bytes - before.bytes,
        };
        Ok(Entry::Folder { mode: folder.mode()?, tree, holds })
    }

    fn file(&mut self, folder: &Folder, name: &OsStr, size: u64) -> Result<Entry> {
        let options = self.options;
        if let Some(read) = &mut self.read {
            *read = Amount { files: read.files + 1, bytes: read.bytes + size };
            if read.files > UNMEASURED.files || read.bytes > UNMEASURED.bytes {
                self.read = None;
                let rules = Rules::around(&options.workspace, &options.excluded);
                let root = Folder::root(&options.workspace)?;
                self.measure(&root, Path::new(""), &rules, Amount::default())?;
            }
        }
        folder.read(name, |chunk| {
            check_abort(options)?;
            if options.mask.is_in(&chunk) {
                return Err(Error::Io(io::ErrorKind::PermissionDenied.into()));
            }
            self.store.put(chunk)
        })
    }

    /// Adds what a folder holds to `total`, and reads no file.
    fn measure(
        &mut self,
        folder: &Folder,
        path: &Path,
        rules: &Rules,
        mut total: Amount,
    ) -> Result<Amount> {
        let rules = rules.inside(folder, path);
        for (name, status) in folder.list().unwrap_or_default() {
            let path = path.join(&name);
            if !rules.skips(&path, status) {
                total = self.count(total, status)?;
                if status == Status::Folder
                    && let Ok(inner) = folder.descend(&name)
                {
                    total = self.measure(&inner, &path, &rules, total)?;
                }
            }
        }
        Ok(total)
    }

    fn count(&mut self, total: Amount, status: Status) -> Result<Amount> {
        check_abort(self.options)?;
        self.effort = self.effort.saturating_add(1);
        let bytes = if let Status::File { size, .. } = status { size } else { 0 };
        self.add(total, Amount { files: 1, bytes })
    }

    fn add(&self, total: Amount, more: Amount) -> Result<Amount> {
        let (files, bytes) = (total.files + more.files, total.bytes.saturating_add(more.bytes));
        let fits = files <= self.options.max_files && bytes <= self.options.max_bytes;
        fits.then_some(Amount { files, bytes }).ok_or(Error::TooLarge)
    }
}

fn check_abort(options: &Options) -> Result<()> {
    if options.abort.load(Ordering::Relaxed) { Err(Error::Aborted) } else { Ok(()) }
}

/// Such an error is this process's trouble, and does not make the file unreadable.
fn is_exhaustion(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(EMFILE | ENFILE | ENOMEM))
}
