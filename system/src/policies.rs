//! The file of what a user has answered "always" to.

use std::{fs::File, io, path::Path};

use simplex_schemas::{
    config::{PolicyFile, Problem, Source},
    security::Rule,
};

use crate::files;

/// Several processes can do this at once.
pub fn remember(path: &Path, rules: &[Rule]) -> Result<(), Problem> {
    let unwritable =
        |error: io::Error| Problem::in_file(path.display(), format!("cannot be written: {error}."));
    let folder = path.parent().unwrap_or(path);
    let turn = files::create_private_folder(folder).and_then(|()| File::open(folder));
    let _turn = turn.and_then(|folder| folder.lock().map(|()| folder)).map_err(unwritable)?;
    let empty = || Source { name: path.display().to_string(), text: String::new() };
    let text = PolicyFile::remembering(files::read_source(path)?.unwrap_or_else(empty), rules)?;
    files::write_private(path, text.as_bytes()).map_err(unwritable)
}
