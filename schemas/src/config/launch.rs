//! Launch files: where and how a session's worker is started.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    document::{Document, Source, placeholder_in},
    problem::Problem,
    syntax::Syntax,
};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Keys {
    management: Management,
    env: BTreeMap<String, String>,
    worker: StopTimes,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Management {
    target: Option<Target>,
    executable: Option<PathBuf>,
    root: Option<PathBuf>,
}

/// `kind` has no default, so that a misspelt one cannot run a job on the Hub's own machine.
#[derive(Serialize, Deserialize)]
struct Target {
    kind: TargetKind,
    container: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum TargetKind {
    Local,
    Docker,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StopTimes {
    /// How long a worker has to stop when asked, before SIGTERM.
    pub stop_timeout_ms: u64,
    /// How long it has after SIGTERM, before SIGKILL.
    pub sigterm_grace_ms: u64,
}

impl Default for StopTimes {
    fn default() -> Self {
        Self { stop_timeout_ms: 15_000, sigterm_grace_ms: 5_000 }
    }
}

pub struct LaunchFile {
    document: Document,
    kind: TargetKind,
    /// `None` is the Hub's own.
    pub executable: Option<PathBuf>,
    pub root: Option<PathBuf>,
    pub env: BTreeMap<String, String>,
    pub stop: StopTimes,
    pub warnings: Vec<Problem>,
}

impl LaunchFile {
    pub fn parse(source: Source) -> Result<Self, Problem> {
        let document = Document::parse(source, Syntax::Jsonc)?;
        let (Keys { management, env, worker }, warnings) = document.keys(&[])?;
        let Some(Target { kind, .. }) = management.target else {
            let message = r#"is missing. Add `"target": { "kind": "local" }` under "management"."#;
            return Err(document.problem(&["management", "target"], message));
        };
        if let Some((name, _)) = env.iter().find(|(name, value)| {
            name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')
        }) {
            let message = "cannot be an environment variable. Remove any `=` or NUL from it.";
            return Err(document.problem(&["env", name], message));
        }
        let executable = management.executable.filter(|path| path.as_os_str() != "simplex");
        Ok(Self { document, kind, executable, root: management.root, env, stop: worker, warnings })
    }

    /// Whether a session can start from this file.
    pub fn check_ready(&self) -> Result<(), Problem> {
        self.document.check_texts(|_, text| placeholder_in(text))?;
        match self.kind {
            TargetKind::Local => Ok(()),
            TargetKind::Docker => Err(self.problem(
                &["management", "target", "kind"],
                "this version cannot start workers in Docker. Use a launch file of kind `local`.",
            )),
        }
    }

    pub fn problem(&self, key: &[&str], message: impl ToString) -> Problem {
        self.document.problem(key, message)
    }
}
