//! A compaction's summary: as files, and as a section of the system prompt.

use std::{fs, io, path::PathBuf};

use simplex_schemas::{
    event::{Failure, FailureKind},
    id::Seq,
    settings::Setup,
    text,
};
use simplex_system::files;

use crate::state::State;

/// For the section, with its pointer and marker.
const MAX_BYTES: usize = 32 << 10;
const LEAST_BYTES: usize = 1 << 10;
/// Allowed above the target, so that a short conversation does not get a clipped summary.
const SLACK_BYTES: usize = 4 << 10;

/// The bytes for a summary that replaces `replaced_bytes` of conversation, and may weigh `most`.
pub(crate) fn room(replaced_bytes: usize, most: u64) -> usize {
    (replaced_bytes / 2 + SLACK_BYTES)
        .min(most.saturating_mul(3) as usize)
        .clamp(LEAST_BYTES, MAX_BYTES)
}

/// Writes the files for the latest compaction, unless that was done.
pub(crate) fn save(setup: &Setup, state: &State) -> Result<(), Failure> {
    let (Some(files), Some((seq, summary))) = (MemoryFiles::of(setup), &state.summary) else {
        return Ok(());
    };
    files.save(*seq, summary).map_err(|error| {
        FailureKind::Storage.because(format!("Cannot write {}: {error}.", files.latest.display()))
    })
}

pub(crate) struct MemoryFiles {
    pub latest: PathBuf,
    /// One file for each compaction, named by its event.
    pub archive: PathBuf,
    max_archives: usize,
}

impl MemoryFiles {
    pub fn of(setup: &Setup) -> Option<Self> {
        let (directory, storage) = (setup.directory.as_ref()?, &setup.settings.storage);
        let (latest, archive) = (directory.join("memory.md"), directory.join(&storage.memory));
        Some(Self { latest, archive, max_archives: storage.max_archives })
    }

    fn save(&self, seq: Seq, summary: &str) -> io::Result<()> {
        let archived = self.archive.join(format!("summary-{seq:010}.md"));
        if archived.exists() && self.latest.exists() {
            return Ok(());
        }
        files::write_private(&self.latest, summary.as_bytes())?;
        files::create_private_folder(&self.archive)?;
        files::write_private(&archived, summary.as_bytes())?;
        if self.max_archives > 0 {
            let names = fs::read_dir(&self.archive)?.flatten().map(|entry| entry.file_name());
            let mut names: Vec<_> = names.filter(|n| n.to_str().is_some_and(is_archive)).collect();
            names.sort_unstable();
            for name in names.iter().rev().skip(self.max_archives) {
                fs::remove_file(self.archive.join(name))?;
            }
        }
        Ok(())
    }
}

fn is_archive(name: &str) -> bool {
    let number = name.strip_prefix("summary-").and_then(|rest| rest.strip_suffix(".md"));
    number.is_some_and(|number| number.parse::<Seq>().is_ok())
}

pub(crate) fn section(summary: &str, room: usize, files: Option<&MemoryFiles>) -> String {
    let place =
        files.map_or_else(String::new, |files| format!(", kept in {}", files.latest.display()));
    let opening = format!("## Memory\n\nYour summary of the conversation so far{place}:\n\n");
    let marker =
        if opening.len() + summary.len() > room { "\n[The summary is cut here.]" } else { "" };
    let shown = text::head(summary, room.saturating_sub(opening.len() + marker.len()));
    format!("{opening}{shown}{marker}")
}
