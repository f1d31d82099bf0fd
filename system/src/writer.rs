//! The one way to change a configuration file: checked first, replaced whole, and with the text
//! that it had kept beside it.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use simplex_schemas::config::{Problem, Source};

use crate::files;

/// Beside a file. It has a folder of the file's name, with one file for each earlier version.
pub const VERSIONS: &str = ".versions";
const MAX_VERSIONS: usize = 100;

/// While it lives, no other process's writer changes the file, so what was read still holds.
pub struct Writer<'a> {
    path: &'a Path,
    _turn: File,
}

impl<'a> Writer<'a> {
    /// Waits for its turn. The file need not exist.
    pub fn open(path: &'a Path) -> Result<Self, Problem> {
        let turn = || {
            files::create_private_folder(folder_of(path))?;
            let folder = File::open(folder_of(path))?;
            folder.lock().map(|()| folder)
        };
        Ok(Self { path, _turn: turn().map_err(|error| unchanged(path, error))? })
    }

    /// Writes `text` as it is, but with the line endings that the file has, if `check` loads that.
    pub fn write<T>(
        self,
        text: &str,
        check: impl FnOnce(String) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let old = self.content().map_err(|error| unchanged(self.path, error))?;
        let first_line = old.as_deref().and_then(|old| old.split_inclusive(|&b| b == b'\n').next());
        let text = match first_line {
            Some(line) if line.ends_with(b"\r\n") && !text.contains('\r') => {
                text.replace('\n', "\r\n")
            }
            _ => text.to_owned(),
        };
        let loaded = check(text.clone())?;
        if old.as_deref() != Some(text.as_bytes()) {
            let written =
                self.keep().and_then(|()| files::write_private(self.path, text.as_bytes()));
            written.map_err(|error| unchanged(self.path, error))?;
        }
        Ok(loaded)
    }

    /// Of a symlink, only the link goes.
    pub fn remove(self) -> Result<(), Problem> {
        let removed = self.keep().and_then(|()| fs::remove_file(self.path));
        removed.map_err(|error| unchanged(self.path, error))
    }

    /// The earlier versions move too, and the old name keeps the last text. `to` must be free.
    pub fn rename(self, to: &Path) -> Result<(), Problem> {
        let rename = || {
            if to.symlink_metadata().is_ok() {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            files::create_private_folder(folder_of(to))?;
            let earlier = versions(self.path);
            self.keep()?;
            if self.path.is_symlink() && folder_of(to) != folder_of(self.path) {
                // A relative link would lead somewhere else from there.
                symlink(fs::canonicalize(self.path)?, to)?;
                fs::remove_file(self.path)?;
            } else {
                fs::rename(self.path, to)?;
            }
            let (old, new) = (store_of(self.path), make_store(to)?);
            for id in earlier.iter().take(MAX_VERSIONS - 1).map(u64::to_string) {
                fs::rename(old.join(&id), new.join(&id))?;
            }
            prune(to)
        };
        rename().map_err(|error| unchanged(self.path, error))
    }

    fn content(&self) -> io::Result<Option<Vec<u8>>> {
        match fs::read(self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    fn keep(&self) -> io::Result<()> {
        let Some(content) = self.content()? else { return Ok(()) };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        let next = versions(self.path).first().map_or(0, |newest| newest.saturating_add(1));
        let id = next.max(now as u64);
        files::write_private(&make_store(self.path)?.join(id.to_string()), &content)?;
        prune(self.path)
    }
}

/// Newest first. Each is the time when that text was replaced, in milliseconds since 1970.
pub fn versions(path: &Path) -> Vec<u64> {
    let entries = fs::read_dir(store_of(path)).into_iter().flatten().flatten();
    let mut ids: Vec<u64> = entries.filter_map(|e| e.file_name().to_str()?.parse().ok()).collect();
    ids.sort_unstable_by(|a, b| b.cmp(a));
    ids
}

pub fn version(path: &Path, id: u64) -> Result<Option<Source>, Problem> {
    files::read_source(&store_of(path).join(id.to_string()))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn store_of(path: &Path) -> PathBuf {
    folder_of(path).join(VERSIONS).join(path.file_name().unwrap_or_default())
}

fn make_store(path: &Path) -> io::Result<PathBuf> {
    let store = store_of(path);
    files::create_private_folder(&store)?;
    // An old text may hold a key that has since been taken out.
    fs::write(store.with_file_name(".gitignore"), "*\n")?;
    Ok(store)
}

fn prune(path: &Path) -> io::Result<()> {
    let mut surplus = versions(path).into_iter().skip(MAX_VERSIONS);
    surplus.try_for_each(|id| fs::remove_file(store_of(path).join(id.to_string())))
}

fn unchanged(path: &Path, error: io::Error) -> Problem {
    Problem::in_file(path.display(), format!("cannot be written: {error}."))
}
