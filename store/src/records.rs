//! The tables that hold logs. One database can hold many, told apart by number.

use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use simplex_schemas::{
    id::Seq,
    record::{Envelope, Head, Record},
};

/// Part of each database's first migration.
pub const TABLES: &str = "
    CREATE TABLE events (
        log INTEGER NOT NULL, seq INTEGER NOT NULL, epoch INTEGER NOT NULL, type TEXT NOT NULL,
        time INTEGER NOT NULL, hash TEXT NOT NULL, prev TEXT NOT NULL, body TEXT,
        PRIMARY KEY (log, seq));
    CREATE TABLE blobs (
        log INTEGER NOT NULL, hash TEXT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (log, hash));";

const PAGE_EVENTS: usize = 500;
const PAGE_BYTES: usize = 1 << 20;

const AFTER: &str = "SELECT seq, epoch, type, time, hash, prev, body FROM events
                     WHERE log = ? AND seq > ? ORDER BY seq";

/// One log in a database.
#[derive(Clone, Copy)]
pub struct Records<'a> {
    pub db: &'a Connection,
    pub log: i64,
}

impl Records<'_> {
    pub fn insert(self, record: &Record) -> Result<()> {
        let Envelope { seq, epoch, kind, time, hash, prev } = &record.envelope;
        self.db
            .prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?
            .execute(params![self.log, *seq as i64, epoch, kind, time, hash, prev, record.body])?;
        for (hash, text) in &record.blobs {
            self.db
                .prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)")?
                .execute(params![self.log, hash, text])?;
        }
        Ok(())
    }

    /// The next records, up to a bounded size. Empty only at the end of the log.
    pub fn page(self, after: Seq) -> Result<Vec<Record>> {
        self.read(after, PAGE_EVENTS)
    }

    pub fn for_each_page<E: From<rusqlite::Error>>(
        self,
        mut after: Seq,
        mut take: impl FnMut(Vec<Record>) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            let page = self.page(after)?;
            let Some(last) = page.last() else { return Ok(()) };
            after = last.envelope.seq;
            take(page)?;
        }
    }

    pub fn get(self, seq: Seq) -> Result<Option<Record>> {
        Ok(self.read(seq.saturating_sub(1), 1)?.pop())
    }

    pub fn head(self) -> Result<Head> {
        let last = "SELECT seq, epoch, type, time, hash, prev FROM events
                    WHERE log = ? ORDER BY seq DESC LIMIT 1";
        let last = self.db.query_row(last, [self.log], envelope).optional()?;
        Ok(last.map(|envelope| envelope.head()).unwrap_or_default())
    }

    /// The last event of either type. Reads only as far back as that event.
    pub fn last_of(self, kinds: [&str; 2]) -> Result<Option<Seq>> {
        let last =
            "SELECT seq FROM events WHERE log = ? AND type IN (?, ?) ORDER BY seq DESC LIMIT 1";
        self.db.query_row(last, params![self.log, kinds[0], kinds[1]], seq).optional()
    }

    pub fn delete(self) -> Result<()> {
        self.db.execute("DELETE FROM events WHERE log = ?", [self.log])?;
        self.db.execute("DELETE FROM blobs WHERE log = ?", [self.log]).map(drop)
    }

    fn read(self, after: Seq, most: usize) -> Result<Vec<Record>> {
        let mut query = self.db.prepare_cached(AFTER)?;
        let mut rows = query.query([self.log, after.try_into().unwrap_or(i64::MAX)])?;
        let (mut page, mut bytes) = (Vec::new(), 0);
        while page.len() < most
            && bytes < PAGE_BYTES
            && let Some(row) = rows.next()?
        {
            let body: String = row.get(6)?;
            let blobs = Record::blob_names(&body).map(|hash| Ok((hash.into(), self.blob(hash)?)));
            let blobs = blobs.collect::<Result<_>>()?;
            let record = Record { envelope: envelope(row)?, body, blobs };
            bytes += record.size();
            page.push(record);
        }
        Ok(page)
    }

    fn blob(self, hash: &str) -> Result<String> {
        self.db
            .prepare_cached("SELECT text FROM blobs WHERE log = ? AND hash = ?")?
            .query_row(params![self.log, hash], |row| row.get(0))
    }
}

fn seq(row: &Row<'_>) -> Result<Seq> {
    row.get::<_, i64>(0).map(|seq| seq as Seq)
}

fn envelope(row: &Row<'_>) -> Result<Envelope> {
    Ok(Envelope {
        seq: seq(row)?,
        epoch: row.get(1)?,
        kind: row.get(2)?,
        time: row.get(3)?,
        hash: row.get(4)?,
        prev: row.get(5)?,
    })
}
