//! Allocations on this machine: a folder for each session, and the worker process that uses it.
//!
//! Every verb is safe to repeat, and verbs on one allocation take turns.

mod allocation;
mod changes;
mod error;
mod history;
mod log;
mod worker;

pub use allocation::{Allocation, Description, Removal, SNAPSHOTS, list};
pub use error::{Code, ManageError};
pub use history::Export;
pub use log::Report;
