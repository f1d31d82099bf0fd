//! The Hub's database as `simplex audit` reads it, whether or not the Hub is running.

use std::{
    error::Error,
    path::{Path, PathBuf},
};

use rusqlite::Connection;
use simplex_store::records::Records;

use super::{FORMAT, audit::OWN_LOG, json_column};
use crate::{plan::Copies, target::Placement};

pub struct Archive(Connection);

pub struct Archived<'a> {
    pub id: String,
    pub copy: Records<'a>,
    /// The folder of its worker's log, if that is on this machine.
    pub state: Option<PathBuf>,
}

impl Archive {
    /// `None` if no Hub has used this folder.
    pub fn open(data_dir: &Path) -> Result<Option<Self>, Box<dyn Error>> {
        let path = data_dir.join(super::FILE);
        Ok(path.try_exists()?.then(|| FORMAT.open(Some(&path)).map(Self)).transpose()?)
    }

    pub fn own_log(&self) -> Records<'_> {
        Records { db: &self.0, log: OWN_LOG }
    }

    pub fn sessions(&self) -> rusqlite::Result<Vec<Archived<'_>>> {
        let mut query =
            self.0.prepare("SELECT * FROM sessions JOIN setups USING (log) ORDER BY log")?;
        let sessions = query.query_map([], |row| {
            let (id, copies): (String, Copies) = (row.get("id")?, json_column(row, "copies")?);
            let placement: Option<Placement> = json_column(row, "placement")?;
            let state = placement
                .zip(copies.local_state())
                .map(|(placed, state)| Path::new(&placed.root).join(&id).join(state));
            Ok(Archived { id, copy: Records { db: &self.0, log: row.get("log")? }, state })
        });
        sessions?.collect()
    }
}
