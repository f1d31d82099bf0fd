//! Opening a session's folder, and closing off whatever the last worker left unfinished.

use simplex_schemas::{
    event::{Decider, Decision, Event, Failure, FailureKind, Outcome, ToolStatus},
    mask::Mask,
    settings::Setup,
};
use simplex_store::StoreError;
use simplex_system::files::{self, Lock};
use simplex_tools::{Places, Toolbox};
use tempfile::TempDir;

use crate::{log::Log, memory::MemoryFiles};

/// What keeps a session's folder ours.
#[expect(dead_code, reason = "held until the session ends")]
pub(crate) enum Hold {
    Locked(Lock),
    /// A session without persistence still needs a place for long output.
    Temporary(TempDir),
}

pub(crate) fn open(setup: &Setup) -> Result<(Log, Toolbox, Hold), Failure> {
    files::check_folder(&setup.workspace).map_err(|why| FailureKind::Config.because(why))?;
    let (folder, database, hold) = match &setup.directory {
        Some(directory) => {
            let state = directory.join(&setup.settings.storage.state);
            let unusable = |error| {
                FailureKind::Storage.because(format!("Cannot use {}: {error}.", state.display()))
            };
            files::create_private_folder(&state).map_err(unusable)?;
            let lock = Lock::take(&state.join("lock")).map_err(unusable)?.map_err(|holder| {
                FailureKind::Config.because(format!(
                    "The session in {} is locked: process {holder} is using it. Wait for that \
                     worker or stop it, or use another session.",
                    directory.display()
                ))
            })?;
            (directory.clone(), Some(state.join("state.sqlite3")), Hold::Locked(lock))
        }
        None => {
            let folder = TempDir::with_prefix("simplex-");
            let folder = folder
                .map_err(|e| FailureKind::Storage.because(format!("No temporary folder: {e}.")))?;
            (folder.path().to_owned(), None, Hold::Temporary(folder))
        }
    };
    let log = Log::open(database.as_deref(), Mask::new(&setup.settings.secrets));
    let log = log.map_err(|error| log_failure(setup, &error))?;
    let own: Vec<_> =
        MemoryFiles::of(setup).into_iter().flat_map(|m| [m.latest, m.archive]).collect();
    let places = Places::new(&setup.workspace, &folder.join("output"), &own, &setup.private);
    // One result takes at most a sixth of the window.
    let window = setup.settings.provider.context_window.unwrap_or(u64::MAX);
    let result_bytes = (window / 2).clamp(1 << 10, 32 << 10) as usize;
    Ok((log, Toolbox::new(places, result_bytes, setup.settings.command_env.clone()), hold))
}

pub(crate) fn log_failure(setup: &Setup, error: &StoreError) -> Failure {
    let place = setup.directory.as_ref().map(|folder| folder.join(&setup.settings.storage.state));
    let place = place.map_or("memory".into(), |folder| folder.display().to_string());
    FailureKind::Storage.because(format!("Cannot use the session's database in {place}: {error}."))
}

/// Nothing is run again: a call that had started may have done its work.
pub(crate) fn close_unfinished(log: &Log) -> Result<(), StoreError> {
    let (approval, calls, run) = {
        let state = log.state();
        (state.approval.clone(), state.calls.clone(), state.run.clone())
    };
    if let Some(id) = approval {
        log.append(Event::ApprovalResolved {
            id,
            decision: Decision::Deny,
            by: Decider::Withdrawn,
        })?;
    }
    for (call, has_started) in calls {
        let (status, text) = match has_started {
            true => (
                ToolStatus::Unknown,
                "Outcome unknown: the worker died while this ran. Check what it did before repeating it.",
            ),
            false => (ToolStatus::Cancelled, "Not run: the worker died first."),
        };
        log.append(Event::ToolResult { call, status, text: text.into() })?;
    }
    if let Some(run) = run {
        let error =
            FailureKind::Worker.because("The worker died during this request. Continue to go on.");
        log.append(run.ending(Outcome::Interrupted, String::new(), Some(error)))?;
    }
    Ok(())
}
