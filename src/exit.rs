//! Exit statuses, and the errors that lead to them.

use simplex_schemas::{
    config::Problem,
    event::{Failure, FailureKind, Outcome},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Completed = 0,
    Failed = 1,
    Usage = 2,
    Limit = 3,
    Cancelled = 130,
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Completed => Self::Completed,
            Outcome::Failed | Outcome::Interrupted => Self::Failed,
            Outcome::Limit => Self::Limit,
            Outcome::Cancelled => Self::Cancelled,
        }
    }
}

pub struct Refusal {
    pub exit: Exit,
    pub message: String,
}

impl Refusal {
    pub fn usage(message: impl ToString) -> Self {
        Self { exit: Exit::Usage, message: message.to_string() }
    }

    pub fn failed(message: impl ToString) -> Self {
        Self { exit: Exit::Failed, message: message.to_string() }
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self::usage(problem)
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        if failure.kind == FailureKind::Config {
            Self::usage(failure)
        } else {
            Self::failed(failure)
        }
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self::failed(error)
    }
}
