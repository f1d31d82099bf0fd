//! Reading configuration, writing files whole or not at all, and locks.

use std::{
    env,
    fs::{self, DirBuilder, File, OpenOptions, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, fcntl},
    libc,
};
use simplex_schemas::config::{MAX_FILE_BYTES, Problem, Source, WorkerFile};

use crate::links;

/// `path` from `base`, with `~` as the home folder.
pub fn resolve(base: &Path, path: &Path) -> PathBuf {
    let path = match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    };
    path.components().collect()
}

/// Fails with what to tell the user.
pub fn check_folder(path: &Path) -> Result<(), String> {
    let missing = || format!("{} is not a folder. Create it, or choose another.", path.display());
    path.is_dir().then_some(()).ok_or_else(missing)
}

/// The workspace that a worker file in `folder` names, if it names one.
pub fn workspace_of(file: &WorkerFile, folder: &Path) -> Result<Option<PathBuf>, Problem> {
    let Some(path) = file.workspace().map(|written| resolve(folder, written)) else {
        return Ok(None);
    };
    check_folder(&path)
        .map_err(|why| file.problem(&["worker", "environment", "workspace"], why))?;
    Ok(Some(path))
}

/// Reads UTF-8 text, and stops as soon as there is more than `limit`.
pub fn read_text(from: impl Read, limit: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    if from.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(io::Error::other(format!("it is over the limit of {} KiB", limit >> 10)));
    }
    io::read_to_string(&bytes[..])
}

/// A configuration file, or `None` if there is none.
pub fn read_source(path: &Path) -> Result<Option<Source>, Problem> {
    let name = path.display().to_string();
    match File::open(path).and_then(|file| read_text(file, MAX_FILE_BYTES)) {
        Ok(text) => Ok(Some(Source { name, text })),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err(Problem::in_file(name, "is not UTF-8 text. Save it as UTF-8."))
        }
        Err(error) => Err(Problem::in_file(name, format!("cannot be read: {error}."))),
    }
}

/// Whether `path` is on a file system that other machines may share, or that a program serves.
pub fn is_on_network(path: &Path) -> bool {
    // NFS, SMB in three versions, 9P, Ceph and FUSE, from statfs(2).
    const KINDS: [u32; 7] =
        [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x0102_1997, 0x00c3_6400, 0x6573_5546];
    nix::sys::statfs::statfs(path)
        .is_ok_and(|found| KINDS.contains(&(found.filesystem_type().0 as u32)))
}

/// Creates a folder and its missing parents, for their owner only.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Removes a folder if there is one, even where a command has closed parts of it.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            open_up(path);
            fs::remove_dir_all(path)
        }
        removed => removed,
    }
}

fn open_up(folder: &Path) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|e| e.file_type().is_ok_and(|kind| kind.is_dir()))
        .for_each(|e| open_up(&e.path()));
}

/// Opens a file for appending, and creates it for its owner only.
pub fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)
}

/// Like `replace`, but it follows symlinks, and a new file is for its owner only.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    write_whole(&fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()), content, 0o600)
}

/// Gives a file new content, which is on disk on return. It keeps its mode, owner and links. A
/// crash leaves the old content or the new, except where only writing in place keeps those.
/// The path must be free of symlinks, and its folders are made as needed.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
    let folder = links::pin_folder(folder)?;
    write_whole(&links::through(&folder).join(name), content, 0o666)
}

fn write_whole(path: &Path, content: &[u8], mode_if_new: u32) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    // Opening it first respects a read-only file, which a rename would not.
    let old = match OpenOptions::new()
        .write(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        opened => Some(opened?),
    };
    let by_rename = || {
        let mode = if old.is_some() { 0o600 } else { mode_if_new };
        let mut builder = tempfile::Builder::new();
        let mut new = builder.permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
        if let Some(old) = old.as_ref().map(File::metadata).transpose()? {
            if old.nlink() > 1 {
                return Err(io::ErrorKind::TooManyLinks.into());
            }
            fchown(&new, Some(old.uid()), Some(old.gid()))?;
            new.as_file().set_permissions(old.permissions())?;
        }
        new.write_all(content)?;
        new.as_file().sync_all()?;
        new.persist(path)?;
        File::open(folder)?.sync_all()
    };
    use io::ErrorKind::{PermissionDenied, ResourceBusy, TooManyLinks};
    match (by_rename(), old) {
        // A hard link, another user's file or folder, or a file that is a mount point.
        (Err(e), Some(mut old))
            if matches!(e.kind(), TooManyLinks | PermissionDenied | ResourceBusy) =>
        {
            old.write_all(content)?;
            old.set_len(content.len() as u64)?;
            old.sync_all()
        }
        (result, _) => result,
    }
}

/// Held until it is dropped or its process dies. Unlike `flock`, a child that has been forked and
/// has yet to run does not share it, so it is free the moment that its holder is killed. The holder
/// must not open the file again, since closing that would release it.
pub struct Lock(#[expect(dead_code, reason = "the lock lasts while it is open")] File);

impl Lock {
    /// Takes the lock, or else returns its holder's process id.
    pub fn take(path: &Path) -> io::Result<Result<Self, String>> {
        let mut file = open_private(path)?;
        // SAFETY: all zeros is a valid `flock`, and means the whole file.
        let mut whole: libc::flock = unsafe { std::mem::zeroed() };
        whole.l_type = libc::F_WRLCK as _;
        match fcntl(&file, FcntlArg::F_SETLK(&whole)) {
            Ok(_) => {
                file.set_len(0)?;
                write!(file, "{}", std::process::id())?;
                Ok(Ok(Self(file)))
            }
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(Err(fs::read_to_string(path)?)),
            Err(error) => Err(error.into()),
        }
    }
}
