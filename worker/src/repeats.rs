//! Noticing a model that makes the same failing calls again and again.

use std::collections::HashMap;

use serde_json::Value;
use simplex_schemas::event::{Failure, FailureKind, ToolCall};

const WARNED_AT: u32 = 3;
const STOPPED_AT: u32 = 6;
const REMEMBERED: usize = 64;

/// How often each step was taken since the last one in which nothing failed.
#[derive(Default)]
pub(crate) struct Repeats(HashMap<blake3::Hash, u32>);

impl Repeats {
    /// Returns a warning for the model, when one is due.
    pub fn note(
        &mut self,
        calls: &[ToolCall],
        has_failed: bool,
    ) -> Result<Option<String>, Failure> {
        if !has_failed || self.0.len() >= REMEMBERED {
            self.0.clear();
            return Ok(None);
        }
        let mut step = blake3::Hasher::new();
        for ToolCall { name, arguments, .. } in calls {
            let mut parsed: Value =
                serde_json::from_str(arguments).unwrap_or_else(|_| arguments.as_str().into());
            parsed.sort_all_objects();
            step.update(format!("{name}{parsed}").as_bytes());
        }
        let times = self.0.entry(step.finalize()).or_default();
        *times += 1;
        match *times {
            STOPPED_AT => Err(FailureKind::Limit.because(format!(
                "The model made the same failing call {STOPPED_AT} times, despite a warning. Tell \
                 it what to do instead, or continue."
            ))),
            WARNED_AT => Ok(Some(format!(
                "This same call has failed {WARNED_AT} times. Do something else, or tell the user \
                 what is in the way. If you go on repeating it, you will be stopped."
            ))),
            _ => Ok(None),
        }
    }
}
