//! What a worker does about the work that an earlier one, or it itself, could not finish.

use simplex_schemas::{
    event::{Action, Decider, Decision, Event, FailureKind, Outcome, ToolStatus},
    settings::Setup,
};
use simplex_store::StoreError;

use crate::{log::Log, prompt};

/// Interruptions in a row, with nothing done between them, after which a session is parked.
const MAX_INTERRUPTIONS: u32 = 3;

const REBUILT: &str = "The session was rebuilt from the Hub's copy of its log. Recent work may be \
    missing from it, and the workspace may differ.";

pub(crate) fn recover(log: &Log, setup: &Setup) -> Result<(), StoreError> {
    if log.state().is_rebuilt {
        close_everything(log, &format!("{REBUILT} Continue to go on."))?;
        return log
            .append(prompt::note(&format!("{REBUILT} Check before you rely on either.")))
            .map(drop);
    } else if log.state().run.is_none() {
        return withdraw_approval(log);
    }
    let cause = setup.last_exit.as_deref().unwrap_or("it was killed, or its machine stopped");
    interrupt(log, setup, &format!("The worker died during this request: {cause}."))
}

/// Ends the open run as interrupted, and then resumes it, parks the session, or leaves it to the user.
pub(crate) fn interrupt(log: &Log, setup: &Setup, why: &str) -> Result<(), StoreError> {
    let was_upkeep = log.state().run.as_ref().is_some_and(|run| run.input.action.is_upkeep());
    if !setup.settings.resume_after_crash || was_upkeep {
        close_unfinished(log, &format!("{why} Continue to go on."))
    } else if log.state().interruptions + 1 < MAX_INTERRUPTIONS {
        close_unfinished(log, &format!("{why} The request resumes by itself."))?;
        log.append(Event::Input(Action::Continue.into())).map(drop)
    } else {
        let parked = "That is three times without progress, so the session is parked";
        close_everything(log, &format!("{why} {parked}. Continue to try again."))
    }
}

/// Also ends the queued requests, unrun. Their messages are in the context for `continue`.
fn close_everything(log: &Log, why: &str) -> Result<(), StoreError> {
    loop {
        close_unfinished(log, why)?;
        let Some(input) = log.state().next_request() else { return Ok(()) };
        let start = log.state().queue.start(input);
        log.append(start)?;
    }
}

fn withdraw_approval(log: &Log) -> Result<(), StoreError> {
    let Some((_, id)) = log.state().approval.clone() else { return Ok(()) };
    log.append(Event::ApprovalResolved { id, decision: Decision::Deny, by: Decider::Withdrawn })
        .map(drop)
}

/// Nothing is run again: a call that had started may have done its work.
pub(crate) fn close_unfinished(log: &Log, why: &str) -> Result<(), StoreError> {
    // A copy can be behind, so any call may have started.
    let is_rebuilt = log.state().is_rebuilt;
    let calls = log.state().calls.clone();
    withdraw_approval(log)?;
    for (call, has_started) in calls {
        let (status, text) = match has_started || is_rebuilt {
            true => (
                ToolStatus::Unknown,
                "Outcome unknown: the worker died while this ran. Check what it did before repeating it.",
            ),
            false => (ToolStatus::Cancelled, "Not run: the worker died first."),
        };
        log.append(Event::ToolResult { call, status, text: text.into(), images: Vec::new() })?;
    }
    log.end_run(Outcome::Interrupted, String::new(), Some(FailureKind::Worker.because(why)))
}
