//! What a user chooses for a session, and checking it before anything is stored.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use simplex_schemas::{config::WorkerFile, id::SessionId};
use simplex_system::files;

use crate::{
    Hub,
    error::{HubError, Result},
    plan::Copies,
    target::Target,
};

/// Stored as JSON in the registry, whose version covers it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Choice {
    pub launch: String,
    pub worker: String,
    pub workspace: Option<PathBuf>,
}

/// A choice that a worker can start from.
pub(crate) struct Checked {
    pub choice: Choice,
    pub copies: Copies,
    pub model: String,
    /// The chosen folder, or else the worker file's. `None` means the allocation's own.
    pub workspace: Option<PathBuf>,
    pub root: PathBuf,
    pub warnings: Vec<String>,
}

impl Choice {
    pub fn check(self, hub: &Hub, session: &SessionId) -> Result<Checked> {
        let copies = Copies::take(hub, &self.launch, &self.worker)?;
        let plan = copies.plan(hub)?;
        let target = Target::new(hub, &copies.launch, session)?;
        target.check_can_start()?;
        Ok(Checked {
            workspace: self.workspace(hub, &plan.file)?,
            choice: self,
            copies,
            model: plan.settings.provider.model,
            root: target.root,
            warnings: plan.warnings.iter().map(ToString::to_string).collect(),
        })
    }

    fn workspace(&self, hub: &Hub, file: &WorkerFile) -> Result<Option<PathBuf>> {
        let Some(chosen) = &self.workspace else {
            return Ok(files::workspace_of(file, &hub.library.location("worker"))?);
        };
        match files::resolve(Path::new(""), chosen) {
            path if path.is_relative() => {
                Err(HubError::Invalid("Give the workspace's full path.".into()))
            }
            path => files::check_folder(&path).map(|()| Some(path)).map_err(HubError::Invalid),
        }
    }
}
