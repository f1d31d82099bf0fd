//! All that a target has to do: run a command, and give back its input and output.

use std::{collections::BTreeMap, env, process::Stdio, time::Duration};

use simplex_schemas::{
    config::{TargetKeys, TargetKind},
    text,
};
use simplex_system::process::{self, Lifetime};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    process::Command,
    task::JoinHandle,
    time::timeout,
};

use super::{TargetError, docker};

/// Comes before a remote command's own output, so that a login script's chatter can be skipped.
const MARK: &str = "simplex-begins";
pub(super) const MAX_TEXT_BYTES: u64 = 64 << 10;
const SHOWN_BYTES: usize = 600;
const EXIT_PATIENCE: Duration = Duration::from_secs(3);
const CONNECT_PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Exec {
    pub input: Box<dyn AsyncWrite + Send + Unpin>,
    pub output: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    /// Once it has exited.
    pub errors: JoinHandle<String>,
}

impl Exec {
    /// Empty at the end.
    pub async fn line(&mut self) -> String {
        self.line_within(MAX_TEXT_BYTES).await
    }

    pub async fn line_within(&mut self, bytes: u64) -> String {
        let mut line = Vec::new();
        let _ = (&mut self.output).take(bytes).read_until(b'\n', &mut line).await;
        String::from_utf8_lossy(&line).into_owned()
    }

    /// The end of what a command that has failed wrote to standard error.
    pub async fn last_words(self) -> String {
        drop((self.input, self.output));
        let errors = timeout(EXIT_PATIENCE, self.errors).await.ok().and_then(Result::ok);
        text::one_line(text::tail(&errors.unwrap_or_default(), SHOWN_BYTES), SHOWN_BYTES)
    }
}

pub(super) struct Output {
    pub text: String,
    pub errors: String,
}

pub(super) struct Runner {
    pub target: TargetKeys,
    /// For a local command only. Elsewhere they would have to travel as arguments.
    pub env: BTreeMap<String, String>,
}

impl Runner {
    pub fn is_remote(&self) -> bool {
        matches!(self.target.kind, TargetKind::Docker | TargetKind::Ssh)
    }

    /// For messages.
    pub fn name(&self) -> String {
        match self.target.kind {
            TargetKind::Docker => format!("the container {}", self.target.container),
            TargetKind::Ssh => format!("the host {}", self.target.host),
            TargetKind::Local | TargetKind::Manual => "the Hub's machine".into(),
        }
    }

    pub async fn start(&self, command: &[&str]) -> Result<Exec, TargetError> {
        if !self.is_remote() {
            let mut local = Command::new(command[0]);
            local.args(&command[1..]).envs(&self.env);
            return spawn(local);
        }
        let connecting = timeout(CONNECT_PATIENCE, self.start_remote(command)).await;
        connecting.unwrap_or_else(|_| {
            Err(TargetError::Unreachable(format!("There is no answer from {}.", self.name())))
        })
    }

    async fn start_remote(&self, command: &[&str]) -> Result<Exec, TargetError> {
        let marking = format!(r#"echo; echo {MARK}; exec "$@""#);
        let command = [&["/bin/sh", "-c", &marking, "sh"], command].concat();
        let mut exec = match self.target.kind {
            TargetKind::Docker => docker::exec(&self.target, &command).await?,
            _ => spawn(self.ssh(&command))?,
        };
        let mut chatter = String::new();
        while chatter.len() < MAX_TEXT_BYTES as usize {
            match exec.line().await {
                line if line.is_empty() => break,
                line if line.trim_end() == MARK => return Ok(exec),
                line => chatter += &line,
            }
        }
        let said = text::one_line(&chatter, SHOWN_BYTES) + &exec.last_words().await;
        let remedy = match self.target.kind {
            TargetKind::Docker => "It needs a /bin/sh, and `target.user` must exist there",
            _ => "Check that `ssh` reaches it without asking anything, with its host key known",
        };
        let said = said.trim_end_matches('.');
        Err(TargetError::Unreachable(format!(
            "Cannot run a command on {}: {said}. {remedy}.",
            self.name()
        )))
    }

    /// Runs a command to its end.
    pub async fn run(&self, command: &[&str], given: &[u8]) -> Result<Output, TargetError> {
        let Exec { mut input, output, errors } = self.start(command).await?;
        // A command that stops reading says why itself.
        let feed = async move { input.write_all(given).await.and(input.shutdown().await) };
        let (_, text) = tokio::join!(feed, gather(output));
        Ok(Output { text, errors: text::one_line(&errors.await.unwrap_or_default(), 1000) })
    }

    /// The first value given for an option wins, so `sshArgs` cannot switch off the check of host keys.
    fn ssh(&self, command: &[&str]) -> Command {
        let options = |options: &'static [&str]| options.iter().flat_map(|option| ["-o", option]);
        let quoted = command.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''")));
        let mut ssh = Command::new("ssh");
        ssh.arg("-T").args(options(&[
            "StrictHostKeyChecking=yes",
            "BatchMode=yes",
            "ClearAllForwardings=yes",
        ]));
        ssh.args(&self.target.ssh_args);
        ssh.args(options(&[
            "ForwardAgent=no",
            "RemoteCommand=none",
            "ConnectTimeout=20",
            "ServerAliveInterval=15",
        ]));
        ssh.args(self.target.user.iter().flat_map(|user| ["-l", user]));
        ssh.arg("--").arg(&self.target.host).arg(quoted.collect::<Vec<_>>().join(" "));
        ssh.envs(
            ["SSH_AUTH_SOCK", "KRB5CCNAME"]
                .iter()
                .filter_map(|name| Some((name, env::var_os(name)?))),
        );
        ssh
    }
}

/// The start of a stream, which is read to its end.
async fn gather(mut stream: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    let _ = (&mut stream).take(MAX_TEXT_BYTES).read_to_end(&mut bytes).await;
    let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
    String::from_utf8_lossy(&bytes).into_owned()
}

fn spawn(mut command: Command) -> Result<Exec, TargetError> {
    let program = command.as_std().get_program().display().to_string();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = process::spawn(command, Lifetime::Helper)
        .map_err(|error| TargetError::Refused(format!("Cannot run `{program}`: {error}.")))?;
    let (Some(input), Some(output), Some(errors)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        unreachable!("all three are piped")
    };
    let errors = tokio::spawn(async move { tokio::join!(gather(errors), child.wait()).0 });
    Ok(Exec { input: Box::new(input), output: BufReader::new(Box::new(output)), errors })
}
