//! Opening a versioned database.

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use rusqlite::{Connection, config::DbConfig};
use simplex_system::files;

use crate::StoreError;

/// What the write-ahead log shrinks back to, after a reader from outside has held it up.
const KEPT_WAL_BYTES: i64 = 8 << 20;
const ALARM_WAL_BYTES: u64 = 64 << 20;

/// A kind of database. Its version is the number of migrations applied.
pub struct Format {
    pub application_id: i32,
    pub migrations: &'static [&'static [&'static str]],
}

impl Format {
    /// Opens or creates the database, in WAL mode with durable commits; in memory without a path.
    /// One of a newer version is refused untouched.
    pub fn open(&self, path: Option<&Path>) -> Result<Connection, StoreError> {
        let mut db = path.map_or_else(Connection::open_in_memory, Connection::open)?;
        db.busy_timeout(Duration::from_secs(30))?;
        if path.and_then(Path::parent).is_some_and(files::is_on_network) {
            // WAL's shared memory is not safe there. With one connection alone it needs none.
            db.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
        }
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let found = self.version(&db)?;
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        if db.pragma_query_value(None, "page_count", |row| row.get::<_, i64>(0))? == 0 {
            // Nothing to roll back to, so spare the switch to WAL a journal and its syncs.
            db.pragma_update(None, "journal_mode", "MEMORY")?;
        }
        db.pragma_update(None, "journal_mode", "WAL")?;
        db.pragma_update(None, "journal_size_limit", KEPT_WAL_BYTES)?;
        db.pragma_update(None, "foreign_keys", true)?;
        if found < self.migrations.len() {
            // Atomic all the same, and the next durable commit covers it.
            set_durable(&db, false)?;
            let change = db.transaction()?;
            change.execute_batch(&self.migrations[found..].concat().concat())?;
            change.pragma_update(None, "application_id", self.application_id)?;
            change.pragma_update(None, "user_version", self.migrations.len() as i64)?;
            change.commit()?;
        }
        set_durable(&db, true)?;
        Ok(db)
    }

    fn version(&self, db: &Connection) -> Result<usize, StoreError> {
        let number = |name| db.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        let (found, known) = (number("user_version")? as usize, self.migrations.len());
        if number("schema_version")? != 0
            && number("application_id")? != i64::from(self.application_id)
        {
            Err(StoreError::Foreign)
        } else if found > known {
            Err(StoreError::Newer { found, known })
        } else {
            Ok(found)
        }
    }
}

/// Whether commits wait for the disk. Those that do not can be lost to a power cut, but not to a
/// crash, and never in part.
pub fn set_durable(db: &Connection, durable: bool) -> rusqlite::Result<()> {
    db.execute_batch(if durable { "PRAGMA synchronous=FULL" } else { "PRAGMA synchronous=NORMAL" })
}

/// Only a reader from outside that keeps a transaction open can stop checkpoints for long.
#[derive(Default)]
pub struct WalAlarm(AtomicBool);

impl WalAlarm {
    /// A warning, once each time that the write-ahead log has grown too large.
    pub fn check(&self, db: &Connection) -> Option<String> {
        let path = format!("{}-wal", db.path().filter(|path| !path.is_empty())?);
        let is_large = fs::metadata(&path).is_ok_and(|file| file.len() > ALARM_WAL_BYTES);
        let was_large = self.0.swap(is_large, Ordering::Relaxed);
        (is_large && !was_large).then(|| {
            format!("{path} is over 64 MiB. Close any program that is reading its database.")
        })
    }
}
