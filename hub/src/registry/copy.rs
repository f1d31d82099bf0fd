//! The Hub's copy of each log, and what the registry derives from the events as they arrive.

use rusqlite::{Connection, params};
use simplex_schemas::{
    event::Event,
    id::Seq,
    record::{Entry, Head, Record},
};
use simplex_store::records::Records;

use super::{Commit, Registry, SessionKey, now, to_json};
use crate::error::Result;

impl Registry {
    pub async fn head(&self, SessionKey(log): SessionKey) -> Result<Head> {
        self.read(move |db| Ok(Records { db, log }.head()?)).await
    }

    pub async fn records(&self, SessionKey(log): SessionKey, after: Seq) -> Result<Vec<Record>> {
        self.read(move |db| Ok(Records { db, log }.page(after)?)).await
    }

    pub async fn events(&self, key: SessionKey, after: Seq) -> Result<Vec<Entry>> {
        let page = self.records(key, after).await?;
        Ok(page.iter().map(Record::entry).collect::<Result<_, _>>()?)
    }

    /// Stores records that have been verified, and gives their entries back.
    pub async fn copy(
        &self,
        SessionKey(log): SessionKey,
        batch: Vec<(Record, Entry)>,
    ) -> Result<Vec<Entry>> {
        // A session with no events may be cleaned up, so that must not be in doubt after a power cut.
        let is_first = batch.first().is_some_and(|(_, entry)| entry.seq == 1);
        let commit = if is_first { Commit::Durable } else { Commit::Recoverable };
        let store = move |db: &Connection| {
            let mut changed = 0;
            for (record, entry) in &batch {
                Records { db, log }.insert(record)?;
                changed += derive(db, log, &entry.event)?;
            }
            Ok((changed, batch.into_iter().map(|(_, entry)| entry).collect()))
        };
        let (changed, entries) = self.write(commit, store).await?;
        if changed > 0 {
            self.changes.send_replace(());
        }
        Ok(entries)
    }
}

/// Touches only this session's rows, whatever the event says. Returns how many.
pub(super) fn derive(db: &Connection, log: i64, event: &Event) -> rusqlite::Result<usize> {
    match event {
        // A worker that resumes by itself makes its own input.
        Event::Input(input) => db.execute(
            "INSERT INTO outbox (log, id, unfinished) VALUES (?, ?, ?)
             ON CONFLICT (log, id) DO UPDATE SET input = NULL",
            params![log, input.id.as_str(), input.action.is_request()],
        ),
        Event::RunStarted { input } => db.execute(
            "UPDATE outbox SET unfinished = 2 WHERE log = ? AND id = ?",
            params![log, input.as_str()],
        ),
        Event::RunFinished(finished) => {
            let sql = "UPDATE outbox SET unfinished = 0 WHERE log = ? AND id = ?";
            db.execute(sql, params![log, finished.input.as_str()])?;
            let sql = "UPDATE sessions SET run_error = ?, updated = ? WHERE log = ?";
            db.execute(sql, params![finished.error.as_ref().map(to_json), now(), log])
        }
        Event::ApprovalRequested(approval) => db.execute(
            "INSERT OR IGNORE INTO approvals VALUES (?, ?, ?)",
            params![log, approval.id.as_str(), to_json(approval)],
        ),
        Event::ApprovalResolved { .. } => db.execute("DELETE FROM approvals WHERE log = ?", [log]),
        _ => Ok(0),
    }
}
