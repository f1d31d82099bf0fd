//! The tools that work on the session itself: `plan`, `history_search` and `history_fetch`.

use serde::Deserialize;
use simplex_schemas::{
    event::{PlanStep, ToolStatus},
    id::Seq,
};

use crate::{Change, Outcome};

const MAX_STEPS: usize = 50;
const MAX_STEP_BYTES: usize = 500;

#[derive(Deserialize)]
pub(crate) struct Plan {
    steps: Vec<PlanStep>,
}

/// A question for whoever has the log.
pub enum Recall {
    Search(Search),
    Fetch(Fetch),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Search {
    pub query: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fetch {
    pub event: Seq,
    pub offset: Option<usize>,
}

impl Plan {
    pub fn set(self) -> Outcome {
        if self.steps.len() > MAX_STEPS || self.steps.iter().any(|s| s.step.len() > MAX_STEP_BYTES)
        {
            let why = format!(
                "Not changed: a plan has up to {MAX_STEPS} steps of {MAX_STEP_BYTES} bytes."
            );
            return Outcome::new(ToolStatus::Error, why);
        }
        Outcome { change: Some(Change::Plan(self.steps)), ..Outcome::new(ToolStatus::Ok, "Saved.") }
    }
}
