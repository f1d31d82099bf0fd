//! The files that users write, and what is said when one is wrong.

mod credentials;
mod document;
mod launch;
mod plugins;
mod problem;
mod prompt;
mod provider;
mod roles;
mod syntax;
mod worker;
mod worker_keys;

pub use document::{MAX_FILE_BYTES, Source};
pub use launch::{LaunchFile, TargetKeys, TargetKind};
pub use plugins::{Plugin, Preset};
pub use problem::Problem;
pub use prompt::PromptFile;
pub use worker::{Control, Lookup, WorkerFile};

#[cfg(test)]
mod tests;
