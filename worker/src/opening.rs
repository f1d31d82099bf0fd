//! Opening a session's folder: its log, and its tools.

use std::{collections::BTreeMap, env, path::PathBuf};

use simplex_schemas::{
    event::{Failure, FailureKind},
    mask::Mask,
    settings::Setup,
};
use simplex_store::{SessionLog, StoreError};
use simplex_system::files;
use simplex_tools::{Places, Toolbox};
use tempfile::TempDir;

use crate::{log::Log, memory::MemoryFiles};

/// Takes the session's lock.
pub(crate) fn store(setup: &Setup) -> Result<SessionLog, Failure> {
    let storage = &setup.settings.storage;
    let open =
        |directory: &PathBuf| SessionLog::open(&directory.join(&storage.state), storage.backend);
    setup
        .directory
        .as_ref()
        .map_or_else(SessionLog::in_memory, open)
        .map_err(|error| log_failure(setup, &error))
}

/// A session without persistence also gets a temporary folder, for long output.
pub(crate) fn open(setup: &Setup) -> Result<(Log, Toolbox, Option<TempDir>), Failure> {
    files::check_folder(&setup.workspace).map_err(|why| FailureKind::Config.because(why))?;
    let log = Log::open(store(setup)?, Mask::new(&setup.settings.secrets));
    let log = log.map_err(|error| log_failure(setup, &error))?;
    let (folder, scratch) = match &setup.directory {
        Some(directory) => (directory.clone(), None),
        None => {
            let no_folder =
                |error| FailureKind::Storage.because(format!("No temporary folder: {error}."));
            let scratch = TempDir::with_prefix("simplex-").map_err(no_folder)?;
            (scratch.path().to_owned(), Some(scratch))
        }
    };
    let private = [files::credential_places(), setup.private.clone()].concat();
    let own: Vec<_> =
        MemoryFiles::of(setup).into_iter().flat_map(|m| [m.latest, m.archive]).collect();
    let places = Places::new(&setup.workspace, &folder.join("output"), &own, &private);
    Ok((log, Toolbox::new(places, command_env(setup)), scratch))
}

fn command_env(setup: &Setup) -> BTreeMap<String, String> {
    let own = env::vars_os().filter(|_| setup.keeps_env);
    let own =
        own.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let own = own.filter(|(_, value)| !setup.settings.secrets.contains(value));
    own.chain(setup.settings.command_env.clone()).collect()
}

pub(crate) fn log_failure(setup: &Setup, error: &StoreError) -> Failure {
    let place = setup.directory.as_ref().map(|folder| folder.join(&setup.settings.storage.state));
    let place = place.map_or("memory".into(), |folder| folder.display().to_string());
    let kind = match error {
        StoreError::Locked(_) | StoreError::BothBackends | StoreError::OtherBackend(_) => {
            FailureKind::Config
        }
        _ => FailureKind::Storage,
    };
    kind.because(format!("Cannot use the session's log in {place}: {error}."))
}
