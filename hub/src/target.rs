//! Reaching a session's allocation: `simplex manage` on the Hub's own machine, and its socket.

use std::{collections::BTreeMap, path::PathBuf, process::Stdio};

use serde::{Deserialize, de::DeserializeOwned};
use simplex_manager::{Allocation, Code, Description, ManageError, Removal};
use simplex_schemas::{
    config::{LaunchFile, Problem, Source, StopTimes},
    frame::{Down, Up},
    id::SessionId,
    text,
};
use simplex_system::{
    files,
    process::{self, Lifetime},
    wire::{self, Reader, Writer},
};
use tokio::process::Command;

use crate::Hub;

pub(crate) type Connection = (Reader<Up>, Writer<Down>);

pub(crate) struct Target {
    executable: PathBuf,
    /// The launch file's executable is gone. The Hub's own can still stop and remove the session.
    missing: Option<Problem>,
    pub root: PathBuf,
    session: SessionId,
    pub stop: StopTimes,
}

#[derive(Deserialize)]
struct Refusal {
    error: ManageError,
}

impl Target {
    pub fn new(hub: &Hub, launch: &Source, session: &SessionId) -> Result<Self, Problem> {
        let launch = LaunchFile::parse(launch.clone())?;
        let folder = hub.library.location("launch");
        let named = launch.executable.as_ref().map(|path| files::resolve(&folder, path));
        let missing = named.as_ref().filter(|path| !path.is_file()).map(|_| {
            let message =
                r#"there is no such file. Give its full path, or "simplex" for the Hub's own."#;
            launch.problem(&["management", "executable"], message)
        });
        let executable =
            named.filter(|_| missing.is_none()).unwrap_or_else(|| hub.executable.clone());
        let mut beside_data = hub.data_dir.clone().into_os_string();
        beside_data.push("-workers");
        let root = launch.root.map_or(beside_data.into(), |root| files::resolve(&folder, &root));
        Ok(Self { executable, missing, root, session: session.clone(), stop: launch.stop })
    }

    pub fn check_can_start(&self) -> Result<(), Problem> {
        self.missing.clone().map_or(Ok(()), Err)
    }

    pub async fn prepare(&self) -> Result<Description, ManageError> {
        self.manage(self.command("prepare")).await
    }

    /// Of `env`, the worker takes what it would take of the Hub's own, such as proxies.
    pub async fn start(&self, env: &BTreeMap<String, String>) -> Result<Description, ManageError> {
        let mut command = self.command("start");
        command.envs(env);
        self.manage(command).await
    }

    pub async fn inspect(&self) -> Result<Description, ManageError> {
        self.manage(self.command("inspect")).await
    }

    /// Succeeds if there is no allocation.
    pub async fn stop(&self) -> Result<(), ManageError> {
        let mut command = self.command("stop");
        command.args(["--grace-ms", &self.stop.sigterm_grace_ms.to_string()]);
        match self.manage::<Description>(command).await {
            Err(error) if error.code != Code::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn remove(&self) -> Result<Removal, ManageError> {
        self.manage(self.command("remove")).await
    }

    pub async fn connect(&self) -> Result<Connection, ManageError> {
        Allocation::new(&self.root, self.session.clone()).connect().await.map(wire::open)
    }

    fn command(&self, verb: &str) -> Command {
        let mut command = Command::new(&self.executable);
        command.args(["manage", verb, "--id", self.session.as_str(), "--root"]).arg(&self.root);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    async fn manage<T: DeserializeOwned>(&self, command: Command) -> Result<T, ManageError> {
        let failed = |why: String| {
            Code::Io.because(format!("`{} manage` failed: {why}", self.executable.display()))
        };
        let output = async { process::spawn(command, Lifetime::Helper)?.wait_with_output().await };
        let output = output.await.map_err(|error| failed(error.to_string()))?;
        let answer = match output.status.success() {
            true => serde_json::from_slice(&output.stdout).map(Ok),
            false => serde_json::from_slice(&output.stdout).map(|Refusal { error }| Err(error)),
        };
        answer.unwrap_or_else(|_| {
            let said = text::one_line(&String::from_utf8_lossy(&output.stderr), 500);
            Err(failed(format!("{}. Is it Simplex? {said}", output.status)))
        })
    }
}
