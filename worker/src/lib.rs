//! A worker: one session's agent loop, gate and log. It does not know where it runs.
//!
//! Everything here is for one thread, inside a `LocalSet`.

mod agent;
mod aides;
mod ask;
mod attachments;
mod attempt;
mod budget;
mod carried;
mod chronicle;
mod compaction;
mod context;
pub mod controller;
mod gate;
mod intake;
mod kept;
mod log;
mod memory;
mod opening;
mod pace;
mod prompt;
mod queue;
mod recall;
mod recovery;
mod repeats;
mod rewind;
mod roles;
mod room;
mod rota;
mod session;
mod state;
mod summary;
mod trimming;
mod uplink;
mod weight;

pub use session::{Feed, Session, Update};
