//! The subreaper that each command has. All that the command starts stays under it, daemons too,
//! and it kills them when it gets SIGTERM, as it does when the worker dies.
//!
//! This runs between fork and exec, so it must not allocate or lock.

use std::{io, os::fd::RawFd};

use nix::{
    libc,
    sys::{
        prctl,
        resource::{Resource, getrlimit},
        signal::{SigSet, Signal},
    },
    unistd::{self, ForkResult, Pid},
};

use crate::family;

/// What the reaper writes when the command itself exits: its wait status, and whether it left
/// processes behind.
pub(crate) type Report = [u8; 5];

/// Forks, and returns only in the child, which goes on to become the command.
pub(crate) fn interpose(worker: Pid, report: RawFd, has_terminal: bool) -> io::Result<()> {
    SigSet::all().thread_set_mask()?;
    // Out of reach of a signal to the worker's group, which would leave nobody to clean up.
    unistd::setsid()?;
    prctl::set_child_subreaper(true)?;
    prctl::set_name(c"simplex-reaper")?;
    prctl::set_pdeathsig(Signal::SIGTERM)?;
    if unistd::getppid() != worker {
        return Err(io::ErrorKind::Interrupted.into());
    }
    // SAFETY: a forked child has one thread.
    if let ForkResult::Parent { child } = unsafe { unistd::fork() }? {
        keep_only(report);
        reap(child);
        // SAFETY: ends the process without running the worker's exit handlers.
        unsafe { libc::_exit(0) }
    }
    unistd::setsid()?;
    // SAFETY: TIOCSCTTY takes an integer, and touches no memory.
    if has_terminal && unsafe { libc::ioctl(0, libc::TIOCSCTTY, 0) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(SigSet::empty().thread_set_mask()?)
}

/// Makes `report` descriptor 0 and closes the rest, so that the reaper holds none of the worker's
/// pipes, sockets or locks open.
fn keep_only(report: RawFd) {
    // SAFETY: this process never returns to the code that owns those descriptors.
    unsafe {
        libc::dup2(report, 0);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) != 0 {
            // Kernels before 5.9.
            let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft);
            for descriptor in 1..limit.min(1 << 16) {
                libc::close(descriptor as RawFd);
            }
        }
    }
}

fn reap(command: Pid) {
    let awaited: SigSet = [Signal::SIGCHLD, Signal::SIGTERM].into_iter().collect();
    while awaited.wait() == Ok(Signal::SIGCHLD) {
        let family::Collected { status, any_left } = family::collect(command);
        if let Some([a, b, c, d]) = status.map(i32::to_ne_bytes) {
            let report: Report = [a, b, c, d, any_left.into()];
            // SAFETY: `report` is valid for its length.
            unsafe { libc::write(0, report.as_ptr().cast(), report.len()) };
        }
        if !any_left {
            return;
        }
    }
    family::kill_all();
}
