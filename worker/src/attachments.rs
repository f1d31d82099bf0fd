//! The files that come with a message: saving them where tools can read them, and naming them.

use std::{io, path::Path};

use base64::prelude::*;
use simplex_schemas::event::{Action, File, Input};
use simplex_system::files;

/// Under `folder`, the session's. Returns why each that failed did.
pub(crate) fn save(input: &mut Input, folder: Option<&Path>) -> Vec<String> {
    let Action::Message { files, .. } = &mut input.action else { return Vec::new() };
    let own = folder.map(|folder| folder.join("attachments").join(input.id.as_str()));
    let failed = files.iter_mut().filter_map(|file| {
        let error = save_one(file, own.as_deref()).err()?;
        Some(format!("The attached file {} could not be saved: {error}.", file.name))
    });
    failed.collect()
}

fn save_one(file: &mut File, folder: Option<&Path>) -> io::Result<()> {
    let data = file.data.take().unwrap_or_default();
    let folder = folder.ok_or(io::Error::other("the session has no folder"))?;
    let path =
        folder.join(Path::new(&file.name).file_name().ok_or(io::ErrorKind::InvalidFilename)?);
    files::create_private_folder(folder)?;
    files::write_private(&path, &BASE64_STANDARD.decode(&*data).map_err(io::Error::other)?)?;
    file.path = Some(path.display().to_string());
    Ok(())
}

/// The message as the model reads it.
pub(crate) fn naming(files: &[File], text: String) -> String {
    files.iter().fold(text, |text, File { name, path, .. }| match path {
        Some(path) => format!("{text}\n[Attached file, read-only: {path}]"),
        None => format!("{text}\n[The attached file {name} was lost.]"),
    })
}
