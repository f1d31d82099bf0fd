//! Finding, collecting and ending descendants.

use std::fs;

use nix::{
    fcntl::{OFlag, open},
    libc,
    sys::{
        signal::{Signal, kill},
        stat::Mode,
    },
    unistd::{Pid, read},
};

pub(crate) struct Collected {
    /// The wait status of the child that was asked about, if it was among those collected.
    pub status: Option<i32>,
    pub any_left: bool,
}

/// Collects every child that has exited.
pub(crate) fn collect(of_interest: Pid) -> Collected {
    let mut found = None;
    loop {
        let mut status = 0;
        // SAFETY: `status` is a valid place to write to. nix's wrapper would lose real-time signals.
        match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            pid if pid == of_interest.as_raw() => found = Some(status),
            pid if pid > 0 => {}
            pid => return Collected { status: found, any_left: pid == 0 },
        }
    }
}

/// Kills every descendant of a single-threaded subreaper. Each child that dies leaves its own
/// children to the caller, and a child's id cannot be reused before it is collected.
pub(crate) fn kill_all() {
    loop {
        let mut list = [0; 4096];
        let flags = OFlag::O_RDONLY | OFlag::O_CLOEXEC;
        let file = open(c"/proc/thread-self/children", flags, Mode::empty());
        let length = file.and_then(|file| read(file, &mut list)).unwrap_or(0);
        let list = str::from_utf8(&list[..length]).unwrap_or_default();
        let killed = pids(list).filter(|&pid| kill(pid, Signal::SIGKILL).is_ok()).count();
        if killed == 0 {
            // None are left, or only ones that have become another user.
            return;
        }
        for _ in 0..killed {
            let _ = nix::sys::wait::wait();
        }
    }
}

pub(crate) fn descendants(root: Pid) -> Vec<Pid> {
    let mut found = vec![root];
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            found.extend(pids(&list));
        }
        next += 1;
    }
    found.split_off(1)
}

/// A space follows each id, so one that a short read cut off is left out.
fn pids(list: &str) -> impl Iterator<Item = Pid> {
    list.split_inclusive(' ').filter_map(|id| id.strip_suffix(' ')?.parse().ok()).map(Pid::from_raw)
}
