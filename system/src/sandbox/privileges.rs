//! The system calls and capabilities that commands do without.

use std::{collections::BTreeMap, env::consts::ARCH, io};

use nix::libc::{self, c_long};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use super::{Confinement, checked};

/// Keyrings hold credentials, and io_uring can make sockets unseen.
const NEVER: [c_long; 4] =
    [libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_io_uring_setup];

/// What only an IPC namespace keeps apart from other programs'.
const SHARED_IPC: [c_long; 9] = [
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semtimedop,
    libc::SYS_semop,
    libc::SYS_semctl,
    libc::SYS_mq_open,
];

/// The same calls by their x32 numbers.
const X32: c_long = 1 << 30;

pub(super) fn filter_calls(confinement: &Confinement) -> io::Result<()> {
    let program = program(confinement).map_err(io::Error::other)?;
    seccompiler::apply_filter(&program).map_err(io::Error::other)
}

fn program(Confinement { view, has_network }: &Confinement) -> Result<BpfProgram, BackendError> {
    let test = |index, how, value: i32| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, how, value as u64)
    };
    // Others, such as vsock, know no namespaces.
    let families = match (view.is_mounted(), has_network) {
        (true, _) => &[libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK, libc::AF_UNIX][..],
        (false, true) => &[libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK],
        (false, false) => &[libc::AF_NETLINK],
    };
    let others = families.iter().map(|&family| test(0, SeccompCmpOp::Ne, family));
    let mut refused = BTreeMap::from(NEVER.map(|call| (call, Vec::new())));
    refused.insert(libc::SYS_socket, vec![SeccompRule::new(others.collect::<Result<_, _>>()?)?]);
    if !view.is_mounted() {
        refused.extend(SHARED_IPC.map(|call| (call, Vec::new())));
        // Half of a datagram pair can send to any other socket. The mask takes in `SOCK_RAW`.
        let datagram = test(1, SeccompCmpOp::MaskedEq(0b1110), libc::SOCK_DGRAM)?;
        refused.insert(libc::SYS_socketpair, vec![SeccompRule::new(vec![datagram])?]);
    }
    refused.extend(refused.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(refused, SeccompAction::Allow, refusal, ARCH.try_into()?)?.try_into()
}

/// Root keeps one power if it must: to write to a workspace that is another user's.
pub(super) fn give_up(but_for_modes: bool) -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const DAC_OVERRIDE: u32 = 1 << 1;
    // Effective, permitted and inheritable, for each half of the capabilities.
    let (mut header, mut sets) = ([VERSION_3, 0], [0_u32; 6]);
    // SAFETY: both arrays have the layout that version 3 expects.
    checked(unsafe { libc::syscall(libc::SYS_capget, &mut header, &mut sets) })?;
    let kept = if but_for_modes { sets[1] & DAC_OVERRIDE } else { 0 };
    // SAFETY: as above.
    checked(unsafe { libc::syscall(libc::SYS_capset, &mut header, &[kept, kept, 0, 0, 0, 0]) })
        .map(drop)
}
