//! The user, mount, PID, IPC and network namespaces that a session's commands share.

use std::{
    fs,
    io::{self, Read, Write},
    net::{Ipv4Addr, TcpListener},
    os::fd::AsRawFd,
    process::exit,
};

use nix::{
    errno::Errno,
    libc,
    mount::{MsFlags, mount},
    sys::wait::{WaitStatus, waitpid},
    unistd::{Pid, getegid, geteuid},
};

use super::checked;
use crate::harden;

const BASE: i32 = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID;

/// Like `fork`, into new namespaces. Returns the child in the parent.
///
/// # Safety
///
/// If the process has other threads, the child must not allocate or lock.
unsafe fn fork_into(namespaces: i32) -> nix::Result<Option<Pid>> {
    // SAFETY: without a stack of its own, the child goes on in a copy of this one.
    let pid = unsafe { libc::syscall(libc::SYS_clone, namespaces | libc::SIGCHLD, 0, 0, 0, 0) };
    Errno::result(pid).map(|pid| (pid > 0).then(|| Pid::from_raw(pid as i32)))
}

pub(super) fn mount_proc() -> nix::Result<()> {
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC | MsFlags::MS_RDONLY;
    mount(Some(c"proc"), c"/proc", Some(c"proc"), flags, None::<&str>)
}

/// Mounts `/proc` too, since AppArmor and containers allow the namespaces but not that.
pub(super) fn try_out() -> nix::Result<()> {
    // SAFETY: the child makes one system call, and exits.
    let Some(child) = (unsafe { fork_into(BASE) })? else {
        // SAFETY: ends the child without running its parent's exit handlers.
        unsafe { libc::_exit(mount_proc().map_or_else(|error| error as i32, |()| 0)) }
    };
    match waitpid(child, None)? {
        WaitStatus::Exited(_, 0) => Ok(()),
        WaitStatus::Exited(_, error) => Err(Errno::from_raw(error)),
        _ => Err(Errno::EPERM),
    }
}

/// Returns in a child. The parent stays outside, and exits when the child does.
pub(super) fn enter(with_own_network: bool) -> io::Result<()> {
    let (mut mapped, mut tell) = io::pipe()?;
    let network = if with_own_network { libc::CLONE_NEWNET } else { 0 };
    // SAFETY: a launcher has one thread.
    let Some(child) = (unsafe { fork_into(BASE | libc::CLONE_NEWIPC | network) })? else {
        drop(tell);
        return mapped.read_exact(&mut [0]).or_else(|_| exit(1));
    };
    fs::write(format!("/proc/{child}/setgroups"), "deny")?;
    map_ids(child, "uid_map", geteuid().as_raw())?;
    map_ids(child, "gid_map", getegid().as_raw())?;
    harden::protect()?;
    tell.write_all(&[0])?;
    waitpid(child, None)?;
    exit(0)
}

/// Everyone keeps their number. Only root can map more than itself, and needs to where its
/// workspace is another user's.
fn map_ids(child: Pid, file: &str, own: u32) -> io::Result<()> {
    let unchanged = |range: &str| {
        let mut fields = range.split_whitespace();
        let (first, count) = (fields.next()?, fields.nth(1)?);
        Some(format!("{first} {first} {count}\n"))
    };
    let all = fs::read_to_string(format!("/proc/self/{file}"))?;
    let path = format!("/proc/{child}/{file}");
    fs::write(&path, all.lines().filter_map(unchanged).collect::<String>())
        .or_else(|_| fs::write(&path, format!("{own} {own} 1")))
}

/// Brings the new network's loopback up.
pub(super) fn listen_on_loopback() -> io::Result<TcpListener> {
    let any = std::net::UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    // SAFETY: all zeros is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: the request is valid, and outlives the call.
    checked(unsafe { libc::ioctl(any.as_raw_fd(), libc::SIOCSIFFLAGS, &request) })?;
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
}
