//! The day's budget, shared out. A worker spends its share without asking, also while the Hub is
//! away, and all shares together never exceed what is left.

use rusqlite::{Connection, params};
use simplex_schemas::{
    event::{Amount, Limit},
    frame::Lease,
};
use simplex_store::ledger;

use super::{Commit, Registry, SessionKey, now};
use crate::error::Result;

/// A session alone gets this part of what is left. Each other holder adds one to it.
const PARTS: f64 = 4.0;

/// A lease counts while its session is at work.
const HELD: &str =
    "SELECT total(tokens), total(usd), count(*) FROM leases JOIN sessions USING (log)
    WHERE phase NOT IN ('stopped', 'failed')
    AND EXISTS (SELECT 1 FROM outbox WHERE log = sessions.log AND unfinished)";

pub(super) fn release(db: &Connection, log: i64) -> rusqlite::Result<usize> {
    db.prepare_cached("DELETE FROM leases WHERE log = ?")?.execute([log])
}

pub(super) fn charge(db: &Connection, log: i64, time: i64, amount: Amount) -> rusqlite::Result<()> {
    ledger::add(db, time.min(now()), amount, Amount::default())?;
    let sql = "UPDATE leases SET tokens = max(tokens - ?, 0), usd = max(usd - ?, 0) WHERE log = ?";
    db.prepare_cached(sql)?.execute(params![amount.tokens as f64, amount.usd, log]).map(drop)
}

/// `None` while `need` would fit but for what other sessions hold.
fn grant(db: &Connection, log: i64, need: Amount, limit: Limit) -> Result<Option<Lease>> {
    let spent = ledger::spent(db, now())?;
    let (held, holders) =
        db.query_row(HELD, [], |row| Ok((ledger::amount(row)?, row.get::<_, f64>(2)?)))?;
    let (left, need) = (limit.amount().less(spent), need.less(Amount::default()));
    // What has no limit is not shared out.
    let limited = |Amount { tokens, usd }| Amount {
        tokens: limit.tokens.map_or(0, |_| tokens),
        usd: limit.usd.map_or(0.0, |_| usd),
    };
    let free = left.less(limited(held));
    if !left.covers(need) {
        return Ok(Some(Lease { granted: Amount::default(), spent }));
    } else if !free.covers(need) {
        return Ok(None);
    }
    let granted = need + free.less(need).times(1.0 / (PARTS + holders));
    let Amount { tokens, usd } = limited(granted);
    db.execute("INSERT INTO leases VALUES (?, ?, ?)", params![log, tokens as f64, usd])?;
    Ok(Some(Lease { granted, spent }))
}

impl Registry {
    pub async fn take_verdict(&self, limit: u32) -> Result<bool> {
        self.write(Commit::Recoverable, move |db| Ok(ledger::take_verdict(db, now(), limit)?)).await
    }

    /// In place of the session's earlier lease. Waits for other sessions' runs to end if it must.
    pub async fn lease(
        &self,
        SessionKey(log): SessionKey,
        need: Amount,
        limit: Limit,
    ) -> Result<Lease> {
        let mut changes = self.changes();
        loop {
            let renew =
                move |db: &Connection| Ok((release(db, log)?, grant(db, log, need, limit)?));
            let (released, lease) = self.write(Commit::Durable, renew).await?;
            if released > 0 {
                self.changes.send_replace(());
            }
            match lease {
                Some(lease) => return Ok(lease),
                None => drop(changes.changed().await),
            }
        }
    }
}
