//! The files that users write, and what is said when one is wrong.

mod credentials;
mod document;
mod hub;
mod launch;
mod plugins;
mod policy;
mod problem;
mod prompt;
mod provider;
mod roles;
mod security;
mod syntax;
mod worker;
mod worker_keys;

pub use credentials::sounds_secret;
pub use document::{MAX_FILE_BYTES, Source};
pub use hub::{HubFile, TlsFiles};
pub use launch::{LaunchFile, TargetKeys, TargetKind};
pub use plugins::{Plugin, Preset};
pub use policy::{FindPolicy, PolicyFile};
pub use problem::Problem;
pub use prompt::PromptFile;
pub use worker::{Control, Lookup, WorkerFile};

#[cfg(test)]
mod tests;
