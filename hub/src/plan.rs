//! A session's own copies of its configuration, and what they come to when its worker starts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use simplex_schemas::{
    config::{Control, LaunchFile, Lookup, Problem, PromptFile, Source, WorkerFile},
    settings::Settings,
};

use crate::{Hub, error::Result, library::Kind};

/// Stored as JSON in the registry, whose version covers it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Copies {
    pub launch: Source,
    pub worker: Source,
    pub prompts: BTreeMap<String, Source>,
}

pub(crate) struct Plan {
    pub settings: Settings,
    /// The launch file's variables that hold no secret.
    pub env: BTreeMap<String, String>,
    pub file: WorkerFile,
    pub warnings: Vec<Problem>,
}

impl Copies {
    pub fn take(hub: &Hub, launch: &str, worker: &str) -> Result<Self> {
        let launch = hub.library.get(Kind::Launch, launch)?;
        let worker = hub.library.get(Kind::Worker, worker)?;
        let mut prompts = BTreeMap::new();
        for path in WorkerFile::parse(worker.clone())?.prompt_paths() {
            prompts
                .extend(hub.library.find(Kind::Prompts, path)?.map(|source| (path.into(), source)));
        }
        Ok(Self { launch, worker, prompts })
    }

    /// Looks up the variables as they are now, so a corrected key reaches an old session.
    pub fn plan(&self, hub: &Hub) -> Result<Plan, Problem> {
        let launch = LaunchFile::parse(self.launch.clone())?;
        launch.check_ready()?;
        let mut file = WorkerFile::parse(self.worker.clone())?;
        let lookup = Lookup {
            variable: &|name| launch.env.get(name).cloned().or_else(|| hub.keys.get(name)),
            prompt: &|path| Ok(self.prompts.get(path).cloned()),
        };
        let mut settings = file.resolve(Control::Hub, &lookup)?;
        let mut env = launch.env;
        env.retain(|_, value| !settings.secrets.iter().any(|secret| secret == value.trim()));
        settings.command_env.extend(env.clone());
        let warnings = [launch.warnings, file.warnings.clone()].concat();
        Ok(Plan { settings, env, file, warnings })
    }
}

/// How a well-formed library file stands.
#[derive(Default, Serialize)]
pub(crate) struct Review {
    /// What keeps a session from starting with it today.
    pub problem: Option<String>,
    pub warnings: Vec<String>,
    /// Of a worker file that is ready.
    model: Option<String>,
}

impl Review {
    pub fn unusable(problem: impl ToString) -> Self {
        Self { problem: Some(problem.to_string()), ..Self::default() }
    }
}

/// Fails if the file is malformed.
pub(crate) fn review(hub: &Hub, kind: Kind, source: Source) -> Result<Review, Problem> {
    let (ready, warnings) = match kind {
        Kind::Prompts => (Ok(None), PromptFile::parse(source)?.warnings),
        Kind::Launch => LaunchFile::parse(source)
            .map(|file| (file.check_ready().map(|()| None), file.warnings))?,
        Kind::Worker => {
            let mut file = WorkerFile::parse(source)?;
            let lookup = Lookup {
                variable: &|name| hub.keys.get(name),
                prompt: &|path| hub.library.find(Kind::Prompts, path),
            };
            let settings = file.resolve(Control::Hub, &lookup);
            (settings.map(|settings| Some(settings.provider.model)), file.warnings)
        }
    };
    let warnings = warnings.iter().map(Problem::to_string).collect();
    Ok(match ready {
        Ok(model) => Review { problem: None, warnings, model },
        Err(problem) => Review { warnings, ..Review::unusable(problem) },
    })
}
