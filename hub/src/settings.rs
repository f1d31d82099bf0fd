//! `hub.config.jsonc` in the data folder.

use std::{io, path::Path};

use simplex_schemas::config::{HubFile, Problem, Source};
use simplex_system::files;

pub(crate) const FILE: &str = "hub.config.jsonc";
pub(crate) const USUAL_LISTEN: &str = "127.0.0.1:8800";
const SEED: &str = include_str!("hub.config.jsonc");

pub(crate) fn read(data_dir: &Path) -> Result<HubFile, Problem> {
    let found = files::read_source(&data_dir.join(FILE))?;
    HubFile::parse(found.unwrap_or_else(|| Source { name: FILE.into(), text: SEED.into() }))
}

/// Writes the commented file, unless there is one.
pub(crate) fn seed(data_dir: &Path) -> io::Result<()> {
    let path = data_dir.join(FILE);
    if path.try_exists()? { Ok(()) } else { files::write_private(&path, SEED.as_bytes()) }
}
