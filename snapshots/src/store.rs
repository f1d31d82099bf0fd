//! A workspace's database, and the objects in it: trees and chunks of files, named by their hashes.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior};
use simplex_store::{Format, set_durable};
use simplex_system::files;

use crate::{
    Error, Result,
    locks::{Hold, Locks, Part},
    tree::{self, Hash, Tree},
};

const TABLES: &str = "
    CREATE TABLE objects (hash BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
    -- Each folder as last read, with a stamp for each entry of its tree.
    CREATE TABLE seen (path BLOB PRIMARY KEY, tree BLOB NOT NULL, stamps BLOB NOT NULL);
    -- Times are in microseconds. `used` is when it was last known to be its session's latest.
    CREATE TABLE snapshots (
        session TEXT, id INTEGER, root BLOB NOT NULL, by_user INTEGER NOT NULL,
        time INTEGER NOT NULL, used INTEGER NOT NULL, PRIMARY KEY (session, id)
    ) WITHOUT ROWID;
    -- The state that a snapshot gave a path. It outlives that snapshot while an earlier one is kept.
    CREATE TABLE edits (
        session TEXT, id INTEGER, path BLOB, by_user INTEGER NOT NULL, state INTEGER NOT NULL,
        PRIMARY KEY (session, id, path)
    ) WITHOUT ROWID;
    -- `dropped` counts the snapshots dropped since garbage was last `collected`.
    CREATE TABLE counters (last_id INTEGER, dropped INTEGER, collected INTEGER);
    INSERT INTO counters VALUES (0, 0, unixepoch() * 1000000);";

const FORMAT: Format =
    Format { application_id: i32::from_be_bytes(*b"SxSn"), migrations: &[&[TABLES]] };

pub const EXTENSION: &str = "sqlite3";
/// About how much is written under one hold of the write lock.
const BATCH_BYTES: usize = 4 << 20;
const ROW_BYTES: usize = 256;

/// Open for one operation, during which nobody else deletes an object.
pub struct Store {
    pub db: Connection,
    pub locks: Locks,
    objects: Vec<(Hash, Vec<u8>)>,
    seen: Vec<(PathBuf, Hash, Vec<u8>)>,
    waiting_bytes: usize,
}

impl Store {
    pub fn path(stores: &Path, workspace: &Path) -> PathBuf {
        let name = blake3::hash(workspace.as_os_str().as_bytes()).to_hex();
        stores.join(&name[..32]).with_extension(EXTENSION)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let locks = Locks::of(path)?;
        // On a network the database admits one connection at a time.
        let is_alone = path.parent().is_some_and(files::is_on_network);
        locks.wait(Part::Objects, if is_alone { Hold::Exclusive } else { Hold::Shared })?;
        locks.wait(Part::Opening, Hold::Exclusive)?;
        // Closing a file that SQLite has open would release its locks.
        if !path.exists() {
            files::open_private(path)?;
        }
        let db =
            FORMAT.open(Some(path)).map_err(|source| Error::Open { path: path.into(), source })?;
        set_durable(&db, false)?;
        // In pages. Each checkpoint waits for the disk, which would dominate a large snapshot.
        db.pragma_update(None, "wal_autocheckpoint", 16_384)?;
        if db.pragma_query_value(None, "auto_vacuum", |row| row.get::<_, i64>(0))? == 0 {
            db.execute_batch("PRAGMA auto_vacuum=FULL; VACUUM")?;
        }
        locks.wait(Part::Opening, Hold::Released)?;
        Ok(Self { db, locks, objects: Vec::new(), seen: Vec::new(), waiting_bytes: 0 })
    }

    /// A durable commit also makes every earlier one durable.
    pub fn write(&self, durable: bool) -> Result<Transaction<'_>> {
        set_durable(&self.db, durable)?;
        Ok(Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?)
    }

    pub fn get(&self, hash: &Hash) -> Result<Vec<u8>> {
        let mut query = self.db.prepare_cached("SELECT data FROM objects WHERE hash = ?")?;
        let data: Option<Vec<u8>> = query.query_row([hash], |row| row.get(0)).optional()?;
        data.filter(|data| tree::hash(data) == *hash).ok_or(Error::Damaged)
    }

    pub fn tree(&self, hash: &Hash) -> Result<Tree> {
        tree::decode(&self.get(hash)?).ok_or(Error::Damaged)
    }

    /// The object can be read after the next `flush`.
    pub fn put(&mut self, data: Vec<u8>) -> Result<Hash> {
        let (hash, length) = (tree::hash(&data), data.len());
        self.objects.push((hash, data));
        self.waiting_bytes += length + ROW_BYTES;
        if self.waiting_bytes > BATCH_BYTES {
            self.flush()?;
        }
        Ok(hash)
    }

    /// A folder's tree and stamps, as any session last read it.
    pub fn seen(&self, path: &Path) -> Result<Option<(Hash, Vec<u8>)>> {
        let mut query = self.db.prepare_cached("SELECT tree, stamps FROM seen WHERE path = ?")?;
        Ok(query.query_row([path.as_os_str().as_bytes()], |row| row.try_into()).optional()?)
    }

    pub fn put_seen(&mut self, path: &Path, tree: Hash, stamps: Vec<u8>) {
        self.waiting_bytes += stamps.len() + ROW_BYTES;
        self.seen.push((path.into(), tree, stamps));
    }

    pub fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.waiting_bytes) == 0 {
            return Ok(());
        }
        let (objects, seen) = (std::mem::take(&mut self.objects), std::mem::take(&mut self.seen));
        let change = self.write(false)?;
        for row in objects {
            change.prepare_cached("INSERT OR IGNORE INTO objects VALUES (?, ?)")?.execute(row)?;
        }
        for (path, tree, stamps) in seen {
            let row = (path.as_os_str().as_bytes(), tree, stamps);
            change.prepare_cached("REPLACE INTO seen VALUES (?, ?, ?)")?.execute(row)?;
        }
        Ok(change.commit()?)
    }
}
