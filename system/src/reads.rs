//! Hearing when any process reads certain files.

use std::{collections::HashMap, io, path::PathBuf};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};

pub struct ReadWatch {
    inotify: Inotify,
    files: HashMap<WatchDescriptor, PathBuf>,
}

impl ReadWatch {
    /// A file is followed if it is renamed.
    pub fn new(paths: Vec<PathBuf>) -> io::Result<Self> {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
        // Reading through `mmap` shows only when the file is closed.
        let reads = AddWatchFlags::IN_ACCESS | AddWatchFlags::IN_CLOSE_NOWRITE;
        let watch = |path: PathBuf| Some((inotify.add_watch(&path, reads).ok()?, path));
        Ok(Self { files: paths.into_iter().filter_map(watch).collect(), inotify })
    }

    pub fn has(&self, path: &std::path::Path) -> bool {
        self.files.values().any(|watched| watched == path)
    }

    /// One that was read since the last call.
    pub fn take(&self) -> Option<&PathBuf> {
        let events = std::iter::from_fn(|| self.inotify.read_events().ok()).flatten();
        let reads = events.filter(|event| !event.mask.contains(AddWatchFlags::IN_IGNORED));
        reads.filter_map(|event| self.files.get(&event.wd)).last()
    }
}
