//! What `simplex manage` says when a verb fails.

use std::{io, path::Path};

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ManageError {
    pub code: Code,
    pub message: String,
}

/// Stable, for programs to act on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    NotFound,
    NotRunning,
    /// The worker must be stopped first, or would not stop.
    Running,
    /// The folder is not an allocation, or is one of a newer format.
    Unsupported,
    Io,
}

impl Code {
    pub fn because(self, message: impl ToString) -> ManageError {
        ManageError { code: self, message: message.to_string() }
    }
}

pub(crate) fn io_at(path: &Path) -> impl Fn(io::Error) -> ManageError {
    move |error| Code::Io.because(format!("Cannot use {}: {error}.", path.display()))
}
