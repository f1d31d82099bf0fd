//! Snapshots of the workspace, and going back to an earlier step.

use serde::{Deserialize, Serialize};

use super::{Kept, Message};
use crate::id::Seq;

/// The types of event that a conversation can go back to before, or be forked before.
pub const TURNING_POINTS: [&str; 4] = ["run_started", "steered", "reply", "rewound"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rewind {
    /// Things become as they were just before this event.
    pub before: Seq,
    pub files: bool,
    pub conversation: bool,
    /// Undoes the user's own later edits too.
    pub overwrite: bool,
    /// Only says what would happen.
    pub preview: bool,
}

/// What a step changed in the workspace, and the snapshots on either side of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The event of the reply or the rewind.
    pub step: Seq,
    pub before: u64,
    pub after: u64,
    #[serde(flatten)]
    pub changes: Changes,
}

/// The first few of `total`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub changes: Vec<FileChange>,
    pub total: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    /// A folder's ends in `/`.
    pub path: String,
    pub kind: ChangeKind,
    /// Absent for a sensitive file, and once there is no more room.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Removed,
    Modified,
}

/// What a rewind does to files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Restoration {
    pub restored: Changes,
    /// Only the user has changed these since, and they stay.
    pub kept: Changes,
    /// Both the user and the agent have, and they stay.
    pub conflicts: Changes,
    /// What stands in the way of these has no copy, such as an ignored file.
    pub skipped: Changes,
    /// Each path, and why.
    pub failed: Vec<String>,
}

/// The conversation as it was. A `prompt` event follows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resumed {
    pub context: Vec<Message>,
    pub kept: Kept,
    pub scale: f64,
    pub summary: Option<(Seq, String)>,
}
