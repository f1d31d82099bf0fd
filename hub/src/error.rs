//! Why an operation of the Hub failed.

use simplex_schemas::{config::Problem, record::BadRecord};

pub(crate) type Result<T, E = HubError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum HubError {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Config(#[from] Problem),
    #[error("Sign in, or send the Hub's token as `Authorization: Bearer TOKEN`.")]
    Unauthorized,
    #[error("{0}")]
    Forbidden(&'static str),
    #[error("{0}")]
    NotFound(String),
    #[error("This route does not take that method.")]
    WrongMethod,
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Busy(&'static str),
    #[error("The Hub's database failed: {0}.")]
    Database(#[from] rusqlite::Error),
    #[error("The session's log is damaged: {0}.")]
    Record(#[from] BadRecord),
    #[error("The Hub cannot use its files: {0}.")]
    Io(#[from] std::io::Error),
}
