//! A command with all its descendants, its input and its output.

use std::{
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::{ExitStatus, Stdio},
    time::Duration,
};

use nix::{
    fcntl::{FcntlArg, FdFlag, OFlag, fcntl},
    pty::{Winsize, openpty},
    sys::{
        signal::{Signal, kill},
        termios::{self, OutputFlags, SetArg},
    },
    unistd::{self, Pid},
};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    process::{Child, Command},
    time::timeout,
};

use crate::{
    family,
    process::{self, Lifetime},
    reaper::Report,
};

/// A process in an uninterruptible wait can outlast SIGKILL. Nobody waits longer for it.
const KILL_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Stdin {
    Closed,
    Pipe,
    Terminal,
}

pub struct Started {
    pub tree: Tree,
    pub input: Option<pipe::Sender>,
    pub output: Output,
}

pub struct Exit {
    pub status: ExitStatus,
    /// Processes that the command started are still running.
    pub has_survivors: bool,
}

/// Dropping it kills them all.
pub struct Tree {
    reaper: Child,
    report: pipe::Receiver,
}

/// Standard output and standard error together.
pub struct Output(pipe::Receiver);

impl Tree {
    /// Call this on the main thread: the command dies with the thread that starts it.
    pub fn start(mut command: Command, stdin: Stdin) -> io::Result<Started> {
        let (output, written, input, read): (OwnedFd, OwnedFd, Option<OwnedFd>, Stdio) =
            if stdin == Stdin::Terminal {
                let (ours, theirs) = terminal()?;
                (ours.try_clone()?, theirs.try_clone()?, Some(ours), theirs.into())
            } else {
                let ((output, written), (read, input)) = (io::pipe()?, io::pipe()?);
                match stdin {
                    Stdin::Pipe => (output.into(), written.into(), Some(input.into()), read.into()),
                    _ => (output.into(), written.into(), None, Stdio::null()),
                }
            };
        command.stdin(read).stdout(written.try_clone()?).stderr(written);
        let (report, reported) = io::pipe()?;
        let has_terminal = stdin == Stdin::Terminal;
        let lifetime = Lifetime::Reaped { report: reported.as_raw_fd(), has_terminal };
        let reaper = process::spawn(command, lifetime)?;
        let sender = |end| pipe::Sender::from_owned_fd_unchecked(nonblocking(end)?);
        let receiver = |end| pipe::Receiver::from_owned_fd_unchecked(nonblocking(end)?);
        Ok(Started {
            tree: Self { reaper, report: receiver(report.into())? },
            input: input.map(sender).transpose()?,
            output: Output(receiver(output)?),
        })
    }

    /// Waits for the command itself to exit. Safe to cancel; call it to completion once.
    pub async fn exit(&mut self) -> Exit {
        let mut report = Report::default();
        // Writes this small are atomic, so one read gets all of it.
        match (self.report.read(&mut report).await, report) {
            (Ok(5), [a, b, c, d, left]) => Exit {
                status: ExitStatus::from_raw(i32::from_ne_bytes([a, b, c, d])),
                has_survivors: left != 0,
            },
            _ => {
                Exit { status: ExitStatus::from_raw(Signal::SIGKILL as i32), has_survivors: false }
            }
        }
    }

    /// Waits until no process is left. Safe to cancel.
    pub async fn gone(&mut self) {
        let _ = self.reaper.wait().await;
    }

    /// Sends SIGTERM to every process, and SIGKILL to those that remain after `grace`.
    pub async fn end(&mut self, grace: Duration) {
        for pid in self.reaper_id().into_iter().flat_map(family::descendants) {
            let _ = kill(pid, Signal::SIGTERM);
        }
        if timeout(grace, self.gone()).await.is_err() {
            self.kill();
            let _ = timeout(KILL_PATIENCE, self.gone()).await;
        }
    }

    fn kill(&self) {
        if let Some(reaper) = self.reaper_id() {
            let _ = kill(reaper, Signal::SIGTERM);
        }
    }

    /// `None` once it has been collected, when the id may be another's.
    fn reaper_id(&self) -> Option<Pid> {
        self.reaper.id().map(|id| Pid::from_raw(id as i32))
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Output {
    /// Zero at the end, which a terminal reports as an error. Safe to cancel.
    pub async fn read(&mut self, buffer: &mut [u8]) -> usize {
        self.0.read(buffer).await.unwrap_or(0)
    }

    /// Reads what is there now, asking the kernel even if the runtime has not heard of it yet.
    pub fn read_now(&self, buffer: &mut [u8]) -> usize {
        unistd::read(&self.0, buffer).unwrap_or(0)
    }
}

fn nonblocking(end: OwnedFd) -> io::Result<OwnedFd> {
    fcntl(&end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(end)
}

fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let ends = openpty(&Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
    for end in [&ends.master, &ends.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    let mut modes = termios::tcgetattr(&ends.slave)?;
    modes.output_flags.remove(OutputFlags::ONLCR);
    termios::tcsetattr(&ends.slave, SetArg::TCSANOW, &modes)?;
    Ok((ends.master, ends.slave))
}
