//! What a compaction leaves of a conversation.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Image, Message, Totals};
use crate::id::Seq;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Manual,
    Threshold,
    ExchangeCap,
    Turns,
    Overflow,
}

/// Replaces the conversation so far. A worker restores a session from `replayed`, this event and
/// what follows it, so restoring costs the same at any length.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compacted {
    pub trigger: Trigger,
    /// All of it, as in `memory.md`.
    pub summary: String,
    pub kept: Kept,
    /// What the model reads after the prompt: `kept` and the running jobs as text, and the latest steps.
    pub context: Vec<Message>,
    /// Earlier events that still count.
    pub replayed: Vec<Seq>,
    pub tokens_before: u64,
    pub tokens_after: u64,
    /// The provider's tokens for each of our own estimate.
    pub scale: f64,
    pub spent: Totals,
}

/// Old steps shrank to a line each. Their calls and results stay in the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trimmed {
    /// How many of the context's messages that applies to.
    pub messages: usize,
    /// The plan and the running jobs, which the lines alone would not tell.
    pub reminder: Option<String>,
    /// What the rest had to be cut down to, in our own estimate.
    pub rest_within: Option<u64>,
    pub tokens_before: u64,
    pub tokens_after: u64,
}

/// What the worker remembers itself, whatever a summary says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    /// The user's, oldest first.
    pub messages: Vec<Said>,
    /// How many more there were no room for.
    pub left_out: u64,
    pub pins: Vec<Pin>,
    pub plan: Vec<PlanStep>,
    /// Those that file tools have changed, latest last.
    pub files: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Said {
    pub seq: Seq,
    pub text: String,
    pub standing: Standing,
    /// Only until it is done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Open,
    Done,
    /// `continue` opens it again.
    Cancelled,
    /// It was cancelled, and a later message came.
    Dropped,
    /// A later message came before it had its answer.
    Unfinished,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// The event of the message or reply.
    pub message: Seq,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanStep {
    #[serde(alias = "text", alias = "content")]
    pub step: String,
    #[serde(default)]
    pub status: Progress,
}

impl fmt::Display for PlanStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = match self.status {
            Progress::Pending => "pending",
            Progress::InProgress => "in progress",
            Progress::Done => "done",
        };
        write!(f, "[{status}] {}", self.step)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    #[default]
    Pending,
    InProgress,
    #[serde(alias = "completed")]
    Done,
}
