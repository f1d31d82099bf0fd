//! Session logs in SQLite, and following one as it grows. The worker keeps its own log with this,
//! and the Hub its copies.

mod database;
mod live;
pub mod records;

pub use database::{Format, set_durable};
pub use live::{Follower, Live, News};
use simplex_schemas::record::BadRecord;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("the log is damaged: {0}")]
    Record(#[from] BadRecord),
    #[error("it has format {found}, and this Simplex reads up to {known}. Upgrade Simplex")]
    Newer { found: usize, known: usize },
    #[error("it is some other program's database. Move it away")]
    Foreign,
}

#[cfg(test)]
mod tests;
