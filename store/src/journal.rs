//! A log as a JSON Lines file: a header, and then each commit as a list of records on one line.

use std::{
    fs::{File, OpenOptions},
    io::{BufRead, BufReader, Write},
    path::Path,
};

use serde::{Deserialize, Serialize};
use simplex_schemas::record::Record;
use simplex_system::files;

use crate::StoreError;

const VERSION: usize = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    simplex_log: usize,
}

pub(crate) struct Journal(File);

fn line(value: &(impl Serialize + ?Sized)) -> std::io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

impl Journal {
    /// Passes each commit to `load`. A writer creates the file, and drops a last line that a crash
    /// left unfinished.
    pub fn open(
        path: &Path,
        is_writer: bool,
        mut load: impl FnMut(&[Record]) -> Result<(), StoreError>,
    ) -> Result<Self, StoreError> {
        if is_writer && !path.exists() {
            files::write_private(path, &line(&Header { simplex_log: VERSION })?)?;
        }
        let file = OpenOptions::new().read(true).append(is_writer).open(path)?;
        let (mut reader, mut text) = (BufReader::new(&file), Vec::new());
        let mut whole = reader.read_until(b'\n', &mut text)?;
        match serde_json::from_slice(&text) {
            Ok(Header { simplex_log: VERSION }) => {}
            Ok(Header { simplex_log: found }) => {
                return Err(StoreError::Newer { found, known: VERSION });
            }
            Err(_) => return Err(StoreError::Foreign),
        }
        for number in 2.. {
            text.clear();
            reader.read_until(b'\n', &mut text)?;
            // After a power cut, a part that never reached the disk reads as zeros.
            if !text.ends_with(b"\n") || (text.contains(&0) && reader.fill_buf()?.is_empty()) {
                break;
            }
            load(
                &serde_json::from_slice::<Vec<_>>(&text)
                    .map_err(|_| StoreError::BadLine(number))?,
            )?;
            whole += text.len();
        }
        if is_writer {
            file.set_len(whole as u64)?;
        }
        Ok(Self(file))
    }

    pub fn append(&self, records: &[Record]) -> std::io::Result<()> {
        (&self.0).write_all(&line(records)?)?;
        self.0.sync_data()
    }
}
