//! A session's snapshots, and who changed which path between them.

use std::{
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::PathBuf,
    time::{Duration, UNIX_EPOCH},
};

use rusqlite::{OptionalExtension, Row};

use crate::{
    Author, Error, Result, Snapshot, SnapshotId,
    store::Store,
    tree::{self, Entry, Hash},
};

pub fn now_us() -> i64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
}

/// A snapshot and its tree.
#[derive(Clone, Copy, PartialEq)]
pub struct Point {
    pub id: SnapshotId,
    pub root: Hash,
}

#[derive(Clone, Copy)]
pub struct History<'a> {
    pub store: &'a Store,
    pub session: &'a str,
}

impl History<'_> {
    pub fn list(self) -> Result<Vec<Snapshot>> {
        let sql = "SELECT id, time, by_user FROM snapshots WHERE session = ? ORDER BY id";
        let mut query = self.store.db.prepare(sql)?;
        let rows = query.query_map([self.session], |row| {
            let (id, time, by_user): (i64, i64, bool) = row.try_into()?;
            let time = UNIX_EPOCH + Duration::from_micros(time as u64);
            Ok(Snapshot { id: id as u64, time, author: author(by_user) })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub fn root(self, id: SnapshotId) -> Result<Hash> {
        let sql = "SELECT root FROM snapshots WHERE session = ? AND id = ?";
        let root = self.store.db.query_row(sql, (self.session, id as i64), |row| row.get(0));
        root.optional()?.ok_or(Error::Gone(id))
    }

    pub fn latest(self) -> Result<Option<Point>> {
        let sql = "SELECT id, root FROM snapshots WHERE session = ? ORDER BY id DESC LIMIT 1";
        let point = |row: &Row| Ok(Point { id: row.get::<_, i64>(0)? as u64, root: row.get(1)? });
        Ok(self.store.db.query_row(sql, [self.session], point).optional()?)
    }

    /// Durably adds a snapshot, unless the latest has the same tree.
    pub fn record(self, root: Hash, by: Author) -> Result<Point> {
        let latest = self.latest()?;
        if let Some(same) = latest.filter(|latest| latest.root == root) {
            return Ok(same);
        }
        let (change, now) = (self.store.write(true)?, now_us());
        let sql = "UPDATE counters SET last_id = max(last_id + 1, ?) RETURNING last_id";
        let id: i64 = change.query_row(sql, [now], |row| row.get(0))?;
        let row = (self.session, id, root, by == Author::User, now, now);
        change.execute("INSERT INTO snapshots VALUES (?, ?, ?, ?, ?, ?)", row)?;
        let point = Point { id: id as u64, root };
        if let Some(latest) = latest {
            self.link(latest, point, by)?;
        }
        change.commit()?;
        Ok(point)
    }

    /// Notes that `new` follows `old`.
    fn link(self, old: Point, new: Point, by: Author) -> Result<()> {
        let db = &self.store.db;
        let sql = "UPDATE snapshots SET used = ? WHERE session = ? AND id = ?";
        db.execute(sql, (now_us(), self.session, old.id as i64))?;
        let mut insert = db.prepare("INSERT OR IGNORE INTO edits VALUES (?, ?, ?, ?, ?)")?;
        tree::compare(self.store, old.root, new.root, &mut |path, before, after| {
            // Anybody may have changed it while it was out of sight.
            let by_user =
                by == Author::User || (before == Some(&Entry::Skipped) && after.is_some());
            let path = path.as_os_str().as_bytes();
            insert.execute((self.session, new.id as i64, path, by_user, tree::state(after)))?;
            Ok(())
        })
    }

    /// Visits, oldest first, each change after a snapshot, with the state that it gave the path.
    pub fn edits_since(
        self,
        id: SnapshotId,
        mut visit: impl FnMut(PathBuf, Author, i64),
    ) -> Result<()> {
        let sql = "SELECT path, by_user, state FROM edits WHERE session = ? AND id > ? ORDER BY id";
        let mut query = self.store.db.prepare(sql)?;
        let mut rows = query.query((self.session, id as i64))?;
        while let Some(row) = rows.next()? {
            visit(OsString::from_vec(row.get(0)?).into(), author(row.get(1)?), row.get(2)?);
        }
        Ok(())
    }

    /// Copies another session's history from before this one's began.
    pub fn adopt(self, from: &str) -> Result<()> {
        let change = self.store.write(true)?;
        let first = self.list()?.first().map(|first| first.id);
        let row = (self.session, from, first.map_or(i64::MAX, |id| id as i64));
        for (table, rest) in
            [("snapshots", "root, by_user, time, used"), ("edits", "path, by_user, state")]
        {
            let theirs = format!("SELECT ?, id, {rest} FROM {table} WHERE session = ? AND id < ?");
            change.execute(&format!("INSERT OR IGNORE INTO {table} {theirs}"), row)?;
        }
        let last_adopted = self.list()?.iter().map(|each| each.id).rfind(|id| Some(*id) < first);
        if let (Some(old), Some(new)) = (last_adopted, first) {
            let point = |id| self.root(id).map(|root| Point { id, root });
            self.link(point(old)?, point(new)?, Author::User)?;
        }
        Ok(change.commit()?)
    }
}

fn author(by_user: bool) -> Author {
    if by_user { Author::User } else { Author::Agent }
}
