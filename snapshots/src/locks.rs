//! Who is using a store. Each store has a range of bytes in one lock file, which is never deleted.
//! The locks belong to an open file, so they also work between handles in one process.

use std::{
    fs::{File, OpenOptions},
    io,
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::Path,
};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, fcntl},
    libc,
};

use crate::tree::{hash, short};

const RANGE: i64 = 1 << 32;

#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// Exclusive while the database is opened, which may create it.
    Opening,
    /// Shared to use objects, and exclusive to delete them.
    Objects,
    /// Shared while the session is live.
    Session(&'a str),
    /// Exclusive to delete the store.
    Whole,
}

#[derive(Clone, Copy)]
pub enum Hold {
    Shared = libc::F_RDLCK as isize,
    Exclusive = libc::F_WRLCK as isize,
    Released = libc::F_UNLCK as isize,
}

pub struct Locks {
    file: File,
    start: i64,
}

impl Locks {
    pub fn of(store: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(0o600);
        let name = store.file_name().unwrap_or_default().as_bytes();
        let start = (short(&hash(name)) >> 34) as i64 * RANGE;
        Ok(Self { file: options.open(store.with_file_name("locks"))?, start })
    }

    pub fn wait(&self, part: Part, hold: Hold) -> io::Result<()> {
        loop {
            match fcntl(&self.file, FcntlArg::F_OFD_SETLKW(&self.request(part, hold))) {
                Err(Errno::EINTR) => {}
                result => return Ok(result.map(drop)?),
            }
        }
    }

    /// Takes a part for itself if nobody else holds it.
    pub fn seize(&self, part: Part) -> bool {
        fcntl(&self.file, FcntlArg::F_OFD_SETLK(&self.request(part, Hold::Exclusive))).is_ok()
    }

    pub fn is_held(&self, part: Part) -> io::Result<bool> {
        let mut request = self.request(part, Hold::Exclusive);
        fcntl(&self.file, FcntlArg::F_OFD_GETLK(&mut request))?;
        Ok(request.l_type != Hold::Released as libc::c_short)
    }

    fn request(&self, part: Part, hold: Hold) -> libc::flock {
        let (offset, length) = match part {
            Part::Opening => (0, 1),
            Part::Objects => (1, 1),
            Part::Session(name) => (2 + (short(&hash(name.as_bytes())) >> 33) as i64, 1),
            Part::Whole => (0, RANGE),
        };
        // SAFETY: all zeros is a valid `flock`.
        let mut request: libc::flock = unsafe { std::mem::zeroed() };
        (request.l_type, request.l_start, request.l_len) = (hold as _, self.start + offset, length);
        request
    }
}

impl Drop for Locks {
    /// Closing is not enough while a forked child shares the file.
    fn drop(&mut self) {
        let _ = self.wait(Part::Whole, Hold::Released);
    }
}
