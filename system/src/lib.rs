//! What Simplex needs of the operating system. Linux-only calls are in `family`, `harden`,
//! `keeper`, `reaper` and `socket`.

pub mod bridge;
pub mod environment;
mod family;
pub mod files;
pub mod harden;
pub mod keeper;
pub mod process;
mod reaper;
pub mod shipped;
pub mod signals;
pub mod socket;
pub mod terminal;
pub mod tree;
pub mod wire;
