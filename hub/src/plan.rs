//! A session's own copies of its configuration, and what they come to when its worker starts.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use simplex_schemas::{
    config::{Control, LaunchFile, Lookup, Problem, PromptFile, Source, WorkerFile},
    settings::Settings,
};
use simplex_system::files;

use crate::{
    Hub,
    error::{HubError, Result},
    library::Kind,
};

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
    file: WorkerFile,
    pub warnings: Vec<Problem>,
}

impl Copies {
    pub fn take(hub: &Hub, launch: &str, worker: &str) -> Result<Self> {
        Self::with_launch(hub, hub.library.get(Kind::Launch, launch)?, worker)
    }

    pub fn with_launch(hub: &Hub, launch: Source, worker: &str) -> Result<Self> {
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

impl Plan {
    /// The folder that was asked for, or else the worker file's. `None` means a new one.
    pub fn workspace(&self, hub: &Hub, asked: Option<&Path>) -> Result<Option<PathBuf>> {
        let missing = |path: &Path| {
            format!("{} is not a folder. Create it, or choose another.", path.display())
        };
        match (asked, self.file.workspace()) {
            (Some(asked), _) => match files::resolve(Path::new(""), asked) {
                path if path.is_relative() => {
                    Err(HubError::Invalid("Give the workspace's full path.".into()))
                }
                path if path.is_dir() => Ok(Some(path)),
                path => Err(HubError::Invalid(missing(&path))),
            },
            (None, Some(written)) => match files::resolve(&hub.library.location("worker"), written)
            {
                path if path.is_dir() => Ok(Some(path)),
                path => Err(self
                    .file
                    .problem(&["worker", "environment", "workspace"], missing(&path))
                    .into()),
            },
            (None, None) => Ok(None),
        }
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
