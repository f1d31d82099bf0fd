//! The file of what a user has answered "always" to.

use std::path::Path;

use simplex_schemas::{
    config::{PolicyFile, Problem, Source},
    security::Rule,
};

use crate::{files, writer::Writer};

/// Several processes can do this at once.
pub fn remember(path: &Path, rules: &[Rule]) -> Result<(), Problem> {
    let writer = Writer::open(path)?;
    let source = |text| Source { name: path.display().to_string(), text };
    let old = files::read_source(path)?.unwrap_or_else(|| source(String::new()));
    let text = PolicyFile::remembering(old, rules)?;
    writer.write(&text, |text| PolicyFile::remembered(Some(source(text))).map(drop))
}
