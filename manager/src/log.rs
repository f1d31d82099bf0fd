//! `worker.log`: what an allocation's workers have said, one after another.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use simplex_schemas::text;

use crate::{Allocation, Description, ManageError};

/// With the time between them, these separate one worker's part of the log from the next.
const STARTED: [&str; 2] = ["-- started ", " --\n"];
const END_BYTES: u64 = 32 << 10;
const MAX_RESTARTS: usize = 50;
const CAUSE_BYTES: usize = 4096;

#[derive(Serialize, Deserialize)]
pub struct Report {
    #[serde(flatten)]
    description: Description,
    /// The latest first.
    restarts: Vec<Restart>,
    /// The end of the log.
    tail: String,
}

#[derive(Serialize, Deserialize)]
struct Restart {
    at: Timestamp,
    /// `None` if the worker before was stopped, exited when idle, or went without a word.
    cause: Option<String>,
}

pub(crate) fn start_line() -> String {
    format!("{}{:.0}{}", STARTED[0], Timestamp::now(), STARTED[1])
}

/// When a part's worker started, if the part is whole, and what it said.
fn parse(part: &str) -> (Option<Timestamp>, &str) {
    let whole = part.split_once(STARTED[1]);
    whole.and_then(|(time, said)| Some((Some(time.parse().ok()?), said))).unwrap_or((None, part))
}

fn last_words(part: &str) -> Option<String> {
    let line = parse(part).1.lines().rfind(|line| !line.starts_with("warning: "))?;
    Some(text::head(line.trim_start_matches("simplex: ").trim_end_matches('.'), CAUSE_BYTES).into())
}

impl Allocation {
    pub fn report(&self) -> Result<Report, ManageError> {
        let (description, tail) = (self.inspect()?, self.log_end().unwrap_or_default());
        let parts: Vec<_> = tail.rsplit(STARTED[0]).filter(|part| !part.is_empty()).collect();
        let restarts = parts
            .windows(2)
            .take(MAX_RESTARTS)
            .filter_map(|pair| Some(Restart { at: parse(pair[0]).0?, cause: last_words(pair[1]) }));
        let restarts = restarts.collect();
        Ok(Report { description, restarts, tail })
    }

    pub(crate) fn last_exit(&self, is_running: bool) -> Option<String> {
        last_words(self.log_end().ok()?.rsplit(STARTED[0]).nth(is_running.into())?)
    }

    fn log_end(&self) -> io::Result<String> {
        let (mut log, mut end) = (File::open(self.log_path())?, Vec::new());
        log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(END_BYTES)))?;
        log.take(END_BYTES).read_to_end(&mut end)?;
        Ok(String::from_utf8_lossy(&end).into_owned())
    }
}
