//! A worker: one session's agent loop, gate and log. It does not know where it runs.
//!
//! Everything here is for one thread, inside a `LocalSet`.

mod agent;
mod aides;
mod ask;
mod attempt;
mod budget;
mod compaction;
mod context;
pub mod controller;
mod gate;
mod log;
mod memory;
mod opening;
mod pace;
mod prompt;
mod recovery;
mod repeats;
mod roles;
mod rota;
mod session;
mod state;
mod uplink;

pub use session::{Feed, Session, Update};
