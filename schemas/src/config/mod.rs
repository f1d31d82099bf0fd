//! The files that users write, and what is said when one is wrong.

mod document;
mod launch;
mod problem;
mod prompt;
mod provider;
mod syntax;
mod worker;
mod worker_keys;

pub use document::{MAX_FILE_BYTES, Source};
pub use launch::{LaunchFile, TargetKeys, TargetKind};
pub use problem::Problem;
pub use prompt::PromptFile;
pub use worker::{Control, Lookup, WorkerFile};

#[cfg(test)]
mod tests;
