//! Starting processes. An agent's commands go through a `launcher`, which is started here.

use std::io;

use nix::{
    sys::signal::{Signal, killpg},
    unistd::{self, Pid},
};
use tokio::process::{Child, Command};

use crate::environment;

pub enum Lifetime {
    /// Ends when its work does, or its input.
    Helper,
    /// Outlives its starter, as the leader of a new session.
    Detached,
}

/// The process gets the variables set on `command`, and of ours only the harmless ones.
pub fn spawn(mut command: Command, lifetime: Lifetime) -> io::Result<Child> {
    let chosen = command.as_std().get_envs();
    let chosen: Vec<_> = chosen.filter_map(|(k, v)| Some((k.to_owned(), v?.to_owned()))).collect();
    command.env_clear().envs(environment::harmless()).envs(chosen);
    match lifetime {
        Lifetime::Helper => {}
        // SAFETY: `setsid` is safe to call between fork and exec.
        Lifetime::Detached => unsafe {
            command.pre_exec(|| Ok(unistd::setsid().map(drop)?));
        },
    }
    command.spawn()
}

/// Sends SIGTERM, or SIGKILL, to a detached process and the rest of its group.
pub fn signal_group(leader: u32, by_force: bool) {
    let signal = if by_force { Signal::SIGKILL } else { Signal::SIGTERM };
    if let Ok(leader @ 2..) = leader.try_into() {
        // It may be gone already, which is the aim.
        let _ = killpg(Pid::from_raw(leader), signal);
    }
}

/// Bash, or `sh` where there is none.
pub fn shell() -> &'static str {
    ["/bin/bash", "/usr/bin/bash"]
        .into_iter()
        .find(|path| std::path::Path::new(path).exists())
        .unwrap_or("/bin/sh")
}
